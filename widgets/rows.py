"""A list of any length that draws only the rows in view."""

from collections.abc import Callable
from itertools import chain
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from .canvas import Painter
from .keybar import bind
from .lines import Line, wrap

DrawRow = Callable[[int, int], Line]


class Rows(ScrollView, can_focus=True):
    """A list with a cursor. With `cursor=False` it is a pager, and the keys scroll."""

    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("list.down", "down,j", "Down", action="move(1)"),
        bind("list.up", "up,k", "Up", action="move(-1)"),
        bind("list.extend_down", "shift+down,J", "Extend the selection down", action="move(1, True)"),
        bind("list.extend_up", "shift+up,K", "Extend the selection up", action="move(-1, True)"),
        bind("list.page_down", "pagedown", "Page down", action="page(1)"),
        bind("list.page_up", "pageup", "Page up", action="page(-1)"),
        bind("list.first", "home", "First", action="page(-1_000_000_000)"),
        bind("list.last", "end,G", "Last", action="page(1_000_000_000)"),
        bind("list.choose", "enter", "Open"),
    ]

    class _AboutRow(Message):
        """Names the list, and the row under its cursor."""

        def __init__(self, rows: "Rows") -> None:
            super().__init__()
            self.rows, self.index = rows, rows.index

    class Moved(_AboutRow):
        """The person moved the cursor."""

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, Rows.Moved) and message.rows is self.rows

    class Chosen(_AboutRow):
        """The person pressed enter, or clicked twice."""

    class Resized(_AboutRow):
        """The rows have another width or height."""

    def __init__(self, id: str | None = None, title: str = "", cursor: bool = True, empty: str = "") -> None:
        super().__init__(id=id)
        self.count = self.index = self._width = 0
        self.empty, self.has_cursor = empty, cursor
        self.keeps_cursor = True  # It is drawn also without the focus.
        self._anchor_row: int | None = None
        self._draw_row: DrawRow = lambda index, width: []
        self._shown_title = ""
        self.set_title(title)

    def set_title(self, title: str) -> None:
        if title != self._shown_title:
            self._shown_title, self.border_title = title, Content(title)  # A plain string would be markup.

    @property
    def row_width(self) -> int:
        return self.scrollable_content_region.width - self.has_cursor

    @property
    def cursor_rows(self) -> range:
        return range(self.index, self.index + 1)

    @property
    def marked(self) -> range:
        """These are the selected rows: the cursor's alone, unless the selection was extended."""
        ends = (self.index, self.index if self._anchor_row is None else self._anchor_row)
        return range(min(ends), min(max(ends) + 1, self.count))

    def show(self, count: int, draw_row: DrawRow, index: int | None = None) -> None:
        """Shows other rows. `draw_row` takes an index and a width. Without `index` the cursor and the view stay."""
        self._draw_row = draw_row
        self._set_count(count)
        self.index = self._nearest_stop(self.index if index is None else index, 1)
        if index is not None:
            self._anchor_row = None
            self.reveal()
        self.refresh()

    def _set_count(self, count: int) -> None:
        """A list that scrolls already and only grows needs no new layout, which would repaint the whole screen."""
        only_grows = 0 < self.size.height < self.count <= count and self.show_vertical_scrollbar
        self.count = count
        if only_grows:
            self.set_reactive(Rows.virtual_size, Size(0, count))
            self.vertical_scrollbar.window_virtual_size = count
        else:
            self.virtual_size = Size(0, count)

    def show_lines(self, lines: list[Line], index: int | None = None) -> None:
        self.show(len(lines), lambda row, width: lines[row], index)

    def go_to(self, index: int, extend: bool = False) -> None:
        was = self.marked
        self.index = self._nearest_stop(index, -1 if index < self.index else 1)
        self._anchor_row = (was.start if self._anchor_row is None else self._anchor_row) if extend else None
        if len(was) == len(self.marked) == 1:
            self.refresh_line(was.start)
            self.refresh_line(self.index)
        else:
            self.refresh()
        self.reveal(with_row=index)
        self.post_message(self.Moved(self))

    def is_stop(self, index: int) -> bool:
        """Whether the cursor may rest on a row."""
        return True

    def _nearest_stop(self, index: int, direction: int) -> int:
        index = max(min(index, self.count - 1), 0)
        onward, back = range(index, self.count), range(min(index, self.count - 1), -1, -1)
        return next(filter(self.is_stop, chain(onward, back) if direction > 0 else chain(back, onward)), index)

    def reveal(self, with_row: int | None = None) -> None:
        """Scrolls to the cursor. `with_row` comes into view too, so that headings can be reached."""
        height, top = self.size.height, round(self.scroll_y)
        if not height:
            return
        if not self.has_cursor:
            top = self.index
        elif not top - height < self.index < top + 2 * height:
            top = self.index - height // 2  # A jump lands in the middle, with what surrounds it.
        for row in (with_row, self.index) if self.has_cursor else ():
            top = top if row is None or abs(row - self.index) >= height else min(max(top, row - height + 1), row)
        self.scroll_target_y = self.scroll_y = max(min(top, self.count - height), 0)

    def on_resize(self) -> None:
        if self.has_cursor:
            self.reveal()
        self.post_message(self.Resized(self))

    def action_move(self, step: int, extend: bool = False) -> None:
        if self.has_cursor:
            self.go_to(self.index + step, extend)
        else:
            self.scroll_to(y=self.scroll_y + step, animate=False, immediate=True)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def action_choose(self) -> None:
        self.post_message(self.Chosen(self))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and self.has_cursor and (row := offset.y + self.scroll_offset.y) < self.count:
            self.go_to(row, event.shift)
            if event.chain > 1:
                self.action_choose()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._width, self._painter = self.scrollable_content_region.width, Painter(self)
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        row, width = y + self.scroll_offset.y, self._width
        if row >= self.count:
            lines = wrap([(self.empty, "italic muted")], width - 2) if not self.count else []
            return self._painter.strip([(" ", ""), *lines[y]] if y < len(lines) else [], width)
        if not self.has_cursor:
            return self._painter.strip(self._draw_row(row, width), width)
        shows = self.keeps_cursor or self.has_focus
        here, marked = shows and row in self.cursor_rows, shows and row in self.marked
        pointer = ("▌" if here else "▏" if marked else " ", "accent" if self.has_focus else "faint")
        ground = "cursor" if here and self.has_focus else "marked" if marked else ""
        return self._painter.strip([pointer, *self._draw_row(row, width - 1)], width, ground)
