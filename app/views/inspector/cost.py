"""Where the money went: by what was paid for, by source, prompt and subagent, and on cache misses."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ctxvet.ledger.sources import Source
from ctxvet.ledger.spending import Spend
from ctxvet.session.items import Layer
from ctxvet.text import one_line, plural, short
from ctxvet.views.overview import LAYER_LOOK, along_calls, dollars, layer_hue, layer_name
from ctxvet.widgets.chart import Series, Stack
from ctxvet.widgets.lines import Line, spread
from ctxvet.workflow.explain.cost import MissCost, PromptCost, SessionCost, spend_of

from .conversation import prompt_facts, prompt_place, prompt_title
from .outline import Outline, Place, Row, first_few, percent, ranked_line, section, text_row
from .sources import key_of, name_of, source_label

_READ_HUE, _WRITE_HUE, _OUTPUT_HUE = "slate", "warn", "cyan"
_SHOWN = 5
_WIDTH_FOR_TOKENS = 76
_CARRYING = "Every call sends the whole context again, so a text costs its size times the calls that carried it."


def cost_series(cost: SessionCost) -> Series:
    """What each call cost, in millionths of a dollar."""

    def stack(index: int) -> Stack:
        spend = spend_of(cost.history.calls[index])
        parts = ((spend.read, _READ_HUE), (spend.write, _WRITE_HUE), (spend.output, _OUTPUT_HUE))
        return [(round(amount * 1e6), hue) for amount, hue in parts]

    values = [round((amount or 0) * 1e6) for amount in cost.call_costs]
    # A few cache misses would flatten all the rest.
    usual = sorted(values)[len(values) * 9 // 10]
    top = min(max(values), 2 * usual) or max(values)
    peak, scale = dollars(max(values) / 1e6), f"↑ over {dollars(top / 1e6)}"
    brief = scale if top < max(values) else f"peak {peak}"
    captions = [f"dollars per call, {brief}" + f", peak {peak}" * (top < max(values)), brief]
    series = Series(values, top, captions=captions, stack=stack, clips=True)
    return along_calls(series, cost.history, (miss.call - 1 for miss in cost.misses))


def cost_outline(cost: SessionCost, cwd: str) -> Outline:
    if not cost.history.calls:
        return Outline("Cost", empty="This session records no usage, so its cost is not known.")
    rows = _CostRows(cost, cwd)
    calls = plural(len(cost.history.calls), "call")
    total = f"{dollars(cost.total.cost)} at list prices" if cost.total.cost else "no list price"
    subagents = f" and {plural(len(cost.subagents), 'subagent')}" if cost.subagents else ""
    missed = sum(miss.cost or 0 for miss in cost.misses)
    return Outline(
        f"Cost · {total}, in {calls}{subagents}",
        [
            *rows.paid_for(),
            *rows.unpriced(),
            *section("By source", first_few(rows.sources(_across_layers(cost.sources)), _SHOWN, "sources", "sources")),
            *section("By prompt", first_few(rows.prompts(), _SHOWN, "prompts", "prompts")),
            *section("By subagent", first_few(rows.subagents(), _SHOWN, "subagents", "subagents")),
            *section(
                "Cache misses",
                first_few(rows.misses(), _SHOWN, "misses", "cache misses"),
                f"~{dollars(missed)} more than hits" if missed else "",
            ),
            *section("By layer", rows.layers()),
        ],
    )


class _CostRows:
    """Each section splits the same total in another way. Without prices, they rank by tokens sent."""

    def __init__(self, cost: SessionCost, cwd: str) -> None:
        self._cost, self._cwd = cost, cwd

    def paid_for(self) -> list[Row]:
        total = self._cost.total
        parts = (
            (
                "reading the cache",
                total.read,
                _READ_HUE,
                "Context that was sent before, at about a tenth of the price.",
            ),
            ("writing new input", total.write, _WRITE_HUE, "New text, and all that a cache miss had to send again."),
            ("output", total.output, _OUTPUT_HUE, "What the model wrote: replies, tool calls and thinking."),
        )
        return [self._part(*part) for part in parts] if total.cost else []

    def _part(self, name: str, amount: float, hue: str, meaning: str) -> Row:
        def draw(width: int) -> Line:
            figures = self._figures(dollars(amount), amount, "", width)
            return ranked_line([("█ ", hue), (name, "")], amount / self._cost.total.cost, hue, figures, width)

        note = "These are the provider's list prices; a subscription is billed otherwise."
        return Row(draw, name, name, [[(f"{dollars(amount)}. ", "bold"), (meaning, "")], [(note, "muted")]])

    def unpriced(self) -> list[Row]:
        count = self._cost.unpriced_calls
        return [text_row([(f"Not priced: {plural(count, 'call')} to a model with no list price.", "warn")])] * bool(
            count
        )

    def layers(self) -> list[Row]:
        members: dict[Layer, list[tuple[Source, Spend]]] = defaultdict(list)
        for source, spend in self._cost.sources.items():
            members[source.layer].append((source, spend))
        totals = {layer: _sum(spend for _, spend in pairs) for layer, pairs in members.items()}
        ranked = sorted(totals, key=lambda layer: -self._weight(totals[layer]))
        return [self._layer(layer, totals[layer], members[layer]) for layer in ranked]

    def _layer(self, layer: Layer, spend: Spend, members: Sequence[tuple[Source, Spend]]) -> Row:
        label = [LAYER_LOOK[layer], (f" {layer_name(layer)}", "")]
        return Row(
            lambda width: self._line(label, spend, layer_hue(layer), width, opens=True),
            f"layer:{layer}",
            layer_name(layer),
            _split(spend),
            children=lambda: self.sources(members),
        )

    def sources(self, spends: Iterable[tuple[Source, Spend]]) -> list[Row]:
        return [self._source(source, spend) for source, spend in spends]

    def _source(self, source: Source, spend: Spend) -> Row:
        def draw(width: int) -> Line:
            label = [LAYER_LOOK[source.layer], (" ", ""), *source_label(source, self._cwd, min(width // 2 - 2, 54))]
            return self._line(label, spend, layer_hue(source.layer), width)

        return Row(draw, key_of(source), name_of(source, self._cwd), _split(spend))

    def prompts(self) -> list[Row]:
        ranked = sorted(enumerate(self._cost.prompts), key=lambda pair: -self._weight(pair[1].spend))
        return [self._prompt(number, turn) for number, turn in ranked if turn.calls]

    def _prompt(self, number: int, turn: PromptCost) -> Row:
        label = [("▸ ", "ok"), (prompt_title(turn), "")]
        return Row(
            lambda width: self._line(label, turn.spend, "ok", width, is_split=False),
            f"prompt:{number}",
            f"The prompt of call {turn.call:,}",
            prompt_facts(turn),
            [turn.prompt] if turn.prompt else [],
            target=prompt_place(turn),
            call=turn.call,
        )

    def subagents(self) -> list[Row]:
        ranked = sorted(self._cost.subagents, key=lambda subagent: -self._weight(subagent.spend))
        return [self._subagent(number, one.title, one.calls, one.spend) for number, one in enumerate(ranked)]

    def _subagent(self, number: int, title: str, calls: int, spend: Spend) -> Row:
        label = [("  ", ""), (one_line(title), "")]
        about = [[(f"{plural(calls, 'call')} in a context of its own. Its prompt's cost includes them.", "")]]
        return Row(
            lambda width: self._line(label, spend, "violet", width, is_split=False),
            f"subagent:{number}",
            one_line(title),
            about,
        )

    def misses(self) -> list[Row]:
        return [_miss(miss) for miss in sorted(self._cost.misses, key=lambda miss: (-(miss.cost or 0), -miss.tokens))]

    def _weight(self, spend: Spend) -> float:
        return spend.cost if self._cost.total.cost else spend.carried_tokens

    def _line(
        self, label: Line, spend: Spend, hue: str, width: int, opens: bool = False, is_split: bool = True
    ) -> Line:
        sent = f"{'~' * is_split}{short(spend.carried_tokens)}"
        amount = f"{'~' * is_split}{dollars(spend.cost)}" if self._cost.total.cost else sent
        figures = self._figures(amount, self._weight(spend), f"{sent} sent" * bool(self._cost.total.cost), width, opens)
        return ranked_line(label, self._weight(spend) / (self._weight(self._cost.total) or 1), hue, figures, width)

    def _figures(self, amount: str, weight: float, sent: str, width: int, opens: bool = False) -> Line:
        return [
            (f"{sent:>13}" if width >= _WIDTH_FOR_TOKENS else "", "muted"),
            (f"{amount:>10}", ""),
            (f"{percent(weight, self._weight(self._cost.total)):>5}", "muted"),
            (" ›" if opens else "  ", "faint"),
        ]


def _miss(miss: MissCost) -> Row:
    price, cause = "" if miss.cost is None else f"~{dollars(miss.cost)}", one_line(miss.cause)
    label = [("× ", "warn"), (f"call {miss.call:,}  ", "muted"), (cause, "")]
    figures = [(f"{short(miss.tokens):>7}", "muted"), (f"{price:>10}{'':7}", "")]
    extra = f", for {price} more than reading them" if price else ""
    about = [[(f"{miss.tokens:,} cached tokens were sent again{extra}.", "bold")], [("Cause: ", "muted"), (cause, "")]]
    title = f"The cache miss of call {miss.call:,}"
    return Row(
        lambda width: spread(label, figures, width),
        f"miss:{miss.call}",
        title,
        about,
        target=Place(call=miss.call),
        call=miss.call,
    )


def _split(spend: Spend) -> list[Line]:
    sent = [(f"~{short(spend.carried_tokens)} tokens sent in all. ", "bold"), (_CARRYING, "muted")]
    parts = f": {dollars(spend.read)} cache reads, {dollars(spend.write)} new input, {dollars(spend.output)} output."
    return [[(f"~{dollars(spend.cost)}", "bold"), (parts, "")], sent] if spend.cost else [sent]


def _across_layers(sources: Mapping[Source, Spend]) -> list[tuple[Source, Spend]]:
    """A file's calls and results, say, as one source, under the layer that cost the most."""
    groups: dict[str, list[Source]] = defaultdict(list)
    for source in sources:
        groups[key_of(source)].append(source)
    merged = [(group[0], _sum(sources[source] for source in group)) for group in groups.values()]
    return sorted(merged, key=lambda pair: (-pair[1].cost, -pair[1].carried_tokens))


def _sum(spends: Iterable[Spend]) -> Spend:
    total = Spend()
    for spend in spends:
        total.add(spend)
    return total
