"""Fold: a line takes the place of each old tool call and its result. Every prompt and reply stays."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.compaction.lasting import in_force, pairs, superseded
from ctxvet.compaction.risks import fetch_key
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.session.tools import Role

from .strategy import Context, Picks, Proposal, Reason, Rule, Selector, Strategy, with_own_choices

_TRIGGER_SHARE = 8  # on a small window the working set is at most this part of the trigger
_NOTICES = (Kind.REMINDER, Kind.MEMORY, Kind.SKILL)


def _before_rounds(context: Context, rounds: int) -> Picks:
    return Picks([entry for entry in context.entries if entry.round <= context.entries[-1].round - rounds])


def _outside_working_set(context: Context, tokens: int) -> Picks:
    old = _before_rounds(context, context.settings.micro.deep_rounds).picked
    working = _working_set(old, _budget(context, tokens))
    return Picks([entry for entry in old if entry.item.id not in working])


def _budget(context: Context, tokens: int) -> int:
    return min(tokens, context.trigger // _TRIGGER_SHARE)


def _working_set(entries: Sequence[Entry], budget: int) -> set[str]:
    """Returns the latest results, until they and their calls have filled the budget.

    A long log must not push out the ticket before it, so none counts for more than half the budget, and one that is
    larger than all of it is passed over. So is one whose call was made again.
    """
    sizes = {entry.item.id: entry.tokens for entry in entries}
    calls = [(result, sizes[call.id] + sizes[result.id]) for call, result in pairs(entry.item for entry in entries)]
    room = budget
    if not any(entry.item.topic is Topic.FOLD for entry in entries):  # even a short session has something to fold
        room = min(budget, sum(size for _, size in calls) // 4)
    kept = set()
    later: Counter[object] = Counter()
    for result, size in reversed(calls):
        fetch = fetch_key(result)
        is_replaced = later[fetch] * 2 >= size  # a second read may answer only "unchanged"
        if room > 0 and size <= budget and not (is_replaced or result.cleared):
            kept.add(result.id)
            later[fetch] = size
            room -= min(size, budget // 2)
    return kept


WORKING_SET = Rule(
    "fold",
    "fold all but the latest {:,} tokens of calls",
    lambda settings: settings.micro.fold_keep_tokens,
    _outside_working_set,
    step=2000,
)
ROUNDS = Rule(
    "fold_rounds", "fold all but the last {:,} rounds", lambda settings: settings.micro.deep_rounds, _before_rounds
)


class Fold(Strategy):
    """The first choice wherever it frees enough, as it calls no model and loses none of the conversation's words."""

    key = title = "fold"
    meaning = "A line replaces each old tool call and its result. Every prompt and reply stays."
    rules = (WORKING_SET, ROUNDS)

    def propose(self, context: Context, selector: Selector | None = None) -> Proposal:
        picks = self.choose(context, selector)
        items = [entry.item for entry in context.entries]
        judge = _Judge(context, items, {entry.item.id for entry in picks.picked})
        reasons = {}
        for call, result in pairs(items):
            reasons[call.id] = reasons[result.id] = judge.pair(call, result)
        for entry in picks.picked:
            if entry.item.id not in reasons and (reason := judge.lone(entry.item)):
                reasons[entry.item.id] = reason
        fold = frozenset(id for id, reason in reasons.items() if reason in (Reason.SELECTED, Reason.STALE))
        return with_own_choices(replace(context.base, fold=fold), {}, reasons)


class _Judge:
    """Knows what a context still needs."""

    def __init__(self, context: Context, items: Sequence[Item], old: set[str]) -> None:
        self.old, self.protected = old, context.protected
        self.chosen = {*context.base.pins, *context.base.fates}
        self.outdated = superseded(items) | _outdated(items)
        self.fresh = _freshly_handed_over(context.entries, _budget(context, context.settings.micro.fold_keep_tokens))
        todos = [item.id for item in items if item.kind is Kind.TOOL_RESULT and item.tool.role is Role.TODO]
        self.in_force = in_force(items).union(todos[-1:])

    def pair(self, call: Item, result: Item) -> Reason:
        if call.id in self.chosen or result.id in self.chosen:
            return Reason.CHOSEN
        if result.id not in self.old:
            return Reason.RECENT
        if result.topic is Topic.FOLD:  # it holds the lines of an earlier fold
            return Reason.CLEARED
        if result.typed:
            return Reason.YOUR_WORDS
        if result.id in self.protected:
            return Reason.FAILING_TEST
        if result.id in self.fresh:
            return Reason.REPORT
        if result.id in self.in_force:
            return Reason.IN_FORCE
        return Reason.SELECTED

    def lone(self, item: Item) -> Reason | None:
        """Returns None for what stays without saying: the conversation's words, instructions, the latest notices."""
        if not item.recorded or item.standing or item.typed or item.cleared or item.id in self.chosen:
            return None
        if item.kind is Kind.THINKING or item.topic is Topic.RESTORED_FILE:
            return Reason.SELECTED
        if item.id in self.fresh and item.topic is Topic.REPORT:
            return Reason.REPORT
        if item.id in self.outdated and item.kind in _NOTICES and item.topic is not Topic.REPORT:
            return Reason.STALE
        if _is_handed_over(item) and item.id not in self.fresh:
            return Reason.SELECTED
        return None


def _is_handed_over(item: Item) -> bool:
    """A message of a teammate or a channel answers no call of the agent's, so it stays like a prompt."""
    if item.topic is Topic.REPORT:
        return bool(item.tool_use_id or item.tool.handle or item.series)
    return bool(_file_shown(item))


def _file_shown(item: Item) -> str:
    """Returns the file that the client put before the agent, because it was attached or has changed."""
    return {Topic.ATTACHED_FILE: item.name, Topic.NOTICE: item.path}.get(item.topic, "")


def _freshly_handed_over(entries: Sequence[Entry], budget: int) -> set[str]:
    """Returns the reports and the files shown of the last two turns, newest first until they fill the budget."""
    turns = sorted({entry.round for entry in entries if entry.item.kind is Kind.USER})
    since = min(turns[-2:], default=0)
    fresh = set()
    for entry in reversed(entries):
        if budget > 0 and entry.round >= since and _is_handed_over(entry.item) and not entry.item.cleared:
            fresh.add(entry.item.id)
            budget -= entry.tokens
    return fresh


def _outdated(items: Sequence[Item]) -> set[str]:
    """Returns the skills that were loaded again, and the files shown that the agent has since seen or changed."""
    skills: set[str] = set()
    files: set[str] = set()
    outdated = set()
    for item in reversed(items):
        if item.failed or item.cleared:
            continue
        if _file_shown(item) in files or (item.topic is Topic.INVOKED_SKILL and item.name in skills):
            outdated.add(item.id)
        elif item.kind is Kind.TOOL_RESULT and (item.tool.changes_files or item.tool.role is Role.READ):
            files.update(item.tool.paths)
        elif item.topic is Topic.ATTACHED_FILE and item.name:
            files.add(item.name)
        elif item.topic is Topic.INVOKED_SKILL and item.name:
            skills.add(item.name)
    return outdated
