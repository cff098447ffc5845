"""The board's rows for all sessions, from the index, which it fills as it goes."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.agent import Discovered
from ctxvet.workflow.index.gather import forget_deleted, gather
from ctxvet.workflow.workspace import Workspace

from .listing import by_relevance, list_sessions, past_soft
from .rows import HISTORY_SUMMARY, BoardRow

_FIRST_ROWS = 60  # they are complete before the others are begun
_FIRST_REPORT_ROWS = 3
_REPORT_SECONDS = 0.15


class Catalogued(Struct, frozen=True):
    """The rows so far, this project's first."""

    rows: tuple[BoardRow, ...] = ()
    share_read: float | None = 0  # None once all are complete


class Catalogue:
    """Keeps the rows of all sessions, for one thread."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._rows: dict[str, BoardRow] = {}
        self._read: dict[str, Discovered] = {}  # as each was when it was read

    def update(self, found: Sequence[Discovered], followed: set[str]) -> Iterator[Catalogued]:
        """Reads what is new or has changed, and yields the rows as they fill in. It skips those `followed`."""
        present = {str(session.ref): session for session in found}
        if not self._read or self._read.keys() - present.keys():
            forget_deleted(self._workspace, found)
        self._rows = {name: row for name, row in self._rows.items() if name in present}
        self._read = {name: session for name, session in self._read.items() if name in present}
        due = [one for name, one in present.items() if name not in followed and self._read.get(name) != one]
        report_due = time.monotonic() + (1 if self._read else 0)
        steps = chain(self._take(due[:_FIRST_ROWS]), self._take(due[_FIRST_ROWS:]))
        for done, _ in enumerate(steps, 1):
            if done >= _FIRST_REPORT_ROWS and time.monotonic() >= report_due:
                yield self._state(done / (2 * len(due)))
                report_due = time.monotonic() + _REPORT_SECONDS
        yield self._state(None)

    def _take(self, sessions: list[Discovered]) -> Iterator[None]:
        """Yields twice for each session: once its end is read, and once its history is."""
        for summary in list_sessions(self._workspace, sessions):
            earlier = self._rows.get(summary.path)
            self._rows[summary.path] = BoardRow(summary, earlier.history if earlier else None)
            yield
        for session, history in gather(self._workspace, HISTORY_SUMMARY, sessions):
            name = str(session.ref)
            if row := self._rows.get(name):
                self._rows[name] = replace(row, history=history)
            self._read[name] = session
            yield
        for name in past_soft(self._workspace, sessions, (row.summary for row in self._rows.values())):
            row = self._rows[name]
            self._rows[name] = replace(row, summary=replace(row.summary, state="soft"))

    def _state(self, share_read: float | None) -> Catalogued:
        rows = sorted(self._rows.values(), key=lambda row: by_relevance(row.summary))
        return Catalogued(tuple(rows), share_read)
