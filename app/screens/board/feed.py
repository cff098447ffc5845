"""Two threads that keep the board's rows current, and only post messages."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from textual.message import Message
from textual.widget import Widget

from ctxvet.agents.agent import Discovered
from ctxvet.screens.base import complain, explain
from ctxvet.workflow.board.catalogue import Catalogue, Catalogued
from ctxvet.workflow.board.live import LOOK_SECONDS, LiveSessions
from ctxvet.workflow.board.rows import BoardRow
from ctxvet.workflow.workspace import Workspace

_RETRY_SECONDS = 2


@dataclass
class LiveChanged(Message, bubble=False):
    """The running sessions, as they are now."""

    rows: tuple[BoardRow, ...]


@dataclass
class CatalogueChanged(Message, bubble=False):
    """All sessions, as far as they have been read."""

    catalogued: Catalogued

    def can_replace(self, message: Message) -> bool:
        return isinstance(message, CatalogueChanged)


class Feed:
    """A long reading of old sessions never holds up the running ones. No failure ends either thread."""

    def __init__(self, workspace: Workspace, listener: Widget) -> None:
        self._listener = listener
        self._live = LiveSessions(workspace)
        self._catalogue = Catalogue(workspace)
        self._rows: tuple[BoardRow, ...] | None = None
        self._followed: set[str] = set()
        self._found: list[Discovered] | None = None
        self._stop, self._outdated = threading.Event(), threading.Event()
        self._last_error = ""

    def start(self) -> None:
        for step in (self._follow, self._read):
            threading.Thread(target=self._repeat, args=[step], name="board", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()
        self._outdated.set()

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self._stop.is_set():
            try:
                step()
            except Exception as error:
                if repr(error) != self._last_error and not self._stop.is_set():
                    self._last_error = repr(error)
                    complain(self._listener, explain(error))
                self._stop.wait(_RETRY_SECONDS)

    def _follow(self) -> None:
        self._live.look()
        if (rows := self._live.rows) != self._rows:
            self._rows = rows
            self._listener.post_message(LiveChanged(rows))
        followed = {row.summary.path for row in rows}
        if self._live.found is not self._found or followed != self._followed:
            self._found, self._followed = self._live.found, followed
            self._outdated.set()
        self._stop.wait(LOOK_SECONDS)

    def _read(self) -> None:
        self._outdated.wait()
        self._outdated.clear()
        if self._stop.is_set():
            return
        for catalogued in self._catalogue.update(self._live.found, self._followed):
            if self._stop.is_set():
                return
            self._listener.post_message(CatalogueChanged(catalogued))
