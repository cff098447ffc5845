"""A terminal's colour codes as tones of the palette. No other escape is obeyed."""

import re

from rich.ansi import AnsiDecoder
from rich.color import ColorSystem

from ctxvet.text import printable, without_colours

from .lines import Line, wrap

_COLOUR = re.compile(r"(\x1b\[[0-9;:]{0,60}m)")
_HUES = ("", "danger", "ok", "warn", "accent", "violet", "cyan", "")


def coloured_lines(text: str, width: int) -> list[Line]:
    decoder = AnsiDecoder()
    rows: list[Line] = []
    for source in text.replace("\r\n", "\n").split("\n"):
        line: Line = []
        for number, part in enumerate(_COLOUR.split(source)):
            if number % 2:
                decoder.decode_line(part)
            elif part:
                colour = decoder.style.color and decoder.style.color.downgrade(ColorSystem.STANDARD).number
                hue = _HUES[colour % 8] if colour else ""
                line.append(
                    (printable(without_colours(part)).expandtabs(4), f"{hue} bold" if decoder.style.bold else hue)
                )
        rows += wrap(line, width)
    return rows
