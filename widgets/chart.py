"""Draws a series as columns, plain or stacked, with levels, events, a cursor and a labelled axis."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .gauge import Mark
from .lines import Line, Span, merged, overwrite, spread

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_WIDEST_COLUMN = 6
_HEIGHT_FOR_ENDS = 6
_BLANK: Span = (" ", "")
COMPACTION: Span = ("▼", "bold pink")

Stack = Sequence[tuple[int, str]]  # The sizes have their hues, and go from the bottom up.


class Series(NamedTuple):
    """What a chart shows. `stack` splits the value at an index."""

    values: Sequence[int]
    top: int
    levels: Sequence[Mark] = ()
    events: Mapping[int, Span] = {}
    cursor: int | None = None
    caption: str = ""
    stack: Callable[[int], Stack] | None = None
    ends: tuple[str, str] | None = None  # These label the first and the last column.
    clips: bool = False  # A value above `top` runs off the chart, instead of raising it.


def span_at(column: int, count: int, width: int) -> range:
    """Returns the indexes that a column stands for, which are none past the end of a short series."""
    width = min(width, count * _WIDEST_COLUMN)
    if not 0 <= column < width:
        return range(0)
    start = column * count // width
    return range(start, max((column + 1) * count // width, start + 1))


def column_of(index: int, count: int, width: int) -> int:
    """Returns the first column that stands for an index."""
    width = min(width, count * _WIDEST_COLUMN)
    return -(-index * width // count) if width >= count else ((index + 1) * width - 1) // count


def draw_chart(series: Series, width: int, height: int) -> list[Line]:
    return Plot(series, width, height).lines(series.cursor)


class Plot:
    """A series laid out for one size, so that moving the cursor costs little.

    Under the columns is the axis, with the events and the cursor. Given the height, its ends are labelled.
    """

    def __init__(self, series: Series, width: int, height: int) -> None:
        self.size, self._count = (width, height), len(series.values)
        peaks = [_peak(series.values, span_at(column, self._count, width)) for column in range(width)]
        self._labels: list[Line] = []
        if series.ends and height >= _HEIGHT_FOR_ENDS:
            first, last = series.ends
            self._labels = [spread([(first, "muted")], [(last, "muted")], width - peaks.count(None))]
        self._grid = _grid(series, peaks, max(height - 1 - len(self._labels), 1))
        self._axis = _axis(series, peaks)

    def lines(self, cursor: int | None) -> list[Line]:
        grid, axis = [list(row) for row in reversed(self._grid)], list(self._axis)
        if cursor is not None and cursor < self._count and axis:
            column = column_of(cursor, self._count, len(axis))
            for row in grid:
                row[column] = _under_cursor(row[column])
            axis[column] = (COMPACTION[0], f"{COMPACTION[1]} reverse") if axis[column] == COMPACTION else ("▲", "bold")
        return [merged(row) for row in (*grid, axis)] + self._labels


def _grid(series: Series, peaks: list[int | None], rows: int) -> list[list[Span]]:
    """Returns the rows from the bottom up."""
    highest = 0 if series.clips else max((series.values[peak] for peak in peaks if peak is not None), default=0)
    top = max(series.top, highest, 1)
    columns = {peak: _column(series, peak, top, rows) for peak in set(peaks)}
    grid = [[columns[peak][row] for peak in peaks] for row in range(rows)]
    _draw_levels(grid, series, top)
    return grid


def _peak(values: Sequence[int], span: range) -> int | None:
    """Returns the index of the largest value, which a squeezed column shows."""
    return values.index(max(values[span.start : span.stop]), span.start) if span else None


def _column(series: Series, index: int | None, top: int, rows: int) -> list[Span]:
    """Returns a column's cells from the bottom up."""
    if index is None:
        return [_BLANK] * rows
    value = series.values[index]
    stack = (series.stack and series.stack(index)) or [(1, _plain_hue(series, index))]
    eighths = _hue_of_each_eighth(stack, max(round(min(value, top) * rows * 8 / top), 1))
    cells = [_cell(eighths[row * 8 : row * 8 + 8]) for row in range(rows)]
    return [*cells[:-1], ("↑", cells[-1][1].split()[0])] if value > top else cells


def _plain_hue(series: Series, index: int) -> str:
    reached = [level.tone for level in sorted(series.levels) if series.values[index] >= level.at]
    return reached[-1] if reached and not series.stack else "slate"


def _hue_of_each_eighth(stack: Stack, eighths: int) -> list[str]:
    """Each part is rounded by itself and the largest takes up the error, or thin bands would flicker."""
    sizes = [size for size, _ in stack]
    shares = [round(size * eighths / (sum(sizes) or 1)) for size in sizes]
    shares[sizes.index(max(sizes))] += eighths - sum(shares)
    return [hue for (_, hue), share in zip(stack, shares, strict=True) for _ in range(share)][:eighths]


def _cell(hues: list[str]) -> Span:
    """A cell has two colours, so the two hues with the most eighths share a full one."""
    if not hues:
        return _BLANK
    commonest = sorted(dict.fromkeys(hues), key=hues.count, reverse=True)[:2]
    if len(hues) < 8 or len(commonest) == 1:
        return _EIGHTHS[len(hues)], commonest[0]
    lower, upper = sorted(commonest, key=hues.index)
    return _EIGHTHS[hues.index(upper)], f"{lower} on_{upper}"


def _draw_levels(grid: list[list[Span]], series: Series, top: int) -> None:
    """Levels and captions go where the columns leave room."""
    rows = len(grid)
    # Of two levels that share a row, the first given is drawn.
    shown = [level for level in reversed(series.levels) if level.at <= top and rows > 2]
    levels = {min(level.at * rows // top, rows - 1): level for level in shown}
    for row, level in levels.items():
        grid[row] = [("╌", f"dim {level.tone}") if cell == _BLANK else cell for cell in grid[row]]
        _write_where_free(grid[row], level.label, level.tone)
    if rows - 1 not in levels:
        _write_where_free(grid[-1], series.caption, "muted")


def _write_where_free(cells: list[Span], text: str, tone: str) -> None:
    """Writes at the first free place, as an early peak may stand at the left edge."""
    for column in range(len(cells)):
        if overwrite(cells, column, (f"{text} ", tone), over=" ╌↑"):
            return


def _under_cursor(cell: Span) -> Span:
    glyph, tone = cell
    return "│" if glyph in " ╌" else "█" if " on_" in tone else glyph, "bold"


def _axis(series: Series, peaks: list[int | None]) -> list[Span]:
    """Returns the axis with its events. A compaction wins a shared column."""
    cells = [("─", "faint") if peak is not None else _BLANK for peak in peaks]
    count, width = len(series.values), len(cells)
    for index, event in series.events.items():
        if 0 <= index < count and width and cells[column := column_of(index, count, width)] != COMPACTION:
            cells[column] = event
    return cells
