"""Clear: a placeholder takes the place of each old tool result. The calls stay."""

from collections.abc import Sequence
from itertools import pairwise

from ctxvet.compaction.apply import can_clear, placeholder
from ctxvet.compaction.plan import Fate
from ctxvet.ledger.entries import Basis, Entry
from ctxvet.session.context import moment
from ctxvet.session.items import Kind

from .strategy import Context, Picks, Proposal, Reason, Rule, Selector, Strategy, with_own_choices


def all_but(entries: Sequence[Entry], last: int) -> list[Entry]:
    return list(entries[: max(len(entries) - last, 0)])


def results(context: Context) -> list[Entry]:
    return [entry for entry in context.entries if entry.item.kind is Kind.TOOL_RESULT]


def _eligible(context: Context) -> list[Entry]:
    listed = {name.lower() for name in context.settings.micro.tools}
    return [entry for entry in results(context) if entry.item.tool.is_among(listed)]


def _all_but_the_last(context: Context, keep: int) -> Picks:
    return Picks(all_but(_eligible(context), keep))


def _older_than(context: Context, rounds: int) -> Picks:
    return Picks([entry for entry in _eligible(context) if entry.round <= context.entries[-1].round - rounds])


def _before_a_pause(context: Context, minutes: int) -> Picks:
    times = filter(None, [*(moment(entry.item.time) for entry in context.entries), context.now])
    pause_ends = [later for earlier, later in pairwise(times) if later - earlier >= minutes * 60]
    if not pause_ends:
        return Picks([], Reason.NO_GAP)
    woke = max(pause_ends)
    old = all_but(_eligible(context), context.settings.micro.keep)
    return Picks([entry for entry in old if moment(entry.item.time) < woke])


def _beyond_budget(context: Context, budget: int) -> Picks:
    old = _eligible(context)
    live = sum(entry.tokens for entry in old if not entry.item.cleared)
    picked = []
    for entry in old:
        if live <= budget:
            break
        picked.append(entry)
        if not entry.item.cleared:
            live -= entry.tokens
    return Picks(picked, Reason.WITHIN_BUDGET)


def _larger_than(context: Context, tokens: int) -> Picks:
    return Picks([entry for entry in _eligible(context) if entry.tokens > tokens], Reason.WITHIN_BUDGET)


def _nothing(context: Context, number: int) -> Picks:
    return Picks([], Reason.NOT_SELECTED)


LAST = Rule("last", "all but the last {:,} results", lambda settings: settings.micro.keep, _all_but_the_last)
ROUNDS = Rule("rounds", "results older than {:,} rounds", lambda settings: settings.micro.rounds, _older_than)
IDLE = Rule(
    "idle", "results before {:,} idle minutes", lambda settings: settings.micro.idle_minutes, _before_a_pause, step=5
)
BUDGET = Rule(
    "budget", "oldest results beyond {:,} tokens", lambda settings: settings.micro.live_budget, _beyond_budget, 5000
)
OVERSIZED = Rule(
    "oversized", "any result over {:,} tokens", lambda settings: settings.micro.result_budget, _larger_than, step=500
)
NONE = Rule("none", "only what you choose", lambda settings: 0, _nothing, step=0)


class Clear(Strategy):
    """The micro-compact of the published accounts."""

    key = title = "clear"
    meaning = "A placeholder replaces all but the latest tool results. The calls stay."
    rules = (LAST, ROUNDS, IDLE, BUDGET, OVERSIZED, NONE)

    def propose(self, context: Context, selector: Selector | None = None) -> Proposal:
        return clearing(context, self.choose(context, selector), _eligible(context))


def clearing(context: Context, picks: Picks, eligible: Sequence[Entry]) -> Proposal:
    """Returns the plan that clears what was picked, less what must stay or would save nothing."""
    reasons = {entry.item.id: Reason.INELIGIBLE for entry in results(context)}
    reasons |= {entry.item.id: picks.spared for entry in eligible}
    fates = {}
    for entry in picks.picked:
        item = entry.item
        reasons[item.id] = _reason(entry, context)
        if reasons[item.id] is Reason.SELECTED:
            fates[item.id] = Fate.DROP if item.kind is Kind.THINKING else context.fate
    return with_own_choices(context.base, fates, reasons)


def _reason(picked: Entry, context: Context) -> Reason:
    item = picked.item
    if not can_clear(item):
        return Reason.CLEARED
    if item.typed:
        return Reason.YOUR_WORDS
    if item.id in context.protected:
        return Reason.FAILING_TEST
    # A result that an old client cleared only in memory is still whole in the file.
    size = item.estimate if picked.basis is Basis.SHRUNK else picked.tokens
    _, placeholder_size = placeholder(item, context.fate, context.base, context.family)
    if item.kind is not Kind.THINKING and size <= placeholder_size:
        return Reason.NO_SAVING
    return Reason.SELECTED
