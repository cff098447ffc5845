"""Follows the sessions that are running, and finds new ones.

It polls: a few dozen `stat` calls cost less than a watcher's thread, and also work on a network or container mount.
"""

import time
from contextlib import suppress

from msgspec.structs import replace

from ctxvet.agents.agent import Discovered
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.store.watch import state_of
from ctxvet.workflow.index.growth import resumed_history
from ctxvet.workflow.sessions.lookup import discover
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .listing import Clients, ending_of
from .rows import BoardRow, summarise

LOOK_SECONDS = 0.1
_SURVEY_SECONDS = 1
_MOST_FOLLOWED = 40
_REST_FACTOR = 200  # so that searching every folder takes half a percent of a core


class _Followed:
    """A running session, kept open so that only what is appended is read."""

    def __init__(self, workspace: Workspace, found: Discovered) -> None:
        self._found = found
        self._state: object = None
        self._opened = OpenSession.at_path(workspace, found.ref)
        self.row: BoardRow | None = None

    def catch_up(self, clients: Clients) -> None:
        state = state_of(self._found.ref.location)
        if state != self._state:
            self._state = state
            try:
                self._read(clients)
            except (CtxvetError, OSError):  # It was deleted, or is being written anew.
                self.row = None

    def _read(self, clients: Clients) -> None:
        snapshot = self._opened.refresh()
        history = summarise(self._opened.history() if self.row else resumed_history(self._opened))
        summary = clients.summary(self._found, ending_of(snapshot), snapshot.thresholds)
        lines_passed = sum(snapshot.ledger.total >= line for line in snapshot.thresholds.by_name().values())
        row = BoardRow(summary, history, snapshot.calls_left, clients.hold(self._found), lines_passed)
        self.row = row if snapshot.session.items else None

    def note_hold(self, clients: Clients) -> None:
        if self.row and (hold := clients.hold(self._found)) != self.row.hold:
            self.row = replace(self.row, hold=hold, summary=replace(self.row.summary, held=hold is not None))


class LiveSessions:
    """Keeps the rows of the running sessions current. One thread calls `look` every `LOOK_SECONDS`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.found: list[Discovered] = []  # every session; a new list whenever one changes
        self._followed: dict[SessionRef, _Followed] = {}
        self._clients: Clients | None = None
        self._survey_due = self._search_due = 0.0

    @property
    def rows(self) -> tuple[BoardRow, ...]:
        """Held ones come first. The others keep their places, so that the list does not jump with every call."""
        rows = (followed.row for followed in self._followed.values() if followed.row)
        return tuple(sorted(rows, key=lambda row: (not row.hold, not row.summary.this_project)))

    def look(self) -> None:
        if self._clients is None or time.monotonic() >= self._survey_due:
            self._clients = self._survey(self._clients)
        for followed in self._followed.values():
            followed.catch_up(self._clients)

    def _survey(self, before: Clients | None) -> Clients:
        self._survey_due = time.monotonic() + _SURVEY_SECONDS
        clients = Clients(self._workspace)
        if before is None or clients.names != before.names or time.monotonic() >= self._search_due:
            started = time.thread_time()
            if (found := discover(self._workspace)) != self.found:
                self.found = found
            self._search_due = time.monotonic() + _REST_FACTOR * (time.thread_time() - started)
            self._choose(clients)
        for followed in self._followed.values():
            followed.note_hold(clients)
        return clients

    def _choose(self, clients: Clients) -> None:
        """Follows those that have begun, and lets go of those that have ended."""
        live = filter(clients.is_live, self.found)
        chosen = sorted(live, key=lambda session: (not clients.hold(session), -session.modified))[:_MOST_FOLLOWED]
        refs = {session.ref for session in chosen}
        self._followed = {ref: followed for ref, followed in self._followed.items() if ref in refs}
        for session in chosen:
            if session.ref not in self._followed:
                with suppress(CtxvetError, OSError):
                    self._followed[session.ref] = _Followed(self._workspace, session)
