"""Follows a session in a thread of its own, and only posts messages."""

import threading
import time
from pathlib import Path

from msgspec.structs import replace
from textual.message import Message
from textual.message_pump import MessagePump

from ctxvet.errors import CtxvetError
from ctxvet.screens.base import explain
from ctxvet.store.mailbox import folder_of
from ctxvet.store.places import same_path
from ctxvet.store.watch import changes
from ctxvet.workflow.holds import is_gated, pending_request
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

from .state import LiveStatus

DELETED = "file deleted"
_LEAST_REST, _REST_FACTOR = 2, 200  # The finder rests so long between two looks for a newer session.


class Followed(Message, bubble=False):
    """The session has a new snapshot, or its status has changed."""

    def __init__(self, status: LiveStatus) -> None:
        super().__init__()
        self.status = status

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, Followed)


class SuccessorFinder:
    """Finds a session of the same project that began after this one was opened, as after a /clear."""

    def __init__(self, opened: OpenSession) -> None:
        self._opened = opened
        self._known: set[str] | None = None
        self._newest: OpenSession | None = None
        self._not_before = 0.0

    def newest(self) -> OpenSession | None:
        if time.monotonic() >= self._not_before:
            started = time.thread_time()
            self._look()
            self._not_before = time.monotonic() + max(_LEAST_REST, _REST_FACTOR * (time.thread_time() - started))
        return self._newest

    def _look(self) -> None:
        opened = self._opened
        found = [session for session in opened.agent.discover(opened.project or Path.cwd()) if not session.subagent]
        if self._known is None:
            self._known = {session.id for session in found}
        for candidate in sorted((one for one in found if one.id not in self._known), key=lambda one: one.modified):
            try:
                other = OpenSession.at_ref(opened.workspace, candidate.ref)
                session = other.glance().session
            except (CtxvetError, OSError):
                continue  # It is still being made.
            # One that ctxvet wrote counts once the client has resumed it.
            if session.calls or (session.items and not session.origin):
                self._known.add(candidate.id)
                self._newest = other if same_path(session.cwd, opened.snapshot.session.cwd) else self._newest


class Follower:
    """No failure ends it: the listener is told, and the next look tries again."""

    def __init__(self, opened: OpenSession, listener: MessagePump, finds_successors: bool) -> None:
        self._opened, self._listener = opened, listener
        self._successors = SuccessorFinder(opened) if finds_successors else None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="follower", daemon=True)
        self._posted: Snapshot | None = None
        self._status = LiveStatus()
        self._last_error = ""

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(0.2)  # The watcher's own thread must not outlive the interpreter.

    def stop_finding_successors(self) -> None:
        self._successors = None

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._follow()
            except Exception as error:
                self._report(error)
                self._stop.wait(1)

    def _follow(self) -> None:
        self._look()
        watched = self._opened.ref.location
        for _ in changes(watched, self._stop, folder_of(self._opened.workspace.data)):
            self._look()
            if self._opened.ref.location != watched:  # Its client has moved it.
                return

    def _look(self) -> None:
        opened = self._opened
        try:
            if opened.refresh() is not self._posted:
                self._post(self._status)  # The new rows need not wait for the rest.
            successor = finder.newest() if (finder := self._successors) else None
            self._post(LiveStatus("", pending_request(opened), is_gated(opened), successor))
            self._last_error = ""
        except Exception as error:
            self._report(error)

    def _report(self, error: Exception) -> None:
        if repr(error) != self._last_error:  # Otherwise it would be logged every second.
            self._last_error = repr(error)
            trouble = DELETED if isinstance(error, FileNotFoundError) else explain(error)
            self._post(replace(self._status, trouble=trouble, hold=None, gated=False))

    def _post(self, status: LiveStatus) -> None:
        snapshot = self._opened.snapshot
        if snapshot is not self._posted or status != self._status:
            self._posted, self._status = snapshot, status
            self._listener.post_message(Followed(status))
