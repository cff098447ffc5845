"""Lays out the request that pi builds from a branch."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.session.context import Compaction
from ctxvet.session.items import Body, Item, Kind
from ctxvet.transcripts.layout import Layout
from ctxvet.transcripts.pieces import Piece

from .branch import Slot
from .content import entry_pieces
from .entries import Approval, Entry, on_line

EditedBodies = dict[tuple[int, int], Body]  # by an item's position and checksum


class PiLayout(Layout):
    """Takes slots in the order of the request. Only the calls after `boundary` measure it."""

    def __init__(self, selected: tuple[str, str], sized: bool, boundary: Entry | None, bodies: EditedBodies) -> None:
        super().__init__(selected[1], sized)
        self.selected, self._bodies = selected, bodies
        self._start = boundary.position if boundary else -1
        self.approval: Approval | None = boundary.approval if boundary else None
        self._sizes = {key: sizes[::-1] for key, sizes in self.approval.sizes.items()} if self.approval else {}
        self.is_inherited = bool(self.approval and self.approval.new_session)
        if boundary and not self.is_inherited:
            self.compact(compaction_at(boundary))

    @staticmethod
    def decode(line: bytes | str) -> Sequence[Entry]:
        return on_line(Entry, 0, line.encode() if isinstance(line, str) else line)

    @staticmethod
    def pieces(record: Entry) -> list[Piece]:
        return entry_pieces(record)

    def is_boundary(self, record: Entry) -> bool:
        return record.is_boundary

    def take(self, record: Slot, offset: int, length: int) -> None:
        entry = record.entry
        pieces = [] if record.is_omitted else self._sent(record.edited)
        reply = entry.key if entry.role == "assistant" else ""
        for piece in pieces:
            self._settle(piece, record)
        self.add(pieces, offset, length, entry.timestamp, reply)
        if not (call := entry.call):
            return
        if offset < self._start:
            self.earlier_call = None if self.is_inherited else call
            return
        if not pieces:  # its request still measures the context
            unsent = Piece(Kind.REMINDER, "interrupted", "", "a reply that is not sent back", known_size=0)
            self.add([unsent], -1, 0, entry.timestamp, reply)
            call = replace(call, output=0)
        self.note_call(call)

    def _sent(self, entry: Entry) -> list[Piece]:
        """pi leaves out the thinking of any other model."""
        pieces = self.pieces(entry)
        if entry.selected_model in (None, self.selected):
            return pieces
        return [piece for piece in pieces if piece.kind is not Kind.THINKING]

    def _settle(self, piece: Piece, slot: Slot) -> None:
        """What an entry cannot say by itself."""
        if piece.kind is Kind.PREFIX and self.prefix and self.prefix[0].position != slot.entry.position:
            piece.kind, piece.standing = Kind.REMINDER, True  # a change to the prompt or the tools
        if not (self._sizes or slot.edit):
            return
        item = piece.item("", 0, 0, 0)
        if sizes := self._sizes.get(size_key(item)):
            piece.known_size = sizes.pop()
        if slot.edit:
            self._bodies[slot.entry.position, item.checksum] = piece.body()


def size_key(item: Item) -> str:
    return f"{item.checksum:x}"


def compaction_at(boundary: Entry) -> Compaction:
    approval = boundary.approval
    before = approval.before_tokens if approval else boundary.tokens_before or 0
    return Compaction("", before, boundary.position, boundary.timestamp)
