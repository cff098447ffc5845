"""Tones: named colours with a shade for dark and for light backgrounds."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style

from .lines import Span

_HUES = {
    "muted": ("#8b93a7", "#636b7c"),
    "faint": ("#4a5164", "#b4bac6"),
    "accent": ("#7aa2f7", "#2a5bd7"),
    "ok": ("#8fd17a", "#2c7a2c"),
    "warn": ("#f0c05a", "#9a6400"),
    "danger": ("#f7768e", "#c22a45"),
    "slate": ("#7f8bb0", "#5a6794"),
    "steel": ("#a3b1d6", "#7482ad"),
    "teal": ("#4cc9b8", "#0b7f75"),
    "cyan": ("#7dcfff", "#0f77a8"),
    "violet": ("#bb9af7", "#7a49cf"),
    "orange": ("#ff9e64", "#bd5410"),
    "pink": ("#f29ad0", "#b23a8a"),
    "sand": ("#c9b48a", "#866d33"),
    "olive": ("#b5c46a", "#66761a"),
    "brown": ("#b08a78", "#84563f"),
    "ink": ("#14161f", "#fbfbfd"),  # It is for text on a hue.
}
# A tone that opens with one of these words is of glyphs that only stand in for a colour.
PATTERN, SWATCH = "pattern", "swatch"
_SOLID_GLYPHS = {PATTERN: "█", SWATCH: "■"}
_GROUNDS = {
    "cursor": ("#2f3a5a", "#d3dcf5"),
    "marked": ("#232a3f", "#e6eaf6"),
    "added": ("#1c3326", "#dcf3dc"),
    "removed": ("#3a2029", "#fbe0e4"),
}


class Shades(NamedTuple):
    """Which side of the palette applies, and the hues that a theme replaces."""

    dark: bool
    replaced: tuple[tuple[str, str], ...] = ()


@cache
def style(tone: str, shades: Shades) -> Style:
    """A tone is words: a hue, a ground, and attributes such as bold. `on_HUE` is a ground."""
    return Style.parse(" ".join(_word(word, shades) for word in tone.split() if word not in _SOLID_GLYPHS) or "none")


def _word(word: str, shades: Shades) -> str:
    side = 0 if shades.dark else 1
    if word.startswith("on_"):
        return f"on {_word(word.removeprefix('on_'), shades)}"
    if word in _GROUNDS:
        return f"on {_GROUNDS[word][side]}"
    return dict(shades.replaced).get(word, _HUES[word][side]) if word in _HUES else word


def solid(text: str, tone: str) -> str:
    """Returns a run as it is drawn where there is colour: a pattern, which stands in for one, becomes solid."""
    glyph = _SOLID_GLYPHS.get(tone.partition(" ")[0])
    return glyph * len(text) if glyph and text.strip() else text


def segments(line: Iterable[Span], has_colour: bool) -> list[Segment]:
    shades = Shades(dark=True)
    return [Segment(solid(text, tone) if has_colour else text, style(tone, shades)) for text, tone in line if text]
