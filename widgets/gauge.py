"""Draws a stacked bar with labelled marks."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from .lines import Line, Span, merged, overwrite

_BLANK: Span = (" ", "")


class Band(NamedTuple):
    """One part of the bar."""

    size: int
    glyph: str
    tone: str


class Mark(NamedTuple):
    """A labelled place on a scale."""

    at: int
    label: str
    tone: str


def draw_gauge(bands: Sequence[Band], marks: Sequence[Mark], scale: int, width: int) -> list[Line]:
    """Returns the bar and two rows of labels. Where labels are crowded, the marks that come first get theirs."""
    cells: list[Span] = []
    total = 0
    for band in bands:
        total += band.size
        cells += [(band.glyph, band.tone)] * (round(total * width / scale) - len(cells))
    if total and not cells:
        cells.append(max(bands)[1:])
    filled = len(cells)
    cells += [("·", "faint")] * (width - filled)

    columns: dict[Mark, int] = {}
    limit = width
    for mark in sorted(set(marks), reverse=True):
        limit = min(mark.at * width // scale, limit - 1)
        if limit >= 0:
            columns[mark] = limit
            cells[limit] = ("┃" if limit < filled else "│", f"bold {mark.tone}")
    full = [(columns[mark], mark.label, mark.tone) for mark in dict.fromkeys(marks) if mark in columns]
    bare = [(column, label.partition(" ")[0], tone) for column, label, tone in full]
    barest = [(column, label.partition("/")[0], tone) for column, label, tone in bare]
    attempts = (_labels(wording, width) for wording in (full, bare, barest, barest[:2]))
    _, labels = max(attempts, key=lambda attempt: attempt[0])
    return [merged(row) for row in (cells[:width], *labels)]


def _labels(marks: Sequence[tuple[int, str, str]], width: int) -> tuple[list[bool], list[list[Span]]]:
    """Returns which marks found room for a label, and the two rows."""
    rows = [[_BLANK] * width, [_BLANK] * width]
    for column, _, tone in marks:
        rows[0][column] = ("│", tone)
    placed = [_hang(rows, *mark) for mark in marks]
    return placed, rows


def _hang(rows: list[list[Span]], column: int, label: str, tone: str) -> bool:
    """Hangs a label left or right of its mark, on the first row where it hits nothing."""
    sides = ((f"└{label} ", column), (f" {label}┘", column - len(label) - 1))
    rows[0][column] = _BLANK
    for row, (text, start) in product(rows, sides):
        if start >= 0 and overwrite(row, start, (text.rstrip() if start + len(text) > len(row) else text, tone), " "):
            if row is rows[1]:
                rows[0][column] = ("│", tone)
            return True
    return False
