"""One item as a row of the message list."""

import re
from collections.abc import Sequence
from heapq import nlargest
from pathlib import Path

from ctxvet.compaction.plan import Fate
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.session.tools import ALL_LINES, Role
from ctxvet.text import figure
from ctxvet.widgets.lines import Line, Span, bar, cut_at_start, fit, spread, width_of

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
_PLAIN_LABELS = {"prefix": "system", "reminder": "notice"}
_SHOWN_COLOUR_CODE = re.compile(r"␛\[[0-9;:?]*(?:[A-Za-z]|…$)")
_MARKDOWN_SIGNS = re.compile(r"\*\*|`+|(?<!\S)#{1,4} ")
_SCALE_FROM_LAST = 1000
NO_NOTE: Span = ("", "")


def bar_scale(entries: Sequence[Entry]) -> int:
    """The size that fills a bar. Two giants may run off it, or they would flatten all the rest."""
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
    return f"(cleared) {title}" if item.cleared else f"(failed) {title}" if item.failed else title


def _line_range(asked: range) -> str:
    return f":{asked.start}-{'end' if asked.stop == ALL_LINES.stop else asked.stop - 1}"


def item_name(item: Item, fate: Fate | None = None, width: int = 12) -> Line:
    """Its sign and its label, in the colour of its layer."""
    hue = layer_hue(item.layer)
    sign = FATE_SIGN[fate] if fate else (_KIND_SIGN.get(item.kind, " "), hue)
    return [sign, (f" {fit(label_of(item), width)} ", f"bold {hue}" if item.typed else hue)]


def item_row(
    entry: Entry,
    width: int,
    largest: int,
    cwd: str,
    fate: Fate | None = None,
    note: Span = NO_NOTE,
    note_width: int = 0,
) -> Line:
    item = entry.item
    is_going = fate in (Fate.ARCHIVE, Fate.DROP)
    label_width = 9 if width < 56 else 10 if width < 80 else 12
    bar_width = 2 if width < 48 else 4 if width < 60 else 8 if width < 100 else 16
    size_bar = bar(entry.tokens / max(largest, 1), bar_width)
    right = [
        (fit(f" {note[0]}", note_width), note[1]),
        (f" {size_bar.replace('█', '░')}", "ok") if is_going else (f" {size_bar}", layer_hue(item.layer)),
        (f"{figure(entry.tokens, entry.measured):>8}", "" if entry.measured else "muted"),
    ]
    name, title = item_name(item, fate, label_width), title_of(item, cwd)
    if item.path and item.tool.role in _ROLES_OF_FILES and not (item.failed or item.cleared):
        title = cut_at_start(title, width - width_of([*name, *right]))
    return spread([*name, (title, "muted" if is_going else _title_tone(item))], right, width)


def _title_tone(item: Item) -> str:
    is_aside = item.kind in (Kind.TOOL_USE, Kind.REMINDER, Kind.THINKING) and item.topic is not Topic.REPORT
    if is_aside or item.cleared or not item.recorded:
        return "muted"
    return "danger" if item.failed else "bold" * item.typed
