"""What filled the contexts of many sessions, for `ctxvet usage` and its screen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice
from typing import NamedTuple

from ctxvet.ledger.sources import Source
from ctxvet.session.items import Layer
from ctxvet.text import one_line, plural, short
from ctxvet.widgets.lines import Line, spread, width_of, wrap
from ctxvet.workflow.usage.findings import Finding
from ctxvet.workflow.usage.totals import Scope, Total, Usage

from .findings import MISS_CAUSES, finding_detail, finding_title
from .inspector.outline import fixed, ranked
from .inspector.sources import source_label
from .overview import dollars, layer_hue, layer_name
from .sparkline import sparkline

_FIRST_FINDINGS, _SOURCES_SHOWN = 6, 15
_INPUT = "  input"
_INDENT: Line = [(" " * 10, "")]


class Paragraph(NamedTuple):
    """Text that hangs beside a sign. On the screen, one with a subject can be opened."""

    text: Line
    sign: Line = []  # noqa: RUF012
    subject: Finding | Total | None = None


def scope_name(scope: Scope) -> str:
    days = f"last {plural(scope.days, 'day')}" if scope.days else "all days"
    return f"{'all projects' if scope.everywhere else 'this project'}, {days}"


def usage_page(usage: Usage, found: Sequence[Finding], width: int) -> Iterator[Line]:
    yield [("Usage  ", "bold accent"), (scope_name(usage.scope), "bold")]
    if not usage.sessions:
        yield [("No calls were found." + ("" if usage.scope.everywhere else " --all takes every project."), "")]
    for paragraph in usage_paragraphs(usage, found, width, is_printed=True):
        indent = width_of(paragraph.sign)
        for number, row in enumerate(wrap(paragraph.text, width - indent)):
            yield (paragraph.sign if number == 0 else [(" " * indent, "")]) + row


def usage_paragraphs(
    usage: Usage, found: Sequence[Finding], width: int, is_printed: bool = False
) -> Iterator[Paragraph]:
    yield from map(Paragraph, _headline(usage))
    if not usage.sessions:
        return
    yield from _heading("What to change", "by what it cost")
    first, smaller = _split(found)
    for finding in first:
        yield from _finding(finding, usage, is_printed)
    if smaller:
        where = "--json has all" if is_printed else "they are at the end"
        yield Paragraph([(f"and {len(smaller):,} smaller; {where}", "muted")], _INDENT)
    elif not found:
        yield Paragraph([("Nothing stands out.", "muted")])
    yield from _heading("By layer", "cost, share, tokens sent")
    yield from _layers(usage, width)
    yield from _heading("Dearest sources", "cost, share, tokens sent")
    for source, total in islice(usage.sources.items(), _SOURCES_SHOWN):
        yield _source(source, total, usage, width)
    yield from _prefix(usage, width)
    yield from _compactions(usage)
    yield from _misses(usage, width)
    if smaller and not is_printed:
        yield from _heading("Smaller findings")
        for finding in smaller:
            yield from _finding(finding, usage, with_commands=False)


def _split(found: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    """The dearest, and the dearest of each kind, which may be the easiest to mend; and the others."""
    first: list[Finding] = []
    smaller: list[Finding] = []
    for finding in found:
        is_shown = len(first) < _FIRST_FINDINGS or all(one.kind is not finding.kind for one in first)
        (first if is_shown else smaller).append(finding)
    return first, smaller


def _headline(usage: Usage) -> Iterator[Line]:
    if usage.sessions:
        counts = f"{plural(usage.sessions, 'session')}, {plural(usage.calls, 'call')}"
        sent = f"{short(usage.carried_tokens)} tokens sent"
        yield [(f"~{dollars(usage.cost)}", "bold"), (f" at list prices: {counts}, {sent}", "")]
    if usage.lacks_output:
        yield [("Some clients did not record all output, so the true cost is higher.", "muted")]
    if usage.unpriced_calls:
        yield [(f"That is without {plural(usage.unpriced_calls, 'call')} to models with no price.", "warn")]
    if usage.unreadable:
        yield [(f"{plural(usage.unreadable, 'session')} could not be read.", "warn")]


def _heading(title: str, note: str = "") -> list[Paragraph]:
    return [Paragraph([]), Paragraph([(title, "bold accent"), (f"  {note}", "muted")])]


def _finding(finding: Finding, usage: Usage, with_commands: bool) -> Iterator[Paragraph]:
    total, session = finding.total, finding.total.seen_in
    assert session
    cost = f"~{dollars(total.cost)}" if total.cost >= 0.005 else dollars(total.cost) if total.cost else "no price"
    yield Paragraph([(finding_title(finding), "bold")], [(f"{cost:>9} ", "bold warn")], finding)
    yield Paragraph([(finding_detail(finding, usage), "muted")], _INDENT)
    yield Paragraph([(one_line(finding.fix, 400), "")], [(f"{'fix':>9} ", "ok")])
    if with_commands:
        command = f"ctxvet report {one_line(session.id, 60)} --at {total.dearest.call}"
        yield Paragraph([(command, "muted")], [(f"{'see':>9} ", "muted")])


def _layers(usage: Usage, width: int) -> Iterator[Paragraph]:
    layers: dict[Layer, Total] = defaultdict(Total)
    for source, total in usage.sources.items():
        layers[source.layer].cost += total.cost
        layers[source.layer].carried_tokens += total.carried_tokens
    for layer, total in sorted(layers.items(), key=lambda pair: -_share(pair[1], usage)):
        name = fixed([(layer_name(layer), "")])
        yield Paragraph(ranked(name, dollars(total.cost), _share(total, usage), 1, layer_hue(layer))(width))


def _source(source: Source, total: Total, usage: Usage, width: int) -> Paragraph:
    name = source_label(source, total.seen_in.cwd if total.seen_in else "")
    largest = _share(next(iter(usage.sources.values())), usage) or 1
    draw = ranked(name, dollars(total.cost), _share(total, usage), largest, layer_hue(source.layer))
    return Paragraph(draw(width), subject=total)


def _share(total: Total, usage: Usage) -> float:
    return total.cost / usage.cost if usage.cost else total.carried_tokens / (usage.carried_tokens or 1)


def _prefix(usage: Usage, width: int) -> Iterator[Paragraph]:
    prefix, days = usage.prefix, list(usage.prefix_by_day.items())
    if not prefix.carried_tokens:
        return
    yield from _heading("The prefix", "system prompt, tools, memory, skills")
    share = f"{prefix.carried_tokens / usage.carried_tokens:.0%}"
    yield Paragraph([(f"{share} of all tokens sent, for ~{dollars(prefix.cost)}.", "")], subject=prefix)
    if len(days) > 1:
        first, last = (f"{date.fromisoformat(day):%b %d} ~{short(tokens)}" for day, tokens in (days[0], days[-1]))
        room = min(width - len(first) - len(last) - 2, 3 * len(days))
        curve = sparkline([tokens for _, tokens in days], room)
        yield Paragraph([(f"{first} ", "muted"), (curve, "slate"), (f" {last}", "muted")])


def _compactions(usage: Usage) -> Iterator[Paragraph]:
    if not usage.compactions:
        return
    yield from _heading("Compactions")
    again, count = usage.fetched_again, plural(usage.compactions, "compaction")
    if again.count:
        brought = f"{plural(again.count, 'tool call')} fetched {short(again.tokens)} tokens again"
        yield Paragraph([(f"After {count}, {brought}, for ~{dollars(again.cost)}.", "")], subject=again)
    else:
        yield Paragraph([(f"After {count}, nothing was fetched again.", "")])


def _misses(usage: Usage, width: int) -> Iterator[Paragraph]:
    if usage.misses:
        yield from _heading("Cache misses", "cost beyond a hit, calls, tokens")
    for kind, total in sorted(usage.misses.items(), key=lambda pair: -pair[1].cost):
        figures = [(f"{dollars(total.cost):>10}", ""), (f"{total.count:>5}{short(total.tokens):>7}", "muted")]
        yield Paragraph(spread([(MISS_CAUSES[kind], "")], figures, width), subject=total)
