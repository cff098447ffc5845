"""A rollout as one file, though it may be compressed, and a fork or a revert only points to its history."""

import io
import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import zstandard
from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.transcripts.lines import LineFile, decode_line

from .discovery import COMPRESSED, first_thread, newest_segment, rollouts_named
from .records import Goal, HistoryBase, SessionMeta, decode

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_LARGEST_UNPACKED = 2**30
_ORDINAL = re.compile(rb'[{,] ?"ordinal": ?(\d{1,18})')
# ctxvet's gate empties a running thread, which opens a new segment, and fills it with the approved items. The id of
# their first prompt names the segment before, so the whole thread can be read as one file with a compaction in it.
SEAM_ID = "msg_ctxvet_"
_SEAM = re.compile(rb'"response_item","payload":\{"type":"message","id":"%b([\w-]{36})"' % SEAM_ID.encode())
_SEAM_REACH = 2**20
_WHOLE = -1
_LINE_EDGE = 100  # the ordinal is a field of the line itself, so it stands at one of its ends


class Base(Struct, frozen=True):
    """The start of an earlier rollout."""

    path: Path
    size: int
    is_replaced: bool = False  # an approved context follows it


class Chain(Struct, frozen=True):
    """What a rollout's first record says."""

    thread: SessionMeta
    bases: tuple[Base, ...] = ()  # the oldest first
    missing: str = ""  # the id of a base that was not found
    seams: tuple[int, ...] = ()  # the offsets at which an approved context starts


class ChainFile(LineFile):
    """Offsets count from the start of the oldest base."""

    def __init__(self, path: Path, chain: Chain) -> None:
        super().__init__(path)
        self.chain = chain
        self.own_start = sum(base.size for base in chain.bases)

    def open(self, buffering: int = -1) -> BinaryIO:
        if not self.chain.bases:
            return open_rollout(self.path, buffering)
        return io.BufferedReader(_Joined(self.chain.bases, self.path), max(buffering, io.DEFAULT_BUFFER_SIZE))

    def stamp(self) -> tuple[int, int, int]:
        inode, size, changed = super().stamp()
        if self.path.name.endswith(COMPRESSED):
            size = len(_unpacked(self.path, changed))
        return inode, self.own_start + size, changed

    def last(self, kind: str) -> tuple[int, Any]:
        """Returns the position and the payload of the last record or event of this kind."""
        position = self.end
        while (found := self.rfind(f'"{kind}"'.encode(), position)) >= 0:
            position, line = self.line_at(found)
            for _, _, record in decode_line(decode, position, line)[0]:
                if record.kind == kind:
                    return position, record.payload
        return 0, None

    def open_goal(self) -> Goal | None:
        event = self.last("thread_goal_updated")[1]
        return event.goal if event and event.goal and event.goal.status != "complete" else None

    def line_numbers(self, offsets: list[int]) -> Iterator[int]:
        """Lines are numbered in the rollout's own file, and those of a base are 0."""
        own = [offset for offset in offsets if offset >= self.own_start]
        first, *numbers = super().line_numbers([self.own_start, *own])
        yield from [0] * (len(offsets) - len(own))
        yield from (number - first + 1 for number in numbers)


def open_rollout(path: Path, buffering: int = -1) -> BinaryIO:
    if path.name.endswith(COMPRESSED):
        return io.BytesIO(_unpacked(path, path.stat().st_mtime_ns))
    return path.open("rb", buffering=buffering)


def read_chain(path: Path, home: Path) -> Chain:
    """Bases are looked for beside `path`, and in Codex's folder `home`."""
    thread = first_thread(path)
    bases: list[Base] = []
    later, missing, seen = Base(path, _SEAM_REACH), "", {path.name}
    while wanted := (replaced := _replaced_by(later)) or first_thread(later.path).history_base:
        found = next((other for other in rollouts_named(wanted.thread_id, path, home) if other.name not in seen), None)
        if found is None:
            missing = "" if replaced else wanted.thread_id or "without a name"
            break
        seen.add(found.name)
        later = Base(found, _base_size(found, wanted), is_replaced=bool(replaced))
        bases.insert(0, later)
    ends = zip(bases, accumulate(base.size for base in bases), strict=True)
    return Chain(thread, tuple(bases), missing, tuple(end for base, end in ends if base.is_replaced))


def live_file(path: Path, home: Path) -> Path:
    """Returns the segment in which the thread went on after an approval in `path`, or else `path`."""
    live = newest_segment(path)
    bases = read_chain(live, home).bases if live != path else ()
    return live if any(base.is_replaced and base.path.name == path.name for base in bases) else path


def _replaced_by(later: Base) -> HistoryBase | None:
    if "_" not in later.path.name:
        return None
    with open_rollout(later.path) as file:
        found = _SEAM.search(file.read(min(later.size, _SEAM_REACH)))
    return HistoryBase(found[1].decode(), end_ordinal_exclusive=_WHOLE) if found else None


def _base_size(path: Path, base: HistoryBase) -> int:
    """The recorded offset no longer fits a file that was saved again; its ordinals still do."""
    file = ChainFile(path, Chain(SessionMeta()))
    file.poll()
    if base.end_ordinal_exclusive == _WHOLE:
        return file.end
    if 0 < base.end_byte_offset <= file.end:
        start, line = file.line_at(base.end_byte_offset - 1)
        if start + len(line) == base.end_byte_offset and _ordinal(line) == base.end_ordinal_exclusive - 1:
            return base.end_byte_offset
    later = (offset for offset, line in file.forward(0, file.end) if _ordinal(line) >= base.end_ordinal_exclusive)
    return next(later, file.end)


def _ordinal(line: bytes) -> int:
    found = _ORDINAL.search(line[:_LINE_EDGE]) or _ORDINAL.search(line[-_LINE_EDGE:])
    return int(found[1]) if found else -1


@lru_cache(maxsize=4)
def _unpacked(path: Path, changed: int) -> bytes:
    unpacked = io.BytesIO()
    try:
        with path.open("rb") as file:
            reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            while chunk := reader.read(2**22):
                unpacked.write(chunk)
                if unpacked.tell() > _LARGEST_UNPACKED:
                    raise CtxvetError(f"{path}: unpacked, it is over the limit of 1 GiB; run `zstd -d` on it first")
    except zstandard.ZstdError as error:
        raise CtxvetError(f"{path}: {error}") from None
    return unpacked.getvalue()


class _Joined(io.RawIOBase):
    """Reads the bases, and then the rollout itself."""

    def __init__(self, bases: Sequence[Base], path: Path) -> None:
        self._paths = [*(base.path for base in bases), path]
        self._starts = [0, *accumulate(base.size for base in bases)]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (self._position if whence == os.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        index = bisect_right(self._starts, self._position) - 1
        is_base = index + 1 < len(self._starts)
        size = min(len(view), self._starts[index + 1] - self._position) if is_base else len(view)
        with open_rollout(self._paths[index], buffering=0) as file:
            file.seek(self._position - self._starts[index])
            data = file.read(size)
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
