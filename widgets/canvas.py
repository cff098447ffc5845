"""A widget that shows whatever lines a function draws for its size."""

from collections.abc import Callable

from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from .lines import Line
from .painter import Painter

Draw = Callable[[int, int], list[Line]]


class Canvas(Widget):
    """Keeps what was drawn until it is given something else to show, or another size."""

    ALLOW_SELECT = False

    class Clicked(Message):
        """A click on a cell."""

        def __init__(self, canvas: "Canvas", x: int, y: int) -> None:
            super().__init__()
            self.canvas, self.x, self.y = canvas, x, y

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._draw: Draw = lambda width, height: []
        self._drawn: tuple[object, list[Line]] = (None, [])

    def show(self, draw: Draw) -> None:
        """`draw` takes a width and a height, and runs only when the canvas is painted."""
        self._draw, self._drawn = draw, (None, [])
        self.refresh()

    def show_lines(self, *lines: Line) -> None:
        self.show(lambda width, height: list(lines))

    @property
    def lines(self) -> list[Line]:
        if self._drawn[0] != self.size:
            self._drawn = (self.size, self._draw(*self.size))
        return self._drawn[1]

    def render_lines(self, crop: Region) -> list[Strip]:
        self._painter = Painter(self)
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return self._painter.strip(self.lines[y] if y < len(self.lines) else [], self.size.width)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.post_message(self.Clicked(self, offset.x, offset.y))
