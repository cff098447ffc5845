"""One item as a row of the message list."""

from collections.abc import Sequence
from heapq import nlargest

from ctxvet.compaction.plan import Fate
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Kind
from ctxvet.text import figure
from ctxvet.widgets.lines import Line, Span, bar, fit

from .overview import LAYER_LOOK

FATE_SIGN: dict[Fate, Span] = {
    Fate.VERBATIM: ("◆", "bold accent"),
    Fate.SUMMARISE: ("≈", "violet"),
    Fate.ARCHIVE: ("✂", "bold ok"),
    Fate.DROP: ("✕", "bold danger"),
}
_KIND_SIGN = {Kind.USER: "▸", Kind.TOOL_USE: "→", Kind.TOOL_RESULT: "←", Kind.SUMMARY: "▼"}
_SCALE_FROM_LAST = 2000
NO_NOTE: Span = ("", "")


def bar_scale(entries: Sequence[Entry]) -> int:
    """The size that fills a bar. Two giants may run off it, or they would flatten all the rest."""
    sizes = nlargest(3, (entry.tokens for entry in entries[-_SCALE_FROM_LAST:] if entry.item.recorded)) or [1]
    return min(sizes[0], 2 * sizes[-1]) or 1


def tool_name(label: str) -> str:
    return label.removeprefix("mcp__").replace("__", ":")


def title_of(item: Item, cwd: str) -> str:
    title = item.title.replace(f"{cwd}/", "") if len(cwd) > 1 and item.tool_use_id else item.title
    return f"(cleared) {title}" if item.cleared else f"(failed) {title}" if item.failed else title


def item_row(
    entry: Entry,
    width: int,
    largest: int,
    cwd: str,
    fate: Fate | None = None,
    note: Span = NO_NOTE,
    note_width: int = 0,
) -> Line:
    item, tone = entry.item, LAYER_LOOK[entry.item.layer][1]
    bar_width = 5 if width < 60 else 10 if width < 100 else 18
    label_width = 9 if width < 56 else 10 if width < 80 else 12
    going = fate in (Fate.ARCHIVE, Fate.DROP)
    quiet = going or item.cleared or item.kind in (Kind.TOOL_USE, Kind.REMINDER, Kind.THINKING) or not item.recorded
    number = f"{entry.round:>3} " if width >= 60 else ""
    title_width = width - len(number) - label_width - bar_width - note_width - 13
    return [
        (number, "muted"),
        FATE_SIGN[fate] if fate else (_KIND_SIGN.get(item.kind, " "), tone),
        (f" {fit(tool_name(item.label), label_width)} ", f"bold {tone}" if item.typed else tone),
        (
            fit(title_of(item, cwd), title_width),
            "muted" if quiet else "danger" if item.failed else "bold" * item.typed,
        ),
        (fit(f" {note[0]}", note_width), note[1]),
        (
            " " + bar(entry.tokens / max(largest, 1), bar_width).replace("█", "░" if going else "█"),
            "ok" if going else tone,
        ),
        (f"{figure(entry.tokens, entry.measured):>9}", "" if entry.measured else "muted"),
    ]
