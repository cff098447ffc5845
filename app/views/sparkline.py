"""A series in one row."""

from collections.abc import Sequence

_HEIGHTS = "▁▂▃▄▅▆"  # short of the top, so that neighbouring rows stay apart


def sparkline(values: Sequence[int], width: int, least_top: int = 1) -> str:
    """From zero to the peak or `least_top`. Of values that share a cell the last shows, so it ends at the present."""
    if not values or width <= 0:
        return " " * width
    peak = max(*values, least_top)
    shown = (values[((cell + 1) * len(values) - 1) // width] for cell in range(width))
    return "".join(_HEIGHTS[min(value * len(_HEIGHTS) // peak, len(_HEIGHTS) - 1)] for value in shown)
