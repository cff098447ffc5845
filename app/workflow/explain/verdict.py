"""The verdict on one session: what it cost, what its folds saved, and what to do."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf
from pathlib import Path

from msgspec.structs import replace

from ctxvet.compaction import timing
from ctxvet.compaction.strategies.registry import FOLD, RULES
from ctxvet.ledger.expenses import Account, Example, bookings_in
from ctxvet.ledger.sources import Source, source_of
from ctxvet.session.context import Call, History, Session, moment
from ctxvet.session.items import Kind
from ctxvet.store.events import EventLog
from ctxvet.store.prices import prices_of
from ctxvet.text import short
from ctxvet.workflow.compact.propose import preview
from ctxvet.workflow.index.growth import is_long
from ctxvet.workflow.sessions.open_session import OpenSession

from .cost import CostMeter, SessionCost, live_cost
from .findings import Finding, FindingKind, SessionName, Total, Verdict, command_for, findings_in

_SOON = 10  # calls


def verdict_of(
    opened: OpenSession, cost: SessionCost | None = None, name_of: Callable[[Source], str] | None = None
) -> Verdict:
    """Without `cost`, a long session is judged since its last compaction, so that no old context is read.

    `name_of` stands in for the names from the transcript.
    """
    session = opened.snapshot.session
    is_partial = cost is None and session.compaction is not None and is_long(opened)
    cost = cost or (live_cost(opened) if is_partial else CostMeter(opened).measure())
    name = SessionName(opened.ref, session.id, session.title, session.cwd)
    called = session.id if opened.is_own else str(opened.ref)
    if name_of:
        called = "SESSION"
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
        if now and now.action == "fold" and finding.kind is FindingKind.LONG_CONTEXTS and finding.total.cost > 0:
            found[index] = replace(finding, fix=now.fix, paste=now.paste, action=now.action)
            return found
    return [*found, now] if now else found


def saved_by_folds(opened: OpenSession, live: Session, history: History, since: float = 0, until: float = inf) -> float:
    """Returns the dollars that the folds of this session saved on its calls of that period, as an estimate."""
    if not (live.origin or history.compactions):
        return 0

    def saved_before(end: float) -> float:
        calls = [call for call in history.calls if moment(call.time) < end]
        return sum(saved_by_each_fold(opened, live, calls).values())

    return saved_before(until) - saved_before(since)


def saved_by_each_fold(opened: OpenSession, live: Session, calls: Sequence[Call]) -> dict[str, float]:
    """Returns the dollars that each fold of this session saved on these calls, by the id of its event."""
    folder = opened.workspace.events.folder
    folds = folder.is_dir() and _made_folds(opened.workspace.data, folder.stat().st_mtime_ns).get(live.id)
    if not folds:
        return {}
    dollars = timing.saved(list(folds.values()), calls, prices_of, opened.thresholds(live).auto_compact)
    return dict(zip(folds, dollars, strict=True))


@lru_cache(maxsize=1)
def _made_folds(data: Path, modified: int) -> dict[str, dict[str, timing.MadeFold]]:
    """Returns the folds by the id of the session that they reached. `modified` only renews the cache."""
    events, _ = EventLog(data).read()
    taken_back = {event.about for event in events}
    folds: dict[str, dict[str, timing.MadeFold]] = defaultdict(dict)
    for event in events:
        is_in_force = event.route == "file" or event.event_id not in taken_back
        if event.strategy == FOLD.key and not event.about and is_in_force:
            freed = event.before_tokens - event.after_tokens
            folds[event.target_id][event.event_id] = timing.MadeFold(moment(event.time), freed)
    return folds
