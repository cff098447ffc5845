"""A pager over any number of blocks of text, which lays out only those in view."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.message import Message

from .canvas import Canvas
from .lines import Line
from .rows import Rows

Position = tuple[int, int]  # It names a block, and a line within it.

_WIDEST = 112
_WHEEL_LINES = 3
_FARTHEST = 10_000  # A longer move goes straight to an end.


class Scroller(Canvas, can_focus=True):
    """Keeps the cursor's line in the middle, and marks the whole of its block."""

    BINDINGS: ClassVar[list[BindingType]] = Rows.BINDINGS

    class Moved(Message):
        """The cursor may be on another block."""

    class Chosen(Message):
        """The person pressed enter."""

    def __init__(self) -> None:
        super().__init__()
        self.show_blocks(1, lambda block, width: [[("Reading the session…", "italic muted")]])

    def show_blocks(self, count: int, lay_out: Callable[[int, int], list[Line]]) -> None:
        """`lay_out` takes a block and a width, and returns at least one line."""
        self._count, self._lay_out = count, lru_cache(maxsize=256)(lay_out)
        self.go_to(0)

    def go_to(self, block: int, line: int = 0) -> None:
        self.block, self._line = block, line
        self.show(self._draw_lines)
        self.post_message(self.Moved())

    def _lines_of(self, block: int) -> list[Line]:
        return self._lay_out(block, max(min(self.size.width - 2, _WIDEST), 20))

    def _onward(self, direction: int) -> Iterator[Position]:
        """Yields the positions after the cursor's, or those before it."""
        block, line = self.block, self._line
        while True:
            line += direction
            if not 0 <= line < len(self._lines_of(block)):
                block += direction
                if not 0 <= block < self._count:
                    return
                line = 0 if direction > 0 else len(self._lines_of(block)) - 1
            yield block, line

    def _in_view(self, height: int) -> list[Position]:
        self._line = min(self._line, len(self._lines_of(self.block)) - 1)  # The width may have changed.
        below = list(islice(self._onward(1), height))
        above = list(islice(self._onward(-1), max(height // 2, height - 1 - len(below))))
        return [*reversed(above), (self.block, self._line), *below][:height]

    def _draw_lines(self, width: int, height: int) -> list[Line]:
        margin = " " * ((width - _WIDEST - 2) // 2)
        lines = []
        for block, line in self._in_view(height):
            text = self._lines_of(block)[line]
            is_gap = not text and line == len(self._lines_of(block)) - 1 and line != self._line
            lines.append([(margin, ""), ("▌ " if block == self.block and not is_gap else "  ", "accent"), *text])
        return lines

    def action_move(self, step: int, extend: bool = False) -> None:
        if abs(step) > _FARTHEST:
            last = self._count - 1
            self.go_to(*((last, len(self._lines_of(last)) - 1) if step > 0 else (0, 0)))
        elif passed := list(islice(self._onward(1 if step > 0 else -1), abs(step))):
            self.go_to(*passed[-1])

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 2, 1))

    def action_choose(self) -> None:
        self.post_message(self.Chosen())

    def on_mouse_scroll_down(self) -> None:
        self.action_move(_WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-_WHEEL_LINES)

    def on_click(self, event: events.Click) -> None:
        for position in self._in_view(self.size.height)[event.y : event.y + 1]:
            self.go_to(*position)
