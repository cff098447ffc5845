"""Replays a recording under a policy, call by call."""

from msgspec import Struct

from ctxvet.compaction.breaker import Breaker
from ctxvet.ledger.entries import Entry
from ctxvet.session.context import Call
from ctxvet.session.items import Item, Kind, Layer
from ctxvet.session.tools import Role

from . import narration
from .clearing import Clearing
from .context import Setup, SimulatedContext
from .epoch import Epoch
from .folding import FoldPlanner
from .narration import EventKind, ReplayEvent
from .policies import PAYS, Policy
from .recording import RecordedCompaction, Step
from .refetching import Refetching
from .summarising import Summarising

_NO_CALL = Call("", "", 0, 0, 0, 0)


class Frame(Struct, frozen=True):
    """One request, as the policy left it."""

    step: Step
    tokens: int
    layers: dict[Layer, int]
    events: tuple[ReplayEvent, ...]
    breaker: Breaker
    epoch: Epoch
    slots: int
    extra_calls: tuple[Call, ...]  # the summary and the fetches that came before it


class Run(Struct, frozen=True):
    """A whole replay under one policy. Its calls have simulated usage."""

    policy: Policy
    frames: list[Frame]
    calls: list[Call]
    summary_calls: list[Call]
    refetch_calls: list[Call]
    summarised: dict[str, int]  # by item id: how many summaries were written before the one that took it
    carried_rules: list[str]
    needed: list[tuple[int, Item]]  # results that were gone when the recorded agent fetched them again, by step

    @property
    def events(self) -> list[ReplayEvent]:
        return [event for frame in self.frames for event in frame.events]

    def context(self, index: int) -> list[Entry]:
        frame = self.frames[index]
        return frame.epoch.as_of(index, frame.slots)


def simulate(setup: Setup, policy: Policy) -> Run:
    player = _Player(setup, policy)
    frames = [player.take(step) for step in setup.recording.steps]
    summarising = player.summarising
    return Run(
        policy=policy,
        frames=frames,
        calls=player.calls,
        summary_calls=summarising.calls,
        refetch_calls=player.refetching.calls,
        summarised=summarising.summarised,
        carried_rules=summarising.carried_rules,
        needed=player.needed,
    )


class _Player:
    """Lets each step arrive, has the policy act, and bills the call."""

    def __init__(self, setup: Setup, policy: Policy) -> None:
        self.setup = setup
        self.policy = policy
        self.threshold = policy.threshold(setup.thresholds)
        self.lines = setup.thresholds.by_name()
        self.context = SimulatedContext(setup, policy)
        self.clearing = Clearing(self.context)
        self.folding = FoldPlanner(self.context)
        self.summarising = Summarising(self.context)
        self.refetching = Refetching(self.context)
        self.crossed: set[int] = set()  # each line is announced once between two summaries
        self.calls: list[Call] = []
        self.needed: list[tuple[int, Item]] = []

    def take(self, step: Step) -> Frame:
        context, summarising = self.context, self.summarising
        last = self.calls[-1] if self.calls else None
        summaries, fetches = len(summarising.calls), len(self.refetching.calls)
        self._arrive(step, last)
        events = self._crossings(step, "soft", "warning", "error")
        events += self._make_room(step, last)
        if summary := self._summarise(step, last):
            self.crossed = {line for line in self.crossed if line <= context.total}
            # The summary's own sentence names the line, so a crossing just before it would say the same twice.
            events = [event for event in events if event.kind is not EventKind.LINE] + summary
        events += self._crossings(step, "auto_compact", "blocking")
        if step.call:
            self.calls.append(context.billed(step.call, step.output))
            context.cached = context.total
        context.frame += 1
        epoch = context.epoch
        layers = {layer: tokens for layer, tokens in epoch.layers.items() if tokens}
        extra = (*self.refetching.calls[fetches:], *summarising.calls[summaries:])
        return Frame(step, epoch.total, layers, tuple(events), summarising.breaker, epoch, len(epoch.sizes), extra)

    def _arrive(self, step: Step, last: Call | None) -> None:
        context, restored = self.context, self.summarising.restored_paths
        for item in step.refetched:
            if item.id in context.gone and item.path not in restored:
                self.needed.append((context.frame, item))
        if last:
            self.refetching.take(step, last, restored)
        for id, tokens in step.dropped:
            context.epoch.shrink(id, tokens, context.frame)
        context.epoch.extend(step.added)
        context.cached = max(context.cached - step.cache_lost, 0)
        if step.cache_held is not None:
            context.cached = min(context.cached, step.cache_held)

    def _crossings(self, step: Step, *names: str) -> list[ReplayEvent]:
        events = []
        for name in names:
            line = self.lines.get(name)
            if line and line <= self.context.total and line not in self.crossed:
                self.crossed.add(line)
                events.append(narration.crossed(step.number, self.context.total, name, line))
        return events

    def _make_room(self, step: Step, last: Call | None) -> list[ReplayEvent]:
        rules = self.policy.rules
        if not (rules.deep and last and step.call) or self._repeated(step):
            return self.clearing.take(step)
        if rules.clear_above == PAYS:
            return self.folding.when_it_pays(step, last)
        return self.folding.at_the_line(step) + self.clearing.take(step)

    def _repeated(self, step: Step) -> RecordedCompaction | None:
        """Returns the recorded compaction at this step, if the policy leaves it in place."""
        landings = self.setup.recording.landings_near(step.number, 0) if self.policy.repeats_manual else ()
        return next((landing for landing in landings if landing.trigger == "manual"), None)

    def _summarise(self, step: Step, last: Call | None) -> list[ReplayEvent]:
        rules, total = self.policy.rules, self.context.total
        kind, landing = EventKind.AUTO, self._repeated(step)
        if landing:
            cause = narration.RECORDED_CAUSE
        elif rules.compact_tool and any(map(_asks_to_compact, step.added)):
            kind, cause = EventKind.AGENT, narration.ASKED_CAUSE
        elif self.summarising.breaker.open:
            return []
        elif self.threshold and total >= self.threshold:
            cause = narration.line_cause(total, rules.compact_at, self.threshold)
            landing = self._mirrored(step, self.threshold)
        elif rules.compact_at == PAYS and self.folding.paying(step, last):
            cause = narration.in_place_of_a_fold(total)
        else:
            return []
        return self.summarising.attempt(step, step.call or last or _NO_CALL, kind, cause, landing)

    def _mirrored(self, step: Step, threshold: int) -> RecordedCompaction | None:
        """A client's own policy lands where the client did, if that was within one call."""
        near = self.setup.recording.landings_near(step.number, 1) if self.policy.mirrors_client else ()
        return next((found for found in near if found.summary_tokens and found.after_tokens < threshold), None)


def _asks_to_compact(entry: Entry) -> bool:
    return entry.item.kind is Kind.TOOL_USE and entry.item.tool.role is Role.COMPACT
