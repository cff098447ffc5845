"""Panes that several screens use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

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
        self.show(lambda width, height: [spread(left, right, width)], left, right)


class Block(NamedTuple, Generic[Subject]):
    """A paragraph of an outline. The cursor stops only on those that have a subject."""

    text: Line
    sign: Line = []  # noqa: RUF012
    subject: Subject | None = None
    most_rows: int = 4

    def rows(self, width: int) -> list[Line]:
        """Returns its rows, in which the text hangs beside the sign."""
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

    @dataclass
    class Opened(Message):
        """The person pressed enter on the subject, or clicked it twice."""

        subject: object

    def __init__(self, id: str | None = None, title: str = "", empty: str = "") -> None:
        super().__init__(id, title, empty=empty)
        self.blocks: Sequence[Block[Subject]] = ()
        self._owners: list[tuple[Subject | None, range]] = []  # Each row has its block's subject and rows.

    @property
    def subject(self) -> Subject | None:
        return self._owners[self.index][0] if self._owners else None

    @property
    def cursor_rows(self) -> range:
        return self._owners[self.index][1] if self.subject is not None else range(0)

    def is_stop(self, index: int) -> bool:
        subject, rows = self._owners[index]
        return subject is not None and index == rows.start

    def show_blocks(self, blocks: Sequence[Block[Subject]], select: Subject | None = None) -> None:
        """Puts the cursor on `select`. Without one it stays on its subject or, if that is gone, in its place."""
        wanted = self.subject if select is None else select
        self.blocks, self._owners = blocks, []
        lines: list[Line] = []
        index = self.index
        for block in blocks:
            rows = block.rows(max(self.scrollable_content_region.width - 1, 10))
            if wanted is not None and block.subject == wanted:
                index = len(lines)
            self._owners += [(block.subject, range(len(lines), len(lines) + len(rows)))] * len(rows)
            lines += rows
        self.has_cursor = any(block.subject is not None for block in blocks)
        self.show_lines(lines, index)
        if self.has_cursor:
            self.go_to(self.index)
        self.post_message(self.Highlighted())

    def go_to(self, index: int, extend: bool = False) -> None:
        """Also brings into view what stands between the paragraph and the next one in that direction."""
        direction = -1 if index < self.index else 1
        if 0 <= index < self.count:
            subject, rows = self._owners[index]
            index = index if subject is None else rows.start
        super().go_to(index)
        farthest = self.index + direction * (self.size.height - 1)
        neighbours = (row for row in range(self.index + direction, farthest, direction) if 0 <= row < self.count)
        self.reveal(next(filter(self.is_stop, neighbours), farthest))
        self.refresh()

    def action_move(self, step: int, extend: bool = False) -> None:
        super().action_move(step + len(self.cursor_rows[1:]) if step > 0 else step)

    def on_rows_moved(self, message: Rows.Moved) -> None:
        message.stop()
        self.post_message(self.Highlighted())

    def on_resize(self) -> None:
        self.show_blocks(self.blocks)

    def action_choose(self) -> None:
        if self.subject is not None:
            self.post_message(self.Opened(self.subject))

    def say(self, message: str) -> None:
        """Shows a message where there are no paragraphs."""
        self.empty = message
        self.refresh()
