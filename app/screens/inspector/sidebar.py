"""The pane beside the list: layers, what each way of compacting would free, and advice."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from ctxvet.ledger.advice import Advice
from ctxvet.ledger.entries import Ledger
from ctxvet.session.items import Layer
from ctxvet.text import one_line, short
from ctxvet.views.items import tool_name
from ctxvet.views.overview import LAYER_LOOK, share_row
from ctxvet.widgets.lines import Line, spread, wrap

from .listing import Filter

_LAYERS_WHEN_SHORT = 4


class SideRow(Struct, frozen=True):
    line: Line
    target: Filter | Advice | str | None = None  # what choosing it leads to; a str is an action


class Insights(Struct, frozen=True):
    """What takes a pass over the whole context, and so arrives a moment after the rest."""

    results: dict[str, dict[str, int]]
    advice: list[Advice]


def heading(text: str, width: int) -> SideRow:
    return SideRow([(f"{text} ", "bold muted"), ("─" * max(width - len(text) - 1, 0), "faint")])


def pairs(figures: list[tuple[str, str]], width: int) -> list[SideRow]:
    return [SideRow(spread([(label, "muted")], [(value, "")], width)) for label, value in figures]


def overview_rows(
    ledger: Ledger, insights: Insights | None, would_free: dict[str, int], width: int, height: int
) -> list[SideRow]:
    """What matters most comes first, so that a small terminal shows it without scrolling."""
    ranked = sorted(ledger.layers.items(), key=lambda pair: -pair[1])
    share: Callable[..., Line] = partial(
        share_row, total=ledger.total, largest=ranked[0][1] if ranked else 1, width=width
    )
    layers = [SideRow(share(LAYER_LOOK[layer], layer.caption, size), Filter("layer", layer)) for layer, size in ranked]
    if insights is None:
        return layers
    freeing = [heading("Would free", width)] if would_free else []
    for name, tokens in would_free.items():
        line = spread([(name, "")], [(f"~{short(max(tokens, 0))}", "ok" if tokens > 0 else "muted")], width)
        freeing.append(
            SideRow(line, {"micro-compact": "micro", "checkpoint": "checkpoint"}.get(name, "checkpoint('memory')"))
        )
    advice = [heading("Advice", width)] if insights.advice else []
    for tip in insights.advice:
        lines = wrap([(f"{one_line(tip.cause)}: ", ""), (tip.remedy, "bold warn")], width - 2)
        advice += [SideRow([("  " if number else "› ", "warn"), *line], tip) for number, line in enumerate(lines)]
    shown = max(height - len(freeing) - len(advice), _LAYERS_WHEN_SHORT)
    rows = layers[:shown] + freeing + advice
    rows += [heading("Smaller layers", width), *layers[shown:]] if layers[shown:] else []
    for field, title in (("tool", "Results by tool"), ("mcp_server", "By MCP server"), ("file", "By file")):
        rows += [heading(title, width)] if insights.results[field] else []
        for name, size in list(insights.results[field].items())[:8]:
            caption = one_line(name.rpartition("/")[2] if field == "file" else tool_name(name))
            rows.append(SideRow(share((" ", LAYER_LOOK[Layer.TOOL_RESULTS][1]), caption, size), Filter(field, name)))
    return rows
