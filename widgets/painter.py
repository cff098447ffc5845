"""Turns lines into the strips that Textual paints."""

from textual.strip import Strip
from textual.widget import Widget

from .lines import Line, clip
from .palette import segments


def strip(widget: Widget, line: Line, width: int, ground: str = "") -> Strip:
    runs = [(text, f"{tone} {ground}") for text, tone in clip(line, width)] if ground else clip(line, width)
    return Strip(segments(runs, widget.app.current_theme.dark), width).apply_style(widget.rich_style)
