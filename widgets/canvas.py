"""Paints lines, and shows whatever lines a function draws for a widget's size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from .lines import Line, clip
from .palette import Shades, solid, style

Draw = Callable[[int, int], list[Line]]


class Painter:
    """Paints in a widget's colours as they are now. Looking them up is slow, so one serves a whole refresh."""

    def __init__(self, widget: Widget) -> None:
        theme = widget.app.current_theme
        named = {"accent": theme.primary, "ok": theme.success, "warn": theme.warning, "danger": theme.error}
        named["ink"] = theme.background
        # A theme in the terminal's own colours keeps the palette's.
        own = tuple((hue, colour) for hue, colour in named.items() if colour and colour[0] == "#" and len(colour) == 7)
        self._base, self._shades = widget.rich_style, Shades(theme.dark, own)
        self._has_colour = not widget.app.no_color

    def strip(self, line: Line, width: int, ground: str = "") -> Strip:
        segments = []
        for text, tone in clip(line, width):
            if text:
                drawn = solid(text, tone) if self._has_colour else text
                segments.append(Segment(drawn, _style(self._base, f"{tone} {ground}", self._shades)))
        return Strip(segments, width)


@lru_cache(maxsize=2048)
def _style(base: Style, tone: str, shades: Shades) -> Style:
    return base + style(tone, shades)


class Canvas(Widget):
    """Keeps what was drawn until it is given something else to show, or another size."""

    ALLOW_SELECT = False

    @dataclass
    class Clicked(Message):
        """The person clicked on a cell."""

        canvas: "Canvas"
        x: int
        y: int

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._draw: Draw = lambda width, height: []
        self._shown: tuple[object, ...] = ()
        self._drawn: tuple[object, list[Line]] = (None, [])

    def show(self, draw: Draw, *shown: object) -> None:
        """Paints with `draw`, which takes a width and a height. Where `shown` is as last time, nothing changes."""
        if not shown or shown != self._shown:
            self._draw, self._drawn, self._shown = draw, (None, []), shown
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
