"""Draws a difference, unified or side by side."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

from .lines import Line, clip, wrap

# The left side, the right side, and whether they differ. A side may be missing.
Pair = tuple[Line | None, Line | None, bool]

_CONTEXT_LINES = 3


def text_pairs(before: str, after: str) -> Iterator[Pair]:
    old, new = (text.expandtabs(4).splitlines() for text in (before, after))
    for number, group in enumerate(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES)):
        if number:
            yield [("⋯", "muted")], [("⋯", "muted")], False
        for kind, old_start, old_end, new_start, new_end in group:
            for left, right in zip_longest(old[old_start:old_end], new[new_start:new_end]):
                yield (
                    None if left is None else [(left, "")],
                    None if right is None else [(right, "")],
                    kind != "equal",
                )


def side_width(width: int, side_by_side: bool) -> int:
    return (width - 1) // 2 - 2 if side_by_side else width - 2


def draw_pair(pair: Pair, width: int, side_by_side: bool) -> list[Line]:
    left, right, differs = pair
    inner = side_width(width, side_by_side)
    old = _side(left, "- " if differs else "  ", "removed" if differs else "", inner)
    new = _side(right, "+ " if differs else "  ", "added" if differs else "", inner)
    if not side_by_side:
        return old + new if differs else new
    blank = clip([], inner + 2)
    return [[*one, ("│", "faint"), *other] for one, other in zip_longest(old, new, fillvalue=blank)]


def _side(line: Line | None, sign: str, ground: str, width: int) -> list[Line]:
    rows = [] if line is None else wrap(line, width)
    return [[(text, f"{tone} {ground}") for text, tone in [(sign, "bold"), *clip(row, width)]] for row in rows]
