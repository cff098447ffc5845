"""Draws a stacked bar with labelled marks."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from .lines import Line, Span, merged, overwrite

LABEL_ROWS = 2
_LEAST_ENLARGEMENT, _NARROWEST_ENLARGED = 2.5, 16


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
    """The bar is to scale. Where it is too short to read, it is drawn again, enlarged, beside the labels."""
    cells = _bar(bands, scale, width)
    filled = len(cells)
    cells += [("·", "faint")] * (width - filled)
    placed: dict[int, Mark] = {}
    for mark in sorted(marks, reverse=True):
        column = min(mark.at * width // scale, width - 1)
        while column in placed and column > 0:
            column -= 1
        placed[column] = mark
        if 0 <= column < width:
            cells[column] = ("┃" if column < filled else "│", f"bold {mark.tone}")
    labels = [list(row) for row in _labels(tuple(sorted(placed.items())), width)]
    _enlarge(bands, filled, labels)
    return [merged(row) for row in (cells, *labels)]


def _bar(bands: Sequence[Band], scale: int, width: int) -> list[Span]:
    cells: list[Span] = []
    total = 0
    for band in bands:
        total += band.size
        cells += [(band.glyph, band.tone)] * (min(round(total * width / scale), width) - len(cells))
    if total and width and not cells:
        largest = max(bands)
        cells.append((largest.glyph, largest.tone))
    return cells


def _enlarge(bands: Sequence[Band], filled: int, labels: list[list[Span]]) -> None:
    free = min(next((column for column, cell in enumerate(row) if cell[0] != " "), len(row)) for row in labels)
    width = free - 2
    if not filled or width < max(filled * _LEAST_ENLARGEMENT, _NARROWEST_ENLARGED):
        return
    leads, enlarged = labels
    start = "│" + " " * (filled - 2) + "╰" if filled > 1 else "├"
    overwrite(leads, 0, (start.ljust(width - 1, "─") + "╮", "faint"), over=" ")
    overwrite(leads, width - 12, (" enlarged ", "muted"), over="─")
    enlarged[:width] = _bar(bands, sum(band.size for band in bands), width)


@lru_cache(maxsize=16)
def _labels(marks: tuple[tuple[int, Mark], ...], width: int) -> list[list[Span]]:
    """Each label hangs left or right of its mark, on one of two rows, where it hits nothing."""
    ways = [(row, side) for row in range(LABEL_ROWS) for side in (-1, 1)]
    bare = [(column, mark._replace(label=mark.label.partition(" ")[0])) for column, mark in marks]
    for named in ([*marks], [*marks[:-1], *bare[-1:]], bare):  # with little room, the figures go
        inside = [[(row, side) for row, side in ways if side < 0 or at + len(mark.label) < width] for at, mark in named]
        for choice in product(*inside):
            if (rows := _try_labels(named, choice, width)) is not None:
                return rows
    # The most crowded goes without a label; the last two, where the client acts, go last.
    crowded = min(range(len(marks) - 2), key=lambda index: marks[index + 1][0] - marks[index][0], default=0)
    return _labels(marks[:crowded] + marks[crowded + 1 :], width)


def _try_labels(
    marks: list[tuple[int, Mark]], choice: tuple[tuple[int, int], ...], width: int
) -> list[list[Span]] | None:
    taken: list[tuple[int, int, str, str]] = []
    for (column, mark), (row, side) in zip(marks, choice, strict=True):
        text = f" {mark.label}┘" if side < 0 else f"└{mark.label}"
        start = column - len(text) + 1 if side < 0 else column
        for claim in [
            (row, start, text, mark.tone),
            *((above, column, "│", mark.tone) for above in range(row)),
        ]:
            end = claim[1] + len(claim[2])
            hits = any(r == claim[0] and s < end and claim[1] < s + len(t) for r, s, t, _ in taken)
            if hits or claim[1] < 0 or end > width:
                return None
            taken.append(claim)
    rows: list[list[Span]] = [[(" ", "")] * width for _ in range(LABEL_ROWS)]
    for row, start, text, tone in taken:
        rows[row][start : start + len(text)] = [(character, tone) for character in text]
    return rows
