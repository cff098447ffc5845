"""Lays out the request that pi builds from a branch, and indexes the calls of all branches."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.session.context import Call, Compaction, History, Provider
from ctxvet.session.items import Author, Body, Kind, Topic
from ctxvet.transcripts.layout import Layout
from ctxvet.transcripts.pieces import Piece

from .branch import ContextEntry
from .content import entry_pieces
from .entries import Approval, SessionEntry, binds_thinking, on_line

EditedBodies = dict[tuple[int, int], Body]  # by an item's position and checksum
_TASK = re.compile(r'(?:<file name="[^"\n]*">\s*)?Task: ')


class PiLayout(Layout):
    """Takes slots in the order of the request. Only the calls after `boundary` measure it."""

    def __init__(
        self, selected: tuple[str, str], sized: bool, boundary: SessionEntry | None, bodies: EditedBodies
    ) -> None:
        super().__init__(selected[1], sized)
        self.selected, self._bodies = selected, bodies
        self._api = ""  # of the last reply
        self.is_delegated = False  # another agent started the session
        self._start = boundary.position if boundary else -1
        self.approval: Approval | None = boundary.approval if boundary else None
        self._sizes = {key: sizes[::-1] for key, sizes in self.approval.sizes.items()} if self.approval else {}
        self.is_inherited = bool(self.approval and self.approval.new_session)
        if boundary and not self.is_inherited:
            self.compact(_compaction_at(boundary))

    @staticmethod
    def decode(line: bytes | str) -> Sequence[SessionEntry]:
        return on_line(SessionEntry, 0, line.encode() if isinstance(line, str) else line)

    @staticmethod
    def pieces(record: SessionEntry) -> list[Piece]:
        return entry_pieces(record)

    def is_boundary(self, record: SessionEntry) -> bool:
        return record.is_boundary

    @property
    def provider(self) -> Provider:
        """Any model behind Chat Completions may have a template like Mistral's."""
        alternates = self._api.endswith("completions") or "stral" in self.model.lower()
        return Provider(binds_thinking(self.selected), alternates, edits_only=True)

    def take(self, record: ContextEntry, offset: int, length: int) -> None:
        entry = record.entry
        pieces = [] if record.is_omitted else self._sent(record.edited)
        reply = entry.key if entry.role == "assistant" else ""
        if entry.message and entry.message.api:
            self._api = entry.message.api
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
            if entry.message and entry.message.stop_reason == "aborted":
                unsent.topic = Topic.INTERRUPT
            self.add([unsent], -1, 0, entry.timestamp, reply)
            call = replace(call, output=0)
        self.note_call(call)

    def _sent(self, entry: SessionEntry) -> list[Piece]:
        """pi leaves out the thinking of any other model."""
        pieces = self.pieces(entry)
        if entry.selected_model in (None, self.selected):
            return pieces
        return [piece for piece in pieces if piece.kind is not Kind.THINKING]

    def _settle(self, piece: Piece, slot: ContextEntry) -> None:
        """Settles what an entry cannot say by itself."""
        if piece.kind is Kind.PREFIX and self.prefix and self.prefix[0].position != slot.entry.position:
            piece.kind, piece.standing = Kind.REMINDER, True  # a change to the prompt or the tools
        if self.is_delegated and piece.kind is Kind.USER and _TASK.match(piece.text):
            piece.label, piece.words, piece.author, piece.topic = "brief", "", Author.OTHER_AGENT, Topic.BRIEF
        if self._sizes and (sizes := self._sizes.get(size_key(piece.checksum))):
            piece.known_size = sizes.pop()
        if slot.edit:
            self._bodies[slot.entry.position, piece.checksum] = piece.body()


class SessionCalls:
    """Every call of a session, on whichever branch."""

    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._compactions: list[tuple[int, Compaction]] = []

    def history(self) -> History:
        return History(tuple(self._calls), tuple(self._compactions))

    def take_line(self, offset: int, line: bytes) -> None:
        for entry in on_line(SessionEntry, offset, line):
            if call := entry.call:
                self._calls.append(call)
            elif (approval := entry.approval) and approval.new_session:
                self._calls, self._compactions = [], []
            elif entry.is_boundary:
                self._compactions.append((len(self._calls), _compaction_at(entry)))
            if self._calls and not call and (steps := tuple(entry.side_calls(self._calls[-1].model))):
                self._calls[-1] = replace(self._calls[-1], other_steps=self._calls[-1].other_steps + steps)


def size_key(checksum: int) -> str:
    return f"{checksum:x}"


def _compaction_at(boundary: SessionEntry) -> Compaction:
    approval = boundary.approval
    before = approval.before_tokens if approval else boundary.tokens_before or 0
    return Compaction("", before, boundary.position, boundary.timestamp)
