"""How a draft differs from another text, and how it changes the context."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from ctxvet.compaction.apply import Result
from ctxvet.ledger.entries import Entry, by_layer
from ctxvet.text import printable, short
from ctxvet.views.items import bar_scale, item_row
from ctxvet.views.overview import layer_hue, layer_key, layer_name
from ctxvet.widgets.diff import draw_pair, side_width, text_pairs
from ctxvet.widgets.lines import Line, bar
from ctxvet.widgets.rows import DrawRow
from ctxvet.workflow.sessions.open_session import Snapshot


def text_diff(before: str, after: str, width: int, side_by_side: bool) -> list[Line]:
    pairs = text_pairs(printable(before), printable(after))
    return [line for pair in pairs for line in draw_pair(pair, width, side_by_side)] or [[("No difference.", "muted")]]


def context_diff(snapshot: Snapshot, result: Result, width: int, side_by_side: bool) -> tuple[int, DrawRow]:
    """By layer, then by item. An item's row is drawn only when it comes into view."""
    inner, cwd = side_width(width, side_by_side), snapshot.session.cwd
    head = list(_layer_rows(snapshot, result, width))
    head += [[], [("By item", "bold accent")]]
    rows = list(_item_pairs(snapshot.entries, result.entries, side_by_side))
    largest = bar_scale(snapshot.entries)

    @lru_cache(maxsize=256)
    def draw(index: int, _: int) -> Line:
        if index < len(head):
            return head[index]
        old, new = rows[index - len(head)]
        left, right = (item_row(entry, inner, largest, cwd) if entry else None for entry in (old, new))
        return draw_pair((left, right, old is not new), width, side_by_side)[0]

    return len(head) + len(rows), draw


def _layer_rows(snapshot: Snapshot, result: Result, width: int) -> Iterator[Line]:
    before, after = snapshot.ledger.layers, by_layer(result.entries)
    largest, room = max([*before.values(), *after.values(), 1]), min(max(width - 48, 0), 50)
    yield [(f"{'By layer':<19}", "bold accent"), (f"{'before':>8}{'after':>9}{'change':>9}", "muted")]
    for layer in sorted(
        before.keys() | after.keys(), key=lambda layer: (after.get(layer, 0) - before.get(layer, 0), layer)
    ):
        tone, old, new = layer_hue(layer), before.get(layer, 0), after.get(layer, 0)
        sizes = "".join(f"{'~' + short(size) if size else '–':>9}" for size in (old, new))
        change = f"{'+' * (new > old)}{short(new - old)}" if new != old else ""
        kept = bar(new / largest, room).rstrip()
        yield [
            layer_key(layer),
            (" ", ""),
            (f"{layer_name(layer):<16}{sizes}", ""),
            (f"{change:>9}  ", "ok" if new < old else "warn"),
            (kept, tone),
            ("░" * (round(old / largest * room) - len(kept)), "ok"),
        ]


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
