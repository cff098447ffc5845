"""What `ctxvet report --history` adds: every call, and where the money went."""

from collections.abc import Iterator
from itertools import islice

from ctxvet.ledger.sources import SourceKind
from ctxvet.text import one_line, plural, short
from ctxvet.widgets.chart import draw_chart
from ctxvet.widgets.lines import Line, fit
from ctxvet.workflow.explain.cost import SessionCost
from ctxvet.workflow.sessions.open_session import Snapshot

from . import overview
from .inspector.sources import name_of
from .report import miss_line, section

_MOST_LISTED = 8
_CHART_ROWS = 9


def history_page(snapshot: Snapshot, cost: SessionCost, width: int, in_colour: bool) -> Iterator[Line]:
    calls, compactions = cost.history.calls, cost.history.compactions
    counts = f"{plural(len(calls), 'call')}, {plural(len(compactions), 'compaction')} (▼)"
    title = f"History: {counts}, {len(cost.misses):,} missed the cache (×)"
    if not calls:
        yield from section(title, [[("This session records no usage.", "muted")]])
        return
    yield from section(title, [*_timeline(snapshot, cost, width, in_colour), *_events(cost)])
    yield from section("Cost at list prices", _totals(cost))
    yield from section("Dearest sources (size times the calls that carried it)", _sources(cost, snapshot.session.cwd))
    yield from section("Dearest prompts", _prompts(cost, width))


def _timeline(snapshot: Snapshot, cost: SessionCost, width: int, in_colour: bool) -> Iterator[Line]:
    calls = cost.history.calls
    missed = {miss.call - 1 for miss in cost.misses}
    layers = cost.call_layers if in_colour else ()  # only colour tells them apart
    series = overview.timeline(cost.history, missed, snapshot.thresholds, None, layers)
    yield from draw_chart(series, width, _CHART_ROWS)
    uncached, read = sum(call.uncached for call in calls), sum(call.cache_read for call in calls)
    written, output = sum(call.cache_write for call in calls), sum(call.output for call in calls)
    at_least = "at least " if cost.lacks_output else ""
    yield [
        (f"{uncached:,} uncached, {read:,} read from the cache, {written:,} written to it, ", ""),
        (f"{at_least}{output:,} output", ""),
    ]
    yield [(f"Peak {max(call.input for call in calls):,}.", "")]


def _events(cost: SessionCost) -> Iterator[Line]:
    for before, found in cost.history.compactions[-_MOST_LISTED:]:
        what = f"{one_line(found.trigger, 20)} compaction".strip()
        yield [("▼ ", "pink"), (f"after call {before:,}: {what} at {found.before_tokens:,}", "")]
    dearest = sorted(cost.misses, key=lambda miss: -miss.tokens)[:_MOST_LISTED]
    yield from map(miss_line, sorted(dearest, key=lambda miss: miss.call))


def _totals(cost: SessionCost) -> Iterator[Line]:
    total = cost.total
    parts = f"${total.read:,.2f} reading the cache, ${total.write:,.2f} new input, ${total.output:,.2f} output"
    yield [(f"~${total.cost:,.2f}", "bold"), (f": {parts}", "")]
    if cost.lacks_output:
        yield [("The client did not record all output, so the true cost is higher.", "warn")]
    if cost.subagents:
        dollars = sum(subagent.spend.cost for subagent in cost.subagents)
        yield [(f"${dollars:,.2f} of that went to {plural(len(cost.subagents), 'subagent')}.", "")]
    if cost.unpriced_calls:
        yield [(f"That is without {plural(cost.unpriced_calls, 'call')} to models with no price.", "warn")]


def _sources(cost: SessionCost, cwd: str) -> Iterator[Line]:
    for source, spend in islice(cost.sources.items(), _MOST_LISTED):
        layer = "" if source.kind is SourceKind.OTHER else f"  {overview.layer_name(source.layer)}"
        figures = f"{f'~${spend.cost:,.2f}':>9} {short(spend.carried_tokens):>6} sent  "
        yield [(figures, ""), (one_line(name_of(source, cwd), 60), "bold"), (layer, "muted")]


def _prompts(cost: SessionCost, width: int) -> Iterator[Line]:
    for one in sorted(cost.prompts, key=lambda one: -one.spend.cost)[:_MOST_LISTED]:
        figures = f"{f'${one.spend.cost:,.2f}':>9} {plural(one.calls, 'call'):>11}  "
        title = one.prompt.title if one.prompt else "(before the first prompt that this session holds)"
        yield [(figures, ""), (fit(title, width - len(figures)), "")]
