"""One item as a row of the message list."""

import re
from collections.abc import Sequence
from heapq import nlargest
from pathlib import Path

from ctxvet.compaction.plan import Fate
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.session.tools import ALL_LINES, CallOutcome, Role
from ctxvet.text import figure
from ctxvet.widgets.lines import Line, Span, bar, cut_at_start, fit
from ctxvet.widgets.table import Column, column_widths, table_row

from .overview import layer_hue

FATE_SIGN: dict[Fate, Span] = {
    Fate.VERBATIM: ("◆", "bold accent"),
    Fate.SUMMARISE: ("≈", "violet"),
    Fate.ARCHIVE: ("✂", "bold ok"),
    Fate.DROP: ("✕", "bold danger"),
}
_KIND_SIGN = {Kind.USER: "▸", Kind.TOOL_USE: "→", Kind.TOOL_RESULT: "←", Kind.SUMMARY: "▼"}
_TOPIC_LABELS = {Topic.REPORT: "report", Topic.HOOK: "hook", Topic.RESTORED_FILE: "restored"}
_ROLES_OF_FILES = (Role.READ, Role.WRITE, Role.EDIT)
_PLAIN_LABELS = {"prefix": "system", "reminder": "notice", "assistant": "reply"}
_SHOWN_COLOUR_CODE = re.compile(r"␛\[[0-9;:?]*(?:[A-Za-z]|…$)")
_MARKDOWN_SIGNS = re.compile(r"\*\*|`+|(?<!\S)#{1,4} ")
_SCALE_FROM_LAST = 1000
_LABEL_WIDTH = 10
NO_NOTE: Span = ("", "")


def bar_scale(entries: Sequence[Entry]) -> int:
    """Returns the size that fills a bar. Two giants may run off it, or they would flatten all the rest."""
    sizes = nlargest(3, [entry.tokens for entry in entries[-_SCALE_FROM_LAST:] if entry.item.recorded]) or [1]
    return min(sizes[0], 2 * sizes[-1]) or 1


def tool_name(label: str) -> str:
    return label.removeprefix("mcp__").replace("__", ":")


def label_of(item: Item) -> str:
    return _TOPIC_LABELS.get(item.topic) or _PLAIN_LABELS.get(item.label) or tool_name(item.label)


def title_of(item: Item, cwd: str) -> str:
    title = _SHOWN_COLOUR_CODE.sub("", item.title)
    if item.tool_use_id and len(cwd) > 1:
        title = title.replace(f"{cwd}/", "")
    if item.kind is Kind.ASSISTANT:
        title = _MARKDOWN_SIGNS.sub("", title).lstrip() or "(empty)"
    if item.tool.role is Role.READ and title.endswith(Path(item.path).name) and item.tool.line_range != ALL_LINES:
        title += _line_range(item.tool.line_range)
    return f"({result_word(item)}) {title}" if item.cleared or item.failed else title


def result_word(item: Item) -> str:
    """Returns how a tool call ended, in a word."""
    if item.cleared:
        return "cleared"
    return item.tool.outcome if item.failed else "result"


def _line_range(asked: range) -> str:
    return f":{asked.start}-{'end' if asked.stop == ALL_LINES.stop else asked.stop - 1}"


def item_name(item: Item, fate: Fate | None = None) -> Line:
    """Returns its sign and its label, in the colour of its layer."""
    hue = layer_hue(item.layer)
    sign = FATE_SIGN[fate] if fate else (_KIND_SIGN.get(item.kind, " "), hue)
    return [sign, (f" {fit(label_of(item), _LABEL_WIDTH)} ", f"bold {hue}" if item.typed else hue)]


def item_row(
    entry: Entry,
    width: int,
    largest: int,
    cwd: str,
    fate: Fate | None = None,
    note: Span = NO_NOTE,
    note_width: int = 0,
    title: str = "",
) -> Line:
    """Draws a message. A `title` stands in place of its own, and of its label."""
    item = entry.item
    is_going = fate in (Fate.ARCHIVE, Fate.DROP)
    columns = [
        Column("message"),
        Column("note", note_width, shown_from=0 if note_width else width + 1),
        Column("size", 16 if width >= 80 else 8, shown_from=56),
        Column("tokens", 7, right=True),
    ]
    message_width, _, bar_width, _ = column_widths(columns, width)
    name = item_name(item, fate)
    tone = "muted" if is_going or (title and not item.failed) else _title_tone(item)
    if title:
        name[1] = (" " * (_LABEL_WIDTH + 2), "")
    title = title or title_of(item, cwd)
    if item.path and item.tool.role in _ROLES_OF_FILES and not (item.failed or item.cleared):
        title = cut_at_start(title, message_width - _LABEL_WIDTH - 3)
    size = (bar(entry.tokens / max(largest, 1), bar_width), layer_hue(item.layer))
    if is_going:
        size = (size[0].replace("█", "░"), "ok")
    message = [*name, (title, tone)]
    tokens = (figure(entry.tokens, entry.measured), "" if entry.measured else "muted")
    return table_row(columns, [message, [note], [size], [tokens]], width)


def _title_tone(item: Item) -> str:
    is_aside = item.kind in (Kind.TOOL_USE, Kind.REMINDER, Kind.THINKING) and item.topic is not Topic.REPORT
    if is_aside or item.cleared or not item.recorded:
        return "muted"
    if item.failed:
        return "danger" if item.tool.outcome is CallOutcome.FAILED else "warn"
    return "bold" if item.typed else ""
