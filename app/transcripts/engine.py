"""The one engine under every format that is a file of JSON Lines."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, Protocol, TypeVar

from ctxvet.errors import CtxvetError
from ctxvet.session.context import Problem, Session
from ctxvet.session.items import Body, Item

from .lines import LineFile
from .pieces import Piece
from .transcript import Progress, Transcript

_FINGERPRINT_BYTES = 2**16
_MOST_PROBLEMS = 50
_PROGRESS_STEP = 2**19


class FileTranscript(Transcript):
    """A file that is followed as it grows. Its format says how the records make a context."""

    def _forget(self) -> None:
        self.file = self._open()
        self._session: Session | None = None
        self._line_numbers: dict[int, int] = {}
        self.end = 0

    def _open(self) -> LineFile:
        return LineFile(self.path)

    @abstractmethod
    def _lay_out(self, end: int, budget: int | None) -> None:
        """Works out the context that stops at `end` afresh, reading about `budget` bytes at most."""

    @abstractmethod
    def _extend(self, end: int) -> bool:
        """Takes in what lies between `self.end` and `end`. Returns False where that takes a fresh layout."""

    @abstractmethod
    def _describe(self) -> Session: ...

    @abstractmethod
    def _pieces_at(self, item: Item) -> Iterable[Piece]:
        """Returns the pieces of the record that holds the item."""

    def read(self, budget: int | None = None) -> Session:
        last = self._session
        is_whole = last is not None and not last.partial
        change = self.file.poll() if self.fixed_end is None or last is None else "none"
        if last and is_whole and change == "none":
            return last
        end = self.file.end_within(self.fixed_end)
        self._session = None  # A read that fails halfway must not be continued.
        if not (is_whole and change == "grew" and self._extend(end)):
            self._line_numbers = {}
            self._lay_out(end, budget)
        self.end = end
        self._session = self._describe()
        return self._session

    def body(self, item: Item) -> Body:
        if not item.recorded:
            return Body("")
        for piece in self._pieces_at(item):
            if piece.block == item.block and piece.checksum == item.checksum:
                return piece.body(item.typed)
        raise CtxvetError(f"{self.path} was rewritten while it was being read")

    def fingerprint(self, end: int) -> str:
        file, start = self._open(), max(end - _FINGERPRINT_BYTES, 0)
        file.poll()
        return hashlib.sha256(file.read(start, end - start)).hexdigest()

    def locate(self, words: Sequence[str], start: int = 0, end: int | None = None) -> list[range] | None:
        if not words:
            return None
        return self.file.lines_holding(words, start, self.end if end is None else end)

    def _problems(self, damage: Mapping[int, str]) -> tuple[Problem, ...]:
        """Counting lines reads the file from its start, so their numbers are kept."""
        offsets = sorted(damage)[:_MOST_PROBLEMS]
        if list(self._line_numbers) != offsets:
            self._line_numbers = dict(zip(offsets, self.file.line_numbers(offsets), strict=True))
        problems = [Problem(damage[offset], line) for offset, line in self._line_numbers.items()]
        if len(damage) > len(offsets):
            problems.append(Problem(f"{len(damage) - len(offsets):,} more damaged lines"))
        return tuple(problems)


class LineReader(Protocol):
    """Anything that takes a file's lines in order."""

    def take_line(self, offset: int, line: bytes) -> None: ...


Reader = TypeVar("Reader", bound=LineReader)


class Scan(Generic[Reader]):
    """A pass over a whole file that goes on from where it stopped. It may run beside `read`, on a file of its own."""

    def __init__(self, file: LineFile, fixed_end: int | None, new_reader: Callable[[], Reader]) -> None:
        self.file, self._fixed_end, self._new_reader = file, fixed_end, new_reader
        self.position = 0
        self.reader = new_reader()

    def update(self, progress: Progress | None = None) -> Reader:
        if self.file.poll() == "replaced":
            self.position, self.reader = 0, self._new_reader()
        end = self.file.end_within(self._fixed_end)
        report_at = self.position + _PROGRESS_STEP
        for offset, line in self.file.forward(self.position, end):
            if progress and offset > report_at:
                self.position, report_at = offset, offset + _PROGRESS_STEP
                progress(offset / end)
            self.reader.take_line(offset, line)
        self.position = end
        return self.reader
