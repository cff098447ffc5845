"""Draws several series over one another, and one series with a playhead."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .chart import Series, draw_chart, span_at
from .gauge import Mark
from .lines import Line, Span, merged

_BRAILLE = 0x2800
_DOTS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))  # by column, from the bottom up


class Curve(NamedTuple):
    values: Sequence[int]
    sign: str  # one character that names it, so that colour need not
    tone: str


def draw_curves(
    curves: Sequence[Curve],
    levels: Sequence[Mark],
    top: int,
    width: int,
    height: int,
    focus: int | None = None,
) -> list[Line]:
    """Dotted curves, and the one in `focus` as a heavy line. Each level is labelled at the left."""
    margin = max((len(level.label) for level in levels), default=0) + 1
    columns, top = max(width - margin - 1, 1), max(top, 1)
    if height < 1:
        return []
    grid: list[list[Span]] = [[(" ", "")] * columns for _ in range(height)]
    labels: list[Span] = [("", "")] * height
    for level in levels:  # a later one takes the row
        if level.at <= top:
            row = _row(level.at, top, height)
            labels[row] = (level.label, level.tone)
            if level.tone != "muted":
                grid[row] = [("╌", f"dim {level.tone}")] * columns
    drawn = [(index, curve) for index, curve in enumerate(curves) if curve.values]
    for index, curve in drawn:
        if index != focus:
            _dotted(grid, curve, top)
    for index, curve in drawn:
        if index == focus:
            _heavy(grid, curve, top)
    _sign(grid, drawn, top)
    return [
        [(f"{label:>{margin - 1}} ", tone), ("│", "faint"), *merged(row)]
        for (label, tone), row in zip(reversed(labels), reversed(grid), strict=True)
    ]


def _row(value: int, top: int, rows: int) -> int:
    return min(value * rows // top, rows - 1)


def _heights(values: Sequence[int], columns: int, top: int, rows: int) -> list[int]:
    """The peak of each column, so that no spike is lost."""
    starts = [column * len(values) // columns for column in range(columns + 1)]
    return [_row(max(values[start : max(stop, start + 1)]), top, rows) for start, stop in pairwise(starts)]


def _dotted(grid: list[list[Span]], curve: Curve, top: int) -> None:
    heights = _heights(curve.values, len(grid[0]) * 2, top, len(grid) * 4)
    for x, (before, now) in enumerate(pairwise([heights[0], *heights])):
        for y in range(min(before + 1, now), max(before - 1, now) + 1):
            dots = ord(grid[y // 4][x // 2][0]) - _BRAILLE
            dots = (dots if 0 <= dots < 256 else 0) | _DOTS[x % 2][y % 4]
            grid[y // 4][x // 2] = (chr(_BRAILLE + dots), f"bold {curve.tone}")


def _heavy(grid: list[list[Span]], curve: Curve, top: int) -> None:
    heights, tone = _heights(curve.values, len(grid[0]), top, len(grid)), f"bold {curve.tone}"
    for x, (before, now) in enumerate(pairwise([heights[0], *heights])):
        for y in range(min(before, now), max(before, now)):
            grid[y][x] = ("┃", tone)
        leaving, arriving = "━━" if before == now else "┛┏" if now > before else "┓┗"
        grid[before][x], grid[now][x] = (leaving, tone), (arriving, tone)


def _sign(grid: list[list[Span]], curves: Sequence[tuple[int, Curve]], top: int) -> None:
    """Each sign stands on its curve where that is farthest from the others."""
    columns = len(grid[0])
    heights = {index: _heights(curve.values, columns, top, len(grid) * 4) for index, curve in curves}
    taken: set[tuple[int, int]] = set()
    for index, curve in curves:
        own = heights[index]
        others = [other for other in heights.values() if other != own]
        free = [x for x in range(columns) if not {(x + step, own[x] // 4) for step in (-1, 0, 1)} & taken]
        if free:
            x = max(reversed(free), key=lambda x: min((abs(own[x] - other[x]) for other in others), default=0))
            taken.add((x, own[x] // 4))
            grid[own[x] // 4][x] = (curve.sign, f"bold reverse {curve.tone}")


def index_at(column: int, count: int, width: int) -> int:
    """The value that a column of `draw_playhead` stands for."""
    repeats = _repeats(count, width)
    return span_at(min(column, width - 1), count * repeats, width).start // repeats


def _repeats(count: int, width: int) -> int:
    return -(-width // max(count, 1))


def draw_playhead(series: Series, width: int, height: int) -> list[Line]:
    """A chart as wide as there is room for, in which what lies past the cursor is faint.

    Of the events that share a column, the last one given is drawn.
    """
    repeats, cursor = _repeats(len(series.values), width), series.cursor
    count = len(series.values) * repeats
    starts = [span_at(column, count, width).start for column in range(width)]

    def middle(index: int) -> int:
        return starts[bisect_right(starts, index * repeats + repeats // 2) - 1]

    if not starts or not count:
        return []
    stretched = series._replace(
        values=[value for value in series.values for _ in range(repeats)],
        events={middle(index): sign for index, sign in series.events.items()},
        cursor=None if cursor is None else middle(cursor),
    )
    played = width if cursor is None else bisect_left(starts, (cursor + 1) * repeats)
    *plot, axis = draw_chart(stretched, width, height)
    rows = [[(glyph, tone) for text, tone in row for glyph in text] for row in plot]
    for row in rows:
        row[played:] = [(glyph, "faint" if "▁" <= glyph <= "█" else tone) for glyph, tone in row[played:]]
    return [*map(merged, rows), axis]
