"""Every call of a session, on whichever branch."""

from msgspec.structs import replace

from ctxvet.session.context import Call, Compaction, History
from ctxvet.transcripts.lines import LineFile
from ctxvet.transcripts.transcript import Progress

from .entries import Entry, between
from .layout import compaction_at

_PROGRESS_STEP = 2**22


class CallIndex:
    """Reads forward, and goes on from where it stopped."""

    def __init__(self, file: LineFile, fixed_end: int | None) -> None:
        self._file, self._fixed_end = file, fixed_end
        self._end = 0
        self._calls: list[Call] = []
        self._compactions: list[tuple[int, Compaction]] = []

    def history(self, progress: Progress | None) -> History:
        if self._file.poll() == "replaced":
            self._end, self._calls, self._compactions = 0, [], []
        end = self._file.end if self._fixed_end is None else min(self._fixed_end, self._file.end)
        reported = self._end
        for entry in between(Entry, self._file, self._end, end):
            self._take(entry)
            self._end = entry.end
            if progress and entry.position - reported > _PROGRESS_STEP:
                progress((reported := entry.position) / end)
        return History(tuple(self._calls), tuple(self._compactions))

    def _take(self, entry: Entry) -> None:
        if call := entry.call:
            self._calls.append(call)
        elif (approval := entry.approval) and approval.new_session:
            self._calls, self._compactions = [], []
        elif entry.is_boundary:
            self._compactions.append((len(self._calls), compaction_at(entry)))
        if not call and self._calls:
            self._bill_side_call(entry)

    def _bill_side_call(self, entry: Entry) -> None:
        """A summary, a cache refresh or a tool's own model: paid for, but with another context."""
        last, usage = self._calls[-1], entry.message.usage if entry.message else entry.usage
        if usage and (step := usage.call(entry.key, entry.model or last.model, entry.timestamp, entry.end)):
            self._calls[-1] = replace(last, other_steps=(*last.other_steps, step))
