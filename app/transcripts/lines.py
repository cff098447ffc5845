"""A JSON Lines file that may be huge, growing or damaged, read by offset from either end."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from itertools import accumulate, repeat
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar

import msgspec

from ctxvet.errors import CtxvetError

MAX_LINE = 128 * 2**20
MAX_DEPTH = 200
_CHUNK = 2**18
_EDGE = 256
_SALVAGE_TRIES = 256
_SURROGATE_ESCAPE = re.compile(
    r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)
_TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels; skipped"
_ARRAYS_END, _OBJECTS_END, _BOTH_END = b"]" * 64, b"}" * 64, b"]}" * 32
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_LEVEL_CHANGE = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_BOM = b"\xef\xbb\xbf"

Record = TypeVar("Record")
Decode = Callable[[bytes | str], Record]
Placed = tuple[int, int, Record]  # with its offset and length
Change = Literal["none", "grew", "replaced"]


class LineFile:
    """Opens the file for each read, so that it holds no handle on a file that its writer may replace."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.end = 0  # just past the last whole record
        self._stamp = (0, -1, 0)
        self._edges = b""

    def open(self, buffering: int = -1) -> BinaryIO:
        return self.path.open("rb", buffering=buffering)

    def stamp(self) -> tuple[int, int, int]:
        """Returns which file this is, its size, and when it last changed."""
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def poll(self) -> Change:
        """Moves `end` to the file's present end, and says how it got there."""
        stamp = self.stamp()
        if stamp == self._stamp:
            return "none"
        appended = stamp[0] == self._stamp[0] and stamp[1] > self._stamp[1] and self._edges == self._read_edges()
        self.end = self._whole_end(stamp[1])
        self._stamp, self._edges = stamp, self._read_edges()
        return "grew" if appended else "replaced"

    def end_within(self, fixed_end: int | None) -> int:
        return self.end if fixed_end is None else min(fixed_end, self.end)

    def read(self, offset: int, length: int) -> bytes:
        with self.open() as file:
            file.seek(offset)
            return file.read(length)

    def forward(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        """Yields lines with their offsets."""
        with self.open(_CHUNK) as file:
            file.seek(start)
            while start < end and (line := file.readline(MAX_LINE + 1)[: end - start]):
                if (length := len(line)) > MAX_LINE:
                    raise self._too_long()
                yield start, line
                start += length

    def backward(self, end: int) -> Iterator[tuple[int, bytes]]:
        """Yields lines with their offsets, the last first."""
        while end > 0:
            start = self.line_start(max(end - _CHUNK, 0))
            lines = BytesIO(self.read(start, end - start)).readlines()  # five times as fast as `split`
            end = start + sum(map(len, lines))
            for line in reversed(lines):
                end -= len(line)
                yield end, line
            end = start

    def records(self, decode: Decode[Record], start: int, end: int) -> Iterator[Placed[Record]]:
        for offset, line in self.forward(start, end):
            yield from records_on(decode, offset, line)

    def records_before(self, decode: Decode[Record], end: int) -> Iterator[Placed[Record]]:
        """Yields the last first, and reads only one line at a time."""
        while end:
            end, line = self.line_at(end - 1)
            yield from reversed(records_on(decode, end, line))

    def records_holding(
        self, decode: Decode[Record], needle: bytes, end: int, floor: int = 0
    ) -> Iterator[Placed[Record]]:
        """Yields the records of the lines with these bytes in them, the last first."""
        while (found := self.rfind(needle, end, floor)) >= 0:
            end, line = self.line_at(found)
            yield from reversed(records_on(decode, end, line))

    def line_start(self, offset: int) -> int:
        """Returns the start of the line that holds `offset`."""
        floor = max(offset - MAX_LINE, 0)
        found = self.rfind(b"\n", offset, floor)
        if found < 0 < floor:
            raise self._too_long()
        return found + 1

    def line_at(self, offset: int) -> tuple[int, bytes]:
        return next(self.forward(self.line_start(offset), self.end), (offset, b""))

    def rfind(self, needle: bytes, end: int, floor: int = 0) -> int:
        size = 4096
        with self.open(0) as file:
            while end - floor >= len(needle):
                start = max(end - size - len(needle), floor)
                file.seek(start)
                if (found := file.read(end - start).rfind(needle)) >= 0:
                    return start + found
                end, size = start + len(needle) - 1, min(size * 4, 4 * _CHUNK)
        return -1

    def lines_holding(self, words: Sequence[str], start: int, end: int) -> list[range]:
        """Returns the lines with every word, in any ASCII case, as it is or in JSON's escapes.

        The first should be rare.
        """
        spellings = [{word.encode(), json.dumps(word)[1:-1].encode()} for word in words]
        found: set[range] = set()
        with self.open() as file:
            file.seek(start)
            while (offset := file.tell()) < end:
                chunk = (file.read(min(_CHUNK, end - offset - 1)) + file.readline(MAX_LINE)).lower()
                if not chunk:
                    break
                for first, stop in (line for needle in spellings[0] for line in _lines_with(chunk, needle)):
                    if all(any(chunk.find(one, first, stop) >= 0 for one in others) for others in spellings[1:]):
                        found.add(range(offset + first, offset + stop))
                if any("i" in word for word in words):
                    found.update(range(offset + first, offset + stop) for first, stop in _lines_with_dotted_i(chunk))
        return sorted(found, key=lambda line: line.start)

    def line_numbers(self, offsets: list[int]) -> Iterator[int]:
        """Yields the number of the line at each offset. The offsets must ascend."""
        number = 1
        with self.open() as file:
            for offset in offsets:
                while file.tell() < offset and (chunk := file.read(min(offset - file.tell(), 4 * _CHUNK))):
                    number += chunk.count(b"\n")
                yield number

    def _whole_end(self, size: int) -> int:
        """A last line with no newline counts once it is complete JSON; until then it is being written."""
        if (start := self.line_start(size)) == size:
            return size
        try:
            msgspec.json.decode(_mended(self.read(start, size - start)), type=msgspec.Raw)
        except (ValueError, RecursionError):
            return start
        return size

    def _read_edges(self) -> bytes:
        size = min(self.end, _EDGE)
        return self.read(0, size) + self.read(self.end - size, size)

    def _too_long(self) -> CtxvetError:
        return CtxvetError(f"{self.path}: a line is longer than the limit of {MAX_LINE >> 20} MiB")


def _lines_with_dotted_i(chunk: bytes) -> Iterable[tuple[int, int]]:
    """A search takes İ for an i, so a line with one may hold any word. A writer that escapes it writes only ASCII."""
    if chunk.isascii():
        return _lines_with(chunk, rb"\u0130")
    return _lines_with(chunk, "İ".encode()) if b"\xc4" in chunk else ()


def _lines_with(chunk: bytes, needle: bytes) -> Iterator[tuple[int, int]]:
    stop = 0
    while (at := chunk.find(needle, stop)) >= 0:
        stop = chunk.find(b"\n", at) + 1 or len(chunk)
        yield chunk.rfind(b"\n", 0, at) + 1, stop


def records_on(decode: Decode[Record], offset: int, line: bytes) -> list[Placed[Record]]:
    return decode_line(decode, offset, line)[0]


def decode_line(decode: Decode[Record], offset: int, line: bytes) -> tuple[list[Placed[Record]], str]:
    """Returns the whole records on a line, each with its offset and length, and what is wrong with the line."""
    length = len(line) - line.endswith(b"\n")  # the same from whichever end the file is read
    if length > 2 * MAX_DEPTH and nests_too_deep(line):
        return [], _TOO_DEEP
    try:
        return [(offset, length, decode(line))], ""
    except (ValueError, RecursionError):
        if not line.removeprefix(_BOM).strip():
            return [], ""
    try:
        record = decode(_mended(line))
    except RecursionError:
        return [], _TOO_DEEP
    except msgspec.ValidationError as error:
        return [], f"unexpected shape ({error}); skipped"
    except ValueError:
        records = list(_salvage(decode, offset, line))
        return (
            records,
            "a damaged record beside a whole one, which was kept" if records else "not JSON; skipped",
        )
    valid = line.decode(errors="ignore").encode() == line
    return [(offset, length, record)], "" if valid else "invalid UTF-8, shown as U+FFFD"


def nests_too_deep(data: bytes) -> bool:
    """Tells whether fields that a decoder skips nest too deeply. A run of closing brackets gives them away."""
    # For a long needle, `rfind` takes half the time of `in`.
    if data.rfind(_ARRAYS_END) < 0 and data.rfind(_OBJECTS_END) < 0 and data.rfind(_BOTH_END) < 0:
        return False
    changes = map(_LEVEL_CHANGE.get, _STRING.sub(b"", data), repeat(0))
    return any(level > MAX_DEPTH for level in accumulate(changes))


def check_depth(*values: Any) -> None:
    """How deep a decoder gets depends on the stack, and what it just manages would overflow later code."""
    level: Sequence[Any] = values
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for value in level:
            if (kind := type(value)) is dict:
                below += value.values()
            elif kind is list:
                below += value
        if not (level := below):
            return
    raise RecursionError


def load_exactly(line: bytes) -> Any:
    """Decodes a line for copying. Unlike typed decoding, this keeps unknown fields and lone surrogates."""
    return json.loads(line.decode("utf-8-sig", "replace"))


def dump_line(record: Any) -> bytes:
    # The client mishandles spaces after separators. A lone surrogate goes back to its escape.
    text = json.dumps(record, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.encode("utf-8", "backslashreplace") + b"\n"


def _mended(line: bytes) -> str:
    return _SURROGATE_ESCAPE.sub(lambda found: found[1] or r"\ufffd", line.decode("utf-8-sig", "replace"))


def _salvage(decode: Decode[Record], offset: int, line: bytes) -> Iterator[Placed[Record]]:
    """A writer that died leaves half a record, and the next one lands on the same line."""
    text, scanner, position = line.decode("latin-1"), json.JSONDecoder(), 0  # one character a byte
    for _ in range(_SALVAGE_TRIES):
        if (start := text.find('{"', position)) < 0:
            return
        position = start + 1
        try:
            value, end = scanner.raw_decode(text, start)
            if text[end : end + 1] in ("", "{", "\r", "\n") and ("type" in value or "role" in value):
                yield offset + start, end - start, decode(_mended(line[start:end]))
                position = end
        except (ValueError, RecursionError):
            continue
