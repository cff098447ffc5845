"""The shapes of the stacked timeline. Their units are calls and tokens, which the page stretches to fit."""

from msgspec import Struct

from ctxvet.session.items import Layer
from ctxvet.workflow.explain.cost import SessionCost

_MOST_COLUMNS = 500
_HEADROOM = 1.06
_ROUND_STEPS = [base * 10**power for power in range(12) for base in (1, 2, 5)]


class Timeline(Struct, frozen=True):
    """The input of each call, stacked by layer."""

    top: float
    levels: range  # where to draw a line across
    areas: dict[Layer, str]  # SVG paths; each reaches down to the axis, so they are drawn from the last to the first


def timeline(cost: SessionCost, trigger: int) -> Timeline:
    """Leaves room for the trigger if that is near. A column that stands for several calls shows the largest."""
    sizes = [call.input for call in cost.history.calls]
    top = max(*sizes, trigger if trigger < max(sizes) * 1.5 else 0, 1) * _HEADROOM
    step = next(step for step in _ROUND_STEPS if step >= top / 4)
    width = len(sizes) // _MOST_COLUMNS + 1
    outlines = dict.fromkeys(Layer, "M0 0")
    seen: set[Layer] = set()
    for start in range(0, len(sizes), width):
        column = range(len(sizes))[start : start + width]
        largest = max(column, key=sizes.__getitem__)
        layers = cost.call_layers[largest] or {Layer.UNEXPLAINED: sizes[largest]}
        seen.update(layers)
        height = 0
        for layer in Layer:
            height += layers.get(layer, 0)
            outlines[layer] += f"V{-height}H{column.stop}"
    return Timeline(
        top, range(step, int(top), step), {layer: f"{outlines[layer]}V0Z" for layer in Layer if layer in seen}
    )
