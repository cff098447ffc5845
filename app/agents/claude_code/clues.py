"""What a file says about its window and its prefix: `/context` output, the client's notice, its largest calls.

It is found by searching the file's end, whatever part of the context has been read. So a glance and a full read agree.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from msgspec import Struct

from ctxvet.session.context import Compaction, WindowClue
from ctxvet.session.items import ItemPart
from ctxvet.transcripts.blocks import Message, Reply
from ctxvet.transcripts.lines import LineFile, records_on

from .context_output import ContextOutput, context_output, tokens_in
from .opening import LastReply
from .records import TranscriptRecord, decode_outline, decode_record

_REACH = 16 * 2**20
_PEAK_REACH, _PEAKS, _PEAK_TRIES = 2 * 2**20, 3, 40
_LARGE_CALL = 100_000
_LARGE_COUNT = re.compile(rb'input_tokens": ?(\d{6,8})')
# Older clients write neither a notice of their window nor a note of their model.
_ANNOUNCES_FROM = (2, 1, 236)

Value = TypeVar("Value")


class Clues(Struct, frozen=True):
    """What was found."""

    windows: tuple[WindowClue, ...] = ()
    requested_model: str = ""
    peaks: tuple[int, ...] = ()
    prefix_parts: tuple[ItemPart, ...] = ()


class _Latest(Generic[Value]):
    """The last record that holds `needle` and that `read` makes something of. Each byte is searched once."""

    def __init__(self, file: LineFile, needle: bytes, read: Callable[[TranscriptRecord], Value | None]) -> None:
        self._file, self._needle, self._read = file, needle, read
        self._searched = 0
        self._found: tuple[int, Value] | None = None

    def between(self, floor: int, end: int) -> tuple[int, Value] | None:
        self._found = next(self._search(max(self._searched, floor), end), self._found)
        self._searched = end
        return self._found if self._found and self._found[0] >= floor else None

    def _search(self, floor: int, end: int) -> Iterator[tuple[int, Value]]:
        for offset, _, record in self._file.records_holding(decode_record, self._needle, end, floor):
            if value := self._read(record):
                yield offset, value


class ClueFinder:
    """Follows one file as it grows."""

    def __init__(self, file: LineFile) -> None:
        self._file = file
        self._output = _Latest(file, b"Context Usage", context_output)
        self._compaction = _Latest(file, b'"compact_boundary"', lambda record: record.compaction(0))
        self._notice = _Latest(file, b'"auto_compact_window"', _noticed_window)
        self._model = _Latest(file, b'"modelId"', _noted_model)
        self._large_counts: dict[int, int] = {}  # where each last stood
        self._counted_until = 0

    def clues(self, start: int, end: int, last: LastReply, version: tuple[int, ...]) -> Clues:
        floor = max(start, end - _REACH, 0)
        announces = version >= _ANNOUNCES_FROM
        requested = last.requested_model
        if announces and not requested and (noted := self._model.between(floor, end)):
            requested = noted[1] if noted[1].startswith(last.model) else ""
        output, compaction = self._output.between(floor, end), self._compaction.between(floor, end)
        notice = self._notice.between(floor, end) if announces else None
        dated = [notice, _from_output(output, last.model, requested), _from_compaction(compaction)]
        is_large = last.call and last.call.input >= _LARGE_CALL
        return Clues(
            windows=tuple(clue for _, clue in sorted(filter(None, dated), key=lambda found: found[0])),
            requested_model=requested,
            peaks=self._peaks(compaction[0] if compaction else 0, end, last) if is_large else (),
            prefix_parts=output[1].parts if output else (),
        )

    def _peaks(self, start: int, end: int, last: LastReply) -> tuple[int, ...]:
        """Returns the largest inputs among the latest calls since `start`.

        A number counts once its record is decoded.
        """
        start = max(start, end - _PEAK_REACH)
        unread = max(start, self._counted_until)
        for found in _LARGE_COUNT.finditer(self._file.read(unread, end - unread)):
            self._large_counts[int(found[1])] = unread + found.start()
        self._counted_until = end
        peaks: set[int] = set()
        recent = (count for count in sorted(self._large_counts, reverse=True) if self._large_counts[count] >= start)
        for count in islice(recent, _PEAK_TRIES):
            for _, _, record in records_on(decode_outline, *self._file.line_at(self._large_counts[count])):
                same_thread = record.type == "assistant" and bool(record.is_sidechain) == last.on_sidechain
                call = record.message.call("", "", 0) if same_thread and isinstance(record.message, Reply) else None
                if call and call.model == last.model:
                    peaks.add(call.input)
            if len(peaks) == _PEAKS:
                break
        return tuple(sorted(peaks))


def _from_output(found: tuple[int, ContextOutput] | None, model: str, requested: str) -> tuple[int, WindowClue] | None:
    """Output from before a change of model is of another window."""
    if not found or not found[1].window:
        return None
    offset, output = found
    same_model = output.model == requested if requested else output.model.startswith(model)
    return (offset, WindowClue("recorded /context output", output.window)) if same_model or not output.model else None


def _from_compaction(found: tuple[int, Compaction] | None) -> tuple[int, WindowClue] | None:
    if not found or found[1].trigger != "auto":
        return None
    return found[0], WindowClue("an earlier auto-compaction", compacted_at=found[1].before_tokens)


def _noticed_window(record: TranscriptRecord) -> WindowClue | None:
    is_notice = record.tag == "auto_compact_window" and not isinstance(record.message, Message)
    window = tokens_in(record.content) if is_notice and isinstance(record.content, str) else 0
    return WindowClue("the client's window notice", window) if window else None


def _noted_model(record: TranscriptRecord) -> str | None:
    match record.attachment:
        case {"type": "model", "identity": {"modelId": str(model)}}:
            return model
    return None
