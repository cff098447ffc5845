"""A series in one row."""

from collections.abc import Sequence

_HEIGHTS = "▁▂▃▄▅▆▇█"


def sparkline(values: Sequence[int], width: int) -> str:
    """From zero to the peak. Where values share a cell, the last shows, so that the line ends at the present."""
    if not values or width <= 0:
        return " " * width
    peak = max(*values, 1)
    shown = (values[((cell + 1) * len(values) - 1) // width] for cell in range(width))
    return "".join(_HEIGHTS[min(value * len(_HEIGHTS) // peak, len(_HEIGHTS) - 1)] for value in shown)
