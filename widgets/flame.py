"""Draws a tree of sizes as rows of blocks, each under its parent, as a flame graph does."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len

from .lines import Line, clip, fit

_NARROWEST, _NARROWEST_LABELLED = 2, 4


class Block(NamedTuple):
    """One node. Its children come largest first."""

    key: str
    size: int
    name: str
    figure: str
    hue: str
    children: Callable[[], Iterable["Block"]] = tuple


class Placed(NamedTuple):
    """A block with its columns, and the keys that lead to it."""

    block: Block
    columns: range
    path: tuple[str, ...]


def lay_out(blocks: Iterable[Block], total: int, width: int, depth: int) -> list[list[Placed]]:
    """Level by level. Blocks too small to be told apart become one without a key."""
    levels = [list(_share(blocks, total, range(width), ()))]
    while len(levels) < depth:
        parents = [(parent.block.children(), parent.block.size, parent.columns, parent.path) for parent in levels[-1]]
        levels.append([child for parent in parents for child in _share(*parent)])
    return levels


def _share(blocks: Iterable[Block], total: int, columns: range, path: tuple[str, ...]) -> Iterator[Placed]:
    running = start = 0
    for block in blocks:
        if start == len(columns):
            return
        if block.size * len(columns) < _NARROWEST * total and block.size < total - running:
            rest = Block("", total - running, "smaller", "", block.hue if path else "muted")
            yield Placed(rest, columns[start:], (*path, ""))
            return
        running += block.size
        stop = min(round(running * len(columns) / max(total, 1)), len(columns))
        if stop > start:
            yield Placed(block, columns[start:stop], (*path, block.key))
        start = stop


def draw_flame(levels: list[list[Placed]], width: int, chosen: str, thickness: int) -> list[Line]:
    """The block whose key is `chosen` is drawn in full colour, with all that lies under it.

    A level's last row is half a row, which parts it from the next.
    """
    return [_draw_row(level, width, chosen, row, thickness) for level in levels for row in range(thickness)]


def _draw_row(level: list[Placed], width: int, chosen: str, row: int, thickness: int) -> Line:
    line: Line = []
    column = 0
    for block, columns, path in level:
        is_lit = bool(block.key) and path[0] == chosen
        hue, room = block.hue if is_lit else f"pale_{block.hue}", len(columns) - 1
        line.append((" " * (columns.start - column), ""))
        if row and row == thickness - 1:
            line.append(("▀" * room + "▘", hue))
        else:
            text = _label(block, room, row, has_two_rows=thickness > 2)
            line += [(text, f"{'ink' if is_lit else '' if block.key else 'muted'} on_{hue}"), ("▌", hue)]
        column = columns.stop
    return clip(line, width)


def _label(block: Block, room: int, row: int, has_two_rows: bool) -> str:
    both = f"{block.name} {block.figure}"
    text = block.figure if row else both if not has_two_rows and cell_len(both) < room else block.name
    is_cut = cell_len(text) > room
    if room < _NARROWEST_LABELLED or (is_cut and (row or not block.key)):
        return " " * room
    return fit(f" {text}" if cell_len(text) < room else text, room)
