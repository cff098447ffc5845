"""The top of the inspector: what the session is, how full it is, and what fills it."""

import time
from collections.abc import Iterable, Mapping, Sequence

from ctxvet.ledger.models import short_name
from ctxvet.ledger.sources import Source, source_name
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import History, moment
from ctxvet.session.items import Layer
from ctxvet.text import figure, one_line, plural, short
from ctxvet.widgets.chart import COMPACTION, Series, Stack
from ctxvet.widgets.gauge import Band, Mark, draw_gauge
from ctxvet.widgets.lines import Line, Span, bar, fit, flowed, joined, width_of
from ctxvet.widgets.palette import PATTERN, SWATCH
from ctxvet.workflow.sessions.open_session import Snapshot

# Each layer has a hue, and a pattern that stands in for it where there is no colour.
_LAYER_LOOKS = {
    Layer.SYSTEM: ("▓", "slate"),
    Layer.TOOLS: ("▒", "steel"),
    Layer.PREFIX: ("▓", "slate"),
    Layer.MEMORY: ("▄", "sand"),
    Layer.SKILLS: ("▀", "olive"),
    Layer.SUMMARY: ("▞", "pink"),
    Layer.USER: ("▆", "ok"),
    Layer.ASSISTANT: ("▀", "cyan"),
    Layer.THINKING: ("▚", "violet"),
    Layer.TOOL_CALLS: ("▒", "orange"),
    Layer.TOOL_RESULTS: ("█", "teal"),
    Layer.IMAGES: ("▞", "accent"),
    Layer.REMINDERS: ("▄", "brown"),
    Layer.UNEXPLAINED: ("▒", "muted"),
}
LAYER_LOOK = {layer: (glyph, f"{PATTERN} {hue}") for layer, (glyph, hue) in _LAYER_LOOKS.items()}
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
_FEW_CALLS = 50
CACHE_MISS = ("×", "warn")
_LABELLED_FIRST = ("auto_compact", "warning", "error", "soft", "blocking")


def layer_name(layer: Layer) -> str:
    return _LAYER_NAMES.get(layer) or layer.replace("_", " ")


def name_of(source: Source, cwd: str) -> str:
    """Returns what to call a source. One that is a whole layer has that layer's name."""
    return layer_name(source.layer) if source.name == source.layer else one_line(source_name(source, cwd), 1000)


def layer_hue(layer: Layer) -> str:
    return _LAYER_LOOKS[layer][1]


def layer_key(layer: Layer) -> Span:
    """Returns the swatch that stands for a layer in a legend."""
    glyph, hue = _LAYER_LOOKS[layer]
    return glyph, f"{SWATCH} {hue}"


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def clock(timestamp: str, pattern: str = "%H:%M") -> str:
    """Returns the local time, or nothing where the transcript gives none."""
    seconds = moment(timestamp)
    return time.strftime(pattern, time.localtime(seconds)) if seconds > 0 else ""


def state_name(state: str) -> str:
    return state.replace("_", "-")


def identity(snapshot: Snapshot) -> Line:
    session = snapshot.session
    model = one_line(short_name(session.model), 40)
    return joined([[(session.title or one_line(session.id, 40), "bold")], [(model, "muted")] if model else []])


def headline(snapshot: Snapshot, width: int) -> Line:
    """Returns the size, the state and the room left. Where only a few more calls fit, it says how many."""
    ledger, thresholds, state = snapshot.ledger, snapshot.thresholds, snapshot.state
    assumed = " (assumed)" if thresholds.source.startswith("assumed") else ""
    goal = "auto-compact" if thresholds.automatic else "the limit"
    left, calls = snapshot.tokens_left, snapshot.calls_left
    line = [
        (figure(ledger.total, ledger.measured), "bold"),
        (f" of {thresholds.window:,}{assumed}  ", ""),
        (f" {state_name(state).upper()} ", f"bold reverse {STATE_TONE[state]}"),
        (f"  {short(abs(left))} {'to' if left > 0 else 'past'} {goal}", "muted"),
    ]
    longer = [*line, (f", ~{plural(calls or 0, 'call')}", "muted")]
    return longer if calls and calls <= _FEW_CALLS and (not width or width_of(longer) <= width) else line


def marks(thresholds: Thresholds) -> list[Mark]:
    """Returns the lines, with those first that most need a label."""
    named = thresholds.by_name()
    if named["error"] == named["warning"]:
        del named["error"]
    found = []
    for name in sorted(named, key=_LABELLED_FIRST.index):
        label = "warning/error" if name == "warning" and "error" not in named else state_name(name)
        beyond = " →" if named[name] > thresholds.window else ""
        found.append(Mark(named[name], f"{label} {short(named[name])}{beyond}", STATE_TONE[name]))
    return found


def gauge(layers: Mapping[Layer, int], thresholds: Thresholds, width: int, freed: int = 0) -> list[Line]:
    bands = [Band(tokens, *LAYER_LOOK[layer]) for layer, tokens in layers.items()]
    bands += [Band(freed, "░", "ok")] if freed > 0 else []
    return draw_gauge(bands, marks(thresholds), max(thresholds.window, sum(band.size for band in bands)), width)


def share_row(look: Span, name: str, tokens: int, total: int, largest: int, width: int) -> Line:
    """Draws a share, always as an estimate: even a measured total is split among layers by estimate."""
    room = min(max(width - 31, 0) * 2 // 3, 24)
    return [
        look,
        (" ", ""),
        (fit(name, width - 13 - (room + 1 if room else 0)), ""),
        *([(bar(tokens / largest, room) + " ", look[1].removeprefix(PATTERN))] if room else []),
        (f"{'~' + short(tokens):>7}", ""),
        (f"{tokens / total:>4.0%}" if tokens < total else " all", "muted"),
    ]


def legend(layers: Mapping[Layer, int], width: int) -> list[Line]:
    ranked = sorted(layers.items(), key=lambda pair: -pair[1])
    keys = ([layer_key(layer), (f" {layer_name(layer)} ", ""), (f"~{short(size)}", "muted")] for layer, size in ranked)
    return flowed(keys, width)


def timeline(
    history: History,
    missed: Iterable[int],
    thresholds: Thresholds,
    cursor: int | None,
    layers: Sequence[Mapping[Layer, int]] = (),
) -> Series:
    """Returns the size of each call, stacked by `layers`. `missed` and `cursor` are indexes of calls."""

    def stack(index: int) -> Stack:
        # A call that came since the layers were worked out looks like the last that they hold.
        return [(size, layer_hue(layer)) for layer, size in layers[min(index, len(layers) - 1)].items()]

    sizes = [call.input for call in history.calls]
    peak = max(sizes, default=0)
    # A session far below its window would be a flat line at the window's scale.
    top = thresholds.auto_compact if peak > thresholds.auto_compact * 0.7 else peak
    caption = f"tokens a call, peak {short(peak)}" if peak else ""
    series = Series(sizes, top, marks(thresholds)[:1], cursor=cursor, caption=caption, stack=stack if layers else None)
    return along_calls(series, history, missed)


def along_calls(series: Series, history: History, missed: Iterable[int]) -> Series:
    """Gives a series with a value for each call its times, its cache misses and its compactions."""
    calls = history.calls
    events = dict.fromkeys(missed, CACHE_MISS)
    events |= {min(before, len(calls) - 1): COMPACTION for before, _ in history.compactions}
    if not calls:
        return series
    first, last = calls[0].time, calls[-1].time
    pattern = "%H:%M" if clock(first, "%F") == clock(last, "%F") else "%b %d"
    return series._replace(events=events, ends=(clock(first, pattern), clock(last, pattern)))
