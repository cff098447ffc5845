"""Lays out rows of cells under a list of named columns."""

from collections.abc import Sequence
from typing import NamedTuple

from .lines import Line, clip, width_of


class Column(NamedTuple):
    """One column of a table. A space stands between two columns."""

    heading: str
    width: int = 0  # The one column without a width takes the room that is left.
    right: bool = False
    shown_from: int = 0  # A narrower table leaves the column out.


def column_widths(columns: Sequence[Column], width: int) -> list[int]:
    """Returns the cells that each column gets, which is 0 for one that is left out."""
    shown = [column for column in columns if width >= column.shown_from]
    rest = max(width - sum(column.width + 1 for column in shown) + 1, 1)
    return [(column.width or rest) if column in shown else 0 for column in columns]


def table_row(columns: Sequence[Column], cells: Sequence[Line], width: int) -> Line:
    line: Line = []
    for column, cell, size in zip(columns, cells, column_widths(columns, width), strict=True):
        if size:
            padding = size - width_of(cell) if column.right else 0
            line += [*clip([(" " * padding, ""), *cell], size), (" ", "")]
    return line[:-1]


def table_heading(columns: Sequence[Column], width: int) -> Line:
    return table_row(columns, [[(column.heading, "muted")] for column in columns], width)
