"""Clears tool results in a replay, by a policy's rules or by the API's."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.compaction.plan import Fate
from ctxvet.compaction.strategies import api_editing, clear
from ctxvet.compaction.strategies.registry import API_EDITING, propose
from ctxvet.compaction.strategies.strategy import Context, Reason, Selector
from ctxvet.session.context import moment
from ctxvet.session.items import Kind

from . import narration
from .context import SimulatedContext
from .narration import ReplayEvent
from .policies import level
from .recording import Step

# No later pass can clear a result that was spared for one of these.
_SETTLED = (Reason.SELECTED, Reason.CLEARED, Reason.INELIGIBLE, Reason.NO_SAVING, Reason.YOUR_WORDS)


class Clearing:
    """Shows each rule only the results that it could still take, so a step costs no more in a long context."""

    def __init__(self, context: SimulatedContext) -> None:
        self.context = context
        self.rules = context.policy.rules
        self.routine = context.policy.routine()
        # A rule sees only part of the context, so the API's trigger is judged here.
        editing = replace(context.setup.settings.editing, trigger=0, trigger_unit="input_tokens")
        self.settings = replace(context.setup.settings, editing=editing)
        self.epoch = context.epoch
        self.settled = 0  # how many of the epoch's results no rule need look at again

    def take(self, step: Step) -> list[ReplayEvent]:
        self.step = step
        self.events: list[ReplayEvent] = []
        if self.epoch is not self.context.epoch:
            self.epoch, self.settled = self.context.epoch, 0
        if self.context.frame and not self.rules.deep:
            self._clear_by_rules()
        if self.rules.api_editing:
            self._edit_on_server()
        return self.events

    def _clear_by_rules(self) -> None:
        rules, epoch, step = self.rules, self.epoch, self.step
        setup = self.context.setup
        results = epoch.slots[Kind.TOOL_RESULT]
        if rules.result_budget:
            seen = setup.recording.steps[self.context.frame - 1].added  # only now has a call seen them
            count = sum(entry.item.kind is Kind.TOOL_RESULT for entry in (*seen, *step.added))
            newest = results[max(len(results) - count, 0) :]
            self._clear(newest, Selector(clear.OVERSIZED, rules.result_budget), narration.SEEN_CAUSE)
        if rules.idle_minutes and step.idle >= rules.idle_minutes * 60:
            self._clear_old(Selector(clear.IDLE, rules.idle_minutes), narration.idle_cause(step.idle))
        if not self.routine or epoch.total < level(rules.clear_above, setup.thresholds):
            return
        live = sum(epoch.sizes[slot] for slot in results[self.settled :])
        if live > rules.clear_above_results:
            cause = narration.routine_cause(self.context.policy, setup.thresholds, epoch.total, live)
            for selector in self.routine:
                self._clear_old(selector, cause)

    def _edit_on_server(self) -> None:
        editing, slots = self.context.setup.settings.editing, self.epoch.slots
        thinking, prompts = slots[Kind.THINKING], slots[Kind.USER]
        has_thought = any(entry.item.kind is Kind.THINKING for entry in self.step.added)
        if has_thought and thinking and prompts and thinking[0] < prompts[-1]:
            turns = sorted([*thinking, *(slot for slot in prompts if slot > thinking[0])])
            self._clear(turns, Selector(api_editing.THINKING, editing.thinking_turns), narration.TURN_CAUSE)
        reached = len(slots[Kind.TOOL_USE]) if editing.trigger_unit == "tool_uses" else self.epoch.total
        if reached > editing.trigger:
            self._clear_old(Selector(api_editing.TOOL_USES, editing.keep), narration.api_cause(reached, editing))

    def _clear_old(self, selector: Selector, cause: str) -> None:
        epoch = self.epoch
        slots = results = epoch.slots[Kind.TOOL_RESULT][self.settled :]
        if results and selector.rule is api_editing.TOOL_USES and self.settings.editing.clear_tool_inputs:
            since = epoch.arrived[results[0]].round
            calls = [slot for slot in epoch.slots[Kind.TOOL_USE] if epoch.arrived[slot].round >= since]
            slots = sorted([*results, *calls])
        reasons = self._clear(slots, selector, cause)
        for slot in results:
            if reasons[epoch.arrived[slot].item.id] not in _SETTLED:
                break
            self.settled += 1

    def _clear(self, slots: Sequence[int], selector: Selector, cause: str) -> dict[str, Reason]:
        if not slots:
            return {}
        context, step = self.context, self.step
        family, on_server = context.setup.family, selector.rule in API_EDITING.rules
        # The newest entry tells the rule which round it is.
        among = self.epoch.present([*slots, len(self.epoch.sizes) - 1])
        unseen = set() if on_server else {entry.item.id for entry in step.added}
        now = moment(step.call.time) if step.call and selector.rule is clear.IDLE else 0
        fate = Fate.ARCHIVE if self.rules.archive and not on_server else Fate.DROP
        base = replace(context.plan, server_side=on_server)
        chosen = propose(Context(list(among.values()), self.settings, family, base, unseen, now, fate=fate), selector)
        if chosen.plan.fates:
            result = self.epoch.clear(among, chosen.plan, family, context.frame)
            context.note(result, result.untouched)
            self.events.append(narration.cleared(step.number, cause, selector, result))
        return chosen.reasons
