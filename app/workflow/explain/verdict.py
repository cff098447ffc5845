"""The verdict on one session: what it cost, what its folds saved, and what to do."""

from collections import defaultdict
from collections.abc import Callable
from math import inf

from msgspec.structs import replace

from ctxvet.compaction import timing
from ctxvet.compaction.strategies.registry import RULES
from ctxvet.ledger.expenses import Account, Example, bookings_in
from ctxvet.ledger.sources import Source, source_of
from ctxvet.session.context import Call
from ctxvet.session.items import Kind
from ctxvet.store.prices import prices_of
from ctxvet.text import short
from ctxvet.workflow.compact.propose import preview
from ctxvet.workflow.compact.saved import saved_by_folds
from ctxvet.workflow.index.growth import is_long
from ctxvet.workflow.sessions.open_session import OpenSession

from .cost import CostMeter, SessionCost, live_cost
from .findings import Finding, FindingKind, SessionName, Total, Verdict, command_for, findings_in

_SOON = 10  # calls


def verdict_of(
    opened: OpenSession,
    cost: SessionCost | None = None,
    name_of: Callable[[Source], str] | None = None,
    called: str = "",
) -> Verdict:
    """Without `cost`, a long session is judged since its last compaction, so that no old context is read.

    `name_of` stands in for the names from the transcript, and `called` for the session's name in commands.
    """
    session = opened.snapshot.session
    is_partial = cost is None and session.compaction is not None and is_long(opened)
    cost = cost or (live_cost(opened) if is_partial else CostMeter(opened).measure())
    name = SessionName(opened.ref, session.id, session.title, session.cwd)
    called = called or (name.in_shell if opened.is_own else str(opened.ref))
    totals: dict[Account, dict[str, Total]] = defaultdict(lambda: defaultdict(Total))
    for account, key, expense in bookings_in(cost.expenses):
        totals[account][key].add_session(expense, name)
    found = _merged(list(findings_in(totals, name_of)), _room_to_make(opened, called))
    saved = 0 if is_partial else saved_by_folds(opened, session, cost.history)
    verdict = Verdict.of(cost.total.cost, cost.total.carried_tokens, saved, found)
    return replace(verdict, session=called, is_partial=is_partial)


def _room_to_make(opened: OpenSession, called: str) -> Finding | None:
    """Returns what to do to the present context, if it is time for anything."""
    snapshot = opened.snapshot
    size, last = snapshot.ledger.total, snapshot.session.last_call
    if last is None:
        return None
    if size < snapshot.thresholds.soft:
        return _oversized_result(opened, last, called)
    fold = preview(opened, snapshot)
    finding = Finding(
        kind=FindingKind.SOFT_THRESHOLD,
        title=f"A fold pays now: {short(size)} → ~{short(fold.result.after)}",
        detail=f"A fold would leave about {short(fold.result.after)} tokens.",
        fix="Preview a fold, which pays now:",
        paste=command_for("micro --deep", called),
        total=Total(tokens=size),
        action="fold",
    )
    act = timing.weigh(fold.situation(prices_of(last))).act
    if act is not timing.Act.CHECKPOINT:
        return finding if act is timing.Act.FOLD else None
    title = f"At {short(size)} it is time for a checkpoint"
    return replace(
        finding, title=title, fix="Draft a checkpoint:", paste=command_for("draft", called), action="checkpoint"
    )


def _oversized_result(opened: OpenSession, last: Call, called: str) -> Finding | None:
    """Returns the largest result, where clearing those over the budget soon pays."""
    snapshot, settings = opened.snapshot, opened.workspace.settings
    results = (entry for entry in snapshot.entries if entry.item.kind is Kind.TOOL_RESULT)
    largest = max(results, key=lambda entry: entry.tokens, default=None)
    if not largest or largest.tokens <= max(settings.micro.result_budget, snapshot.ledger.total // _SOON):
        return None
    clear = preview(opened, snapshot, RULES["oversized"].default(settings))
    while_warm = replace(clear.situation(prices_of(last)), cold=False)
    if (timing.weigh(while_warm).payback_calls or inf) > _SOON:
        return None
    return Finding(
        kind=FindingKind.OVERSIZED_RESULT,
        title=f"One tool result holds {short(largest.tokens)} tokens",
        detail=f"Clearing it is paid back within {_SOON} calls.",
        fix="Preview the clear:",
        paste=command_for(f"micro --over {settings.micro.result_budget}", called),
        total=Total(tokens=largest.tokens, example=Example(item=largest.item.id)),
        action="clear",
        source=source_of(largest.item),
    )


def _merged(found: list[Finding], now: Finding | None) -> list[Finding]:
    """A fold that pays now is the fix for a long context, so the two are one finding."""
    for index, finding in enumerate(found):
        if now and now.action == "fold" and finding.kind is FindingKind.LONG_CONTEXTS:
            found[index] = replace(finding, fix=now.fix, paste=now.paste, action=now.action)
            return found
    return [*found, now] if now else found
