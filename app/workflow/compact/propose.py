"""What each strategy would do to a session. Nothing is stored, and no model is called."""

import time

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction import timing
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.plan import Fate, Plan, Recall
from ctxvet.compaction.risks import Flag, flags, latest_failing_test, refetched
from ctxvet.compaction.strategies import registry
from ctxvet.compaction.strategies.strategy import Context, Proposal, Reason, Selector, Strategy
from ctxvet.errors import CtxvetError
from ctxvet.ledger.cache import Prices
from ctxvet.ledger.thresholds import calls_left
from ctxvet.session.context import moment
from ctxvet.session.items import Author, Item, Kind, Topic
from ctxvet.store.shell import own_command
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot


class Savings(Struct, frozen=True):
    """What a plan gains, and what it costs in prompt cache. All are estimates, at list prices."""

    calls_gained: int | None
    rewritten: int  # tokens that the next call must write to the cache again
    cache_expired: bool  # in which case they would have been rewritten anyway
    rewrite_dollars: float | None
    payback_calls: int | None


class Preview(Struct, frozen=True):
    """A plan for a snapshot, with its reasons, risks and result."""

    snapshot: Snapshot
    selector: Selector
    plan: Plan
    reasons: dict[str, Reason]
    flags: dict[str, Flag]
    result: Result

    @property
    def strategy(self) -> Strategy:
        return registry.strategy_of(self.selector)

    @property
    def cleared(self) -> list[Item]:
        """The tool results that would leave, by a placeholder or by the fold."""
        taken = {item.id for item in self.result.taken}
        return [item for item in self.snapshot.session.items if item.id in taken and item.kind is Kind.TOOL_RESULT]

    def situation(self, prices: Prices | None) -> timing.Situation:
        """Returns what `timing.weigh` needs to say whether this plan pays now."""
        snapshot = self.snapshot
        return timing.situation(snapshot.ledger, snapshot.thresholds, prices, self.result.after, _now(snapshot))

    def savings(self, prices: Prices | None) -> Savings:
        result, situation = self.result, self.situation(prices)
        if not result.folded:
            situation = replace(situation, prefix=result.untouched)
        rewritten = max(result.after - situation.prefix, 0)
        dollars = payback = None
        if situation.tariff.priced:
            dollars = rewritten * (situation.tariff.write - situation.tariff.read)
            payback = timing.weigh(situation).payback_calls
        gained = calls_left(self.snapshot.session.calls, result.freed)
        return Savings(gained, rewritten, situation.cold, dollars, payback)


def base_plan(opened: OpenSession, fates: dict[str, Fate] | None = None) -> Plan:
    """Returns the person's pins and choices, with this workspace's placeholder and archive."""
    workspace, session = opened.workspace, opened.snapshot.session
    return Plan(
        fates or {},
        pins=opened.notes.pins(),
        placeholder=workspace.settings.micro.placeholder,
        archive_folder=str(workspace.archive.folder),
        recall=Recall(session.lineage, own_command()),
        cwd=session.cwd,
        provider=session.provider,
    )


def estimates(opened: OpenSession, snapshot: Snapshot) -> dict[str, int]:
    """Returns the tokens that each offered strategy would leave, by its key."""
    failing = latest_failing_test(snapshot.session.items, opened.body)
    context = _context(opened, snapshot, None, {failing.id} if failing else set())
    return {strategy.key: strategy.estimate(context) for strategy in registry.OFFERED}


def preview(
    opened: OpenSession,
    snapshot: Snapshot,
    selector: Selector | None = None,
    choices: dict[str, Fate] | None = None,
    earlier: Preview | None = None,
) -> Preview:
    """Previews a rule, or else the default fold. An `earlier` preview of the same snapshot saves reading bodies."""
    selector = selector or registry.FOLD.rules[0].default(opened.workspace.settings)
    found = earlier.flags if earlier and earlier.snapshot is snapshot else _flags(opened, snapshot)
    protected = {id for id, flag in found.items() if flag is Flag.FAILING_TEST}
    proposal = registry.propose(_context(opened, snapshot, choices, protected), selector)
    result = apply(snapshot.entries, proposal.plan, snapshot.family)
    if proposal.plan.fold and result.freed <= 0:  # the fold's own lines would outweigh what they stand for
        spared = dict.fromkeys(proposal.plan.fold, Reason.NO_SAVING)
        proposal = Proposal(replace(proposal.plan, fold=frozenset()), proposal.reasons | spared)
        result = apply(snapshot.entries, proposal.plan, snapshot.family)
    return Preview(snapshot, selector, proposal.plan, proposal.reasons, found, result)


def _context(opened: OpenSession, snapshot: Snapshot, choices: dict[str, Fate] | None, protected: set[str]) -> Context:
    base = base_plan(opened, choices)
    base = replace(base, lacking_pins=_lacking_pins(opened, snapshot, base.pins))
    settings, trigger = opened.workspace.settings, snapshot.thresholds.auto_compact
    return Context(snapshot.entries, settings, snapshot.family, base, protected, _now(snapshot), trigger)


def set_pinned(opened: OpenSession, items: list[Item], pinned: bool) -> None:
    if not pinned:
        opened.notes.unpin([item.id for item in items])
        return
    messages = [item for item in items if item.recorded and item.kind not in (Kind.THINKING, Kind.PREFIX)]
    if len(items) == 1 and not messages:
        raise CtxvetError("Only messages can be pinned: not thinking, and not the prefix.")
    opened.notes.pin({item.id: _pinned_text(opened, item) for item in messages})


def _pinned_text(opened: OpenSession, item: Item) -> str:
    body = opened.body(item)
    return body.words if item.kind is Kind.USER else body.text


def _lacking_pins(opened: OpenSession, snapshot: Snapshot, pins: dict[str, str]) -> tuple[str, ...]:
    """A pin may have been typed at the shell, or its message lost in the client's own compaction."""
    items = snapshot.session.items
    present = {item.id for item in items}
    unplaced = dict.fromkeys(text for id, text in pins.items() if id not in present)
    if not unplaced:
        return ()
    carriers = (item for item in items if item.typed or _is_inserted(item))
    held = "\n".join(opened.body(item).text for item in carriers)
    return tuple(text for text in unplaced if text not in held)


def _is_inserted(item: Item) -> bool:
    return item.author is Author.CTXVET or item.kind is Kind.SUMMARY or item.topic is Topic.FOLD


def _flags(opened: OpenSession, snapshot: Snapshot) -> dict[str, Flag]:
    found = flags(snapshot.entries, opened.body)
    if snapshot.call is None or not snapshot.session.calls:
        return found
    # From a past call the future is known: up to the compaction that ended this context, and the one after.
    later: list[Item] = []
    reply = snapshot.session.calls[-1].id
    for session in opened.contexts(sized=False):
        start = next((index for index, item in enumerate(session.items) if item.reply == reply), None)
        if start is not None:
            again = refetched(snapshot.session.items, [*session.items[start:], *later])
            return dict.fromkeys(again, Flag.REFETCHED) | {
                id: flag for id, flag in found.items() if id not in again or flag is Flag.FAILING_TEST
            }
        later = list(session.items)
    return found


def _now(snapshot: Snapshot) -> float:
    if snapshot.call is not None and snapshot.session.calls:
        return moment(snapshot.session.calls[-1].time)
    return time.time()
