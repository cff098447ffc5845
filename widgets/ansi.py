"""A terminal's colour codes as tones of the palette. No other escape is obeyed."""

import re

from ctxvet.text import printable

from .lines import Line, wrap

# Colours, and the erasing and cursor hiding that progress bars put around them. ␛ is how a title holds an escape.
_CODE = re.compile(r"([\x1b␛]\[[0-9;:]{0,60}[mK]|[\x1b␛]\[\?25[hl])")
_HUES = ("", "danger", "ok", "warn", "accent", "violet", "cyan", "")


def has_colour_codes(text: str) -> bool:
    return "\x1b[" in text and _CODE.search(text) is not None


def without_colour_codes(text: str) -> str:
    return _CODE.sub("", text)


def coloured_lines(text: str, width: int) -> list[Line]:
    from rich.ansi import AnsiDecoder
    from rich.color import ColorSystem

    decoder = AnsiDecoder()
    rows: list[Line] = []
    for source in text.replace("\r\n", "\n").split("\n"):
        line: Line = []
        for number, part in enumerate(_CODE.split(source)):
            if number % 2:
                decoder.decode_line(part)
            elif part:
                colour = decoder.style.color and decoder.style.color.downgrade(ColorSystem.STANDARD).number
                hue = _HUES[colour % 8] if colour else ""
                line.append((printable(part).expandtabs(4), f"{hue} bold" if decoder.style.bold else hue))
        rows += wrap(line, width)
    return rows
