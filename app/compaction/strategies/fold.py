"""Fold: a line takes the place of each old tool call and its result. Every prompt and reply stays."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.compaction.lasting import in_force, pairs, superseded
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.session.tools import ALL_LINES, Role

from .strategy import Context, Picks, Proposal, Reason, Rule, Selector, Strategy, with_own_choices

_KEEP_TOKENS = 12_000
_WORKING_SHARE = 0.1  # of the context, so that a fold of a small one still frees most of it
_HANDED_OVER = (Topic.REPORT, Topic.ATTACHED_FILE)
_NOTICES = (Kind.REMINDER, Kind.MEMORY, Kind.SKILL)


def _before_rounds(context: Context, rounds: int) -> Picks:
    return Picks([entry for entry in context.entries if entry.round <= context.entries[-1].round - rounds])


def _outside_working_set(context: Context, tokens: int) -> Picks:
    old = _before_rounds(context, context.settings.micro.deep_rounds).picked
    working = _working_set(old, min(tokens, int(context.tokens * _WORKING_SHARE)))
    return Picks([entry for entry in old if entry.item.id not in working])


def _working_set(entries: Sequence[Entry], budget: int) -> set[str]:
    """Returns the latest results that fit the budget together with their calls.

    One that would fill most of it is passed over, so that a long log does not push out the ticket before it.
    So is one whose call was made again.
    """
    sizes = {entry.item.id: entry.tokens for entry in entries}
    fetched: set[tuple[str, int]] = set()
    kept: set[str] = set()
    room = budget
    for call, result in reversed(list(pairs(entry.item for entry in entries))):
        size = sizes[call.id] + sizes[result.id]
        fetch = call.tool.name, call.tool.request
        if size > budget * 2 // 3 or fetch in fetched or result.cleared:
            continue
        if size > room:
            break
        fetched.add(fetch)
        kept.add(result.id)
        room -= size
    return kept


WORKING_SET = Rule(
    "fold",
    "fold all but the latest {:,} tokens of calls",
    lambda settings: _KEEP_TOKENS,
    _outside_working_set,
    step=2000,
)
ROUNDS = Rule(
    "fold_rounds", "fold all but the last {:,} rounds", lambda settings: settings.micro.deep_rounds, _before_rounds
)


class Fold(Strategy):
    """The first picks wherever it frees enough, as it calls no model and loses none of the conversation's words."""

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
        self.fresh = _freshly_handed_over(context.entries, _KEEP_TOKENS)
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
        if item.topic is Topic.REPORT and item.id in self.fresh:
            return Reason.REPORT
        if item.kind not in _NOTICES:
            return None
        if item.id in self.outdated:
            return Reason.STALE
        if item.topic in _HANDED_OVER and item.id not in self.fresh:
            return Reason.SELECTED
        return None


def _freshly_handed_over(entries: Sequence[Entry], budget: int) -> set[str]:
    """Returns the reports and attached files of the last two turns, newest first until the budget is spent."""
    fresh = set()
    last_round, prompt_rounds = None, 0
    for entry in reversed(entries):
        item = entry.item
        if budget <= 0 or (prompt_rounds == 2 and entry.round != last_round):
            break
        if item.kind is Kind.USER and item.typed and entry.round != last_round:
            last_round, prompt_rounds = entry.round, prompt_rounds + 1
        elif item.topic in _HANDED_OVER and not item.cleared:
            fresh.add(item.id)
            budget -= entry.tokens
    return fresh


def _outdated(items: Sequence[Item]) -> set[str]:
    """Returns the skills that were loaded again, and the copies of files and notices that the agent has moved past."""
    skills: set[str] = set()
    touched: set[str] = set()
    seen_whole: set[str] = set()
    outdated = set()
    for item in reversed(items):
        tool = item.tool
        if item.kind is Kind.TOOL_RESULT and not item.failed and (tool.changes_files or tool.role is Role.READ):
            touched.update(tool.paths)
            if tool.role is Role.WRITE:
                seen_whole.update(tool.paths)
        elif item.topic is Topic.NOTICE and item.path in touched:
            outdated.add(item.id)
        elif item.topic is Topic.ATTACHED_FILE and item.path:
            if item.path in seen_whole:
                outdated.add(item.id)
            if tool.line_range == ALL_LINES:
                seen_whole.add(item.path)
        elif item.topic is Topic.INVOKED_SKILL and item.name and not item.cleared:
            if item.name in skills:
                outdated.add(item.id)
            skills.add(item.name)
    return outdated
