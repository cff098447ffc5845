"""Follows a session in a thread of its own, and only posts messages."""

import threading
from typing import TYPE_CHECKING

from textual.message import Message
from textual.message_pump import MessagePump

from ctxvet.errors import CtxvetError, describe
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

if TYPE_CHECKING:
    from ctxvet.workflow.gate.holds import Request


class Followed(Message, bubble=False):
    def __init__(self, snapshot: Snapshot, trouble: str, request: "Request | None", gated: bool) -> None:
        super().__init__()
        self.snapshot, self.trouble, self.request, self.gated = snapshot, trouble, request, gated

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, Followed)


class Follower:
    def __init__(self, opened: OpenSession, listener: MessagePump) -> None:
        self._opened, self._listener = opened, listener
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="follower", daemon=True)
        self._posted: Followed | None = None

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(0.2)  # the watcher's own thread must not outlive the interpreter

    def _run(self) -> None:
        from ctxvet.store.watch import changes

        self._look()
        for _ in changes(self._opened.path, self._stop):
            self._look()

    def _look(self) -> None:
        opened, trouble, request, gated = self._opened, "", None, False
        try:
            opened.refresh()
            from ctxvet.workflow.gate.holds import is_gated, pending_request

            request, gated = pending_request(opened), is_gated(opened)
        except FileNotFoundError:
            trouble = "file deleted"
        except (CtxvetError, OSError) as error:
            trouble = describe(error)
        last, now = self._posted, Followed(opened.snapshot, trouble, request, gated)
        if (
            not last
            or last.snapshot is not now.snapshot
            or (last.trouble, last.request, last.gated) != (trouble, request, gated)
        ):
            self._posted = now
            self._listener.post_message(now)
