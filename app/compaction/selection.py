"""Micro-compact: which tool results a rule would clear, and why it keeps the others."""

from collections.abc import Mapping, Sequence, Set
from enum import StrEnum
from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.entries import Basis, Entry
from ctxvet.ledger.estimator import Family
from ctxvet.session.context import moment
from ctxvet.session.items import Kind
from ctxvet.session.tools import ToolFacts
from ctxvet.settings import EditingSettings, Settings

from .apply import can_clear, placeholder
from .plan import Fate, Plan


class Rule(StrEnum):
    LAST = "last"
    ROUNDS = "rounds"
    IDLE = "idle"
    BUDGET = "budget"
    OVERSIZED = "oversized"
    API_TOOL_USES = "clear_tool_uses"
    API_THINKING = "clear_thinking"
    NONE = "none"

    @property
    def is_the_apis(self) -> bool:
        return self in (Rule.API_TOOL_USES, Rule.API_THINKING)


_WORDING = {
    Rule.LAST: "all but the last {:,} results",
    Rule.ROUNDS: "results older than {:,} rounds",
    Rule.IDLE: "results before {:,} idle minutes",
    Rule.BUDGET: "oldest results beyond {:,} tokens",
    Rule.OVERSIZED: "any result over {:,} tokens",
    Rule.API_TOOL_USES: "API clear_tool_uses, keep {:,}",
    Rule.API_THINKING: "API clear_thinking, turns kept: {:,}",
    Rule.NONE: "only what you choose",
}
_STEP = {Rule.IDLE: 5, Rule.BUDGET: 5000, Rule.OVERSIZED: 500, Rule.NONE: 0}


class Selector(Struct, frozen=True):
    rule: Rule
    number: int

    @classmethod
    def default(cls, rule: Rule, settings: Settings) -> "Selector":
        micro, editing = settings.micro, settings.editing
        numbers = (micro.keep, micro.rounds, micro.idle_minutes, micro.live_budget, micro.result_budget)
        return cls(rule, dict(zip(Rule, (*numbers, editing.keep, editing.thinking_turns, 0), strict=True))[rule])

    def adjusted(self, steps: int) -> "Selector":
        least = 1 if self.rule is Rule.API_THINKING else 0
        return Selector(self.rule, max(self.number + steps * _STEP.get(self.rule, 1), least))

    def __str__(self) -> str:
        return _WORDING[self.rule].format(self.number)


class Reason(StrEnum):
    SELECTED = "selected by the rule"
    CHOSEN = "your choice"
    RECENT = "too recent"
    WITHIN_BUDGET = "within the budget"
    NO_GAP = "no idle gap since"
    NOT_TRIGGERED = "the rule's trigger is not met"
    NOT_SELECTED = "not selected"
    INELIGIBLE = "tool not eligible"
    PINNED = "pinned"
    NO_SAVING = "no saving"
    CLEARED = "already cleared"
    FAILING_TEST = "the latest failing test"
    YOUR_WORDS = "holds your words"


class Selection(Struct, frozen=True):
    plan: Plan
    reasons: dict[str, Reason]  # for every tool result, and any other item that has a fate


def select(
    entries: Sequence[Entry],
    selector: Selector,
    settings: Settings,
    family: Family,
    base: Plan,
    protected: Set[str] = frozenset(),
    now: float = 0,
    fate: Fate = Fate.ARCHIVE,
) -> Selection:
    """`base` holds the pins and the person's own choices, which win over the rule."""
    api = selector.rule is Rule.API_TOOL_USES
    results = [entry for entry in entries if entry.item.kind is Kind.TOOL_RESULT]
    tools = {name.lower() for name in settings.micro.tools}
    eligible = [
        entry
        for entry in results
        if (entry.item.tool.name not in settings.editing.exclude_tools if api else _is_listed(entry.item.tool, tools))
    ]
    picked, spared = _pick(entries, eligible, selector, settings, now)
    reasons = dict.fromkeys((entry.item.id for entry in results), Reason.INELIGIBLE)
    reasons |= dict.fromkeys((entry.item.id for entry in eligible), spared)
    fates: dict[str, Fate] = {}
    for entry in picked:
        item = entry.item
        # A result that an old client cleared only in memory is still whole in the file.
        size = item.estimate if entry.basis is Basis.SHRUNK else entry.tokens
        if not can_clear(item):
            reasons[item.id] = Reason.CLEARED
        elif item.typed:
            reasons[item.id] = Reason.YOUR_WORDS
        elif item.id in protected:
            reasons[item.id] = Reason.FAILING_TEST
        elif item.kind is not Kind.THINKING and size <= placeholder(item, fate, base, family)[1]:
            reasons[item.id] = Reason.NO_SAVING
        else:
            reasons[item.id], fates[item.id] = (
                Reason.SELECTED,
                Fate.DROP if item.kind is Kind.THINKING else fate,
            )
    fates |= base.fates
    reasons |= dict.fromkeys(base.fates, Reason.CHOSEN) | dict.fromkeys(base.pins, Reason.PINNED)
    return Selection(replace(base, fates=fates | dict.fromkeys(base.pins, Fate.VERBATIM)), reasons)


def _is_listed(tool: ToolFacts, tools: Set[str]) -> bool:
    return tool.name.lower() in tools or tool.role in tools


def _pick(
    entries: Sequence[Entry], eligible: list[Entry], selector: Selector, settings: Settings, now: float
) -> tuple[list[Entry], Reason]:
    """What the rule selects, and why it spares the rest."""
    number = selector.number
    match selector.rule:
        case Rule.LAST:
            return _all_but(eligible, number), Reason.RECENT
        case Rule.ROUNDS:
            return [entry for entry in eligible if entry.round <= entries[-1].round - number], Reason.RECENT
        case Rule.IDLE:
            if not (woke := _last_gap(entries, number * 60, now)):
                return [], Reason.NO_GAP
            old = [entry for entry in eligible if moment(entry.item.time) < woke]
            return _all_but(old, max(settings.micro.keep - (len(eligible) - len(old)), 0)), Reason.RECENT
        case Rule.BUDGET:
            live, over = 0, []
            for entry in reversed(eligible):
                live += 0 if entry.item.cleared else entry.tokens
                over += [entry] if live > number else []
            return over[::-1], Reason.WITHIN_BUDGET
        case Rule.OVERSIZED:
            return [entry for entry in eligible if entry.tokens > number], Reason.WITHIN_BUDGET
        case Rule.API_TOOL_USES:
            return _api_tool_uses(entries, eligible, number, settings.editing)
        case Rule.API_THINKING:
            return _old_thinking(entries, number), Reason.NOT_SELECTED
    return [], Reason.NOT_SELECTED


def _all_but(entries: list[Entry], last: int) -> list[Entry]:
    return entries[: max(len(entries) - last, 0)]


def _last_gap(entries: Sequence[Entry], seconds: int, now: float) -> float:
    """When the last pause of that length ended; 0 if there was none."""
    times = [time for entry in entries if (time := moment(entry.item.time))] + ([now] if now else [])
    return max((later for earlier, later in pairwise(times) if later - earlier >= seconds), default=0)


def _api_tool_uses(
    entries: Sequence[Entry], eligible: list[Entry], keep: int, editing: EditingSettings
) -> tuple[list[Entry], Reason]:
    calls = [entry for entry in entries if entry.item.kind is Kind.TOOL_USE]
    reached = len(calls) if editing.trigger_unit == "tool_uses" else sum(entry.tokens for entry in entries)
    picked = _all_but(eligible, keep)
    if editing.clear_tool_inputs:
        ids = {entry.item.tool_use_id for entry in picked}
        picked += [entry for entry in calls if entry.item.tool_use_id in ids]
    clearable = sum(entry.tokens for entry in picked if not entry.item.cleared)
    if reached <= editing.trigger or clearable < editing.clear_at_least:
        return [], Reason.NOT_TRIGGERED
    return picked, Reason.RECENT


def _old_thinking(entries: Sequence[Entry], keep: int) -> list[Entry]:
    turns: list[list[Entry]] = [[]]
    for entry in entries:
        if entry.item.kind is Kind.USER and turns[-1]:
            turns.append([])
        elif entry.item.kind is Kind.THINKING:
            turns[-1].append(entry)
    thought = [turn for turn in turns if turn]
    return [entry for turn in thought[: max(len(thought) - keep, 0)] for entry in turn]


def context_management(selector: Selector, editing: EditingSettings) -> Mapping[str, Any]:
    """The request field that has the API do this itself."""
    if selector.rule is Rule.API_THINKING:
        keep = {"type": "thinking_turns", "value": selector.number}
        return {"edits": [{"type": "clear_thinking_20251015", "keep": keep}]}
    edit: dict[str, Any] = {
        "type": "clear_tool_uses_20250919",
        "trigger": {"type": editing.trigger_unit, "value": editing.trigger},
        "keep": {"type": "tool_uses", "value": selector.number},
    }
    if editing.clear_at_least:
        edit["clear_at_least"] = {"type": "input_tokens", "value": editing.clear_at_least}
    if editing.exclude_tools:
        edit["exclude_tools"] = list(editing.exclude_tools)
    if editing.clear_tool_inputs:
        edit["clear_tool_inputs"] = True
    return {"edits": [edit]}
