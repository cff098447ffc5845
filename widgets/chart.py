"""Draws a series as columns, plain or stacked, with levels, events, a cursor and a labelled axis."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from .gauge import Mark
from .lines import Line, Span, merged, overwrite

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_WIDEST_COLUMN = 6
_TICK_SPACING = 22
_HEIGHT_FOR_LABEL_ROW = 7
_BLANK: Span = (" ", "")
COMPACTION: Span = ("▼", "bold pink")

Stack = Sequence[tuple[int, str]]  # sizes with their hues, from the bottom up


class Series(NamedTuple):
    """What a chart shows. `stack` splits the value at an index, and `tick` words an index, at length and briefly."""

    values: Sequence[int]
    top: int
    levels: Sequence[Mark] = ()
    events: Mapping[int, Span] = {}
    cursor: int | None = None
    captions: Sequence[str] = ()  # the first that finds room is shown
    stack: Callable[[int], Stack] | None = None
    tick: Callable[[int], Sequence[str]] | None = None
    clips: bool = False  # a value above `top` runs off the chart, instead of raising it


def span_at(column: int, count: int, width: int) -> range:
    """The indexes that a column stands for; empty past the end of a short series."""
    width = min(width, count * _WIDEST_COLUMN)
    if not 0 <= column < width:
        return range(0)
    start = column * count // width
    return range(start, max((column + 1) * count // width, start + 1))


def column_of(index: int, count: int, width: int) -> int:
    """The first column that stands for an index."""
    width = min(width, count * _WIDEST_COLUMN)
    return -(-index * width // count) if width >= count else ((index + 1) * width - 1) // count


def draw_chart(series: Series, width: int, height: int) -> list[Line]:
    return Plot(series, width, height).lines(series.cursor)


class Plot:
    """A series laid out for one size, so that moving the cursor costs little.

    Under the columns is the axis, with the events and the cursor. Given the height, its labels get a row.
    """

    def __init__(self, series: Series, width: int, height: int) -> None:
        self.size, self._count = (width, height), len(series.values)
        has_label_row = series.tick is not None and height >= _HEIGHT_FOR_LABEL_ROW
        peaks = [_peak(series.values, span_at(column, self._count, width)) for column in range(width)]
        self._grid = _grid(series, peaks, max(height - 1 - has_label_row, 1))
        self._axis = _axis(series, peaks)
        self._labels = [[_BLANK] * width] if has_label_row else []
        _draw_ticks(series, self._axis, self._labels[0] if has_label_row else self._axis)

    def lines(self, cursor: int | None) -> list[Line]:
        grid, axis = [list(row) for row in reversed(self._grid)], list(self._axis)
        if cursor is not None and cursor < self._count and axis:
            column = column_of(cursor, self._count, len(axis))
            for row in grid:
                row[column] = _under_cursor(row[column])
            axis[column] = (COMPACTION[0], f"{COMPACTION[1]} reverse") if axis[column] == COMPACTION else ("▲", "bold")
        return [merged(row) for row in (*grid, axis, *self._labels)]


def _grid(series: Series, peaks: list[int | None], rows: int) -> list[list[Span]]:
    """From the bottom up."""
    highest = 0 if series.clips else max((series.values[peak] for peak in peaks if peak is not None), default=0)
    top = max(series.top, highest, 1)
    columns = {peak: _column(series, peak, top, rows) for peak in set(peaks)}
    grid = [[columns[peak][row] for peak in peaks] for row in range(rows)]
    _draw_levels(grid, series, top)
    return grid


def _peak(values: Sequence[int], span: range) -> int | None:
    """The index of the largest value, which a squeezed column shows."""
    return values.index(max(values[span.start : span.stop]), span.start) if span else None


def _column(series: Series, index: int | None, top: int, rows: int) -> list[Span]:
    """Its cells from the bottom up."""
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
    for row, level in levels.items():
        _write_where_free(grid[row], [level.label], level.tone)
    _write_where_free(grid[-1], series.captions if rows - 1 not in levels else (), "muted")


def _write_where_free(cells: list[Span], wordings: Sequence[str], tone: str) -> None:
    """At the first free place, as an early peak may stand at the left edge."""
    for text in wordings:
        if any(overwrite(cells, column, (f"{text} ", tone), over=" ╌↑") for column in range(len(cells))):
            return


def _under_cursor(cell: Span) -> Span:
    glyph, tone = cell
    return "│" if glyph in " ╌" else "█" if " on_" in tone else glyph, "bold"


def _axis(series: Series, peaks: list[int | None]) -> list[Span]:
    """A compaction wins a shared column."""
    cells = [("─", "faint") if peak is not None else _BLANK for peak in peaks]
    count, width = len(series.values), len(cells)
    for index, event in series.events.items():
        if 0 <= index < count and width and cells[column := column_of(index, count, width)] != COMPACTION:
            cells[column] = event
    return cells


def _draw_ticks(series: Series, axis: list[Span], labels: list[Span]) -> None:
    """At the first value and at round numbers. A label that would hide an event moves on to a less round one."""
    total, width = len(series.values), len(axis)
    if not (series.tick and total and width):
        return
    used = min(width, total * _WIDEST_COLUMN)
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if step * used >= _TICK_SPACING * total)
    for start in range(0, total + 1, step):
        numbers = range(start, min(start + step * 3 // 4, total) + 1, max(step // 10, 1))
        indexes = [max(number - 1, 0) for number in numbers]
        wordings = [(rank, index, text) for index in indexes for rank, text in enumerate(series.tick(index))]
        for _, index, text in sorted(wordings):
            if _write_tick(text, column_of(index, total, width), axis, labels):
                break


def _write_tick(text: str, column: int, axis: list[Span], labels: list[Span]) -> bool:
    is_written = overwrite(labels, column, (f"┴{text} " if labels is axis else f"{text} ", "muted"), over=" ─")
    if is_written and axis[column][0] == "─":
        axis[column] = ("┬", "faint")
    return is_written
