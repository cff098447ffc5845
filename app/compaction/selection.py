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
from ctxvet.settings import EditingSettings, Settings

from .apply import can_clear, placeholder
from .deep import deep_reasons
from .plan import Fate, Plan
from .reasons import Reason as Reason


class Rule(StrEnum):
    """A way to choose what a micro-compact takes."""

    LAST = "last"
    DEEP = "deep"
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
    Rule.DEEP: "deep: fold all but the last {:,} rounds",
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
    """A rule with its number."""

    rule: Rule
    number: int

    @classmethod
    def default(cls, rule: Rule, settings: Settings) -> "Selector":
        micro, editing = settings.micro, settings.editing
        numbers = {
            Rule.LAST: micro.keep,
            Rule.DEEP: micro.deep_rounds,
            Rule.ROUNDS: micro.rounds,
            Rule.IDLE: micro.idle_minutes,
            Rule.BUDGET: micro.live_budget,
            Rule.OVERSIZED: micro.result_budget,
            Rule.API_TOOL_USES: editing.keep,
            Rule.API_THINKING: editing.thinking_turns,
        }
        return cls(rule, numbers.get(rule, 0))

    def adjusted(self, steps: int) -> "Selector":
        least = 1 if self.rule is Rule.API_THINKING else 0
        return Selector(self.rule, max(self.number + steps * _STEP.get(self.rule, 1), least))

    def __str__(self) -> str:
        return _WORDING[self.rule].format(self.number)


class Selection(Struct, frozen=True):
    """A plan, and the reasons for it."""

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
    if selector.rule is Rule.DEEP:
        reasons = deep_reasons(entries, selector.number, base, protected)
        fold = frozenset(id for id, reason in reasons.items() if reason in (Reason.SELECTED, Reason.STALE))
        return _with_choices(replace(base, fold=fold), {}, reasons)
    results = [entry for entry in entries if entry.item.kind is Kind.TOOL_RESULT]
    eligible = _eligible(results, selector.rule, settings)
    picked, spared = _pick(entries, eligible, selector, settings, now)
    reasons = dict.fromkeys((entry.item.id for entry in results), Reason.INELIGIBLE)
    reasons |= dict.fromkeys((entry.item.id for entry in eligible), spared)
    fates: dict[str, Fate] = {}
    for entry in picked:
        item = entry.item
        reasons[item.id] = _reason(entry, protected, placeholder(item, fate, base, family)[1])
        if reasons[item.id] is Reason.SELECTED:
            fates[item.id] = Fate.DROP if item.kind is Kind.THINKING else fate
    return _with_choices(base, fates, reasons)


def _with_choices(base: Plan, fates: dict[str, Fate], reasons: dict[str, Reason]) -> Selection:
    fates = fates | base.fates | dict.fromkeys(base.pins, Fate.VERBATIM)
    reasons = reasons | dict.fromkeys(base.fates, Reason.CHOSEN) | dict.fromkeys(base.pins, Reason.PINNED)
    return Selection(replace(base, fates=fates), reasons)


def _reason(picked: Entry, protected: Set[str], placeholder_tokens: int) -> Reason:
    item = picked.item
    # A result that an old client cleared only in memory is still whole in the file.
    size = item.estimate if picked.basis is Basis.SHRUNK else picked.tokens
    if not can_clear(item):
        return Reason.CLEARED
    if item.typed:
        return Reason.YOUR_WORDS
    if item.id in protected:
        return Reason.FAILING_TEST
    if item.kind is not Kind.THINKING and size <= placeholder_tokens:
        return Reason.NO_SAVING
    return Reason.SELECTED


def _eligible(results: list[Entry], rule: Rule, settings: Settings) -> list[Entry]:
    if rule is Rule.API_TOOL_USES:
        return [entry for entry in results if entry.item.tool.name not in settings.editing.exclude_tools]
    listed = {name.lower() for name in settings.micro.tools}
    return [entry for entry in results if entry.item.tool.is_among(listed)]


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
            return _before_a_pause(entries, eligible, number, settings.micro.keep, now)
        case Rule.BUDGET:
            return _beyond_budget(eligible, number), Reason.WITHIN_BUDGET
        case Rule.OVERSIZED:
            return [entry for entry in eligible if entry.tokens > number], Reason.WITHIN_BUDGET
        case Rule.API_TOOL_USES:
            return _api_tool_uses(entries, eligible, number, settings.editing)
        case Rule.API_THINKING:
            return _old_thinking(entries, number), Reason.NOT_SELECTED
    return [], Reason.NOT_SELECTED


def _all_but(entries: list[Entry], last: int) -> list[Entry]:
    return entries[: max(len(entries) - last, 0)]


def _before_a_pause(
    entries: Sequence[Entry], eligible: list[Entry], minutes: int, keep: int, now: float
) -> tuple[list[Entry], Reason]:
    if not (woke := _last_gap(entries, minutes * 60, now)):
        return [], Reason.NO_GAP
    old = [entry for entry in eligible if moment(entry.item.time) < woke]
    newer = len(eligible) - len(old)
    return _all_but(old, max(keep - newer, 0)), Reason.RECENT


def _beyond_budget(eligible: list[Entry], budget: int) -> list[Entry]:
    live = 0
    for index in reversed(range(len(eligible))):
        live += 0 if eligible[index].item.cleared else eligible[index].tokens
        if live > budget:
            return eligible[: index + 1]
    return []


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
