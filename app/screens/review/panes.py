"""The review's documents: the checkpoint itself, and three diffs."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from ...compaction.apply import Result
from ...ledger.entries import Entry, by_layer
from ...session.items import Layer
from ...text import printable
from ...widgets.diff import Pair, draw_pair, side_width, text_pairs
from ...widgets.lines import Line
from ...widgets.rows import DrawRow
from ...workflow.opened import Snapshot
from ..views.items import item_row
from ..views.overview import LAYER_LOOK, share_row


def text_diff(before: str, after: str, width: int, side_by_side: bool) -> list[Line]:
    pairs = text_pairs(printable(before), printable(after))
    return [line for pair in pairs for line in draw_pair(pair, width, side_by_side)] or [
        [("No difference.", "muted")]
    ]


def context_diff(snapshot: Snapshot, result: Result, width: int, side_by_side: bool) -> tuple[int, DrawRow]:
    """By layer, then by item. An item's row is drawn only when it comes into view."""
    inner, cwd = side_width(width, side_by_side), snapshot.session.cwd
    head: list[Line] = [[("By layer", "bold accent")]]
    for pair in _layer_pairs(snapshot, result, min(inner, 60)):
        head += draw_pair(pair, width, side_by_side)
    head += [[], [("By item", "bold accent")]]
    rows = list(_item_pairs(snapshot.entries, result.entries, side_by_side))
    largest = max(
        (entry.tokens for entry in (*snapshot.entries, *result.entries) if entry.item.recorded), default=1
    )

    @lru_cache(maxsize=256)
    def draw(index: int, _: int) -> Line:
        if index < len(head):
            return head[index]
        old, new = rows[index - len(head)]
        left, right = (item_row(entry, inner, largest, cwd) if entry else None for entry in (old, new))
        return draw_pair((left, right, old is not new), width, side_by_side)[0]

    return len(head) + len(rows), draw


def _layer_pairs(snapshot: Snapshot, result: Result, width: int) -> Iterator[Pair]:
    before, after = snapshot.ledger.layers, by_layer(result.entries)
    largest = max([*before.values(), *after.values()])
    for layer in Layer:
        left, right = (
            share_row(LAYER_LOOK[layer], layer.caption, sizes[layer], total, largest, width)
            if layer in sizes
            else None
            for sizes, total in ((before, result.before), (after, result.after))
        )
        if left or right:
            yield left, right, before.get(layer) != after.get(layer)


def _item_pairs(
    before: Sequence[Entry], after: Sequence[Entry], side_by_side: bool
) -> Iterator[tuple[Entry | None, Entry | None]]:
    positions = {entry.item.id: index for index, entry in enumerate(before)}
    done = 0
    for entry in after:
        if (index := positions.get(entry.item.id)) is None:
            yield None, entry
            continue
        yield from ((old, None) for old in before[done:index])
        old, done = before[index], index + 1
        yield from [(old, entry)] if old is entry or side_by_side else [(old, None), (None, entry)]
    yield from ((old, None) for old in before[done:])
