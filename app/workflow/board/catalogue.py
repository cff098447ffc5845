"""The board's rows for all sessions, from the index, which it fills as it goes."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.agent import Discovered
from ctxvet.workflow.index.gather import forget_deleted, gather
from ctxvet.workflow.workspace import Workspace

from .listing import by_relevance, list_sessions
from .rows import HISTORY_SUMMARY, BoardRow

_FIRST_ROWS = 60  # they are complete before the others are begun
_FIRST_REPORT_ROWS = 3
_REPORT_SECONDS = 0.15


class Catalogued(Struct, frozen=True):
    """The rows so far, this project's first."""

    rows: tuple[BoardRow, ...] = ()
    share_read: float | None = 0  # None once all are complete


class Catalogue:
    """For one thread. `report` is told of each state, and may raise, to stop the work."""

    def __init__(self, workspace: Workspace, report: Callable[[Catalogued], object]) -> None:
        self._workspace, self._report = workspace, report
        self._rows: dict[str, BoardRow] = {}
        self._read: dict[str, Discovered] = {}  # as each was when it was read
        self._steps_done = self._steps = 0
        self._report_due = 0.0
        self._is_new = True

    def update(self, found: Sequence[Discovered], followed: set[str]) -> None:
        """Read what is new or has changed, less those that are `followed`, whose rows come from elsewhere."""
        present = {str(session.ref): session for session in found}
        gone = self._read.keys() - present.keys()
        if gone or self._is_new:
            forget_deleted(self._workspace, found)
        for name in gone:
            del self._read[name]
            self._rows.pop(name, None)
        due = [one for name, one in present.items() if name not in followed and self._read.get(name) != one]
        self._steps_done, self._steps = 0, 2 * len(due)
        self._report_due = time.monotonic() + (0 if self._is_new else 1)
        for share in filter(None, (due[:_FIRST_ROWS], due[_FIRST_ROWS:])):
            self._take(share)
        if due or gone or self._is_new:
            self._send(None)
        self._is_new = False

    def _take(self, sessions: list[Discovered]) -> None:
        with closing(list_sessions(self._workspace, sessions)) as summaries:
            for summary in summaries:
                earlier = self._rows.get(summary.path)
                self._rows[summary.path] = BoardRow(summary, earlier.history if earlier else None)
                self._step()
        with closing(gather(self._workspace, HISTORY_SUMMARY, sessions)) as histories:
            for session, history in histories:
                if row := self._rows.get(str(session.ref)):
                    self._rows[str(session.ref)] = replace(row, history=history)
                self._step()
        self._read |= {str(session.ref): session for session in sessions}

    def _step(self) -> None:
        self._steps_done += 1
        if time.monotonic() >= self._report_due and self._steps_done >= _FIRST_REPORT_ROWS:
            self._send(self._steps_done / self._steps)
            self._report_due = time.monotonic() + _REPORT_SECONDS

    def _send(self, share_read: float | None) -> None:
        rows = sorted(self._rows.values(), key=lambda row: by_relevance(row.summary))
        self._report(Catalogued(tuple(rows), share_read))
