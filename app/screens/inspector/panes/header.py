"""The top of the inspector: the title's status, the banner and the gauge."""

import time
from collections.abc import Callable

from ctxvet.ledger.entries import by_layer
from ctxvet.screens.inspector.state import InspectorState
from ctxvet.session.context import moment
from ctxvet.store.prices import cost_of, prices_for
from ctxvet.text import one_line, plural, short
from ctxvet.views import overview
from ctxvet.views.inspector.messages import risks
from ctxvet.views.savings import size_change, totals
from ctxvet.views.verdict import verdict_lines
from ctxvet.widgets.lines import Line, clip, joined, width_of
from ctxvet.workflow.explain.findings import Verdict

_LIVE_SECONDS = 120
_VERBS = {"cost": "why", "copy": "fix", "fold": "fold", "clear": "clear", "checkpoint": "draft"}
_HINT_WIDTH = 10


def title_status(state: InspectorState) -> Line:
    """Returns how the session fares, and which call is shown."""
    status, session = state.status, state.live.session
    last_change = max(moment(session.items[-1].time), state.grew_at) if session.items else 0
    is_live = time.time() - last_change < _LIVE_SECONDS and not status.trouble
    signs = [
        (status.trouble, one_line(status.trouble, 40), "bold danger"),
        (session.problems, f"! {plural(len(session.problems), 'problem')}", "warn"),
        (status.hold, "compaction held", "bold warn"),
        (status.successor, "new session", "bold accent"),
        (status.gated, "● gated", "ok"),
        (is_live and not status.gated, "● live", "ok"),
    ]
    return joined([*([(text, tone)] for applies, text, tone in signs if applies), _position(state)])


def _position(state: InspectorState) -> Line:
    if "index" in state.failures and not state.status.trouble:
        return [(f"indexing failed: {one_line(state.failures['index'], 30)}", "bold danger")]
    if not state.history:
        return [] if state.failures else [(f"indexing {state.indexed:.0%}", "muted")]
    count = len(state.history.calls)
    if state.call:
        return [(f" call {state.call:,} of {count:,} ", "bold reverse warn")]
    return [(plural(count, "call"), "muted")]


def banner_lines(state: InspectorState, key: Callable[[str], str], width: int, height: int) -> list[Line]:
    """Returns the three lines at the top: of the preview, of the past call that is shown, or else the verdict."""
    if preview := state.preview:
        figures = totals(preview.result, preview.savings(prices_for(state.live.session.model)))
        sums = joined([[(f"{name} ", "muted"), (value, "")] for name, value in figures[:1] + figures[:3:-1]])
        return [[(str(preview.selector), "bold")], sums, joined([[(risk, "warn")] for risk in risks(preview)])]
    if state.index and state.past and (number := state.past.call) and number <= len(state.index.history.calls):
        return _call_lines(state, number)
    if state.verdict:
        return _verdict_lines(state.verdict, key, width)
    failure = next(iter(state.failures.values()), "")
    return [[(one_line(failure), "warn") if failure else ("Working out the cost…", "italic muted")]]


def _verdict_lines(verdict: Verdict, key: Callable[[str], str], width: int) -> list[Line]:
    """Returns each line with its amount in a column, and with its key."""
    lines = verdict_lines(verdict)
    amounts = [len(line.text[0][0].rstrip()) if verdict.cost else 0 for line in lines]
    texts = [[(" " * (max(amounts) - size), ""), *line.text] for line, size in zip(lines, amounts, strict=True)]
    room = min(max(map(width_of, texts)), width - _HINT_WIDTH)
    rows = []
    for number, (line, text) in enumerate(zip(lines, texts, strict=True), 1):
        hint = [(f"   {key(f'inspector.line_{number}')} ", "bold accent"), (_VERBS[line.action], "muted")]
        rows.append(clip(text, room) + hint)
    return rows


def _call_lines(state: InspectorState, number: int) -> list[Line]:
    assert state.index
    call, miss = state.index.history.calls[number - 1], state.index.misses.get(number)
    output = f"{call.output:,}" if call.final else f"at least {call.output:,}"
    first = [(f"Call {number:,} sent {call.input:,} tokens and wrote {output}", "bold")]
    if cost := cost_of(call):
        first.append((f", for ${cost.total:.3f} at list prices", ""))
    split = f"cache read {call.cache_read:,} · cache write {call.cache_write:,} · uncached {call.uncached:,}"
    lines = [first, [(split, "muted")]]
    if miss:
        lines.append([(f"× It missed the cache for {short(miss.tokens)}: {one_line(miss.cause)}", "warn")])
    return lines


def gauge_lines(state: InspectorState, width: int, height: int) -> list[Line]:
    """Returns the size of the next request against the window, or that of the preview, and then a legend."""
    snapshot = state.snapshot
    headline, layers, freed = overview.headline(snapshot, width), snapshot.ledger.layers, 0
    if state.preview:
        result = state.preview.result
        headline = [(" PREVIEW ", "bold reverse ok"), (" ", ""), *size_change(result, snapshot.ledger.measured)]
        layers, freed = by_layer(result.entries), result.freed
    return [headline, *overview.gauge(layers, snapshot.thresholds, width, freed), *overview.legend(layers, width)]
