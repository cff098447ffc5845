"""`ctxvet micro`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from ctxvet.compaction.plan import Fate
from ctxvet.compaction.strategies import api_editing, clear, fold, registry
from ctxvet.compaction.strategies.strategy import Selector
from ctxvet.ledger.entries import Basis, Entry, by_layer
from ctxvet.session.items import Kind
from ctxvet.settings import Settings
from ctxvet.store.prices import prices_for
from ctxvet.text import one_line
from ctxvet.views.items import item_row
from ctxvet.views.overview import gauge
from ctxvet.views.savings import size_change, totals, verdict_note
from ctxvet.widgets.lines import Line
from ctxvet.workflow.compact.deliver import not_carried
from ctxvet.workflow.compact.propose import Preview, preview
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.workspace import Workspace

from .options import json_option, model_option, out_option, session_argument, window_option
from .output import outcome_facts, page_width, print_json, print_lines, print_outcome, say, unchanged_facts

_COUNT = click.IntRange(0)
_RULES = {
    "keep": clear.LAST,
    "rounds": clear.ROUNDS,
    "idle": clear.IDLE,
    "budget": clear.BUDGET,
    "over": clear.OVERSIZED,
    "clear_tool_uses": api_editing.TOOL_USES,
    "clear_thinking": api_editing.THINKING,
}


@click.command("micro")
@session_argument
@click.option("--deep", is_flag=True, help="Fold. With --rounds N, exactly the last N rounds stay whole.")
@click.option("--keep", type=_COUNT, metavar="N", help="Clear all but the last N results (the default rule, N=5).")
@click.option("--rounds", type=_COUNT, metavar="N", help="Clear results older than N API rounds.")
@click.option("--idle", type=_COUNT, metavar="MINUTES", help="Clear results from before an idle gap this long.")
@click.option("--budget", type=_COUNT, metavar="TOKENS", help="Clear the oldest results beyond this budget.")
@click.option("--over", type=_COUNT, metavar="TOKENS", help="Clear any result larger than this.")
@click.option("--clear-tool-uses", type=_COUNT, metavar="KEEP", help="Preview the API's rule of that name.")
@click.option("--clear-thinking", type=click.IntRange(1), metavar="TURNS", help="Preview the API's rule of that name.")
@click.option("--at", type=click.IntRange(1), metavar="CALL", help="Preview at a past call.")
@click.option("--approve", is_flag=True, help="Apply it, through the gate or as a new session.")
@out_option
@window_option
@model_option
@json_option
def micro_command(
    session: str,
    deep: bool,
    at: int | None,
    approve: bool,
    out: Path | None,
    window: int | None,
    model: str | None,
    as_json: bool,
    **numbers: int | None,
) -> None:
    """Preview a fold (--deep) or a clear. Nothing changes without --approve.

    A fold puts one line in place of each old tool call and its result. A clear replaces only results.
    """
    if at and approve:
        raise click.UsageError("a past call can only be previewed")
    workspace = Workspace.load(window, model, out)
    selector = _selector(deep, numbers, workspace.settings)
    opened = open_session(workspace, session, to_change=approve)
    shown = preview(opened, opened.at(at) if at else opened.snapshot, selector)
    exported = _api_request(shown, workspace.settings)
    for problem in shown.snapshot.session.problems:
        say(f"ctxvet: {one_line(str(problem))}")
    left_behind = not_carried(opened, by_checkpoint=False) if shown.result.changed and not at else []
    for sentence in left_behind:
        say(f"ctxvet: {sentence}")
    outcome = None
    if approve and shown.result.changed:
        from ctxvet.workflow.compact.approve import approve_plan  # which a preview need not wait 30 ms for

        outcome = approve_plan(opened, shown.plan)
    if as_json:
        facts = _facts(shown) | {"context_management": exported, "not_carried": left_behind}
        if approve:
            facts |= outcome_facts(outcome) if outcome else unchanged_facts(opened)
        print_json(facts)
    elif outcome:
        print_outcome(outcome)
    else:
        print_lines(_page(shown))
        if exported:
            print_json({"context_management": exported})
    if not outcome and (approve or not as_json):
        say("Nothing was changed." + (" Add --approve to apply this." if shown.result.changed and not at else ""))


def _selector(deep: bool, numbers: dict[str, int | None], settings: Settings) -> Selector:
    rules, default = ({"rounds": fold.ROUNDS}, fold.WORKING_SET) if deep else (_RULES, clear.LAST)
    given = {name: number for name, number in numbers.items() if number is not None}
    if not given:
        return default.default(settings)
    name, number = given.popitem()
    if given or name not in rules:
        raise click.UsageError("give one rule at a time")
    return Selector(rules[name], number)


def _api_request(shown: Preview, settings: Settings) -> dict[str, object] | None:
    if shown.strategy is not registry.API_EDITING:
        return None
    return api_editing.context_management(shown.selector, settings.editing)


def _facts(shown: Preview) -> dict[str, object]:
    cleared = {item.id for item in shown.cleared}
    results = [
        {
            "tool_use_id": entry.item.tool_use_id,
            "tool": entry.item.tool.name,
            "tokens": entry.tokens,
            "cleared": entry.item.id in cleared,
            "reason": shown.reasons.get(entry.item.id),
            "flag": shown.flags.get(entry.item.id),
            "line": shown.result.lines.get(entry.item.id),
        }
        for entry in shown.snapshot.entries
        if entry.item.kind is Kind.TOOL_RESULT
    ]
    return {
        "rule": str(shown.selector),
        "cleared": [item.tool_use_id for item in shown.cleared],
        "before_tokens": shown.result.before,
        "after_tokens": shown.result.after,
        "after_basis": "estimated",
        "thinking_tokens_dropped": shown.result.thinking,
        "savings": shown.savings(prices_for(shown.snapshot.session.model)),
        "results": results,
    }


def _page(shown: Preview) -> Iterator[Line]:
    snapshot, result, width = shown.snapshot, shown.result, page_width()
    rule = str(shown.selector).capitalize() if shown.strategy is registry.FOLD else f"Clear {shown.selector}"
    yield [(f"{rule}: ", "bold"), *size_change(result, snapshot.ledger.measured)]
    yield from gauge(by_layer(result.entries), snapshot.thresholds, width, result.freed)
    folded = {entry.item.id for entry in result.folded}
    taken = [*_by_call(result.folded), *result.replaced]
    largest = max((entry.tokens for entry in taken), default=0)
    for entry in taken:
        id = entry.item.id
        note = verdict_note(True, shown.reasons.get(id), shown.flags.get(id), id in folded)
        yield item_row(entry, width, largest, snapshot.session.cwd, shown.plan.fates.get(id, Fate.ARCHIVE), note, 17)
    staying = (entry.item for entry in result.entries if entry.item.id not in result.texts)
    kept = Counter(shown.reasons.get(item.id) for item in staying if item.kind is not Kind.TOOL_USE)
    yield from ([(f"{count:>5} kept: {reason}", "muted")] for reason, count in kept.most_common() if reason)
    if result.changed:
        yield []
        for label, value in totals(result, shown.savings(prices_for(snapshot.session.model))):
            yield [(f"{label:<20}", "muted"), (f"{value:>24}", "")]


def _by_call(folded: Sequence[Entry]) -> list[Entry]:
    """Returns one row for each notice, and one for each call with its result."""
    inputs = {entry.item.tool_use_id: entry.tokens for entry in folded if entry.item.kind is Kind.TOOL_USE}
    listed = (entry for entry in folded if entry.item.kind not in (Kind.TOOL_USE, Kind.THINKING, Kind.UNEXPLAINED))
    return [
        replace(entry, tokens=entry.tokens + inputs.get(entry.item.tool_use_id, 0), basis=Basis.SHARE)
        for entry in listed
    ]
