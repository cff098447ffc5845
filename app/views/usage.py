"""What many sessions cost and why, for `ctxvet usage` and its screen."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ctxvet.ledger.cache import MISS_CAUSES, MissKind
from ctxvet.ledger.expenses import Account
from ctxvet.ledger.models import short_name
from ctxvet.ledger.sources import Source, SourceKind
from ctxvet.session.items import Layer
from ctxvet.text import one_line, plural, short
from ctxvet.widgets.lines import Line, bar, cut_at_start
from ctxvet.widgets.table import Column, column_widths, table_heading, table_row
from ctxvet.workflow.explain.findings import Total, Verdict
from ctxvet.workflow.usage.totals import Scope, UsageTotals, dearest_first

from .overview import dollars, layer_hue, layer_name, name_of
from .verdict import Paragraph, cost_caveats, finding_paragraphs, findings_title, printed, printed_verdict

_MOST_ROWS = 10
_FIGURES = (
    Column("", 20, shown_from=80),
    Column("cost", 10, right=True),
    Column("share", 5, right=True),
    Column("tokens sent", 11, right=True, shown_from=60),
)
_COMPARED = (Column(""), Column("before", 11, right=True), Column("since", 11, right=True), Column("change", 7, True))
_COMPARISON_WIDTH = 56


class _SpendRow(NamedTuple):
    """One row of a table that splits the spend."""

    name: str
    total: Total
    hue: str = "slate"


def scope_name(scope: Scope) -> str:
    period = time.strftime("since %Y-%m-%d %H:%M", time.localtime(scope.since)) if scope.since else "all days"
    return f"{'all projects' if scope.everywhere else 'this project'}, {period.removesuffix(' 00:00')}"


def usage_page(usage: UsageTotals, verdict: Verdict, previous: UsageTotals | None, width: int) -> Iterator[Line]:
    if usage.sessions:
        yield from printed_verdict(verdict)
    else:
        yield [("No calls were found." + ("" if usage.scope.everywhere else " --all takes every project."), "")]
    yield from ([], [("Usage  ", "bold accent"), (scope_name(usage.scope), "bold")])
    yield from printed(usage_paragraphs(usage, verdict, previous, width), width)


def usage_paragraphs(
    usage: UsageTotals, verdict: Verdict, previous: UsageTotals | None, width: int
) -> Iterator[Paragraph]:
    """Yields all that follows the verdict."""
    yield from map(Paragraph, _notes(usage))
    if previous:
        yield from map(Paragraph, _comparison(previous, usage))
    if verdict.findings:
        yield from (Paragraph([]), Paragraph([(findings_title(verdict), "bold accent")]))
        yield from finding_paragraphs(verdict)
    yield from _tables(usage, width)


def _notes(usage: UsageTotals) -> Iterator[Line]:
    counts = f"{plural(usage.sessions, 'session')}, {plural(usage.calls, 'call')}"
    yield [(f"{counts}, {short(usage.carried_tokens)} tokens sent.", "")]
    yield from cost_caveats(usage.lacks_output, usage.unpriced_calls)
    if usage.unreadable:
        yield [(f"{plural(usage.unreadable, 'session')} could not be read.", "warn")]


def _comparison(before: UsageTotals, since: UsageTotals) -> Iterator[Line]:
    yield from ([], [("Beside as long a period before it", "bold accent")])
    yield table_heading(_COMPARED, _COMPARISON_WIDTH)
    rows = (
        ("cost", dollars, before.cost, since.cost),
        ("sessions", "{:,}".format, before.sessions, since.sessions),
        ("calls", "{:,}".format, before.calls, since.calls),
        ("cost a session", dollars, before.cost_per_session, since.cost_per_session),
        ("cost a call", "${:,.4f}".format, before.cost_per_call, since.cost_per_call),
        ("tokens a call", short, before.tokens_per_call, since.tokens_per_call),
    )
    for name, show, old, new in rows:
        change = f"{new / old - 1:+.0%}" if old and new else ""
        yield table_row(_COMPARED, [[(text, "")] for text in (name, show(old), show(new), change)], _COMPARISON_WIDTH)


def _tables(usage: UsageTotals, width: int) -> Iterator[Paragraph]:
    totals = usage.totals
    days = sorted(totals[Account.DAY].items(), reverse=True)
    tables = {
        "By project": [_SpendRow(name or "unknown", total) for name, total in dearest_first(totals[Account.PROJECT])],
        "By model": [_SpendRow(short_name(name), total) for name, total in dearest_first(totals[Account.MODEL])],
        "By day": [_SpendRow(day or "undated", total) for day, total in days],
        "By layer": _layers(usage),
        "By source": [_source(source, total) for source, total in islice(usage.sources.items(), _MOST_ROWS)],
        "Cache misses, beyond a hit": _misses(usage),
        "Overheads": _overheads(usage),
    }
    for title, shares in tables.items():
        if shares:
            yield from _table(title, shares, usage, width)


def _table(title: str, shares: Sequence[_SpendRow], usage: UsageTotals, width: int) -> Iterator[Paragraph]:
    def part(total: Total) -> float:
        return total.cost / usage.cost if usage.cost else total.carried_tokens / max(usage.carried_tokens, 1)

    columns = (Column(""), *_FIGURES)
    name_width, bar_width, *_ = column_widths(columns, width)
    headings: list[Line] = [[(column.heading, "muted")] for column in _FIGURES]
    yield Paragraph([])
    yield Paragraph(table_row(columns, [[(title, "bold accent")], *headings], width))
    largest = max(part(share.total) for share in shares[:_MOST_ROWS]) or 1
    for name, total, hue in shares[:_MOST_ROWS]:
        cells = [
            [(cut_at_start(one_line(name, 1000), name_width), "")],
            [(bar(part(total) / largest, bar_width), hue)],
            [(dollars(total.cost), "")],
            [(f"{part(total):.0%}", "muted")],
            [(short(total.carried_tokens), "muted")],
        ]
        yield Paragraph(table_row(columns, cells, width), subject=total if total.session else None)
    if rest := shares[_MOST_ROWS:]:
        yield Paragraph([(f"and {len(rest):,} more, for {dollars(sum(one.total.cost for one in rest))}", "muted")])


def _layers(usage: UsageTotals) -> list[_SpendRow]:
    layers: dict[str, Total] = defaultdict(Total)
    for source, total in usage.sources.items():
        layers[source.layer].cost += total.cost
        layers[source.layer].carried_tokens += total.carried_tokens
    return [_SpendRow(layer_name(Layer(name)), total, layer_hue(Layer(name))) for name, total in dearest_first(layers)]


def _source(source: Source, total: Total) -> _SpendRow:
    name = name_of(source, total.session.cwd if total.session else "")
    if source.kind is not SourceKind.OTHER:
        name += f" ({layer_name(source.layer)})"
    return _SpendRow(name, total, layer_hue(source.layer))


def _misses(usage: UsageTotals) -> list[_SpendRow]:
    shares = []
    for kind, total in dearest_first(usage.totals[Account.MISS]):
        name = f"{total.count:,}× {MISS_CAUSES[MissKind(kind)]}"
        for tool, count in islice(usage.tools_before(kind).items(), 1):
            name += f" ({count:,} after {tool})"
        shares.append(_SpendRow(name, total, "warn"))
    return shares


def _overheads(usage: UsageTotals) -> list[_SpendRow]:
    prefix, again = usage.totals[Account.PREFIX][""], usage.totals[Account.FETCHED_AGAIN][""]
    sizes = list(usage.prefix_by_day.values())
    trend = f", from {short(sizes[0])} to {short(sizes[-1])}" if len(sizes) > 1 else ""
    rows = [
        _SpendRow(f"the prefix of every call{trend}", prefix),
        _SpendRow(f"{again.count:,}× fetched again after {plural(usage.compactions, 'compaction')}", again),
    ]
    return [row for row in rows if row.total.carried_tokens]
