"""Folds in a replay: when that pays, as the gate does, or from a line that the policy names."""

from ctxvet.compaction import timing
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.risks import latest_failing_test
from ctxvet.compaction.strategies.registry import FOLD
from ctxvet.compaction.strategies.strategy import Context
from ctxvet.compaction.timing import Act, Situation, Timing
from ctxvet.ledger.cache import lifetime
from ctxvet.session.context import Call
from ctxvet.session.items import Layer

from . import narration
from .context import SimulatedContext
from .epoch import Epoch
from .narration import ReplayEvent
from .policies import level
from .recording import Step

# Each fold costs a rewrite of the prompt cache, so at a fixed line the next waits until the context has grown.
_GROWTH_BETWEEN_FOLDS = 1.1


class FoldPlanner:
    """Works a fold out only where one could be due, since that reads the whole context."""

    def __init__(self, context: SimulatedContext) -> None:
        self.context = context
        self._begin()

    def _begin(self) -> None:
        self.epoch = self.context.epoch
        self.opening = self.context.total  # the size of the epoch's first call
        self.first_frame = self.context.frame
        self.least_after = self.opening  # no fold of this epoch can leave less than the last one tried

    def paying(self, step: Step, last: Call | None) -> tuple[Result, Timing] | None:
        """Returns the fold that pays before this step's call, if one does."""
        if self.epoch is not self.context.epoch or not last:
            self._begin()
        if not last or timing.weigh(self._situation(step, last, self.least_after)).act is not Act.FOLD:
            return None
        result = self._folded(step)
        self.least_after = result.after
        verdict = timing.weigh(self._situation(step, last, result.after))
        return (result, verdict) if verdict.act is Act.FOLD else None

    def when_it_pays(self, step: Step, last: Call | None) -> list[ReplayEvent]:
        context = self.context
        if found := self.paying(step, last):
            result, verdict = found
            return self._make(step, result, narration.paying_cause(result.before, verdict))
        trigger = context.policy.threshold(context.setup.thresholds)
        if not trigger or context.total < trigger:
            return []
        result = self._folded(step)
        if not timing.frees_enough(result.after, timing.prefix_tokens(context.epoch.layers), trigger):
            return []
        return self._make(step, result, narration.line_cause(context.total, "auto_compact", trigger))

    def at_the_line(self, step: Step) -> list[ReplayEvent]:
        context = self.context
        policy, thresholds = context.policy, context.setup.thresholds
        if self.epoch is not context.epoch:
            self._begin()
        line = max(level(policy.rules.clear_above, thresholds), self.opening * _GROWTH_BETWEEN_FOLDS)
        live = context.epoch.layers[Layer.TOOL_RESULTS]
        if context.total < line or live <= policy.rules.clear_above_results:
            return []
        self.opening = context.total
        result = self._folded(step)
        if result.freed <= 0:
            return []
        return self._make(step, result, narration.routine_cause(policy, thresholds, context.total, live))

    def _situation(self, step: Step, last: Call, after: int) -> Situation:
        context = self.context
        return Situation(
            tokens=context.total,
            after=after,
            prefix=timing.prefix_tokens(context.epoch.layers),
            pace=timing.pace(context.frame - self.first_frame, context.total - self.opening),
            ceiling=context.setup.thresholds.soft_limit,
            trigger=context.setup.thresholds.auto_compact,
            tariff=timing.tariff(context.setup.prices_of(last), last),
            cold=step.idle > lifetime(last),
            quiet=timing.is_quiet(step.added),
        )

    def _folded(self, step: Step) -> Result:
        context, setup = self.context, self.context.setup
        entries = context.epoch.entries()
        protected = {entry.item.id for entry in step.added}  # no call has seen these yet
        if failing := latest_failing_test([entry.item for entry in entries], context.read):
            protected.add(failing.id)
        trigger = setup.thresholds.auto_compact
        given = Context(entries, setup.settings, setup.family, context.plan, protected, trigger=trigger)
        plan = FOLD.propose(given).plan
        return apply(entries, plan, setup.family)

    def _make(self, step: Step, result: Result, cause: str) -> list[ReplayEvent]:
        context = self.context
        # A request has one cache mark among its messages, on the last, so no earlier request is a prefix any more.
        context.note(result, timing.prefix_tokens(context.epoch.layers))
        context.epoch = Epoch(result.entries)
        context.folded += result.folded
        context.texts |= result.texts
        self._begin()
        return [narration.folded(step.number, cause, result)]
