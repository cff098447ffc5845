"""What the client wrote down when a plugin replaced its context."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxvet.agents.gate import Landing
from ctxvet.compaction.cut import StaleCutError
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Kind
from ctxvet.transcripts.lines import LineFile, decode_line

from .messages import record_of

_FLUSH_SECONDS = 3


class _Reply(Struct):
    """The part of a message that says who wrote it."""

    model: str | None = None


class _Row(Struct, rename="camel"):
    """The fields of a record that say where it came from."""

    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    copy_of: str | None = None
    row_source: str | None = None
    is_compact_summary: bool | None = False
    is_api_error_message: bool | None = False
    message: _Reply | None = None

    @property
    def handed_over(self) -> bool:
        is_rebuilt_reply = self.message == _Reply("<synthetic>") and not self.is_api_error_message
        return bool(self.copy_of) or self.row_source == "hook" or is_rebuilt_reply


_decode = msgspec.json.Decoder(_Row).decode


def landing_after(path: Path, offset: int, native: bool) -> Landing | None:
    """What the client did next, from `offset` on. None while it has neither compacted nor replied."""
    rows = _rows(path, offset)
    for start, _, row in rows:
        if row.type == "assistant":
            return Landing(start, start)
        if row.subtype == "compact_boundary":
            return _landing_at(start, rows, native)
    return None


def _landing_at(boundary: int, rows: Iterator[tuple[int, int, _Row]], native: bool) -> Landing | None:
    end = None
    for _, stop, row in rows:
        if row.type == "attachment" and not end:
            continue  # in mid-turn, fresh ones come first
        is_fresh_summary = row.is_compact_summary and not row.copy_of
        if not (native if is_fresh_summary else row.handed_over):
            return Landing(boundary, end or boundary)
        end = stop
    return Landing(boundary, end) if end else None


def handed_over_since(path: Path, offset: int) -> set[str | None]:
    """The uuids of the rows that repeat or replace earlier ones."""
    return {row.uuid for _, _, row in _rows(path, offset) if row.handed_over}


def _await_row(path: Path, handle: str) -> None:
    """The client writes its transcript a moment after the fact."""
    deadline = time.monotonic() + _FLUSH_SECONDS
    while LineFile(path).rfind(handle.encode(), path.stat().st_size) < 0 and time.monotonic() < deadline:
        time.sleep(0.01)


def _is_attachment(path: Path, item: Item) -> bool:
    line = LineFile(path).read(item.position, item.length)
    return any(row.type == "attachment" for _, _, row in decode_line(_decode, item.position, line)[0])


def _rows(path: Path, offset: int) -> Iterator[tuple[int, int, _Row]]:
    for position, line in LineFile(path).forward(offset, path.stat().st_size):
        for start, length, row in decode_line(_decode, position, line)[0]:
            if row.uuid:
                yield start, start + length, row


def live_entries(path: Path, handles: Sequence[str], read: Callable[[], Sequence[Entry]]) -> Sequence[Entry]:
    """The transcript's context, less what a rewind took: a rewind is written down only later."""
    if not handles:
        return read()
    _await_row(path, handles[-1])
    entries, held = read(), set(handles)
    known = [index for index, entry in enumerate(entries) if record_of(entry.item) in held]
    if not known:
        raise StaleCutError
    for index in range(known[-1] + 1, len(entries)):
        item = entries[index].item
        if item.reply or (item.kind is Kind.USER and not _is_attachment(path, item)):
            return entries[:index]
    return entries
