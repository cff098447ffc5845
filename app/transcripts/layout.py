"""Lays out the context of a linear log, one record after another."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from ctxvet.ledger.estimator import Family, family_of
from ctxvet.session.context import Call, Compaction, History, Origin, WindowClue
from ctxvet.session.items import Item, Kind
from ctxvet.text import one_line

from .lines import decode_line
from .linking import Linker
from .pieces import Piece

LARGEST_PREFIX = 100_000  # a first call above this holds messages that the file does not


class Layout(ABC):
    """A format says what each of its records means; the books are kept here."""

    # Bytes in every record that starts a context afresh. `is_boundary` has the last word.
    boundary_mark: ClassVar[bytes]
    # Bytes in the records whose facts outlast a boundary, such as the model and the last usage.
    state_marks: ClassVar[tuple[bytes, ...]] = ()

    def __init__(self, model: str, sized: bool) -> None:
        self.model, self.sized = model, sized
        self.keeps_items = True  # off where only calls and facts are wanted
        self.midway = False  # records were skipped, and no boundary has come since
        self.id = self.title = self.cwd = self.version = ""
        self.clue: WindowClue | None = None
        self.origin: Origin | None = None
        self.prefix: list[Item] = []
        self.prefix_tokens = self.standing_tokens = 0  # as the first call of all measured them
        self.last_call: Call | None = None
        self.every_call: dict[object, Call] = {}
        self.compactions: list[tuple[int, Compaction]] = []
        self.clear()

    @staticmethod
    @abstractmethod
    def decode(line: bytes | str) -> Any: ...

    @abstractmethod
    def take(self, record: Any, offset: int, length: int) -> None: ...

    @staticmethod
    @abstractmethod
    def pieces(record: Any) -> list[Piece]:
        """Returns what a record adds to the request. Each piece has a `block` of its own."""

    @abstractmethod
    def is_boundary(self, record: Any) -> bool: ...

    @property
    def family(self) -> Family:
        return family_of(self.model)

    def take_line(self, offset: int, line: bytes) -> None:
        records, damage = decode_line(self.decode, offset, line)
        for start, length, record in records:
            self.take(record, start, length)
        if damage:
            self.damage[offset] = damage

    def history(self) -> History:
        return History(tuple(self.every_call.values()), tuple(self.compactions))

    def clear(self) -> None:
        self.items: list[Item] = []
        self.calls: list[Call] = []
        self.compaction: Compaction | None = None
        self.earlier_call: Call | None = None
        self.damage: dict[int, str] = {}
        self._linker = Linker()
        self._reply, self._reply_end = "", 0

    def compact(self, compaction: Compaction) -> None:
        self.compactions.append((len(self.every_call), compaction))
        self.clear()
        self.compaction, self.earlier_call, self.midway = compaction, self.last_call, False

    def add(self, pieces: Iterable[Piece], offset: int, length: int, time: str = "", reply: str = "") -> None:
        for piece in pieces:
            size = piece.size(self.family if self.sized else None)
            item = piece.item("", size, offset, length, time, reply)
            if item.kind is Kind.USER and not self.title:
                self.title = one_line(piece.words, 100)
            self._place(self._linker.link(item))

    def note_call(self, call: Call, identity: object = None) -> None:
        """Noted again, a call replaces itself. One `identity` counts once in the whole history."""
        if self.calls and self.calls[-1].id == call.id:
            self.calls[-1] = call
        elif self._reply == call.id:
            if not self.every_call and not self.compactions and not self.midway:
                self._measure_prefix(call)
            self.calls.append(call)
        if identity is None:
            self.every_call[call.id] = call
        else:
            self.every_call.setdefault(identity, call)
        self.last_call = call

    def drop_turns(self, count: int) -> None:
        """Takes back the last prompts, and all that followed them."""
        starts = {item.position: None for item in self.items if item.kind is Kind.USER}
        if count > 0 and starts:
            first = list(starts)[-count:][0]
            self.items = [item for item in self.items if item.position < first]
            self.calls = [call for call in self.calls if call.end <= first]
            self._reply = ""

    def _place(self, item: Item) -> None:
        if item.kind is Kind.PREFIX:
            self.prefix.append(item)
        elif not item.reply:
            self.items.append(item)
        else:
            if item.reply != self._reply:
                self._reply, self._reply_end = item.reply, len(self.items)
            # With a slow stream, results are written between the blocks of one reply.
            self.items.insert(self._reply_end, item)
            self._reply_end += 1

    def _measure_prefix(self, call: Call) -> None:
        if call.input < LARGEST_PREFIX:
            sent = [item for item in self.items if item.reply != call.id]
            self.prefix_tokens = max(call.input - sum(item.estimate for item in sent), 0)
            self.standing_tokens = sum(item.estimate for item in sent if item.standing)
