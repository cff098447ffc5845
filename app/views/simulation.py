"""Replays and comparisons as lines, for the screens and the command."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.ledger.thresholds import Thresholds
from ctxvet.simulation.narration import EventKind, ReplayEvent
from ctxvet.simulation.policies import PAYS
from ctxvet.simulation.replay import Run
from ctxvet.simulation.scores import RulesKept, Score
from ctxvet.text import one_line, short
from ctxvet.widgets import lines as text_lines
from ctxvet.widgets.chart import COMPACTION, Series
from ctxvet.widgets.curves import Curve, draw_curves
from ctxvet.widgets.gauge import Mark
from ctxvet.widgets.lines import Line, wrap
from ctxvet.widgets.table import Column, table_heading, table_row
from ctxvet.workflow.replay.simulator import Comparison

from .overview import marks

EVENT_SIGN: dict[EventKind, text_lines.Span] = {  # where two share a call, the later one here is drawn
    EventKind.LINE: ("↑", "warn"),
    EventKind.MICRO: ("✂", "bold ok"),
    EventKind.RESTORE: ("+", "bold cyan"),
    EventKind.FAILED: ("✕", "bold orange"),
    EventKind.BREAKER: ("⊘", "bold danger"),
    EventKind.BLOCKED: ("■", "bold danger"),
    EventKind.AGENT: COMPACTION,
    EventKind.AUTO: COMPACTION,
}
_TONES = ("danger", "ok", "violet", "cyan", "orange", "warn", "pink", "teal", "accent", "sand")
_SIGNS = "123456789abcdefghijklmnopqrstuvwxyz"
_GRID_LINES = 4


def drawn_thresholds(run: Run, thresholds: Thresholds) -> Thresholds:
    """A policy with a threshold of its own has its auto-compact line there. The soft line is where a fold paid."""
    at = run.policy.rules.compact_at
    folds = [event.before_tokens for event in run.events if event.kind is EventKind.MICRO]
    if folds and run.policy.rules.clear_above == PAYS:
        thresholds = replace(thresholds, soft=min(folds[0], thresholds.soft))
    return replace(thresholds, auto_compact=at, automatic=True) if isinstance(at, int) else thresholds


def _levels(thresholds: Thresholds) -> list[Mark]:
    """Auto-compact first: where two lines share a row, that is the one to name."""
    return sorted(marks(thresholds), key=lambda mark: mark.at != thresholds.auto_compact)


def run_series(run: Run, thresholds: Thresholds, cursor: int | None) -> Series:
    sizes, order = [frame.tokens for frame in run.frames], list(EVENT_SIGN)
    happened = [(order.index(event.kind), index) for index, frame in enumerate(run.frames) for event in frame.events]
    gravest = {index: rank for rank, index in sorted(happened)}
    events = {index: EVENT_SIGN[order[gravest[index]]] for index in sorted(gravest, key=gravest.__getitem__)}
    return Series(sizes, min(thresholds.window, max(sizes) * 3 // 2), _levels(thresholds), events, cursor)


def event_lines(event: ReplayEvent, width: int) -> list[Line]:
    sign, tone = EVENT_SIGN[event.kind]
    opening: Line = [(f"{event.call + 1:>4} ", "muted"), (f"{sign} ", tone)]
    indent = text_lines.width_of(opening)
    rows = wrap([(event.text, "")], width - indent)
    return [(opening if index == 0 else [(" " * indent, "")]) + row for index, row in enumerate(rows)]


def look(index: int, score: Score) -> text_lines.Span:
    """The sign and tone that tie a row of the table to its curve."""
    return ("R", "steel") if score.measured else (_SIGNS[index % len(_SIGNS)], _TONES[index % len(_TONES)])


def overlay(comparison: Comparison, width: int, height: int, focus: int | None = None) -> list[Line]:
    curves = [Curve(row.curve, *look(index, row.score)) for index, row in enumerate(comparison.rows)]
    recorded = [size for row in comparison.rows if row.score.measured for size in row.curve]
    peak = max((value for curve in curves for value in curve.values), default=0)
    # A policy that never compacts may run far off the top, and must not flatten the others.
    top = min(peak * 21 // 20, max(comparison.thresholds.window * 5 // 4, *recorded, 0))
    steps = min(_GRID_LINES, max(height // 4, 1))
    scale = [Mark(at := top * step // steps, short(round(at, -3)), "muted") for step in range(steps + 1)]
    levels = [
        mark._replace(label=f"{re.split('[-/ ]', mark.label)[0]} {short(mark.at)}")
        for mark in reversed(_levels(comparison.thresholds))
        if comparison.thresholds.soft < mark.at <= top  # each policy has its own soft line
    ]
    return draw_curves(curves, scale + levels, top, width, height, focus)


def rules_text(rules: RulesKept | None, wide: bool) -> str:
    if not rules or not rules.total:
        return "–"
    if rules.not_measured == rules.total:
        return "not measured"
    kept = f"{rules.verbatim}/{rules.total}{'*' * bool(rules.by_summary)}"
    parts = {"✕": rules.lost, "?": rules.not_measured}
    if wide:
        parts = {" not verbatim": rules.lost, " not measured": rules.not_measured}
    return (", " if wide else " ").join([kept, *(f"{count}{what}" for what, count in parts.items() if count)])


def dollars(cost: float | None) -> str:
    return "no price" if cost is None else f"~${cost:,.{2 if cost < 1000 else 0}f}"


_WIDE_FROM, _ALL_COLUMNS_FROM = 130, 78


def _columns(width: int) -> list[Column]:
    is_wide = width >= _WIDE_FROM

    def number(narrow: str, wide: str, size: int, shown_from: int = 0) -> Column:
        heading = wide if is_wide else narrow
        return Column(heading, max(size, len(heading) + is_wide), right=True, shown_from=shown_from)

    return [
        Column("  policy", 18 if is_wide else 14),
        number("peak", "peak", 7),
        number("mean", "mean", 7, _ALL_COLUMNS_FROM),
        number("▼", "summaries", 3),
        number("✂", "folds, clears", 4),
        number("cost", "cost", 8),
        number("cache", "cache hits", 5, _ALL_COLUMNS_FROM),
        number("again", "needed again", 5, _ALL_COLUMNS_FROM),
        Column(" rules kept"),
    ]


def score_heading(width: int) -> Line:
    return table_heading(_columns(width), width)


def score_row(index: int, score: Score, width: int) -> Line:
    sign, tone = look(index, score)
    about = "" if score.measured else "~"
    blocked = "■" if score.blocked else ""
    numbers = (
        blocked + about + short(score.peak_tokens),
        about + short(score.mean_tokens),
        f"{score.summaries:,}",
        "–" if score.measured else short(score.micro_compactions),
        dollars(score.cost_usd),
        f"{about}{score.cache_hits:.0%}",
        "–" if score.needed_again is None else f"{score.needed_again:,}",
    )
    name: Line = [(sign, f"bold reverse {tone}"), (f" {one_line(score.policy)}", f"bold {tone}")]
    rules: Line = [(f" {rules_text(score.rules, width >= _WIDE_FROM)}", _rules_tone(score.rules))]
    return table_row(_columns(width), [name, *([(number, "")] for number in numbers), rules], width)


def _rules_tone(rules: RulesKept | None) -> str:
    if rules and rules.lost:
        return "danger"
    return "ok" if rules and rules.total and not rules.not_measured else "muted"


def legend(scores: Sequence[Score], summary_tokens: int, width: int) -> str:
    """Explains the signs that these scores use."""
    narrow, rules = width < _WIDE_FROM, [score.rules for score in scores if score.rules]
    parts = {
        f"▼ summaries (assumed {short(summary_tokens)})": narrow,
        "✂ folds and clearings": narrow,
        "again: removed, then refetched": narrow and width >= _ALL_COLUMNS_FROM,
        f"A summary is assumed to take {summary_tokens:,} tokens unless one was recorded there": not narrow,
        "needed again: results that were gone when the agent fetched them again": not narrow,
        "■ blocked": any(score.blocked for score in scores),
        "* judged by a real summary": any(found.by_summary for found in rules),
        "✕ not verbatim": narrow and any(found.lost for found in rules),
        "? not measured": narrow and any(0 < found.not_measured < found.total for found in rules),
    }
    # No line break may part a sign from its meaning.
    return " · ".join(part.replace(" ", "\N{NO-BREAK SPACE}", 1) for part, used in parts.items() if used)
