"""One quick pass over a whole session file for its calls and compactions."""

from ctxvet.session.context import Call, Compaction, History
from ctxvet.transcripts.blocks import Reply
from ctxvet.transcripts.lines import LineFile, decode_line
from ctxvet.transcripts.transcript import Progress

from .records import decode_outline

_PROGRESS_STEP = 2**19


class CallIndex:
    def __init__(self, file: LineFile, end: int | None) -> None:
        self.file, self.fixed_end = file, end
        self._reset()

    def _reset(self) -> None:
        self.position = 0
        self.calls: dict[bool, dict[str, Call]] = {False: {}, True: {}}  # off and on a sidechain
        self.compactions: dict[bool, list[tuple[int, Compaction]]] = {False: [], True: []}

    def update(self, progress: Progress | None) -> History:
        if self.file.poll() == "replaced":
            self._reset()
        end = self.file.end if self.fixed_end is None else self.fixed_end
        report_at = self.position + _PROGRESS_STEP
        for offset, line in self.file.forward(self.position, end):
            if progress and offset > report_at:
                self.position, report_at = offset, offset + _PROGRESS_STEP
                progress(offset / end)
            self._read(offset, line)  # decoding an outline is faster than searching the line first
        self.position = end
        sidechain = not self.calls[False] and not self.compactions[False]
        return History(tuple(self.calls[sidechain].values()), tuple(self.compactions[sidechain]))

    def _read(self, offset: int, line: bytes) -> None:
        for start, length, record in decode_line(decode_outline, offset, line)[0]:
            if record.type != "assistant" and not record.subtype:
                continue
            sidechain = bool(record.is_sidechain)
            if record.type == "assistant" and isinstance(record.message, Reply):
                reply = record.message.id or record.name(start)
                if call := record.message.call(reply, record.time, start + length):
                    self.calls[sidechain][reply] = call
            elif compaction := record.compaction(start):
                self.compactions[sidechain].append((len(self.calls[sidechain]), compaction))
