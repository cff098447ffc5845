"""What the client wrote down when a plugin replaced its context."""

import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxvet.agents.gate import Landing
from ctxvet.session.items import Item
from ctxvet.transcripts.lines import LineFile, decode_line

_FLUSH_SECONDS = 3


class _Row(Struct, rename="camel"):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    copy_of: str | None = None
    row_source: str | None = None
    is_compact_summary: bool | None = False

    @property
    def handed_over(self) -> bool:
        return bool(self.copy_of) or self.row_source == "hook"


_decode = msgspec.json.Decoder(_Row).decode


def landing_after(path: Path, offset: int) -> Landing | None:
    """What the client did next, from `offset` on. None while it has neither compacted nor replied."""
    rows = _rows(path, offset)
    for start, _, row in rows:
        if row.type == "assistant":
            return Landing(start, start)
        if row.subtype == "compact_boundary":
            end = None
            for _, stop, row in rows:
                if row.type == "attachment" and not end:
                    continue  # in mid-turn, fresh ones come first
                if not row.handed_over or row.is_compact_summary:
                    return Landing(start, end or start)
                end = stop
            return Landing(start, end) if end else None
    return None


def handed_over_since(path: Path, offset: int) -> set[str | None]:
    """The uuids of the rows that repeat or replace earlier ones."""
    return {row.uuid for _, _, row in _rows(path, offset) if row.handed_over}


def compacted_since(path: Path, offset: int) -> bool:
    return any(row.subtype == "compact_boundary" for _, _, row in _rows(path, offset))


def await_row(path: Path, handle: str) -> None:
    """The client writes its transcript a moment after the fact."""
    deadline = time.monotonic() + _FLUSH_SECONDS
    while LineFile(path).rfind(handle.encode(), path.stat().st_size) < 0 and time.monotonic() < deadline:
        time.sleep(0.03)


def is_attachment(path: Path, item: Item) -> bool:
    line = LineFile(path).read(item.position, item.length)
    return any(row.type == "attachment" for _, _, row in decode_line(_decode, item.position, line)[0])


def _rows(path: Path, offset: int) -> Iterator[tuple[int, int, _Row]]:
    for position, line in LineFile(path).forward(offset, path.stat().st_size):
        for start, length, row in decode_line(_decode, position, line)[0]:
            if row.uuid:
                yield start, start + length, row
