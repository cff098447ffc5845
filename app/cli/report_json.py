"""What `ctxvet report --json` prints."""

from ctxvet.ledger.attribution import apportion
from ctxvet.ledger.duplicates import duplicates
from ctxvet.ledger.entries import Entry, result_breakdown
from ctxvet.ledger.expenses import Account, Expense
from ctxvet.ledger.sources import Source, by_source
from ctxvet.ledger.spending import Spend
from ctxvet.session.items import Kind
from ctxvet.workflow.explain.cost import MissCost, SessionCost
from ctxvet.workflow.explain.findings import Finding, Verdict
from ctxvet.workflow.sessions.open_session import Snapshot

Facts = dict[str, object]


def report_facts(snapshot: Snapshot, verdict: Verdict, miss: MissCost | None, cost: SessionCost | None) -> Facts:
    session, ledger, thresholds = snapshot.session, snapshot.ledger, snapshot.thresholds
    facts: Facts = {
        "session_id": session.id,
        "agent": session.agent,
        "title": session.title,
        "model": session.model,
        "client_version": session.client_version,
        "call": snapshot.call,
        "context_tokens": ledger.total,
        "context_basis": _basis(ledger.measured),
        "last_request_tokens": ledger.last_request,
        "window": thresholds.window,
        "window_source": thresholds.source,
        "model_window": thresholds.model_window,
        "thresholds": {"effective": thresholds.effective, "auto_compact": None} | thresholds.by_name(),
        "thresholds_note": thresholds.note,
        "state": snapshot.state,
        "tokens_left": snapshot.tokens_left,
        "calls_left": snapshot.calls_left,
        "layers": {layer.value: tokens for layer, tokens in ledger.layers.items()},
        "sources": _sources(snapshot, cost),
        "tool_results": result_breakdown(ledger.entries),
        "items": [_item(entry) for entry in ledger.entries],
        "duplicates": [[entry.item.id for entry in found.entries] for found in duplicates(ledger.entries)],
        "advice": [_advice(finding) for finding in verdict.findings],
        "cache_miss": _miss(miss),
        "problems": [str(problem) for problem in session.problems],
    }
    return facts | {"history": _history(cost, verdict)} if cost else facts


def _advice(finding: Finding) -> Facts:
    return {
        "signal": finding.kind,
        "cause": finding.title,
        "detail": finding.detail,
        "remedy": f"{finding.fix} {finding.paste}",
        "paste": finding.paste,
        "action": finding.action,
        "item": finding.item,
        "tokens": finding.total.tokens,
        "cost_usd": finding.total.cost,
        "source": finding.source,
    }


def _miss(miss: MissCost | None) -> Facts | None:
    if miss is None:
        return None
    return {"tokens": miss.tokens, "cause": miss.cause, "recorded": miss.recorded, "cost_usd": miss.cost}


def _basis(measured: bool) -> str:
    return "measured" if measured else "estimated"


def _item(entry: Entry) -> Facts:
    item = entry.item
    facts: Facts = {
        "id": item.id,
        "kind": item.kind,
        "layer": item.layer,
        "tokens": entry.tokens,
        "basis": _basis(entry.measured),
        "why": entry.basis,
        "round": entry.round,
        "label": item.label,
        "title": item.title,
    }
    return facts | {"tool_use_id": item.tool_use_id} if item.kind in (Kind.TOOL_USE, Kind.TOOL_RESULT) else facts


def _sources(snapshot: Snapshot, cost: SessionCost | None) -> list[Facts]:
    """With the history, a source that has left the context is listed too, at 0 tokens."""
    held = {total.source: total.tokens for total in by_source(snapshot.ledger)}
    if cost is None:
        return [_source(source, tokens) for source, tokens in held.items()]
    weights = [spend.carried_tokens for spend in cost.sources.values()]
    carried = dict(zip(cost.sources, apportion(round(cost.total.carried_tokens), weights), strict=True))
    return [
        _source(source, held.get(source, 0))
        | {"carried_tokens": carried.get(source, 0), "cost_usd": cost.sources[source].cost if source in carried else 0}
        for source in held | carried
    ]


def _source(source: Source, tokens: int) -> Facts:
    return {"layer": source.layer, "kind": source.kind, "name": source.name, "tokens": tokens}


def _history(cost: SessionCost, verdict: Verdict) -> Facts:
    compactions = [
        {"call": before, "trigger": found.trigger, "before_tokens": found.before_tokens, "time": found.time}
        for before, found in cost.history.compactions
    ]
    prompts = [
        {"title": one.prompt.title if one.prompt else "", "call": one.call, "calls": one.calls, "tokens": one.tokens}
        | _dollars(one.spend)
        for one in cost.prompts
    ]
    subagents = [{"title": one.title, "calls": one.calls} | _dollars(one.spend) for one in cost.subagents]
    lists: Facts = {"calls": _calls(cost), "compactions": compactions, "prompts": prompts, "subagents": subagents}
    foldable = cost.expenses.get(Account.LONG_CONTEXT, {}).get("", Expense())
    return lists | _dollars(cost.total) | {"could_save_usd": float(foldable.cost), "saved_usd": verdict.saved}


def _calls(cost: SessionCost) -> list[Facts]:
    misses = {miss.call: _miss(miss) for miss in cost.misses}
    return [
        {
            "call": number,
            "time": call.time,
            "model": call.model,
            "input_tokens": call.input,
            "cache_read_tokens": call.cache_read,
            "cache_write_tokens": call.cache_write,
            "output_tokens": call.output,
            "output_final": call.final,
            "cache_miss": misses.get(number),
            "cost_usd": dollars,
        }
        for number, (call, dollars) in enumerate(zip(cost.history.calls, cost.call_costs, strict=True), 1)
    ]


def _dollars(spend: Spend) -> Facts:
    amounts = {"cost_usd": spend.cost, "read_usd": spend.read, "write_usd": spend.write, "output_usd": spend.output}
    return {key: float(amount) for key, amount in amounts.items()}
