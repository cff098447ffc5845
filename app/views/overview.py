"""The top of the inspector: what the session is, how full it is, and what fills it."""

from collections.abc import Mapping

from ctxvet.ledger.cache import Miss
from ctxvet.ledger.models import short_name
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import History
from ctxvet.session.items import Layer
from ctxvet.text import figure, one_line, plural, short
from ctxvet.widgets.chart import COMPACTION, Series
from ctxvet.widgets.gauge import Band, Mark, draw_gauge
from ctxvet.widgets.lines import Line, Span, bar, fit, joined, width_of
from ctxvet.workflow.sessions.open_session import Snapshot

# Neighbours differ in pattern as well as in colour.
LAYER_LOOK: dict[Layer, Span] = {
    Layer.SYSTEM: ("▓", "slate"),
    Layer.TOOLS: ("▒", "steel"),
    Layer.PREFIX: ("▓", "slate"),
    Layer.MEMORY: ("▄", "sand"),
    Layer.SKILLS: ("▀", "sand"),
    Layer.SUMMARY: ("▞", "pink"),
    Layer.USER: ("▆", "ok"),
    Layer.ASSISTANT: ("▀", "cyan"),
    Layer.THINKING: ("▚", "violet"),
    Layer.TOOL_CALLS: ("▒", "orange"),
    Layer.TOOL_RESULTS: ("█", "teal"),
    Layer.IMAGES: ("▞", "pink"),
    Layer.REMINDERS: ("▄", "steel"),
    Layer.UNEXPLAINED: ("▒", "muted"),
}
STATE_TONE = {
    "ok": "ok",
    "soft": "sand",
    "warning": "warn",
    "error": "orange",
    "auto_compact": "danger",
    "blocking": "pink",
}
CACHE_MISS = ("×", "warn")


def state_name(state: str) -> str:
    return state.replace("_", "-")


def identity(snapshot: Snapshot) -> Line:
    session = snapshot.session
    model = one_line(short_name(session.model), 40)
    return joined([[(session.title or one_line(session.id, 40), "bold")], [(model, "muted")] if model else []])


def headline(snapshot: Snapshot, width: int) -> Line:
    ledger, lines, state = snapshot.ledger, snapshot.thresholds, snapshot.state
    assumed = " (assumed)" if lines.source.startswith("assumed") else ""
    line = [
        (figure(ledger.total, ledger.measured), "bold"),
        (f" of {lines.window:,}{assumed}  ", ""),
        (f" {state_name(state).upper()} ", f"bold reverse {STATE_TONE[state]}"),
        ("  ", ""),
    ]
    goal, left, calls = (
        "auto-compact" if lines.automatic else "the limit",
        snapshot.tokens_left,
        snapshot.calls_left,
    )
    if left <= 0:
        line.append((f"{short(-left)} past {goal}", ""))
    else:
        line.append(
            (
                f"{short(left)} to {goal}" + (f", about {plural(calls, 'call')}" if calls is not None else ""),
                "",
            )
        )
    source = [(f"   window from {lines.source}", "muted")]
    return line + source if not assumed and width_of(line + source) <= width else line


def marks(lines: Thresholds) -> list[Mark]:
    named = lines.by_name()
    if named["error"] == named["warning"]:
        del named["error"]
    found = []
    for name, at in named.items():
        label = "warning/error" if name == "warning" and "error" not in named else state_name(name)
        found.append(Mark(at, f"{label} {short(at)}{' →' * (at > lines.window)}", STATE_TONE[name]))
    return found


def gauge(layers: Mapping[Layer, int], lines: Thresholds, width: int, freed: int = 0) -> list[Line]:
    bands = [Band(tokens, *LAYER_LOOK[layer]) for layer, tokens in layers.items()]
    bands += [Band(freed, "░", "ok")] if freed > 0 else []
    return draw_gauge(bands, marks(lines), max(lines.window, sum(band.size for band in bands)), width)


def share_row(look: Span, name: str, tokens: int, total: int, largest: int, width: int) -> Line:
    """Shares are always marked as estimates: a measured total is split among layers by estimate."""
    room = min(max(width - 31, 0), 24)
    return [
        (f"{look[0]} ", look[1]),
        (fit(name, width - 13 - (room + 1 if room else 0)), ""),
        *([(bar(tokens / largest, room) + " ", look[1])] if room else []),
        (f"{'~' + short(tokens):>7}", ""),
        (f"{tokens / total:>4.0%}" if tokens < total else " all", "muted"),
    ]


def timeline(history: History, missed: Mapping[int, Miss], lines: Thresholds, cursor: int | None) -> Series:
    events = dict.fromkeys(missed, CACHE_MISS)
    events |= {min(before, len(history.calls) - 1): COMPACTION for before, _ in history.compactions}
    sizes = [call.input for call in history.calls]
    # A session far below its window would be a flat line at the window's scale.
    top = min(lines.window, max(sizes, default=0) * 2)
    levels = sorted(marks(lines), key=lambda mark: (mark.at != lines.auto_compact, mark.at != lines.warning))
    return Series(sizes, top, levels, events, cursor, "size per call")
