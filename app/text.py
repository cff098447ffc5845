"""Short, safe renderings of text and numbers."""

import re
import string

_ESCAPE_SIGNS = {code: 0x2400 + code for code in range(0x20)} | {0x7F: 0x2421}
# Controls, surrogates, line separators and the marks that reorder what follows them.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_KEY_CHARACTERS = string.ascii_letters + string.digits + "_+-"
_JUMBLE = re.compile("[0-9][A-Za-z]|[a-z][A-Z]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;:?]{0,60}[A-Za-z]")


def printable(text: str) -> str:
    """Swaps everything that a terminal would obey for a visible sign. Tabs and newlines stay."""
    return text if text.isprintable() else UNPRINTABLE.sub(_sign, text.replace("\r\n", "\n"))


def sendable(text: str) -> str:
    """Works like `printable`, but line separators and direction marks stay: they are part of what someone wrote."""
    return _CONTROLS.sub(_sign, text.replace("\r\n", "\n"))


def _sign(control: re.Match[str]) -> str:
    return chr(_ESCAPE_SIGNS.get(ord(control[0]), 0xFFFD))


def without_colours(text: str) -> str:
    return _COLOUR_CODE.sub("", text)


def one_line(text: str, limit: int = 200) -> str:
    line = text[: limit * 4]
    if not line.isprintable() or "  " in line:  # most titles are one line already
        line = " ".join(line.split())
    line = line.strip()
    return printable(line if len(line) <= limit else line[: cut_at(line, limit - 1)[0]] + "…")


def cut_at(text: str, position: int) -> tuple[int, int]:
    """Returns where to end the text before a cut, and where to start the rest.

    A cut never runs through what may be a key, since half of one could not be masked or removed later.
    """
    start = len(text[:position].rstrip(_KEY_CHARACTERS))
    stop = len(text) - len(text[position:].lstrip(_KEY_CHARACTERS))
    is_through_key = start < position < stop and len(_JUMBLE.findall(text, start, min(stop, start + 200))) > 2
    return (start, stop) if is_through_key else (position, position)


def short(tokens: float) -> str:
    """Writes 15,800 as 15.8k."""
    size = abs(tokens)
    if size < 1000:
        return f"{tokens:.0f}"
    number, unit = (tokens / 1000, "k") if size < 999_500 else (tokens / 1_000_000, "M")
    return f"{number:.{0 if abs(number) >= 100 else 1}f}".removesuffix(".0") + unit


def figure(tokens: int, measured: bool) -> str:
    return f"{tokens:,}" if measured else f"~{tokens:,}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def fenced(kind: str, text: str) -> str:
    """Uses a fence longer than any inside, so that the text stays whole and cannot pose as structure."""
    fence = "`" * max(3, max(map(len, re.findall(r"`+", text)), default=0) + 1)
    return f"{fence}{kind}\n{text}\n{fence}"
