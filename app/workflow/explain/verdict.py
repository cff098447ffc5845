"""The verdict on one session: what it cost, what its folds saved, and what to do."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import inf
from pathlib import Path

from msgspec.structs import replace

from ctxvet.compaction import timing
from ctxvet.compaction.strategies.registry import FOLD, RULES
from ctxvet.ledger.sources import Source, source_name, source_of
from ctxvet.session.context import Call, History, Session, moment
from ctxvet.session.items import Kind
from ctxvet.store.events import EventLog
from ctxvet.store.prices import prices_of
from ctxvet.text import one_line, short
from ctxvet.workflow.compact.propose import preview
from ctxvet.workflow.index.growth import is_long
from ctxvet.workflow.sessions.open_session import OpenSession

from .cost import CostMeter, SessionCost, live_cost
from .expenses import Account, Example, Expense, bookings_in
from .findings import Finding, FindingKind, SessionName, Total, Verdict, command_for, findings_in

NameOf = Callable[[Source], str]


def verdict_of(opened: OpenSession, cost: SessionCost | None = None, name_of: NameOf | None = None) -> Verdict:
    """Without `cost`, a long session is judged since its last compaction, so that no old context is read.

    `name_of` stands in for the names from the transcript.
    """
    session = opened.snapshot.session
    is_partial = cost is None and session.compaction is not None and is_long(opened)
    cost = cost or (live_cost(opened) if is_partial else CostMeter(opened).measure())
    name = SessionName(opened.ref, session.id, session.title, session.cwd)
    called = "SESSION" if name_of else session.id if opened.is_own else str(opened.ref)
    totals: dict[Account, dict[str, Total]] = defaultdict(lambda: defaultdict(Total))
    for account, key, expense in bookings_in(cost.expenses):
        totals[account][key].add(expense, name)
    found = _with_timing(opened, list(findings_in(totals, name_of)), called)
    found += _oversized_result(opened, name_of, called)
    saved = 0 if is_partial else saved_by_folds(opened, session, cost.history)
    verdict = Verdict.of(cost.total.cost, cost.total.carried_tokens, saved, found)
    return replace(verdict, session=called, is_partial=is_partial)


def _with_timing(opened: OpenSession, found: list[Finding], called: str) -> list[Finding]:
    """Adds that it is time to make room, where it is. A fold that pays now is the fix for a long context."""
    snapshot = opened.snapshot
    ledger, last = snapshot.ledger, snapshot.session.last_call
    if not last or ledger.total < snapshot.thresholds.soft:
        return found
    after = preview(opened, snapshot).result.after
    is_fold = timing.weigh(timing.situation(ledger, snapshot.thresholds, prices_of(last), after)).act is timing.Act.FOLD
    if not is_fold and ledger.total < snapshot.thresholds.soft_limit:
        return found
    now = Finding(
        kind=FindingKind.SOFT_THRESHOLD,
        title=f"A fold pays now: {short(ledger.total)} → {short(after)}",
        detail=f"A fold would leave about {short(after)} of {short(ledger.total)} tokens.",
        fix="Preview the fold:",
        paste=command_for("micro --deep", called),
        total=Total(tokens=ledger.total),
        action="fold",
    )
    if not is_fold:
        title = f"{short(ledger.total)} is past the soft line, and a fold frees little"
        paste = command_for("draft", called)
        return [*found, replace(now, title=title, fix="Draft a checkpoint:", paste=paste, action="checkpoint")]
    for index, finding in enumerate(found):
        if finding.kind is FindingKind.LONG_CONTEXTS and finding.total.cost > 0:
            found[index] = replace(finding, fix="One pays now. Preview it:", paste=now.paste, action="fold")
            return found
    return [*found, now]


def _oversized_result(opened: OpenSession, name_of: NameOf | None, called: str) -> Iterator[Finding]:
    """Yields the largest result, if it is over its budget and a large share of the context."""
    snapshot, budget = opened.snapshot, opened.workspace.settings.micro.result_budget
    results = (entry for entry in snapshot.entries if entry.item.kind is Kind.TOOL_RESULT)
    largest = max(results, key=lambda entry: entry.tokens, default=None)
    if not largest or largest.tokens <= max(budget, snapshot.ledger.total // 5):
        return
    if largest.item not in preview(opened, snapshot, RULES["oversized"].default(opened.workspace.settings)).cleared:
        return
    source = source_of(largest.item)
    name = one_line(name_of(source) if name_of else source_name(source, snapshot.session.cwd), 40)
    yield Finding(
        kind=FindingKind.OVERSIZED_RESULT,
        name=source.name,
        title=f"One result of {name} holds {short(largest.tokens)} tokens",
        detail="Every call carries it, until it is cleared.",
        fix="Preview the clearing:",
        paste=command_for(f"micro --over {budget}", called),
        total=Total(tokens=largest.tokens, dearest=Expense(example=Example(0, 0, largest.item.id))),
        action="clear",
        source=source,
    )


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
