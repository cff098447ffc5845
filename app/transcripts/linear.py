"""The formats whose records simply follow one another."""

from typing import ClassVar

from ctxvet.session.context import History, Session
from ctxvet.session.items import Item

from .engine import FileTranscript, Scan
from .layout import Layout
from .lines import records_on
from .pieces import Piece
from .transcript import Progress

_OPENING_REACH, _OPENING_ITEMS = 2 * 2**20, 50
_STATE_REACH = 16 * 2**20
_REPLAYED = 2**17


class LinearTranscript(FileTranscript):
    """Reads from the last boundary on. Of what lies before, it looks at the opening and the last records."""

    layout_kind: ClassVar[type[Layout]]

    def _forget(self) -> None:
        super()._forget()
        self.layout = self._new_layout()
        self._scan = Scan(self._open(), self.fixed_end, self._new_index)

    def _new_index(self) -> Layout:
        index = self._new_layout()
        index.keeps_items = False
        return index

    def _new_layout(self) -> Layout:
        return self.layout_kind(self.model, self.sized)

    def _lay_out(self, end: int, budget: int | None) -> None:
        self.layout = self._new_layout()
        self._feed(self._begin(end, budget), end)

    def _extend(self, end: int) -> bool:
        self._feed(self.end, end)
        return True

    def _begin(self, end: int, budget: int | None) -> int:
        """Prepares the new layout, and says where it is to be fed from."""
        floor = self.file.line_start(max(end - budget, 0)) if budget else 0
        if start := self._last_boundary(floor, end) or floor:
            self._skip_to(start)
        return start

    def _last_boundary(self, floor: int, end: int) -> int:
        for offset, _, record in self.file.records_holding(self.layout.decode, self.layout.boundary_mark, end, floor):
            if self.layout.is_boundary(record):
                return self.file.line_start(offset)
        return 0

    def _skip_to(self, start: int) -> None:
        layout, file, opened = self.layout, self.file, 0
        for offset, line in file.forward(0, start):
            layout.take_line(offset, line)
            opened = offset + len(line)
            if layout.last_call or opened > _OPENING_REACH or len(layout.items) > _OPENING_ITEMS:
                break
        replayed = max(file.line_start(max(start - _REPLAYED, 0)), opened)
        layout.keeps_items, layout.midway = False, True
        floor = max(replayed - _STATE_REACH, opened)
        found = (file.rfind(mark, replayed, floor) for mark in layout.state_marks)
        for offset, line in sorted({file.line_at(at) for at in found if at >= 0}):
            layout.take_line(offset, line)
        self._feed(replayed, start)
        layout.clear()
        layout.keeps_items = layout.midway = True

    def _feed(self, start: int, end: int) -> None:
        for offset, line in self.file.forward(start, end):
            self.layout.take_line(offset, line)

    def _describe(self) -> Session:
        layout = self.layout
        return Session(
            id=layout.id or self.path.stem,
            title=layout.title,
            cwd=layout.cwd,
            model=layout.model,
            agent=self.agent,
            client_version=layout.version,
            items=(*layout.prefix, *layout.items),
            calls=tuple(layout.calls),
            compaction=layout.compaction,
            earlier_call=None if layout.calls else layout.earlier_call,
            prefix_hint=self._prefix_hint(),
            clues=(layout.clue,) if layout.clue else (),
            origin=layout.origin,
            problems=() if layout.midway else self._problems(layout.damage),
            partial=layout.midway,
        )

    def _prefix_hint(self) -> int:
        layout = self.layout
        if not layout.compaction:
            return 0
        if layout.calls:
            return max(layout.prefix_tokens - sum(item.estimate for item in layout.prefix), 0)
        # The client sends its standing instructions again with the next prompt.
        resent = any(item.standing for item in layout.items)
        return layout.prefix_tokens + (0 if resent else layout.standing_tokens)

    def _pieces_at(self, item: Item) -> list[Piece]:
        line = self.file.read(item.position, item.length)
        records = records_on(self.layout_kind.decode, item.position, line)
        return [piece for _, _, record in records for piece in self.layout_kind.pieces(record)]

    def history(self, progress: Progress | None = None) -> History:
        return self._scan.update(progress).history()
