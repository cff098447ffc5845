"""A session of pi as a transcript."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Self

from ctxvet.session.context import Compaction, History, Origin, Session
from ctxvet.session.items import Body, Item
from ctxvet.text import one_line
from ctxvet.transcripts.engine import FileTranscript, Scan
from ctxvet.transcripts.fields import Fields
from ctxvet.transcripts.lines import LineFile, load_exactly
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.transcript import Progress

from .branch import ContextEntry, ContextPath
from .content import entry_pieces
from .discovery import session_id
from .entries import Link, SessionEntry, between, last_holding, on_line
from .layout import EditedBodies, PiLayout, SessionCalls

_OPENING_REACH, _OPENING_ENTRIES = 2 * 2**20, 50
_NAME_REACH = 4 * 2**20
_DELEGATED = re.compile(r"^subagent-|[/\\]run-\d+[/\\]")  # a subagent's name, or the folder of its run


class SessionStart:
    """What the start of a file says: whose it is, how it began, and the size of the fixed prefix."""

    def __init__(self, file: LineFile, end: int, model: str) -> None:
        self.header = SessionEntry("session")
        self.origin: Origin | None = None
        self.selected = "", model
        entries: list[SessionEntry] = []
        for entry in islice(between(SessionEntry, file, 0, end), _OPENING_ENTRIES):
            entries.append(entry)
            self.header = entry if entry.type == "session" else self.header
            self.origin = self.origin or entry.origin
            self.selected = entry.selected_model or self.selected
            if entry.call or entry.end > _OPENING_REACH:
                break
        self._entries = entries
        self.is_settled = len(entries) == _OPENING_ENTRIES or bool(entries and entries[-1].call)

    def layout(self, sized: bool) -> PiLayout:
        layout = PiLayout(self.selected, sized, None, {})
        for entry in self._entries:
            layout.take(ContextEntry(entry), entry.position, entry.length)
        return layout


class PiTranscript(FileTranscript):
    """The branch that ends in the file's last entry."""

    agent = "pi"
    writes = "session"

    def __init__(self, path: Path, model: str = "") -> None:
        super().__init__(path, model)
        self._bodies: EditedBodies = {}  # shared with its past selves, whose items it may be asked for

    def _forget(self) -> None:
        super()._forget()
        self._scan = Scan(LineFile(self.path), self.fixed_end, SessionCalls)

    @property
    def selected(self) -> tuple[str, str]:
        return self._layout.selected

    def exactly(self, link: Link) -> Fields:
        """Returns an entry with all its fields, for copying."""
        entry: Fields = load_exactly(self.file.read(link.position, link.length))
        return entry

    def _lay_out(self, end: int, budget: int | None) -> None:
        self._opening = SessionStart(self.file, end, self.model)
        branch = ContextPath(self.file, end, budget)
        newest_first = branch.entries[::-1]
        selected = next(filter(None, (entry.selected_model for entry in newest_first)), None)
        boundary = next((entry for entry in newest_first if entry.is_boundary), None)
        self._layout = PiLayout(selected or self._model_before(branch), self.sized, boundary, self._bodies)
        self._layout.midway, self._layout.damage = branch.partial, branch.damage
        self._name = self._last_name(end, max(end - _NAME_REACH, 0) if branch.partial else 0)
        self._layout.is_delegated = bool(_DELEGATED.search(f"{self._name} {self.path}"))
        for slot in branch.slots():
            self._layout.take(slot, slot.entry.position, slot.entry.length)
        self._leaf = newest_first[0].id if newest_first else None
        self._headless = branch.headless

    def _model_before(self, branch: ContextPath) -> tuple[str, str]:
        """Finds the model of a context that holds no reply yet."""
        start = branch.entries[0].position if branch.entries else 0
        earlier = last_holding(self.file, "provider", start, max(start - _NAME_REACH, 0))
        return next(filter(None, (entry.selected_model for entry in earlier)), self._opening.selected)

    def _last_name(self, end: int, floor: int) -> str:
        named = (entry for entry in last_holding(self.file, "session_info", end, floor) if entry.type == "session_info")
        return next((entry.name or "" for entry in named), "")

    def _extend(self, end: int) -> bool:
        """Returns False where the new entries do more than add to the request."""
        layout = self._layout
        if not self._opening.is_settled:
            return False
        for entry in between(SessionEntry, self.file, self.end, end, layout.damage):
            continues = entry.parent_id == self._leaf or not (entry.id or self._leaf)
            rearranges = entry.type in ("compaction", "context_edit", "session_info", "session") or entry.is_boundary
            if rearranges or not continues or entry.selected_model not in (None, layout.selected):
                return False
            layout.take(ContextEntry(entry), entry.position, entry.length)
            self._leaf = entry.id
        return True

    def _describe(self) -> Session:
        layout, opening = self._layout, self._opening
        needs_prefix = not layout.calls and layout.compaction is not None
        first = opening.layout(sized=self.sized and needs_prefix)
        provider, model = layout.selected
        return Session(
            id=opening.header.id or session_id(self.path),
            title=one_line(self._name, 200) or first.title or layout.title,
            cwd=opening.header.cwd or "",
            model=model,
            requested_model=f"{provider}/{model}" if provider else "",
            agent=self.agent,
            provider=layout.provider,
            items=(*layout.prefix, *layout.items),
            calls=tuple(layout.calls),
            compaction=layout.compaction,
            earlier_call=None if layout.calls else layout.earlier_call,
            prefix_hint=0 if layout.calls else self._unmeasured_prefix(first),
            origin=opening.origin,
            problems=() if layout.midway else self._problems(layout.damage),
            partial=layout.midway,
            headless=self._headless,
        )

    def _unmeasured_prefix(self, first: PiLayout) -> int:
        """With an origin, the ledger takes this to leave out the recorded prefix."""
        layout = self._layout
        whole = first.prefix_tokens if layout.compaction else 0
        if layout.approval:
            whole = layout.approval.prefix - sum(item.estimate for item in layout.items if item.standing)
        recorded = sum(item.estimate for item in layout.prefix) if self._opening.origin else 0
        return max(whole - recorded, 0)

    def body(self, item: Item) -> Body:
        return self._bodies.get((item.position, item.checksum)) or super().body(item)

    def _pieces_at(self, item: Item) -> Iterator[Piece]:
        for entry in on_line(SessionEntry, item.position, self.file.read(item.position, item.length)):
            yield from entry_pieces(entry)

    def history(self, progress: Progress | None = None) -> History:
        return self._scan.update(progress).history()

    def _before(self, compaction: Compaction, sized: bool) -> Self:
        return self.until(self._end_of_parent(compaction.position), sized)

    def _end_of_parent(self, position: int) -> int:
        """After a move in the tree, the entry before a compaction is on another branch."""
        file = LineFile(self.path)
        file.poll()
        child = next(between(SessionEntry, file, position, file.end), None)
        if not (child and child.parent_id):
            return position
        named = last_holding(file, child.parent_id, position)
        return next((entry.end for entry in named if entry.id == child.parent_id and entry.end <= position), position)
