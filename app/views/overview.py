"""The top of the inspector: what the session is, how full it is, and what fills it."""

import time
from collections.abc import Iterable, Mapping, Sequence

from ctxvet.ledger.models import short_name
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Call, History, moment
from ctxvet.session.items import Layer
from ctxvet.text import figure, one_line, plural, short
from ctxvet.widgets.chart import COMPACTION, Series, Stack
from ctxvet.widgets.gauge import Band, Mark, draw_gauge
from ctxvet.widgets.lines import Line, Span, bar, fit, flowed, joined, width_of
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
_LAYER_NAMES = {
    Layer.PREFIX: "system + tools",
    Layer.USER: "your prompts",
    Layer.ASSISTANT: "replies",
    Layer.REMINDERS: "notices",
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
_DAY_SECONDS = 86_400


def layer_name(layer: Layer) -> str:
    return _LAYER_NAMES.get(layer) or layer.replace("_", " ")


def layer_hue(layer: Layer) -> str:
    return LAYER_LOOK[layer][1]


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def clock(timestamp: str, pattern: str = "%H:%M") -> str:
    """In local time; empty where the transcript gives none."""
    seconds = moment(timestamp)
    return time.strftime(pattern, time.localtime(seconds)) if seconds > 0 else ""


def state_name(state: str) -> str:
    return state.replace("_", "-")


def identity(snapshot: Snapshot) -> Line:
    session = snapshot.session
    model = one_line(short_name(session.model), 40)
    return joined([[(session.title or one_line(session.id, 40), "bold")], [(model, "muted")] if model else []])


def headline(snapshot: Snapshot, width: int) -> Line:
    """The longest wording that fits. With a width of 0, the usual one."""
    ledger, thresholds, state = snapshot.ledger, snapshot.thresholds, snapshot.state
    is_assumed = thresholds.source.startswith("assumed")
    size = [
        (figure(ledger.total, ledger.measured), "bold"),
        (f" of {thresholds.window:,}{' (assumed)' * is_assumed}  ", ""),
        (f" {state_name(state).upper()} ", f"bold reverse {STATE_TONE[state]}"),
    ]
    usual, brief = ([*size, (f"  {wording}", "")] for wording in _room_left(snapshot))
    if not width:
        return usual
    full = usual if is_assumed else [*usual, (f"   window from {thresholds.source}", "muted")]
    return next((line for line in (full, usual) if width_of(line) <= width), brief)


def _room_left(snapshot: Snapshot) -> tuple[str, str]:
    """In the usual wording, and in a brief one."""
    goal = "auto-compact" if snapshot.thresholds.automatic else "the limit"
    left, calls = snapshot.tokens_left, snapshot.calls_left
    if left <= 0:
        return f"{short(-left)} past {goal}", f"{short(-left)} over"
    if not calls:
        return f"{short(left)} to {goal}", f"{short(left)} left"
    return f"{short(left)} to {goal}, about {plural(calls, 'more call')}", f"~{plural(calls, 'call')} left"


def marks(thresholds: Thresholds) -> list[Mark]:
    named = thresholds.by_name()
    if named["error"] == named["warning"]:
        del named["error"]
    found = []
    for name, at in named.items():
        label = "warning/error" if name == "warning" and "error" not in named else state_name(name)
        found.append(Mark(at, f"{label} {short(at)}{' →' * (at > thresholds.window)}", STATE_TONE[name]))
    return found


def gauge(layers: Mapping[Layer, int], thresholds: Thresholds, width: int, freed: int = 0) -> list[Line]:
    bands = [Band(tokens, *LAYER_LOOK[layer]) for layer, tokens in layers.items()]
    bands += [Band(freed, "░", "ok")] if freed > 0 else []
    return draw_gauge(bands, marks(thresholds), max(thresholds.window, sum(band.size for band in bands)), width)


def share_row(look: Span, name: str, tokens: int, total: int, largest: int, width: int) -> Line:
    """Shares are always marked as estimates: a measured total is split among layers by estimate."""
    room = min(max(width - 31, 0) * 2 // 3, 24)
    return [
        (f"{look[0]} ", look[1]),
        (fit(name, width - 13 - (room + 1 if room else 0)), ""),
        *([(bar(tokens / largest, room) + " ", look[1])] if room else []),
        (f"{'~' + short(tokens):>7}", ""),
        (f"{tokens / total:>4.0%}" if tokens < total else " all", "muted"),
    ]


def legend(layers: Mapping[Layer, int], width: int) -> list[Line]:
    """Largest first."""
    ranked = sorted(layers.items(), key=lambda pair: -pair[1])
    keys = ([LAYER_LOOK[layer], (f" {layer_name(layer)} ", ""), (f"~{short(size)}", "muted")] for layer, size in ranked)
    return flowed(keys, width)


def timeline(
    history: History,
    missed: Iterable[int],
    thresholds: Thresholds,
    cursor: int | None,
    layers: Sequence[Mapping[Layer, int]] = (),
) -> Series:
    """The size of each call, stacked by `layers`. `missed` and `cursor` are indexes of calls."""
    sizes = [call.input for call in history.calls]
    peak = max(sizes, default=0)
    # A session far below its window would be a flat line at the window's scale.
    top = thresholds.auto_compact if peak > thresholds.soft * 0.8 else peak
    first = (thresholds.auto_compact, thresholds.warning)
    levels = sorted(marks(thresholds), key=lambda mark: (mark.at != first[0], mark.at != first[1]))
    highest = f"peak {short(peak)}"
    captions = [f"tokens per call, {highest} at call {sizes.index(peak) + 1:,}", highest] if peak else []
    series = Series(sizes, top, levels, cursor=cursor, captions=captions)
    return stacked(along_calls(series, history, missed), layers)


def stacked(series: Series, layers: Sequence[Mapping[Layer, int]]) -> Series:
    def stack(index: int) -> Stack:
        # A call that came since the layers were worked out looks like the last that they hold.
        return [(size, layer_hue(layer)) for layer, size in layers[min(index, len(layers) - 1)].items()]

    return series._replace(stack=stack) if layers else series


def along_calls(series: Series, history: History, missed: Iterable[int]) -> Series:
    """Give a series with a value for each call the axis of calls and time, with cache misses and compactions."""
    calls = history.calls
    events = dict.fromkeys(missed, CACHE_MISS)
    events |= {min(before, len(calls) - 1): COMPACTION for before, _ in history.compactions}
    pattern = clock_pattern(calls)

    def tick(index: int) -> list[str]:
        number = f"{index + 1:,}" if index else "call 1"
        time_of_day = clock(calls[index].time, pattern)
        return [f"{number} · {time_of_day}", number] if time_of_day else [number]

    return series._replace(events=events, tick=tick)


def clock_pattern(calls: Sequence[Call]) -> str:
    """With the day, where the time alone would be ambiguous."""
    seconds = moment(calls[-1].time) - moment(calls[0].time) if calls else 0
    if not calls or clock(calls[0].time, "%Y%j") == clock(calls[-1].time, "%Y%j"):
        return "%H:%M"
    return "%a %H:%M" if seconds < 6 * _DAY_SECONDS else "%b %d"
