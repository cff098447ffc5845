"""`ctxvet report`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from ctxvet.ledger.advice import Advice, advise, duplicates
from ctxvet.ledger.entries import Entry, result_breakdown
from ctxvet.text import one_line, plural, short
from ctxvet.workflow.explain.usage import Usage, usage_of
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.sessions.open_session import Snapshot
from ctxvet.workflow.workspace import Workspace

from .options import json_option, model_option, session_argument, window_option
from .output import page_width, print_json, print_lines

if TYPE_CHECKING:
    from ctxvet.widgets.lines import Line

_LARGEST, _MOST_LISTED = 12, 8


@click.command("report")
@session_argument
@click.option("--at", type=click.IntRange(1), metavar="CALL", help="The request of this call, counted from 1.")
@click.option("--history", "with_history", is_flag=True, help="Add every call, with cache use and cost.")
@click.option("--all", "every_item", is_flag=True, help="List every item in order, not only the largest.")
@window_option
@model_option
@json_option
def report_command(
    session: str,
    at: int | None,
    with_history: bool,
    every_item: bool,
    window: int | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Print the ledger: what fills the context, and how far it is from each line."""
    workspace = Workspace.load(window, model)
    opened = open_session(workspace, session)
    snapshot = opened.at(at) if at else opened.snapshot
    usage = usage_of(opened.history()) if with_history else None
    advice = advise(snapshot.ledger, snapshot.thresholds, workspace.settings.micro)
    if as_json:
        print_json(
            {"path": str(opened.path)} | _facts(snapshot, advice) | ({"history": _history(usage)} if usage else {})
        )
    elif not snapshot.entries and not snapshot.session.problems:
        click.echo(f"{one_line(str(opened.path), 1000)}: holds no messages yet (0 tokens)")
    else:
        print_lines([*_page(snapshot, advice, every_item), *(_history_page(snapshot, usage) if usage else ())])


def _facts(snapshot: Snapshot, advice: list[Advice]) -> dict[str, object]:
    session, ledger, lines = snapshot.session, snapshot.ledger, snapshot.thresholds
    return {
        "session_id": session.id,
        "title": session.title,
        "model": session.model,
        "client_version": session.client_version,
        "call": snapshot.call,
        "context_tokens": ledger.total,
        "context_basis": _basis(ledger.measured),
        "last_request_tokens": ledger.last_request,
        "window": lines.window,
        "window_source": lines.source,
        "model_window": lines.model_window,
        "thresholds": {"effective": lines.effective, "auto_compact": None} | lines.by_name(),
        "thresholds_note": lines.note,
        "state": snapshot.state,
        "tokens_left": snapshot.tokens_left,
        "calls_left": snapshot.calls_left,
        "layers": {layer.value: tokens for layer, tokens in ledger.layers.items()},
        "tool_results": result_breakdown(ledger.entries),
        "items": [_item(entry) for entry in ledger.entries],
        "duplicates": [[entry.item.id for entry in found.entries] for found in duplicates(ledger.entries)],
        "advice": advice,
        "problems": [str(problem) for problem in session.problems],
    }


def _basis(measured: bool) -> str:
    return "measured" if measured else "estimated"


def _item(entry: Entry) -> dict[str, object]:
    item = entry.item
    return {
        "id": item.id,
        "kind": item.kind,
        "layer": item.layer,
        "tokens": entry.tokens,
        "basis": _basis(entry.measured),
        "why": entry.basis,
        "round": entry.round,
        "label": item.label,
        "title": item.title,
    } | ({"tool_use_id": item.tool_use_id} if item.tool_use_id else {})


def _history(usage: Usage) -> dict[str, object]:
    calls = [
        {
            "call": index + 1,
            "time": call.time,
            "model": call.model,
            "input_tokens": call.input,
            "cache_read_tokens": call.cache_read,
            "cache_write_tokens": call.cache_write,
            "output_tokens": call.output,
            "output_final": call.final,
            "cache_miss": usage.misses.get(index),
            "cost_usd": cost,
        }
        for index, (call, cost) in enumerate(zip(usage.history.calls, usage.costs, strict=True))
    ]
    compactions = [
        {"call": before, "trigger": found.trigger, "before_tokens": found.before_tokens, "time": found.time}
        for before, found in usage.history.compactions
    ]
    return {"calls": calls, "compactions": compactions, "cost_usd": usage.cost}


def _heading(text: str) -> "list[Line]":
    return [[], [(text, "bold accent")]]


def _page(snapshot: Snapshot, advice: list[Advice], every_item: bool) -> "Iterator[Line]":
    from ctxvet.session.items import Layer
    from ctxvet.views import overview
    from ctxvet.views.items import item_row, title_of, tool_name

    ledger, lines, width, cwd = snapshot.ledger, snapshot.thresholds, page_width(), snapshot.session.cwd
    yield overview.identity(snapshot) + ([(f" · the request of call {snapshot.call}", "warn")] if snapshot.call else [])
    yield overview.headline(snapshot, 0)
    yield from overview.gauge(ledger.layers, lines, width)
    yield [
        (
            f"Window: {lines.source}. Last recorded request: {ledger.last_request:,}. ~ marks an estimate.",
            "muted",
        )
    ]
    yield from [[(lines.note, "muted")]] if lines.note else []
    yield from _heading("Layers")
    top = max(ledger.layers.values(), default=1)
    for layer, tokens in sorted(ledger.layers.items(), key=lambda pair: -pair[1]):
        yield overview.share_row(overview.LAYER_LOOK[layer], layer.caption, tokens, ledger.total, top, 60)
        tools = result_breakdown(ledger.entries)["tool"] if layer is Layer.TOOL_RESULTS else {}
        for tool, size in list(tools.items())[:4]:
            yield overview.share_row((" ", "teal"), f"  {tool_name(tool)}", size, ledger.total, top, 60)
    largest = sorted(ledger.entries, key=lambda entry: -entry.tokens)[:_LARGEST]
    yield from _heading("Items" if every_item else f"Largest of {plural(len(ledger.entries), 'item')}")
    for entry in ledger.entries if every_item else largest:
        yield item_row(entry, width, largest[0].tokens, cwd)
    repeated = duplicates(ledger.entries)[:4]
    yield from _heading("Duplicates") if repeated else []
    for found in repeated:
        item = found.entries[-1].item
        yield [
            (f"{len(found.entries)}× {item.label} {title_of(item, cwd)[:70]}", ""),
            (f"  ~{short(found.repeated_tokens)} repeated", "muted"),
        ]
    yield from _heading("Advice") if advice else []
    yield from ([(f"{tip.cause}: ", ""), (tip.remedy, "bold")] for tip in advice)
    yield from _heading("Problems") if snapshot.session.problems else []
    yield from ([(one_line(str(problem)), "warn")] for problem in snapshot.session.problems)


def _history_page(snapshot: Snapshot, usage: Usage) -> "Iterator[Line]":
    from ctxvet.views.overview import timeline
    from ctxvet.widgets.chart import draw_chart

    calls, compactions = usage.history.calls, usage.history.compactions
    counts = f"{plural(len(calls), 'call')}, {plural(len(compactions), 'compaction')} (▼)"
    yield from _heading(f"History: {counts}, {len(usage.misses):,} missed the cache (×)")
    if not calls:
        return
    yield from draw_chart(timeline(usage.history, usage.misses, snapshot.thresholds, None), page_width(), 7)
    sums = [
        sum(getattr(call, field) for call in calls) for field in ("uncached", "cache_read", "cache_write", "output")
    ]
    yield [("{:,} uncached, {:,} read from the cache, {:,} written to it, {:,} output".format(*sums), "")]
    unpriced = (
        f", without {plural(count, 'call')} to models with no price" if (count := usage.costs.count(None)) else ""
    )
    yield [(f"Peak {max(call.input for call in calls):,}. ~${usage.cost:,.2f} at list prices{unpriced}.", "")]
    for before, found in compactions[-_MOST_LISTED:]:
        yield [
            ("▼ ", "pink"),
            (
                f"after call {before:,}: {one_line(found.trigger, 20)} compaction at {found.before_tokens:,}",
                "",
            ),
        ]
    for index, miss in list(usage.misses.items())[-_MOST_LISTED:]:
        yield [("× ", "warn"), (f"call {index + 1:,} missed {miss.tokens:,}: {miss.cause}", "")]
