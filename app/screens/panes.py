"""Panes that several screens use."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from textual import events
from textual.message import Message

from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.lines import Line, clip, joined, spread, width_of, wrap
from ctxvet.widgets.rows import Rows

Subject = TypeVar("Subject")


class TitleBar(Canvas):
    """The screen's name, what it shows, and a status at the right."""

    def __init__(self, name: str) -> None:
        super().__init__(classes="title")
        self._screen_name = name
        self.show_title()

    def show_title(self, *about: Line, status: Line | None = None) -> None:
        left = [(f"{self._screen_name}  ", "bold accent"), *joined(about)]
        right = [(" ", ""), *status] if status else []
        self.show(lambda width, height: [spread(left, right, width)])


class Block(NamedTuple, Generic[Subject]):
    """A paragraph of an outline. The cursor stops only on those that have a subject."""

    text: Line
    sign: Line = []  # noqa: RUF012
    subject: Subject | None = None
    most_rows: int = 4

    def rows(self, width: int) -> list[Line]:
        """The text hangs beside the sign."""
        indent = width_of(self.sign)
        room = max(width - indent, 2)
        rows = wrap(self.text, room)
        if len(rows) > self.most_rows:
            *rows, last = rows[: self.most_rows]
            rows.append(clip([*last, ("…", "muted")], room))
        return [(self.sign if number == 0 else [(" " * indent, "")]) + row for number, row in enumerate(rows)]


class Outline(Rows, Generic[Subject]):
    """A list of wrapped paragraphs under headings, with a cursor that moves by paragraph."""

    class Highlighted(Message):
        """The cursor is on another subject."""

    class Opened(Message):
        """Enter or a double click on `subject`."""

        def __init__(self, subject: object) -> None:
            super().__init__()
            self.subject = subject

    def __init__(self, id: str | None = None, title: str = "", empty: str = "") -> None:
        super().__init__(id, title, cursor=False, empty=empty)
        self.blocks: Sequence[Block[Subject]] = ()
        self._stops: list[int] = []  # the blocks that have a subject
        self._stop = 0
        self._rows: list[tuple[int, Line]] = []  # each with its block
        self._starts = [0]  # each block's first row, and then the end

    @property
    def subject(self) -> Subject | None:
        return self.blocks[self._stops[self._stop]].subject if self._stops else None

    @property
    def subjects(self) -> list[Subject]:
        return [block.subject for block in self.blocks if block.subject is not None]

    def show_blocks(self, blocks: Sequence[Block[Subject]], select: Subject | None = None) -> None:
        """The cursor goes to `select`; else it stays on its subject or, if that is gone, in its place."""
        wanted = self.subject if select is None else select
        self.blocks = blocks
        self._stops = [number for number, block in enumerate(blocks) if block.subject is not None]
        self._lay_out()
        subjects = self.subjects
        self._go(subjects.index(wanted) if wanted is not None and wanted in subjects else self._stop)

    def _lay_out(self) -> None:
        self._rows, self._starts = [], [0]
        for number, block in enumerate(self.blocks):
            self._rows += ((number, row) for row in block.rows(max(self.row_width - 1, 10)))
            self._starts.append(len(self._rows))
        self.show(len(self._rows), self._draw)

    def _draw(self, row: int, width: int) -> Line:
        block, line = self._rows[row]
        if not self._stops or block != self._stops[self._stop]:
            return [(" ", ""), *line]
        pointer, ground = ("accent", "cursor") if self.has_focus else ("faint", "marked")
        return [(text, f"{tone} {ground}") for text, tone in clip([("▌", pointer), *line], width)]

    def _go(self, stop: int) -> None:
        self._stop = max(min(stop, len(self._stops) - 1), 0)
        if self._stops and self.size.height:
            self._reveal_stop()
        self.refresh()
        self.post_message(self.Highlighted())

    def _reveal_stop(self) -> None:
        """With what stands between it and its neighbours, as far as that fits."""
        stops, stop, height = self._stops, self._stop, self.size.height
        start, end = self._starts[stops[stop]], self._starts[stops[stop] + 1]
        before = self._starts[stops[stop - 1] + 1] if stop else 0
        after = self._starts[stops[stop + 1]] + 1 if stop + 1 < len(stops) else len(self._rows)
        top = min(max(round(self.scroll_y), after - height), before)
        top = min(max(top, end - height), start)
        self.scroll_target_y = self.scroll_y = max(min(top, len(self._rows) - height), 0)

    def on_resize(self) -> None:
        self._lay_out()
        self._go(self._stop)

    def action_move(self, step: int, extend: bool = False) -> None:
        if self._stops:
            self._go(self._stop + step)
        else:
            super().action_move(step)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height // 2, 1))

    def action_choose(self) -> None:
        if self.subject is not None:
            self.post_message(self.Opened(self.subject))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        row = offset.y + self.scroll_offset.y if offset else len(self._rows)
        if row < len(self._rows) and (block := self._rows[row][0]) in self._stops:
            self._go(self._stops.index(block))
            if event.chain > 1:
                self.action_choose()

    def say(self, message: str) -> None:
        """In place of the paragraphs, where there are none."""
        self.empty = message
        self.refresh()
