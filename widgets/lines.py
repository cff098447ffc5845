"""A line is runs of text, each with a tone from the palette. It is never parsed as markup."""

from collections.abc import Iterable
from itertools import groupby

from rich.cells import cell_len, set_cell_size

Span = tuple[str, str]
Line = list[Span]

_GAP = "  "
_EIGHTHS = " ▏▎▍▌▋▊▉"


def width_of(line: Iterable[Span]) -> int:
    return sum(cell_len(text) for text, _ in line)


def fit(text: str, width: int) -> str:
    """Exactly `width` cells wide."""
    if width <= 0:
        return ""
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def cut_at_start(text: str, width: int) -> str:
    """For a path, whose end says the most."""
    return text if cell_len(text) <= width else "…" + set_cell_size(text[::-1], max(width - 1, 0))[::-1]


def clip(line: Line, width: int) -> Line:
    """Exactly `width` cells wide."""
    clipped: Line = []
    overflows = width_of(line) > width
    for text, tone in line:
        size = cell_len(text)
        if size > width or (overflows and size == width):
            return [*clipped, (fit(text + " ", width), tone)]
        clipped.append((text, tone))
        width -= size
    return [*clipped, (" " * width, "")]


def spread(left: Line, right: Line, width: int) -> Line:
    """`right` at the right edge. `left` gives way."""
    return clip(left, max(width - width_of(right), 0)) + right


def bar(share: float, width: int) -> str:
    """A share above 1 runs off the scale, and says so."""
    if share > 1:
        return "█" * (width - 1) + "▶"
    eighths = max(round(share * width * 8), 1 if share > 0 else 0)
    return ("█" * (eighths // 8) + _EIGHTHS[eighths % 8].strip()).ljust(width)


def joined(parts: Iterable[Line], separator: str = " · ") -> Line:
    line: Line = []
    for part in filter(None, parts):
        line += [(separator, "muted"), *part] if line else part
    return line


def flowed(parts: Iterable[Line], width: int) -> list[Line]:
    """As many parts to a row as fit; none is broken."""
    rows: list[Line] = []
    for part in parts:
        if rows and width_of(rows[-1]) + len(_GAP) + width_of(part) <= width:
            rows[-1] += [(_GAP, ""), *part]
        else:
            rows.append(list(part))
    return rows


def wrap(line: Line, width: int) -> list[Line]:
    text, width = "".join(text for text, _ in line), max(width, 2)
    if cell_len(text) <= width:
        return [line]
    rows: list[Line] = []
    runs = iter(line)
    rest, tone, used, start = "", "", 0, 0
    while start < len(text):
        piece = text[start : start + width]
        while (excess := cell_len(piece) - width) > 0 and len(piece) > 1:
            piece = piece[: max(len(piece) - (excess + 1) // 2, 1)]
        if start + len(piece) < len(text) and (space := piece.rfind(" ")) > len(piece) // 3:
            piece = piece[: space + 1]
        start += len(piece)
        rows.append([])
        needed = len(piece)
        while needed:
            if used == len(rest):
                (rest, tone), used = next(runs), 0
            taken = rest[used : used + needed]
            rows[-1].append((taken, tone))
            used, needed = used + len(taken), needed - len(taken)
    return rows


def merged(cells: Iterable[Span]) -> Line:
    return [("".join(text for text, _ in group), tone) for tone, group in groupby(cells, key=lambda cell: cell[1])]


def overwrite(cells: list[Span], start: int, label: Span, over: str) -> bool:
    """Write a label into a row of cells, if all that it would cover is among the characters of `over`."""
    text, tone = label
    covered = cells[start : start + len(text)]
    fits = len(covered) == len(text) and all(character in over for character, _ in covered)
    if fits:
        cells[start : start + len(text)] = [(character, tone) for character in text]
    return fits
