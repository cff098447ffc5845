"""Follows the sessions that are running, and finds new ones.

It polls: a few dozen `stat` calls cost less than a watcher's thread, and also work on a network or container mount.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.agent import Discovered
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.workflow.index.growth import resumed_history
from ctxvet.workflow.sessions.lookup import discover
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .listing import Clients, ending_of
from .rows import BoardRow, summarise

LOOK_SECONDS = 0.1
_SURVEY_SECONDS = 1
_MOST_FOLLOWED = 40
_RECENT_WATCHED = 10  # of those that rest, since they are the likeliest to be resumed
_LEAST_REST, _REST_FACTOR = 2, 400  # between two searches of every folder


class _Followed:
    """A running session, kept open so that only what is appended is read."""

    def __init__(self, workspace: Workspace, found: Discovered) -> None:
        self.found = found
        self._opened = OpenSession.at_path(workspace, Path(str(found.ref)))
        self.row: BoardRow | None = None

    def read(self, clients: Clients) -> None:
        snapshot = self._opened.refresh()
        history = summarise(self._opened.history() if self.row else resumed_history(self._opened))
        summary = clients.summary(self.found, ending_of(snapshot), snapshot.thresholds)
        lines_passed = sum(snapshot.ledger.total >= line for line in snapshot.thresholds.by_name().values())
        row = BoardRow(summary, history, snapshot.calls_left, clients.hold(self.found), lines_passed)
        self.row = row if snapshot.session.items else None

    def note_hold(self, clients: Clients) -> None:
        if self.row and (hold := clients.hold(self.found)) != self.row.hold:
            self.row = replace(self.row, hold=hold, summary=replace(self.row.summary, held=hold is not None))


class LiveSessions:
    """For one thread, which calls `look` every `LOOK_SECONDS`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.found: list[Discovered] = []  # every session; a new list whenever one changes
        self._followed: dict[SessionRef, _Followed] = {}
        self._files, self._folders = _Changes(), _Changes()
        self._resting: set[str] = set()
        self._clients = Clients(workspace)
        self._newest: list[Discovered] = []
        self._survey_due = self._search_due = 0.0
        self._has_chosen = False
        self._search()

    @property
    def rows(self) -> tuple[BoardRow, ...]:
        """Held ones first. The others keep their places, so that the list does not jump with every call."""
        rows = (followed.row for followed in self._followed.values() if followed.row)
        return tuple(sorted(rows, key=lambda row: (not row.hold, not row.summary.this_project)))

    def look(self) -> None:
        changed = self._files.changed()
        if changed & self._resting:
            self._survey_due = self._search_due = 0
        for followed in self._followed.values() if changed else ():
            if str(followed.found.ref.location) in changed:
                self._catch_up(followed)
        if time.monotonic() >= self._survey_due:
            self._survey()

    def _search(self) -> None:
        started = time.thread_time()
        self._folders.changed()
        found = discover(self._workspace)
        if found != self.found:
            self.found = found
            folders = {os.path.dirname(session.ref.location) for session in found}  # noqa: PTH120
            self._folders.watch(folders | set(map(os.path.dirname, folders)))
        self._newest = sorted(found, key=lambda session: -session.modified)
        self._search_due = time.monotonic() + max(_LEAST_REST, _REST_FACTOR * (time.thread_time() - started))

    def _catch_up(self, followed: _Followed) -> None:
        """A database changes with any of its sessions, and the next search says with which."""
        if not followed.found.ref.key:
            followed.found = replace(followed.found, modified=time.time())
        self._read(followed)

    def _survey(self) -> None:
        self._survey_due = time.monotonic() + _SURVEY_SECONDS
        is_searching = time.monotonic() >= self._search_due or bool(self._folders.changed())
        if is_searching:
            self._search()
        before, self._clients = self._clients, Clients(self._workspace)
        if is_searching or not self._has_chosen or self._clients.names != before.names:
            self._choose()
        for followed in self._followed.values():
            followed.note_hold(self._clients)

    def _choose(self) -> None:
        """Follow those that have begun, and let go of those that have ended."""
        self._has_chosen = True
        live = list(filter(self._clients.is_live, self._newest))
        live.sort(key=lambda session: not self._clients.hold(session))
        chosen = {session.ref: session for session in live[:_MOST_FOLLOWED]}
        self._followed = {ref: followed for ref, followed in self._followed.items() if ref in chosen}
        busy = {ref.location for ref in chosen}
        resting = list(islice((one.ref for one in self._newest if one.ref.location not in busy), _RECENT_WATCHED))
        self._resting = {str(ref.location) for ref in resting}
        databases = {str(ref.location) for ref in (*chosen, *resting) if ref.key}
        self._files.watch(self._resting | set(map(str, busy)), databases)
        for ref, session in chosen.items():
            if ref not in self._followed:
                with suppress(CtxvetError, OSError):
                    self._followed[ref] = _Followed(self._workspace, session)
                    self._read(self._followed[ref])
            elif session.modified > self._followed[ref].found.modified:
                self._followed[ref].found = session
                self._read(self._followed[ref])

    def _read(self, followed: _Followed) -> None:
        try:
            followed.read(self._clients)
        except (CtxvetError, OSError):  # deleted, or being written anew
            followed.row = None


class _Changes:
    """Tells which of some files or folders have changed since it was last asked."""

    def __init__(self) -> None:
        self._stamps: dict[str, object] = {}

    def watch(self, paths: set[str], databases: Iterable[str] = ()) -> None:
        """SQLite commits to a log beside the database."""
        every = paths | {f"{path}-wal" for path in databases}
        self._stamps = {path: self._stamps[path] if path in self._stamps else _stamp(path) for path in every}

    def changed(self) -> set[str]:
        earlier, self._stamps = self._stamps, {path: _stamp(path) for path in self._stamps}
        return {path.removesuffix("-wal") for path, stamp in self._stamps.items() if stamp != earlier[path]}


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
