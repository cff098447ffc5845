"""What `ctxvet report` prints, and what `--history` adds to it."""

from collections.abc import Iterable, Iterator

from ctxvet.ledger.duplicates import duplicates
from ctxvet.ledger.sources import SourceKind, by_source
from ctxvet.text import one_line, plural, short
from ctxvet.widgets.chart import draw_chart
from ctxvet.widgets.lines import Line
from ctxvet.widgets.table import Column, table_heading, table_row
from ctxvet.workflow.explain.cost import MissCost, SessionCost
from ctxvet.workflow.explain.findings import Verdict
from ctxvet.workflow.sessions.open_session import Snapshot

from . import overview
from .items import item_row, title_of
from .overview import dollars
from .verdict import cost_caveats, estimate, finding_paragraphs, findings_title, printed, printed_verdict

_LARGEST_ITEMS, _SOURCES_PER_LAYER, _MOST_DUPLICATES = 12, 4, 4
_SHARE_WIDTH = 72
_MOST_LISTED, _CHART_ROWS = 8, 9
_SOURCE_COLUMNS = (
    Column("cost", 9, right=True),
    Column("tokens sent", 11, right=True),
    Column("layer", 16),
    Column("source"),
)
_PROMPT_COLUMNS = (Column("cost", 9, right=True), Column("calls", 11, right=True), Column("prompt"))


def _section(title: str, lines: Iterable[Line]) -> list[Line]:
    """A section without lines is left out."""
    body = list(lines)
    return [[], [(title, "bold accent")], *body] if body else []


def report_page(
    snapshot: Snapshot, verdict: Verdict, miss: MissCost | None, width: int, every_item: bool
) -> Iterator[Line]:
    items_title = "Items" if every_item else f"Largest of {plural(len(snapshot.entries), 'item')}"
    yield from (*printed_verdict(verdict), [])
    yield from _top(snapshot, width)
    if miss:
        yield _miss_line(miss)
    yield from _section(findings_title(verdict), printed(finding_paragraphs(verdict), width))
    yield from _section("Layers and their sources", _layers(snapshot, min(width, _SHARE_WIDTH)))
    yield from _section(items_title, _items(snapshot, width, every_item))
    yield from _section("Duplicates", _duplicates(snapshot))
    yield from _section("Problems", ([(one_line(str(problem)), "warn")] for problem in snapshot.session.problems))


def _top(snapshot: Snapshot, width: int) -> Iterator[Line]:
    ledger, thresholds = snapshot.ledger, snapshot.thresholds
    past = [(f" · the request of call {snapshot.call}", "warn")] if snapshot.call else []
    yield overview.identity(snapshot) + past
    yield overview.headline(snapshot, 0)
    yield from overview.gauge(ledger.layers, thresholds, width)
    basis = f"Window: {thresholds.source}. Last recorded request: {ledger.last_request:,}. ~ marks an estimate."
    yield [(basis, "muted")]
    if thresholds.note:
        yield [(thresholds.note, "muted")]


def _miss_line(miss: MissCost) -> Line:
    price = f" ({estimate(miss.cost)})" if miss.cost else ""
    cause = f"{'Cause' if miss.recorded else 'Likely cause'}: {one_line(miss.cause)}"
    return [("× ", "warn"), (f"Call {miss.call:,} missed the cache for {miss.tokens:,} tokens{price}. {cause}.", "")]


def _layers(snapshot: Snapshot, width: int) -> Iterator[Line]:
    ledger = snapshot.ledger
    top = max(ledger.layers.values(), default=1)
    named = [total for total in by_source(ledger) if total.source.kind is not SourceKind.OTHER]
    for layer, tokens in sorted(ledger.layers.items(), key=lambda pair: -pair[1]):
        look = overview.LAYER_LOOK[layer]
        yield overview.share_row(look, overview.layer_name(layer), tokens, ledger.total, top, width)
        within = [total for total in named if total.source.layer is layer and total.tokens * 200 >= ledger.total]
        for total in within[:_SOURCES_PER_LAYER]:
            name = overview.name_of(total.source, snapshot.session.cwd)
            yield overview.share_row((" ", look[1]), f"  {name}", total.tokens, ledger.total, top, width)


def _items(snapshot: Snapshot, width: int, every_item: bool) -> Iterator[Line]:
    largest = sorted(snapshot.entries, key=lambda entry: -entry.tokens)[:_LARGEST_ITEMS]
    for entry in snapshot.entries if every_item else largest:
        yield item_row(entry, width, largest[0].tokens, snapshot.session.cwd)


def _duplicates(snapshot: Snapshot) -> Iterator[Line]:
    for found in duplicates(snapshot.entries)[:_MOST_DUPLICATES]:
        item = found.entries[-1].item
        what = f"{len(found.entries)}× {item.label} {title_of(item, snapshot.session.cwd)[:70]}"
        yield [(what, ""), (f"  ~{short(found.repeated_tokens)} repeated", "muted")]


def history_page(snapshot: Snapshot, cost: SessionCost, width: int, in_colour: bool) -> Iterator[Line]:
    calls, compactions = cost.history.calls, cost.history.compactions
    counts = f"{plural(len(calls), 'call')}, {plural(len(compactions), 'compaction')} (▼)"
    title = f"History: {counts}, {len(cost.misses):,} missed the cache (×)"
    if not calls:
        yield from _section(title, [[("This session records no usage.", "muted")]])
        return
    missed = {miss.call - 1 for miss in cost.misses}
    layers = cost.call_layers if in_colour else ()  # Only colour tells them apart.
    series = overview.timeline(cost.history, missed, snapshot.thresholds, None, layers)
    yield from _section(title, [*draw_chart(series, width, _CHART_ROWS), *_events(cost)])
    yield from _section("Cost at list prices", _totals(cost))
    yield from _section("Dearest sources", _sources(cost, snapshot.session.cwd, width))
    yield from _section("Dearest prompts", _prompts(cost, width))


def _events(cost: SessionCost) -> Iterator[Line]:
    for before, found in cost.history.compactions[-_MOST_LISTED:]:
        what = f"{one_line(found.trigger, 20)} compaction".strip()
        yield [("▼ ", "pink"), (f"After call {before:,}: {what} at {found.before_tokens:,} tokens.", "")]
    yield from map(_miss_line, sorted(cost.misses, key=lambda miss: -miss.tokens)[:_MOST_LISTED])


def _totals(cost: SessionCost) -> Iterator[Line]:
    total = cost.total
    parts = f"{dollars(total.read)} reading the cache, {dollars(total.write)} new input, {dollars(total.output)} output"
    yield [(dollars(total.cost), "bold"), (f": {parts}", "")]
    if cost.subagents:
        amount = sum(subagent.spend.cost for subagent in cost.subagents)
        yield [(f"{dollars(amount)} of that went to {plural(len(cost.subagents), 'subagent')}.", "")]
    yield from cost_caveats(cost.lacks_output, cost.unpriced_calls)


def _sources(cost: SessionCost, cwd: str, width: int) -> Iterator[Line]:
    yield table_heading(_SOURCE_COLUMNS, width)
    for source, spend in list(cost.sources.items())[:_MOST_LISTED]:
        cells = (
            estimate(spend.cost),
            short(spend.carried_tokens),
            overview.layer_name(source.layer),
            overview.name_of(source, cwd),
        )
        yield table_row(_SOURCE_COLUMNS, [[(cell, "")] for cell in cells], width)


def _prompts(cost: SessionCost, width: int) -> Iterator[Line]:
    yield table_heading(_PROMPT_COLUMNS, width)
    for one in sorted(cost.prompts, key=lambda one: -one.spend.cost)[:_MOST_LISTED]:
        title = one.prompt.title if one.prompt else "(before the first prompt that this session holds)"
        cells = dollars(one.spend.cost), f"{one.calls:,}", title
        yield table_row(_PROMPT_COLUMNS, [[(cell, "")] for cell in cells], width)
