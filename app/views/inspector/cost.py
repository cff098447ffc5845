"""Where the money went: by what was paid for, by source, prompt and layer, and on cache misses."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ctxvet.ledger.sources import Source
from ctxvet.ledger.spending import Spend
from ctxvet.text import one_line, plural, printable, short
from ctxvet.views.items import title_of
from ctxvet.views.overview import CACHE_MISS, along_calls, dollars, layer_hue, layer_key, layer_name, name_of
from ctxvet.views.verdict import estimate, findings_title
from ctxvet.widgets.chart import Series, Stack
from ctxvet.widgets.lines import Line, spread
from ctxvet.workflow.explain.cost import MissCost, SessionCost, spend_of
from ctxvet.workflow.explain.findings import Finding, Verdict

from .outline import Listing, Place, Row, fixed, opener, ranked, section
from .sources import key_of, source_label

_SHOWN = 5
_CARRYING = "Every call sends the whole context again, so a text costs its size times the calls that carried it."
# These are in the order of a spend's read, write and output.
_PARTS = (
    ("reading the cache", "slate", "Context that was sent before, at about a tenth of the price."),
    ("writing new input", "warn", "New text, and all that a cache miss had to send again."),
    ("output", "cyan", "What the model wrote: replies, tool calls and thinking."),
)


def cost_series(cost: SessionCost) -> Series:
    """Returns what each call cost, in millionths of a dollar."""

    def stack(index: int) -> Stack:
        spend = spend_of(cost.history.calls[index])
        amounts = (spend.read, spend.write, spend.output)
        return [(round(amount * 1e6), hue) for amount, (_, hue, _) in zip(amounts, _PARTS, strict=True)]

    values = [round((amount or 0) * 1e6) for amount in cost.call_costs]
    # A few cache misses would flatten all the rest, so they may run off the top.
    usual = sorted(values)[len(values) * 9 // 10]
    top = min(max(values), 2 * usual) or max(values)
    series = Series(values, top, caption=f"dollars a call, up to {dollars(top / 1e6)}", stack=stack, clips=True)
    return along_calls(series, cost.history, (miss.call - 1 for miss in cost.misses))


def cost_listing(cost: SessionCost, verdict: Verdict | None, cwd: str) -> Listing:
    if not cost.history.calls:
        return Listing("Cost", empty="This session records no usage, so its cost is not known.")
    maker = _CostRows(cost, cwd)
    misses = sorted(cost.misses, key=lambda miss: (-(miss.cost or 0), -miss.tokens))
    splits = {
        "Sources": maker.sources(),
        "Prompts": maker.prompts(),
        "Cache misses": [_miss_row(miss) for miss in misses],
        "Layers": maker.layers(),
    }
    rows = list(maker.paid_for())
    if verdict:
        rows += section(findings_title(verdict), [_finding_row(*pair) for pair in enumerate(verdict.findings)])
    for title, split in splits.items():
        rest = opener(title, f"all {len(split):,} {title.lower()}", split) if len(split) > _SHOWN else []
        rows += section(title, split[:_SHOWN] + rest)
    total = f"{dollars(cost.total.cost)} at list prices" if cost.total.cost else "no list price"
    return Listing(f"Cost · {total}, in {plural(len(cost.history.calls), 'call')}", rows)


class _CostRows:
    """Splits one total in several ways. Without prices, it ranks by the tokens that were sent."""

    def __init__(self, cost: SessionCost, cwd: str) -> None:
        self._cost, self._cwd = cost, cwd

    def paid_for(self) -> Iterator[Row]:
        total = self._cost.total
        note = [("These are the provider's list prices. A subscription is billed otherwise.", "muted")]
        for amount, (name, hue, meaning) in zip((total.read, total.write, total.output), _PARTS, strict=True):
            if total.cost:
                draw = ranked(fixed([("■ ", hue), (name, "")]), dollars(amount), amount / total.cost, 1, hue)
                yield Row(draw, name, name, [[(meaning, "")], note])
        if count := self._cost.unpriced_calls:
            yield Row(fixed([(f"Not priced: {plural(count, 'call')} to a model with no list price.", "warn")]))

    def sources(self) -> list[Row]:
        rows = []
        for source, spend in self._summed_by(key_of):
            draw = self._drawing(source_label(source, self._cwd), spend, layer_hue(source.layer), "~")
            rows.append(Row(draw, key_of(source), name_of(source, self._cwd), _about(spend)))
        return rows

    def layers(self) -> list[Row]:
        rows = []
        for source, spend in self._summed_by(lambda source: source.layer):
            layer, name = source.layer, layer_name(source.layer)
            draw = self._drawing(fixed([layer_key(layer), (f" {name}", "")]), spend, layer_hue(layer), "~")
            rows.append(Row(draw, f"layer:{layer}", name, _about(spend)))
        return rows

    def prompts(self) -> list[Row]:
        rows = []
        for turn in sorted(self._cost.prompts, key=lambda turn: -self._weight(turn.spend)):
            title = title_of(turn.prompt, "") if turn.prompt else "(work from before the first prompt)"
            added = [(f"It added ~{short(turn.tokens)} tokens in {plural(turn.calls, 'call')}.", "bold")]
            draw = self._drawing(fixed([("▸ ", "ok"), (title, "")]), turn.spend, "ok")
            row = Row(draw, f"prompt:{turn.call}", f"The prompt of call {turn.call:,}", [added], turn.prompt)
            place = Place(item=turn.prompt.id if turn.prompt else "", call=turn.call + turn.calls - 1)
            if turn.calls:
                rows.append(replace(row, target=place, call=turn.call))
        return rows

    def _summed_by(self, key: Callable[[Source], str]) -> list[tuple[Source, Spend]]:
        """Returns the dearest source of each key with the sum of them all, dearest first."""
        dearest: dict[str, Source] = {}
        sums: dict[Source, Spend] = defaultdict(Spend)
        for source, spend in self._cost.sources.items():
            sums[dearest.setdefault(key(source), source)].add(spend)
        return sorted(sums.items(), key=lambda pair: -self._weight(pair[1]))

    def _weight(self, spend: Spend) -> float:
        return spend.cost if self._cost.total.cost else spend.carried_tokens

    def _drawing(self, name: Callable[[int], Line], spend: Spend, hue: str, sign: str = "") -> Callable[[int], Line]:
        amount = dollars(spend.cost) if self._cost.total.cost else short(spend.carried_tokens)
        return ranked(name, sign + amount, self._weight(spend) / (self._weight(self._cost.total) or 1), 1, hue)


def fix_lines(finding: Finding) -> list[Line]:
    paste = [[(line, "accent")] for line in printable(finding.paste).split("\n")]
    return [[(one_line(finding.detail, 1000), "")], [], [(finding.fix, "bold")], *paste]


def _finding_row(index: int, finding: Finding) -> Row:
    title = one_line(finding.title)
    price = f" {estimate(finding.total.cost)}     " if finding.total.cost else ""
    return Row(
        lambda width: spread([("› ", "warn"), (title, "")], [(price, "")], width),
        f"finding:{finding.kind}:{finding.name}",
        title,
        fix_lines(finding),
        action=f"finding({index})",
    )


def _miss_row(miss: MissCost) -> Row:
    price = "" if miss.cost is None else f"~{dollars(miss.cost)}"
    cause = one_line(miss.cause)
    label = [CACHE_MISS, (f" call {miss.call:,}  ", "muted"), (cause, "")]
    extra = price and f", for {price} more than reading them"
    return Row(
        lambda width: spread(label, [(f" {price or short(miss.tokens)}     ", "")], width),
        f"miss:{miss.call}",
        f"The cache miss of call {miss.call:,}",
        [[(f"{miss.tokens:,} cached tokens were sent again{extra}.", "bold")], [(f"Cause: {cause}", "")]],
        target=Place(call=miss.call),
        call=miss.call,
    )


def _about(spend: Spend) -> list[Line]:
    sent = [(f"~{short(spend.carried_tokens)} tokens were sent in all. ", "bold"), (_CARRYING, "muted")]
    parts = f"~{dollars(spend.read)} cache reads, ~{dollars(spend.write)} new input, ~{dollars(spend.output)} output."
    return [sent, [(parts, "")]] if spend.cost else [sent]
