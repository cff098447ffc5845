"""The page that `ctxvet report` prints."""

from collections.abc import Iterable, Iterator

from ctxvet.ledger.duplicates import duplicates
from ctxvet.ledger.sources import SourceKind, by_source, source_name
from ctxvet.text import one_line, plural, short
from ctxvet.widgets.lines import Line
from ctxvet.workflow.explain.cost import MissCost
from ctxvet.workflow.explain.findings import Verdict
from ctxvet.workflow.sessions.open_session import Snapshot

from . import overview
from .items import item_row, title_of
from .verdict import estimate, finding_paragraphs, findings_title, printed, printed_verdict

_LARGEST_ITEMS, _SOURCES_PER_LAYER, _MOST_DUPLICATES = 12, 4, 4
_SHARE_WIDTH = 72


def section(title: str, lines: Iterable[Line]) -> list[Line]:
    """Nothing where there are no lines."""
    body = list(lines)
    return [[], [(title, "bold accent")], *body] if body else []


def report_page(
    snapshot: Snapshot, verdict: Verdict, miss: MissCost | None, width: int, every_item: bool
) -> Iterator[Line]:
    items_title = "Items" if every_item else f"Largest of {plural(len(snapshot.entries), 'item')}"
    yield from (*printed_verdict(verdict), [])
    yield from _top(snapshot, width)
    if miss:
        yield miss_line(miss)
    yield from section(findings_title(verdict), printed(finding_paragraphs(verdict), width))
    yield from section("Layers and their sources", _layers(snapshot, min(width, _SHARE_WIDTH)))
    yield from section(items_title, _items(snapshot, width, every_item))
    yield from section("Duplicates", _duplicates(snapshot))
    yield from section("Problems", ([(one_line(str(problem)), "warn")] for problem in snapshot.session.problems))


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


def miss_line(miss: MissCost) -> Line:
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
            name = one_line(source_name(total.source, snapshot.session.cwd))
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
