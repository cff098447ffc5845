"""Draws a series as columns, with levels, events and a cursor."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .gauge import Mark
from .lines import Line, Span, merged

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_WIDEST_COLUMN = 6
COMPACTION: Span = ("▼", "bold pink")


class Series(NamedTuple):
    values: Sequence[int]
    top: int
    levels: Sequence[Mark] = ()
    events: Mapping[int, Span] = {}
    cursor: int | None = None
    caption: str = ""


def span_at(column: int, count: int, width: int) -> range:
    """The indexes that a column stands for; empty past the end of a short series."""
    width = min(width, count * _WIDEST_COLUMN)
    if not 0 <= column < width:
        return range(0)
    start = column * count // width
    return range(start, max((column + 1) * count // width, start + 1))


def _axis_mark(events: list[Span], has_cursor: bool, plain: Span) -> Span:
    """A compaction wins a shared column; under the cursor it is drawn in reverse."""
    if COMPACTION in events:
        return (COMPACTION[0], f"{COMPACTION[1]} reverse") if has_cursor else COMPACTION
    return ("▲", "bold") if has_cursor else max(events, default=plain)


def draw_chart(series: Series, width: int, height: int) -> list[Line]:
    """The last row is the axis, which carries the events and the cursor."""
    values, rows = series.values, max(height - 1, 1)
    spans = [span_at(column, len(values), width) for column in range(width)]
    peaks = [max(values[span.start : span.stop], default=0) for span in spans]
    top = max(series.top, *peaks, 1)
    # Of two levels that share a row, the first given is drawn.
    levels = {min(level.at * rows // top, rows - 1): level for level in reversed(series.levels) if level.at <= top}
    grid: list[list[Span]] = [[] for _ in range(rows + 1)]
    previous = range(0)
    for span, peak in zip(spans, peaks, strict=True):
        here = series.cursor is not None and series.cursor in span
        reached = [level.tone for level in sorted(series.levels) if peak >= level.at]
        tone = "bold" if here else reached[-1] if reached else "slate"
        eighths = max(round(peak * rows * 8 / top), 1 if span else 0)
        for row in range(rows):
            fill = min(max(eighths - row * 8, 0), 8)
            level = levels.get(row) if rows > 2 else None
            empty = ("╌", f"dim {level.tone}") if level else (" ", "")
            grid[rows - 1 - row].append((_EIGHTHS[fill], tone) if fill else empty)
        events = [series.events[i] for i in span if i in series.events] if span != previous else []
        plain = ("─", "faint") if span else (" ", "")
        grid[rows].append(_axis_mark(events, here and span != previous, plain))
        previous = span
    captions = {row: (f"{level.label} ", level.tone) for row, level in levels.items()} if rows > 2 else {}
    for row, (text, tone) in ({rows - 1: (series.caption, "muted")} | captions).items():
        cells = grid[rows - 1 - row]
        if len(text) < width and all(cell in " ╌" for cell, _ in cells[: len(text)]):
            cells[: len(text)] = [(character, tone) for character in text]
    return [merged(row) for row in grid]
