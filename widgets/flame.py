"""Draws a tree of sizes as rows of blocks, each under its parent, as a flame graph does."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from rich.cells import cell_len

from .lines import Line, clip, fit

_NARROWEST_LABELLED = 4


class Block(NamedTuple):
    """One node. Its children come largest first."""

    key: str
    size: int
    labels: tuple[str, ...]  # the first that fits is shown
    hue: str
    children: Callable[[], Iterable["Block"]]


class Placed(NamedTuple):
    """A block with its columns, and the keys that lead to it."""

    block: Block
    columns: range
    path: tuple[str, ...]


def lay_out(blocks: Iterable[Block], total: int, width: int, depth: int) -> list[list[Placed]]:
    """Row by row. What is too small for a column is left out."""
    rows = [list(_share(blocks, total, range(width), ()))]
    while len(rows) < depth:
        parents = rows[-1]
        rows.append([child for p in parents for child in _share(p.block.children(), p.block.size, p.columns, p.path)])
    return rows


def _share(blocks: Iterable[Block], total: int, columns: range, path: tuple[str, ...]) -> Iterator[Placed]:
    running = start = 0
    for block in islice(blocks, len(columns)):
        running += block.size
        stop = min(round(running * len(columns) / max(total, 1)), len(columns))
        if stop > start:
            yield Placed(block, columns[start:stop], (*path, block.key))
        start = stop


def draw_flame(levels: list[list[Placed]], width: int, chosen: str, thickness: int = 1) -> list[Line]:
    """The block whose key is `chosen` is drawn in full colour, with all that lies under it."""
    return [_draw_row(level, width, chosen, row) for level in levels for row in range(thickness)]


def _draw_row(level: list[Placed], width: int, chosen: str, row: int) -> Line:
    line: Line = []
    column = 0
    for placed in level:
        line.append((" " * (placed.columns.start - column), ""))
        is_chosen = placed.path[0] == chosen
        hue = placed.block.hue if is_chosen else f"pale_{placed.block.hue}"
        room = len(placed.columns) - 1
        if row:
            line += [("▀" * room, hue), ("▘", hue)]
        else:
            line += [(_label(placed.block, room), f"{'ink' * is_chosen} on_{hue}"), ("▌", hue)]
        column = placed.columns.stop
    return clip(line, width)


def _label(block: Block, room: int) -> str:
    label = next((label for label in block.labels if cell_len(label) <= room), block.labels[-1])
    return fit(label if room >= _NARROWEST_LABELLED else "", room)
