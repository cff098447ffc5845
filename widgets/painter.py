"""Turns lines into the strips that Textual paints."""

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip
from textual.theme import Theme
from textual.widget import Widget

from .lines import Line, clip
from .palette import Shades, style


class Painter:
    """Paints in a widget's colours as they are now. Make one for each refresh: looking them up is slow."""

    def __init__(self, widget: Widget) -> None:
        self._base, self._shades = widget.rich_style, _shades_of(widget.app.current_theme)

    def strip(self, line: Line, width: int, ground: str = "") -> Strip:
        runs = clip(line, width)
        return Strip(
            [Segment(text, _style(self._base, tone, ground, self._shades)) for text, tone in runs if text], width
        )


def _shades_of(theme: Theme) -> Shades:
    """The hues that a theme has a word for. Terminal-coloured themes keep the palette's."""
    named = {"accent": theme.primary, "ok": theme.success, "warn": theme.warning, "danger": theme.error}
    named |= {"ink": theme.background}
    return Shades(theme.dark, tuple((hue, colour) for hue, colour in named.items() if colour and _is_hex(colour)))


def _is_hex(colour: str) -> bool:
    return colour.startswith("#") and len(colour) == 7


@lru_cache(maxsize=2048)
def _style(base: Style, tone: str, ground: str, shades: Shades) -> Style:
    return base + style(f"{tone} {ground}", shades)
