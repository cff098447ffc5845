"""Walks from a session's last entry towards its root, as far as pi's next request reaches."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.transcripts.lines import LineFile

from .entries import Link, SessionEntry, between, last_holding, on_line


class ContextEntry(Struct, frozen=True):
    """An entry of the context, with the edit that is in force for it."""

    entry: SessionEntry
    edit: SessionEntry | None = None

    @property
    def is_omitted(self) -> bool:
        return self.edit is not None and self.edit.replacement is None

    @property
    def edited(self) -> SessionEntry:
        if not (self.entry.message and self.edit and self.edit.replacement):
            return self.entry
        message = replace(self.entry.message, content=self.edit.replacement.content)
        return replace(self.entry, type="message", message=message)


class ContextPath:
    """The entries from the first that the last compaction kept, or else from the root, to the leaf."""

    def __init__(self, file: LineFile, end: int, budget: int | None = None) -> None:
        self._file, self._budget = file, budget
        self._floor = max(end - budget, 0) if budget else 0
        self.entries: list[SessionEntry] = []
        self.compaction: SessionEntry | None = None
        self.damage: dict[int, str] = {}
        self.partial = self.headless = False
        self._collect(end)
        self.entries.reverse()

    def slots(self) -> list[ContextEntry]:
        """In the order of the request. A compaction holds the system messages that came before it."""
        edits = {entry.target_id: entry for entry in self.entries if entry.type == "context_edit"}
        cut = self.compaction.position if self.compaction else -1
        slots = [ContextEntry(self.compaction)] if self.compaction else []
        for entry in self.entries:
            if entry.type != "compaction" and not (entry.role == "system" and entry.position < cut):
                slots.append(ContextEntry(entry, edits.get(entry.key) if is_editable(entry) else None))
        return slots

    def _collect(self, end: int) -> None:
        first_kept = None
        for entry in self._ancestors(end):
            self.entries.append(entry)
            if entry.type == "compaction" and not self.compaction:
                self.compaction, first_kept = entry, self._first_kept(entry)
            if entry.key == first_kept:
                return
        if self.compaction and not (self.partial or self._was_bridged(first_kept)):
            # pi keeps nothing where the entry that it is to keep from is not on the branch.
            self.entries = [entry for entry in self.entries if entry.position >= self.compaction.position]

    def _was_bridged(self, key: str | None) -> bool:
        """If the first kept entry is the damaged one, the kept ones start at its child."""
        child = next((index for index, entry in enumerate(self.entries) if key and entry.parent_id == key), None)
        if child is not None:
            del self.entries[child + 1 :]
        return child is not None

    def _first_kept(self, compaction: SessionEntry) -> str | None:
        index = compaction.first_kept_entry_index
        if index is None:
            return compaction.first_kept_entry_id
        if self._floor:  # counting entries takes the whole file
            return None
        kept = next(islice(between(Link, self._file, 0, compaction.position), index, None), compaction)
        return kept.key

    def _ancestors(self, end: int) -> Iterator[SessionEntry]:
        """The leaf first. Where a parent is lost, the entry before its child stands in."""
        earlier = self._backward(end)
        child: SessionEntry | None = None
        while entry := next(earlier, None):
            if child and child.id and child.parent_id != entry.id and (parent := self._parent_of(child)):
                self._floor = max(self._floor - (entry.end - parent.end), 0)  # what is jumped over costs little
                entry, earlier = parent, self._backward(parent.position)
            if self.partial:
                return
            yield entry
            if entry.id and entry.parent_id is None:
                return
            child = entry
        self.headless = not self.partial and child is not None and bool(child.parent_id)

    def _parent_of(self, child: SessionEntry) -> SessionEntry | None:
        floor = max(child.position - 16 * self._budget, 0) if self._budget else 0
        named = last_holding(self._file, child.parent_id or "", child.position, floor)
        parent = next((entry for entry in named if entry.id == child.parent_id and entry.end <= child.position), None)
        self.partial = parent is None and floor > 0
        return parent

    def _backward(self, end: int) -> Iterator[SessionEntry]:
        for offset, line in self._file.backward(end):
            if offset + len(line) < self._floor:
                self.partial = True
                return
            yield from (
                entry for entry in reversed(on_line(SessionEntry, offset, line, self.damage)) if entry.type != "session"
            )


def is_editable(entry: SessionEntry) -> bool:
    """pi ignores an edit of a `!` command, a summary or a system message."""
    return entry.role in ("user", "assistant", "toolResult", "custom", "hookMessage")
