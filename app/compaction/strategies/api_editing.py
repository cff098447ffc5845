"""The Anthropic API's own context editing, worked out here so that it can be previewed and replayed."""

from typing import Any

from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Kind
from ctxvet.settings import EditingSettings

from .clear import all_but, clearing, results
from .strategy import Context, Picks, Proposal, Reason, Rule, Selector, Strategy


def _eligible(context: Context) -> list[Entry]:
    excluded = context.settings.editing.exclude_tools
    return [entry for entry in results(context) if entry.item.tool.name not in excluded]


def _old_tool_uses(context: Context, keep: int) -> Picks:
    editing = context.settings.editing
    calls = [entry for entry in context.entries if entry.item.kind is Kind.TOOL_USE]
    picked = all_but(_eligible(context), keep)
    if editing.clear_tool_inputs:
        ids = {entry.item.tool_use_id for entry in picked}
        picked += [entry for entry in calls if entry.item.tool_use_id in ids]
    reached = len(calls) if editing.trigger_unit == "tool_uses" else context.tokens
    clearable = sum(entry.tokens for entry in picked if not entry.item.cleared)
    if reached <= editing.trigger or clearable < editing.clear_at_least:
        return Picks([], Reason.NOT_TRIGGERED)
    return Picks(picked)


def _old_thinking(context: Context, keep: int) -> Picks:
    turns: list[list[Entry]] = [[]]
    for entry in context.entries:
        if entry.item.kind is Kind.USER:
            turns.append([])
        elif entry.item.kind is Kind.THINKING:
            turns[-1].append(entry)
    thought = [turn for turn in turns if turn]
    old = thought[: max(len(thought) - keep, 0)]
    return Picks([entry for turn in old for entry in turn], Reason.NOT_SELECTED)


TOOL_USES = Rule(
    "clear_tool_uses", "API clear_tool_uses, keep {:,}", lambda settings: settings.editing.keep, _old_tool_uses
)
THINKING = Rule(
    "clear_thinking",
    "API clear_thinking, turns kept: {:,}",
    lambda settings: settings.editing.thinking_turns,
    _old_thinking,
    least=1,
)


class ApiEditing(Strategy):
    """The API's `clear_tool_uses` and `clear_thinking`."""

    key = "api_editing"
    title = "API editing"
    meaning = "The API clears old tool results or thinking itself, where a request asks it to."
    rules = (TOOL_USES, THINKING)

    def propose(self, context: Context, selector: Selector | None = None) -> Proposal:
        return clearing(context, self.choose(context, selector), _eligible(context))


def context_management(selector: Selector, editing: EditingSettings) -> dict[str, Any]:
    """Returns the request field that has the API apply this rule itself."""
    if selector.rule is THINKING:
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
