"""The pane beside the messages: layers, advice, what compacting would free, and the call's figures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ctxvet.ledger.advice import Advice
from ctxvet.ledger.entries import Ledger
from ctxvet.ledger.sources import SourceTotal
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Call
from ctxvet.session.items import Layer
from ctxvet.text import one_line, plural, short
from ctxvet.views.overview import LAYER_LOOK, dollars, layer_hue, layer_name, share_row, state_name
from ctxvet.widgets.lines import Line, spread, wrap

from .outline import Action, Place, Row, View, heading, section, text_row
from .sources import LAYER_MEANINGS, Insights, advice_key, advice_row, name_of, place_of, shortest_name

if TYPE_CHECKING:
    from ctxvet.ledger.cache import Prices
    from ctxvet.workflow.compact.propose import Preview
    from ctxvet.workflow.explain.cost import MissCost, SessionCost

_WIDTH_FOR_FIXES = 40
_THRESHOLD_MEANINGS = {
    "soft": "From here on, ctxvet advises a checkpoint at the next good moment.",
    "warning": "The client warns that it will compact soon.",
    "error": "The client's last warning.",
    "auto_compact": "The client has a model summarise the conversation, and drops the original.",
    "blocking": "The client refuses to send more.",
}


def figure_row(label: str, value: str, about: str = "", tone: str = "") -> Row:
    """With `about`, the cursor stops on it."""
    return Row(
        lambda width: spread([(label, "muted")], [(value, tone)], width),
        label if about else "",
        label,
        [[(f"{value}. ", "bold"), (about, "")]],
    )


def wrapped_rows(line: Line, width: int) -> list[Row]:
    return [text_row(row) for row in wrap(line, width)]


def layer_rows(ledger: Ledger) -> list[Row]:
    ranked = sorted(ledger.layers.items(), key=lambda pair: -pair[1])
    return [_layer_row(layer, size, ledger.total, ranked[0][1]) for layer, size in ranked]


def _layer_row(layer: Layer, size: int, whole: int, largest: int) -> Row:
    name, about = layer_name(layer), [[(f"~{size:,} tokens. ", "bold"), (LAYER_MEANINGS[layer], "")]]
    return Row(
        lambda width: share_row(LAYER_LOOK[layer], name, size, whole, largest, width),
        layer.value,
        name,
        about,
        target=layer,
    )


def advice_rows(found: Sequence[Advice], width: int) -> list[Row]:
    """A narrow pane has the causes. The fix is in the detail, as soon as the cursor is on one."""
    rows = []
    for advice in found:
        line = [(one_line(advice.cause), "")]
        if width >= _WIDTH_FOR_FIXES or len(advice.remedy) < width * 2 // 3:
            line += [(": ", ""), (one_line(advice.remedy), "warn")]
        first, *rest = wrap(line, width - 2)
        rows.append(advice_row(advice, text_row([("› ", "warn"), *first]).draw))
        rows += [text_row([("  ", ""), *row]) for row in rest]
    return rows


def more_advice_rows(rest: Sequence[Advice]) -> list[Row]:
    if not rest:
        return []
    about = [[("› ", "warn"), (one_line(advice.cause), "")] for advice in rest]
    place = Place(view=View.SOURCES, row=advice_key(rest[0]))
    return [Row(lambda width: [(f"  {len(rest)} more ›", "accent")], "advice", "More advice", about, target=place)]


def freeing_rows(would_free: Mapping[str, int]) -> list[Row]:
    return section("Would free", [_freeing_row(way, tokens) for way, tokens in would_free.items()])


def _freeing_row(way: str, tokens: int) -> Row:
    from ctxvet.compaction.strategies.registry import STRATEGIES

    name, meaning = STRATEGIES[way].title, STRATEGIES[way].meaning
    action = {"clear": "micro", "fold": "deep"}.get(way, way)
    row = figure_row(
        name,
        f"~{short(max(tokens, 0))}",
        f"{meaning} These figures do not add up: each is one way.",
        "ok" if tokens > 0 else "muted",
    )
    return replace(row, target=Action(action))


def source_rows(insights: Insights, cwd: str, count: int) -> list[Row]:
    largest = insights.largest_named(count)
    return [_source_row(total, insights.total, largest[0].tokens, cwd) for total in largest]


def _source_row(total: SourceTotal, whole: int, largest: int, cwd: str) -> Row:
    source, look = total.source, ("·", layer_hue(total.source.layer))
    about = f", in {plural(len(total.entries), 'message')}. A tool's calls and results count together here."
    return Row(
        lambda width: share_row(look, shortest_name(source, cwd), total.tokens, whole, largest, width),
        f"source:{source}",
        name_of(source, cwd),
        [[(f"~{total.tokens:,} tokens", "bold"), (about, "")]],
        target=place_of(source),
    )


def call_rows(number: int, call: Call, miss: "MissCost | None", cost: "SessionCost | None", width: int) -> list[Row]:
    """The recorded usage of one call."""
    sent = "All that this call sent. The gauge is the next request, which adds the reply and what has come since."
    rows = wrapped_rows([(f"× missed {short(miss.tokens)}: {one_line(miss.cause)}", "warn")], width) if miss else []
    rows += [
        figure_row("sent", f"{call.input:,}", sent),
        figure_row("  cache read", f"{call.cache_read:,}"),
        figure_row("  cache write", f"{call.cache_write:,}"),
        figure_row("  uncached", f"{call.uncached:,}"),
        figure_row("output", f"{call.output:,}" if call.final else f"at least {call.output:,}"),
    ]
    if cost and number <= len(cost.call_costs) and (amount := cost.call_costs[number - 1]) is not None:
        row = figure_row("at list prices", f"${amount:.3f}", "This call alone. The title bar has the whole session's.")
        rows.append(replace(row, target=Place(view=View.COST)))
    return section(f"Call {number:,}", rows)


def cost_row(cost: "SessionCost") -> Row:
    total = cost.total
    text = f" at list prices, {total.read / total.cost:.0%} of it for cache reads"
    line = [(dollars(total.cost), "bold"), (text, "muted")]
    return Row(lambda width: line, "cost", "Cost", [line], target=Place(view=View.COST))


def window_rows(thresholds: Thresholds, width: int) -> list[Row]:
    lines = thresholds.by_name().items()
    rows = [figure_row(state_name(name), f"{at:,}", _THRESHOLD_MEANINGS.get(name, "")) for name, at in lines]
    source = wrapped_rows([(f"From {thresholds.source}. {thresholds.note}", "muted")], width)
    return [heading("Window"), *rows, *source]


def preview_rows(preview: "Preview", prices: "Prices | None", width: int) -> list[Row]:
    from ctxvet.views.savings import totals

    first, *rest = wrapped_rows([(str(preview.selector), "bold")], width)
    about = [[("The rule that selects what to clear. Choose another with enter.", "")]]
    rows = [replace(first, key="rule", title="Rule", about=about, target=Action("rule")), *rest]
    rows += [figure_row(*pair) for pair in totals(preview.result, preview.savings(prices))]
    warnings = [row for risk in risks(preview) for row in wrapped_rows([(risk, "warn")], width)]
    return rows + section("Risky clears", warnings)


def risks(preview: "Preview") -> list[str]:
    from ctxvet.views.savings import FLAGS

    flags = [flag for item in preview.cleared if (flag := preview.flags.get(item.id)) and flag.risky]
    return [f"! {plural(flags.count(flag), 'result')}: {FLAGS[flag]}" for flag in dict.fromkeys(flags)]
