"""The shapes of the stacked timeline, in a box of 1000 by 100 that the page stretches."""

from collections.abc import Sequence
from datetime import UTC, datetime
from math import ceil

from msgspec import Struct

from ctxvet.session.context import moment
from ctxvet.session.items import Layer
from ctxvet.text import short
from ctxvet.workflow.explain.cost import SessionCost

_WIDTH, _HEIGHT = 1000, 100
_MOST_COLUMNS = 500
_TICKS = 5
_MOST_MARKS = 200


class Label(Struct, frozen=True):
    """A label at a percentage of the width, or of the height from the bottom."""

    at: float
    label: str
    detail: str = ""


class Timeline(Struct, frozen=True):
    areas: list[tuple[Layer, str]]  # each with its SVG path
    levels: list[Label]
    ticks: list[Label]
    compactions: list[Label]
    misses: list[Label]
    trigger: Label | None


def timeline(cost: SessionCost, trigger: int) -> Timeline:
    calls = cost.history.calls
    peak = max(call.input for call in calls)
    shows_trigger = 0 < trigger < peak * 1.5
    top = max(peak, trigger if shows_trigger else 1) * 1.06
    step = _round_step(top / 4)

    def across(number: float) -> float:
        return 100 * number / len(calls)

    numbers = sorted({1 + (len(calls) - 1) * tick // (_TICKS - 1) for tick in range(_TICKS)})
    return Timeline(
        _areas(_columns(cost), top),
        [Label(100 * level / top, short(level)) for level in range(step, int(top), step)],
        [Label(across(number - 0.5), f"call {number:,}", clock(calls[number - 1].time)) for number in numbers],
        [Label(across(before), f"compaction after call {before:,}") for before, _ in cost.history.compactions][
            -_MOST_MARKS:
        ],
        [Label(across(miss.call - 0.5), f"call {miss.call:,}: {miss.cause}") for miss in cost.misses[-_MOST_MARKS:]],
        Label(100 * trigger / top, f"auto-compact {short(trigger)}") if shows_trigger else None,
    )


def clock(time: str) -> str:
    seconds = moment(time)
    return f"{datetime.fromtimestamp(seconds, UTC):%b %d %H:%M}" if seconds > 0 else ""


def _round_step(least: float) -> int:
    steps = (int(base * 10**power) for power in range(12) for base in (1, 2, 5))
    return next(step for step in steps if step >= least)


def _columns(cost: SessionCost) -> list[tuple[int, dict[Layer, int]]]:
    """Returns the columns, each with how many calls it stands for. Of several it shows the largest."""
    calls = cost.history.calls
    size = ceil(len(calls) / _MOST_COLUMNS)
    columns = []
    for start in range(0, len(calls), size):
        indexes = range(start, min(start + size, len(calls)))
        largest = max(indexes, key=lambda index: calls[index].input)
        columns.append((len(indexes), cost.call_layers[largest] or {Layer.UNEXPLAINED: calls[largest].input}))
    return columns


def _areas(columns: Sequence[tuple[int, dict[Layer, int]]], top: float) -> list[tuple[Layer, str]]:
    """Each area reaches down to the axis, so they are drawn from the top one down and leave no seams."""
    calls = sum(count for count, _ in columns)
    heights = [0] * len(columns)
    areas = []
    for layer in Layer:
        if not any(layer in layers for _, layers in columns):
            continue
        path, passed = [f"M0 {_HEIGHT}"], 0
        for index, (count, layers) in enumerate(columns):
            heights[index] += layers.get(layer, 0)
            passed += count
            path.append(f"V{_HEIGHT * (1 - heights[index] / top):.2f}H{_WIDTH * passed / calls:.1f}")
        areas.append((layer, "".join([*path, f"V{_HEIGHT}Z"])))
    return areas[::-1]
