"""An item's content, made ready to read."""

import json
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from itertools import islice

from ctxvet.ledger.entries import Basis, Entry
from ctxvet.session.items import Body, Item, Kind, Topic
from ctxvet.session.tools import Edit, Role
from ctxvet.text import figure, one_line, printable, without_colours
from ctxvet.widgets.highlight import coloured_lines, highlighted_lines, lines_around, plain_lines
from ctxvet.widgets.lines import Line, wrap

_NO_TEXT = {
    Kind.PREFIX: "The system prompt and the tool definitions. The transcript does not record their text. "
    "Their size is what the first call sent, less the messages.",
    Kind.UNEXPLAINED: "The recorded usage holds these tokens, and no line of the transcript accounts for them.",
    Kind.THINKING: "The model's thinking is hidden, yet it stays in the context. Its size is the reply's "
    "recorded output, less what the reply shows.",
}
_BASES = {
    Basis.OUTPUT: "recorded as this reply's output",
    Basis.GROWTH: "measured between two calls",
    Basis.SHARE: "estimated: its share of a measured sum",
    Basis.REMAINDER: "estimated: the recorded total less the visible texts",
    Basis.ESTIMATE: "estimated from its text",
    Basis.CARRIED: "taken from an earlier call",
    Basis.SHRUNK: "reduced, because the recorded usage fell",
}
_MARKDOWN_KINDS = (Kind.ASSISTANT, Kind.THINKING, Kind.SUMMARY, Kind.SKILL, Kind.MEMORY)
_CHANGE_TONES = {"-": "removed", "+": "added"}
_DIFF_HEADER_LINES = 3
_LONGEST_RENDERED = 60_000  # A text with more characters is shown as it is, which is quicker.


def readable(item: Item, body: Body) -> tuple[str, str]:
    """Returns printable text, and a file name whose extension tells its language."""
    text, name = body.text, ""
    if item.kind is Kind.TOOL_USE:
        text, name = _arguments(text), "sh" if item.tool.role is Role.SHELL else item.path or "yaml"
    elif item.kind is Kind.TOOL_RESULT:
        name = item.path if item.tool.role is Role.READ else "diff" if text.startswith("diff --git") else ""
    elif item.kind is not Kind.REMINDER and text:
        name = "md"
    pictures = [f"[{media.media_type}, {len(media.base64) * 3 // 4:,} bytes]" for media in body.media]
    text = "\n".join(filter(None, [without_colours(text), *pictures]))
    return printable(text or _NO_TEXT.get(item.kind, "(empty)")), name


def copyable(item: Item, body: Body) -> str:
    """Returns what a person would want to paste: a command by itself, and anything else as it reads."""
    is_command = item.kind is Kind.TOOL_USE and item.tool.role is Role.SHELL and body.details.target
    return printable(body.details.target) if is_command else readable(item, body)[0]


def rendered(item: Item, body: Body, width: int, sought: str = "") -> tuple[list[Line], int]:
    """Returns the lines and the row to show at the top. To find `sought`, it shows the text as it was written."""
    text, name = readable(item, body)
    if not item.recorded:
        return plain_lines(text, width), 0
    if sought or len(body.text) > _LONGEST_RENDERED or not body.text:
        return lines_around(text, name, width, sought)
    if item.kind is Kind.TOOL_USE and (lines := _call_lines(item, body, width)):
        return lines, 0
    if _is_markdown(item):
        from ctxvet.widgets.markdown import markdown_lines

        return markdown_lines(text, width), 0
    if "\x1b[" in body.text and not body.media:
        return coloured_lines(body.text, width), 0
    return highlighted_lines(text, name, width), 0


def basis_line(entry: Entry) -> Line:
    return [(f"{figure(entry.tokens, entry.measured)} tokens", "bold"), (f", {_BASES[entry.basis]}", "muted")]


def _is_markdown(item: Item) -> bool:
    is_report = item.topic is Topic.REPORT or (item.kind is Kind.TOOL_RESULT and item.tool.role is Role.SUBAGENT)
    return is_report or item.kind in _MARKDOWN_KINDS


def _call_lines(item: Item, body: Body, width: int) -> list[Line]:
    """Shows an edit as a diff, a written file as code, and a plan or a brief as Markdown, but no other call."""
    details = body.details
    if details.edits:
        return list(_diff_lines(details.edits, item.path, width))
    if details.content and item.tool.role is Role.WRITE:
        return highlighted_lines(printable(details.content), item.path, width)
    if details.content and item.tool.role in (Role.PLAN, Role.SUBAGENT):
        from ctxvet.widgets.markdown import markdown_lines

        return markdown_lines(printable(details.content), width)
    return []


def _diff_lines(edits: Iterable[Edit], in_title: str, width: int) -> Iterator[Line]:
    for edit in edits:
        if edit.path != in_title:
            yield from wrap([(one_line(edit.path), "bold")], width)
        old, new = (printable(text).expandtabs(4).splitlines() for text in (edit.old, edit.new))
        for line in islice(unified_diff(old, new), _DIFF_HEADER_LINES, None):
            text = "  ⋯" if line.startswith("@@") else f"{line[0]} {line[1:]}"
            yield from wrap([(text, _CHANGE_TONES.get(line[0], ""))], width)


def _arguments(text: str) -> str:
    try:
        given = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if not isinstance(given, dict):
        return given if isinstance(given, str) else text
    return "\n".join(_argument(name, value) for name, value in given.items())


def _argument(name: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
    return f"{name}:\n{text}" if "\n" in text else f"{name}: {text}"
