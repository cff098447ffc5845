"""Text as wrapped lines, with syntax colours where it is short enough for that to be quick."""

import re
from functools import cache
from io import StringIO

from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound
from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.style import Style
from rich.text import Text
from rich.theme import Theme

from ctxvet.text import printable

from .lines import Line, wrap

_HIGHLIGHTED_CHARS = 60_000
_WORD_WRAPPED_CHARS = 400_000
_NUMBERED = re.compile(r" *\d+(?:\t|→)")
_TONES = {
    "Comment": "italic muted",
    "Keyword": "violet",
    "Literal.String": "ok",
    "Literal.Number": "orange",
    "Name.Function": "accent",
    "Name.Class": "bold sand",
    "Name.Builtin": "cyan",
    "Name.Decorator": "sand",
    "Name.Tag": "accent",
    "Operator.Word": "violet",
    "Generic.Heading": "bold accent",
    "Generic.Subheading": "bold accent",
    "Generic.Strong": "bold",
    "Generic.Inserted": "ok",
    "Generic.Deleted": "danger",
}
_RICH_THEME = Theme({"markdown.code": "yellow", **{f"markdown.h{level}": "bold blue" for level in range(1, 7)}})
_TERMINAL_HUES = ("", "danger", "ok", "sand", "accent", "violet", "cyan", "")
_ALARM = re.compile(r"^(?:E  |FAIL|--- FAIL|Traceback|panic:|Exit code)|\b(?:\w*Error|ERROR|FAILED|\d+ failed)\b")
_SUCCESS = re.compile(r"^(?:ok |PASS)|\b\d+ passed\b")


def plain_lines(text: str, width: int) -> list[Line]:
    if len(text) <= _WORD_WRAPPED_CHARS:
        return [row for line in text.expandtabs(4).split("\n") for row in wrap([(line, "")], width)]
    rows: list[Line] = []
    for line in text.expandtabs(4).split("\n"):
        step = max(width if line.isascii() else width // 2, 1)
        rows += ([(line[start : start + step], "")] for start in range(0, len(line) or 1, step))
    return rows


def highlighted_lines(text: str, file_name: str, width: int) -> list[Line]:
    """Returns coloured lines. `file_name` chooses the language. Without one, the text is taken for a log."""
    head, tail = text[:_HIGHLIGHTED_CHARS], ""
    if len(text) > len(head):
        head = head.rpartition("\n")[0]
        tail = text[len(head) :].removeprefix("\n")
    lines = head.split("\n")
    gutters = [found[0] if (found := _NUMBERED.match(line)) else "" for line in lines]
    code = [line[len(gutter) :].expandtabs(4) for line, gutter in zip(lines, gutters, strict=True)]
    coloured = _lexed("\n".join(code), file_name) or [[(line, _log_tone(line))] for line in code]
    rows: list[Line] = []
    for gutter, line in zip(gutters, coloured, strict=False):
        rows += wrap([(f"{gutter[:-1].strip():>4} ", "faint"), *line] if gutter else line, width)
    return rows + (plain_lines(tail, width) if tail else [])


def lines_around(text: str, file_name: str, width: int, sought: str) -> tuple[list[Line], int]:
    """Returns highlighted lines, with the first that holds `sought` marked, and the row to show at the top."""
    lines, opening = highlighted_lines(text, file_name, width), re.escape(sought.partition("\n")[0])
    found = opening and (re.search(opening, text) or re.search(opening, text, re.IGNORECASE))
    if not found:
        return lines, 0
    row = min(len(highlighted_lines(text[: found.start() + 1], file_name, width)), len(lines)) - 1
    lines[row] = [(run, f"{tone} cursor") for run, tone in lines[row]]
    return lines, max(row - 1, 0)


def coloured_lines(text: str, width: int) -> list[Line]:
    """Turns a terminal's colour codes into tones. No other escape is obeyed."""
    return rich_lines(Text.from_ansi(text.replace("\r\n", "\n").replace("\r", "␍")), width)


def rich_lines(renderable: RenderableType, width: int) -> list[Line]:
    """Returns what Rich draws, in the palette's tones."""
    console = Console(width=max(width, 8), theme=_RICH_THEME, tab_size=4, legacy_windows=False, file=StringIO())
    rows = console.render_lines(renderable, pad=False)
    return [[(printable(text), _tone_of(style)) for text, style, _ in row if text] for row in rows]


@cache
def _tone_of(style: Style | None) -> str:
    if style is None:
        return ""
    colour = style.color.downgrade(ColorSystem.STANDARD).number if style.color else 0
    attributes = [name for name in ("bold", "italic", "underline", "strike") if getattr(style, name)]
    return " ".join([_TERMINAL_HUES[(colour or 0) % 8], *attributes]).strip()


def _log_tone(line: str) -> str:
    return "danger" if _ALARM.search(line, 0, 300) else "ok" if _SUCCESS.search(line, 0, 300) else ""


def _lexed(code: str, file_name: str) -> list[Line]:
    if not file_name:
        return []
    try:
        # By extension as an alias: looking up by file name would import every lexer that claims it.
        lexer = get_lexer_by_name(file_name.rpartition(".")[2].replace("yml", "yaml"), stripnl=False)
    except ClassNotFound:
        return []
    lines: list[Line] = [[]]
    for kind, text in lexer.get_tokens(code):
        tone = _TONES.get(".".join(kind[:2])) or _TONES.get(".".join(kind[:1]), "")
        first, *rest = text.split("\n")
        lines[-1].append((first, tone))
        lines += ([(part, tone)] for part in rest)
    return lines
