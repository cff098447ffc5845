"""One engine for the formats whose records simply follow one another."""

from copy import copy
from pathlib import Path
from typing import ClassVar

from ctxvet.errors import CtxvetError
from ctxvet.session.context import History, Session
from ctxvet.session.items import Body, Item

from .layout import Layout
from .lines import LineFile, decode_line
from .pieces import Piece
from .problems import ProblemList
from .transcript import Progress, Transcript

_OPENING_REACH, _OPENING_ITEMS = 2 * 2**20, 50
_STATE_REACH = 16 * 2**20
_REPLAYED = 2**17
_PROGRESS_STEP = 2**22


class LinearTranscript(Transcript):
    """Reads from the last boundary on. Of what lies before, it looks at the opening and the last records."""

    layout_kind: ClassVar[type[Layout]]

    def __init__(self, path: Path, model: str = "", end: int | None = None) -> None:
        super().__init__(path, model, end)
        self.sized = True
        self._forget()

    def _forget(self) -> None:
        self.file, self._indexed_file = self._open(), self._open()
        self.layout, self._index = self._new_layout(), self._new_layout()
        self._end = self._indexed = 0
        self._session: Session | None = None
        self._problems = ProblemList(self.file)

    def _open(self) -> LineFile:
        return LineFile(self.path)

    def _new_layout(self) -> Layout:
        return self.layout_kind(self.model, self.sized)

    @property
    def end(self) -> int:
        return self._end

    def read(self, budget: int | None = None) -> Session:
        last = self._session
        change = self.file.poll() if self.fixed_end is None or last is None else "none"
        if last and not last.partial and change == "none":
            return last
        end = self._end_of(self.file)
        self._session = None  # a read that fails halfway must not be continued
        if last and not last.partial and change == "grew":
            start = self._end
        else:
            self.layout, self._problems = self._new_layout(), ProblemList(self.file)
            start = self._begin(end, budget)
        self._feed(self.layout, self.file, start, end)
        self._end = end
        self._session = self._describe()
        return self._session

    def _end_of(self, file: LineFile) -> int:
        return file.end if self.fixed_end is None else min(self.fixed_end, file.end)

    def _begin(self, end: int, budget: int | None) -> int:
        """Prepare the new layout, and say where it is to be fed from."""
        floor = self.file.line_start(max(end - budget, 0)) if budget else 0
        if start := self._last_boundary(floor, end) or floor:
            self._skip_to(start)
        return start

    def _last_boundary(self, floor: int, end: int) -> int:
        while (found := self.file.rfind(self.layout.boundary_mark, end, floor)) >= 0:
            end, line = self.file.line_at(found)
            records = decode_line(self.layout_kind.decode, end, line)[0]
            if any(self.layout.is_boundary(record) for _, _, record in records):
                return end
        return 0

    def _skip_to(self, start: int) -> None:
        layout, file, opened = self.layout, self.file, 0
        for offset, line in file.forward(0, start):
            self._take(layout, offset, line)
            opened = offset + len(line)
            if layout.last_call or opened > _OPENING_REACH or len(layout.items) > _OPENING_ITEMS:
                break
        replayed = max(file.line_start(max(start - _REPLAYED, 0)), opened)
        layout.keeps_items, layout.midway = False, True
        floor = max(replayed - _STATE_REACH, opened)
        found = (file.rfind(mark, replayed, floor) for mark in layout.state_marks)
        for offset, line in sorted({file.line_at(at) for at in found if at >= 0}):
            self._take(layout, offset, line)
        self._feed(layout, file, replayed, start)
        layout.clear()
        layout.keeps_items = layout.midway = True

    def _feed(self, layout: Layout, file: LineFile, start: int, end: int) -> None:
        for offset, line in file.forward(start, end):
            self._take(layout, offset, line)

    def _take(self, layout: Layout, offset: int, line: bytes) -> None:
        records, damage = decode_line(self.layout_kind.decode, offset, line)
        for start, length, record in records:
            layout.take(record, start, length)
        if damage:
            layout.damage[offset] = damage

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
            problems=() if layout.midway else self._problems.of(layout.damage),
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

    def body(self, item: Item) -> Body:
        if not item.recorded:
            return Body("")
        for piece in self._pieces_at(item):
            if piece.block == item.block and piece.item("", 0, 0, 0).checksum == item.checksum:
                return piece.body(item.typed)
        raise CtxvetError(f"{self.path} was rewritten while it was being read")

    def _pieces_at(self, item: Item) -> list[Piece]:
        line = self.file.read(item.position, item.length)
        records = decode_line(self.layout_kind.decode, item.position, line)[0]
        return [piece for _, _, record in records for piece in self.layout_kind.pieces(record)]

    def history(self, progress: Progress | None = None) -> History:
        file = self._indexed_file
        if file.poll() == "replaced" and (self.fixed_end is None or not self._indexed):
            self._index, self._indexed = self._new_layout(), 0
            self._index.keeps_items = False
        end, reported = self._end_of(file), self._indexed
        for offset, line in file.forward(self._indexed, end):
            self._take(self._index, offset, line)
            self._indexed = offset + len(line)
            if progress and offset - reported > _PROGRESS_STEP:
                progress((reported := offset) / end)
        return History(tuple(self._index.every_call.values()), tuple(self._index.compactions))

    def until(self, end: int, sized: bool = True) -> "LinearTranscript":
        past = copy(self)
        past.fixed_end, past.sized = end, sized
        past._forget()
        return past

    def earlier(self, session: Session, *, sized: bool = True) -> Session | None:
        if not session.compaction:
            return None
        before = self.until(session.compaction.position, sized).read()
        return before if before.items else None
