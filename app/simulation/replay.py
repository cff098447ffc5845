"""Replays a recording under a policy. Every edit is chosen by `select` and made by `apply`."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint.restore import Restored, restorable
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.breaker import Breaker
from ctxvet.compaction.cut import covered, cuts, default_cut, last_before, memory_cut
from ctxvet.compaction.lasting import in_force
from ctxvet.compaction.plan import Checkpoint, Fate, Plan, Recall
from ctxvet.compaction.reasons import Reason
from ctxvet.compaction.risks import latest_failing_test
from ctxvet.compaction.selection import Rule, Selector, select
from ctxvet.errors import CtxvetError
from ctxvet.ledger.entries import Basis, Entry
from ctxvet.ledger.estimator import Family
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session import marks
from ctxvet.session.context import Call, moment
from ctxvet.session.items import Body, Item, Kind, Layer, ReadBody, unrecorded
from ctxvet.session.tools import Role
from ctxvet.settings import Settings

from . import narration
from .carried import CarriedWords
from .epoch import Epoch
from .lapsing import lapsed
from .narration import Event, EventKind
from .policies import Policy, level
from .recording import Landing, Recording, Step

# No later pass can clear a result that was spared for one of these.
_SETTLED = (Reason.SELECTED, Reason.CLEARED, Reason.INELIGIBLE, Reason.NO_SAVING, Reason.YOUR_WORDS)
_NEAR = 1  # calls
# Each fold costs a rewrite of the prompt cache, so the next waits until the context has grown by this much.
_GROWTH_BETWEEN_FOLDS = 1.1


class ReplaySetup(Struct, frozen=True):
    """All that a replay needs besides its policy."""

    recording: Recording
    thresholds: Thresholds
    settings: Settings
    family: Family
    read: ReadBody
    archive_folder: str = ""
    failures: int = 0  # the summariser fails this many times before it works
    cwd: str = ""


class Frame(Struct, frozen=True):
    """One request, as the policy left it."""

    step: Step
    tokens: int
    layers: dict[Layer, int]
    events: tuple[Event, ...]
    breaker: Breaker
    epoch: Epoch
    slots: int


class Run(Struct, frozen=True):
    """A whole replay under one policy."""

    policy: Policy
    frames: list[Frame]
    calls: list[Call]  # with simulated usage
    summary_calls: list[Call]
    summarised: dict[str, int]  # by item id: how many summaries were written before the one that took it
    carried: str  # the person's words that code put into the last summary
    carried_rules: list[str]
    needed: list[tuple[int, Item]]  # results that were gone when the agent fetched them again, by step

    @property
    def events(self) -> list[Event]:
        return [event for frame in self.frames for event in frame.events]

    def context(self, index: int) -> list[Entry]:
        frame = self.frames[index]
        return frame.epoch.as_of(index, frame.slots)


def simulate(setup: ReplaySetup, policy: Policy) -> Run:
    replay = _Replay(setup, policy)
    for step in setup.recording.steps:
        replay.take(step)
    return Run(
        policy,
        replay.frames,
        replay.calls,
        replay.summary_calls,
        replay.summarised,
        replay.carried.text,
        replay.carried.rules,
        replay.needed,
    )


class _Replay:
    """The state of a replay between two steps."""

    def __init__(self, setup: ReplaySetup, policy: Policy) -> None:
        self.setup, self.policy, self.rules, self.settings = setup, policy, policy.rules, setup.settings
        self.threshold, self.routine = policy.threshold(setup.thresholds), policy.routine()
        self.base = Plan(
            placeholder=self.rules.placeholder or self.settings.micro.placeholder,
            archive_folder=setup.archive_folder,
            recall=Recall(""),
            cwd=setup.cwd,
        )
        self.breaker = Breaker(self.settings.summarizer.breaker_failures)
        self.failures_left = setup.failures
        self.epoch = Epoch()
        self.settled = 0  # how many of the epoch's results no rule need look at again
        self.cached = setup.recording.steps[0].cache_held or 0
        self.crossed: set[int] = set()  # each line is announced once between two summaries
        self.frames: list[Frame] = []
        self.events: list[Event] = []
        self.calls: list[Call] = []
        self.summary_calls: list[Call] = []
        self.summarised: dict[str, int] = {}
        self.carried = CarriedWords(setup.read, self.settings.checkpoint, setup.family, self.rules.keep_user_words)
        self.inserted: dict[str, str] = {}
        self.cleared: dict[str, Entry] = {}  # as they were
        self.folded: list[Entry] = []  # since the last summary
        self.after_fold = 0  # tokens
        self.restored_paths: set[str] = set()
        self.needed: list[tuple[int, Item]] = []

    def take(self, step: Step) -> None:
        self.step, self.events = step, []
        self.needed += [(len(self.frames), item) for item in step.refetched if self._is_gone(item)]
        for id, tokens in step.dropped:
            self.epoch.shrink(id, tokens, len(self.frames))
        self.epoch.extend(step.added)
        self.cached = max(self.cached - step.cache_lost, 0)
        if step.cache_held is not None:
            self.cached = min(self.cached, step.cache_held)
        self._note_thresholds(self.setup.thresholds.warning, self.setup.thresholds.error, self.setup.thresholds.soft)
        if self.frames and self.rules.deep:
            self._fold_if_due()
        elif self.frames:
            self._clear_results()
        if self.rules.api_editing:
            self._edit_on_server()
        self._compact_if_due()
        self._note_thresholds(self.setup.thresholds.auto_compact, self.setup.thresholds.blocking)
        epoch = self.epoch
        if step.call:
            self.calls.append(self._billed(step.call, step.output, caching=True))
            self.cached = epoch.total
        layers = {layer: tokens for layer, tokens in epoch.layers.items() if tokens}
        self.frames.append(Frame(step, epoch.total, layers, tuple(self.events), self.breaker, epoch, len(epoch.sizes)))

    def _is_gone(self, result: Item) -> bool:
        gone = result.id in self.cleared or result.id in self.summarised
        return gone and result.path not in self.restored_paths

    def _note_thresholds(self, *levels: int) -> None:
        total, thresholds = self.epoch.total, self.setup.thresholds
        for name, line in thresholds.by_name().items() if total >= min(levels) else ():
            if line in levels and line <= total and line not in self.crossed:
                self.crossed.add(line)
                self.events.append(narration.crossed(self.step.number, total, name, thresholds))

    def _billed(self, like: Call, output: int, caching: bool) -> Call:
        read = min(self.cached, self.epoch.total)
        fresh = self.epoch.total - read
        written = fresh if caching else 0
        long = written if like.long_cache_write else 0
        billed = Call(like.id, like.model, fresh - written, read, written, output, long_cache_write=long)
        return replace(billed, time=like.time, speed=like.speed, us_only=like.us_only)  # on which its price depends

    def _clear_results(self) -> None:
        rules, epoch, step = self.rules, self.epoch, self.step
        results = epoch.slots[Kind.TOOL_RESULT]
        if rules.result_budget:
            last = self.frames[-1].step.added  # only now has a call seen them
            count = sum(entry.item.kind is Kind.TOOL_RESULT for entry in (*last, *step.added))
            selector = Selector(Rule.OVERSIZED, rules.result_budget)
            self._clear(results[max(len(results) - count, 0) :], selector, narration.SEEN_CAUSE)
        if rules.idle_minutes and step.idle >= rules.idle_minutes * 60:
            self._clear_old(Selector(Rule.IDLE, rules.idle_minutes), narration.idle_cause(step.idle))
        if self.routine and epoch.total >= level(rules.clear_above, self.setup.thresholds):
            live = sum(map(epoch.sizes.__getitem__, results[self.settled :]))
            for selector in self.routine if live > rules.clear_above_results else ():
                self._clear_old(
                    selector, narration.routine_cause(self.policy, self.setup.thresholds, epoch.total, live)
                )

    def _fold_if_due(self) -> None:
        setup, total = self.setup, self.epoch.total
        if total < max(level(self.rules.clear_above, setup.thresholds), self.after_fold * _GROWTH_BETWEEN_FOLDS):
            return
        entries = self.epoch.entries()
        live = sum(entry.tokens for entry in entries if entry.item.kind is Kind.TOOL_RESULT)
        self.after_fold = total
        if live <= self.rules.clear_above_results:
            return
        selector = Selector.default(Rule.DEEP, self.settings)
        protected = {entry.item.id for entry in self.step.added}  # no call has seen these yet
        if failing := latest_failing_test([entry.item for entry in entries], self._read):
            protected.add(failing.id)
        plan = select(entries, selector, self.settings, setup.family, self.base, protected).plan
        result = apply(entries, plan, setup.family)
        if result.freed <= 0:
            return
        self.epoch, self.after_fold = Epoch(result.entries), result.after
        self.cached = min(self.cached, result.untouched)
        self.cleared.update((entry.item.id, entry) for entry in result.folded)
        self.folded += result.folded
        self.inserted |= result.texts
        cause = narration.routine_cause(self.policy, setup.thresholds, total, live)
        self.events.append(narration.folded(self.step.number, cause, result))

    def _edit_on_server(self) -> None:
        editing, slots = self.settings.editing, self.epoch.slots
        thinking, prompts = slots[Kind.THINKING], slots[Kind.USER]
        thought = any(entry.item.kind is Kind.THINKING for entry in self.step.added)
        if thought and thinking and prompts and thinking[0] < prompts[-1]:
            turns = sorted([*thinking, *(slot for slot in prompts if slot > thinking[0])])
            self._clear(turns, Selector(Rule.API_THINKING, editing.thinking_turns), narration.TURN_CAUSE)
        reached = len(slots[Kind.TOOL_USE]) if editing.trigger_unit == "tool_uses" else self.epoch.total
        if reached > editing.trigger:
            self._clear_old(Selector(Rule.API_TOOL_USES, editing.keep), narration.api_cause(reached, self.settings))

    @cached_property
    def _triggered(self) -> Settings:
        """`select` sees only part of the context, so the API's trigger is judged here."""
        editing = replace(self.settings.editing, trigger=0, trigger_unit="input_tokens")
        return replace(self.settings, editing=editing)

    def _clear_old(self, selector: Selector, cause: str) -> None:
        epoch = self.epoch
        slots = results = epoch.slots[Kind.TOOL_RESULT][self.settled :]
        if results and selector.rule is Rule.API_TOOL_USES and self.settings.editing.clear_tool_inputs:
            since = epoch.arrived[results[0]].round
            slots = sorted([*results, *(s for s in epoch.slots[Kind.TOOL_USE] if epoch.arrived[s].round >= since)])
        reasons = self._clear(slots, selector, cause)
        for slot in results:
            if reasons[epoch.arrived[slot].item.id] not in _SETTLED:
                break
            self.settled += 1

    def _clear(self, slots: Sequence[int], selector: Selector, cause: str) -> dict[str, Reason]:
        if not slots:
            return {}
        step, family, api = self.step, self.setup.family, selector.rule.is_the_apis
        # The newest entry tells the rule which round it is.
        among = self.epoch.present([*slots, len(self.epoch.sizes) - 1])
        unseen = set() if api else {entry.item.id for entry in step.added}
        now = moment(step.call.time) if step.call and selector.rule is Rule.IDLE else 0
        fate = Fate.ARCHIVE if self.rules.archive and not api else Fate.DROP
        base = replace(self.base, server_side=api)
        chosen = select(list(among.values()), selector, self._triggered, family, base, unseen, now, fate)
        if chosen.plan.fates:
            result = self.epoch.clear(among, chosen.plan, family, len(self.frames))
            self.cached = min(self.cached, result.untouched)
            self.cleared.update((entry.item.id, entry) for entry in result.replaced)
            self.events.append(narration.cleared(step.number, cause, selector, result))
        return chosen.reasons

    def _compact_if_due(self) -> None:
        asked = self.rules.compact_tool and any(
            entry.item.kind is Kind.TOOL_USE and entry.item.tool.role is Role.COMPACT for entry in self.step.added
        )
        due = self.threshold is not None and self.epoch.total >= self.threshold and not self.breaker.open
        if not (asked or due):
            return
        entries = lapsed(self.epoch.entries(), self.setup.recording.last_compacted_round(self.step.number))
        try:
            last = last_before(entries, self._cut(entries))
            span = covered(entries, "", last)
        except CtxvetError:
            return  # nothing to summarise yet
        lasting = in_force([entry.item for entry in entries])
        messages = (entry for entry in entries[: span.stop] if entry.item.kind is not Kind.PREFIX)
        removed = [entry for entry in messages if not entry.item.standing and entry.item.id not in lasting]
        # A summary no smaller than what it replaces frees nothing.
        if sum(entry.tokens for entry in removed) > self.settings.simulation.summary_tokens + self.carried.tokens:
            self._attempt(entries, last, removed, entries[span.stop :], asked)

    def _cut(self, entries: Sequence[Entry]) -> int:
        if (tail := self.rules.tail) == "memory" or isinstance(tail, int):
            memory = self.settings.memory
            if isinstance(tail, int):
                memory = replace(memory, tail_min_tokens=tail, tail_min_messages=0, tail_max_tokens=2 * tail)
            # The tail is sized for a 200k window, and would fill one that was set small for teaching.
            ceiling = min(memory.tail_max_tokens, self.epoch.total // 4)
            return memory_cut(entries, replace(memory, tail_max_tokens=ceiling))
        if self.rules.tail == "checkpoint":
            return default_cut(entries, self.settings)
        if not (options := cuts(entries)):
            raise CtxvetError("nothing to summarise")
        newest = next((cut for cut in reversed(options) if cut < len(entries)), options[-1])
        if self.rules.tail == "round" and not self._landing():
            return newest
        # A prompt that no call has answered yet follows the summary.
        return next((i for i in range(newest, len(entries)) if entries[i].item.kind is Kind.USER), options[-1])

    def _landing(self) -> Landing | None:
        near = self.setup.recording.landings_near(self.step.number, _NEAR) if self.policy.mirrors_client else ()
        return next(
            (found for found in near if found.summary_tokens and found.after_tokens < (self.threshold or 0)),
            None,
        )

    def _attempt(self, entries: list[Entry], last: str, removed: list[Entry], kept: list[Entry], asked: bool) -> None:
        number, total, succeeded = self.step.number, self.epoch.total, not self.failures_left
        was_open, self.breaker = self.breaker.open, self.breaker.after(succeeded)
        if succeeded:
            self._summarise(entries, last, removed, kept, asked)
            return
        self.failures_left -= 1
        self.events.append(narration.failed(number, total, self.breaker.failures, self.breaker.limit))
        if self.breaker.open and not was_open:
            self.events.append(narration.breaker_opened(number, total, self.breaker.limit))

    def _summarise(self, entries: list[Entry], last: str, removed: list[Entry], kept: list[Entry], asked: bool) -> None:
        setup, landing, number = self.setup, self._landing(), self.step.number
        size = landing.summary_tokens if landing else self.settings.simulation.summary_tokens
        if self.rules.keep_user_words or self.rules.memory:
            self.carried.add(entry.item for entry in removed)
        rules = len(self.carried.rules)
        found = self._restorable(removed, kept) if self.rules.restore and not landing else []
        words = self.carried.tokens if self.rules.keep_user_words else 0
        memory = [f"{marks.MEMORY} notes\n{self.carried.text}"] if self.carried.text and not words else []
        extras = (*memory, *(one.text for one in found))
        checkpoint = Checkpoint("", last, extras=extras, assumed_tokens=size + words)
        result = apply(entries, replace(self.base, checkpoint=checkpoint), setup.family)

        self.summarised.update((entry.item.id, len(self.summary_calls)) for entry in removed)
        like = self.step.call or (self.calls[-1] if self.calls else Call("", "", 0, 0, 0, 0))
        self.summary_calls.append(self._billed(like, size, caching=False))
        self.cached = min(self.cached, result.untouched)
        self.inserted, self.restored_paths = result.texts, {one.name for one in found}
        self.epoch, self.settled = Epoch(result.entries), 0
        self.folded, self.after_fold = [], 0
        self.crossed = {line for line in self.crossed if line <= result.after}
        if landing and (rest := landing.after_tokens - result.after) > 0:
            item = unrecorded(f"landing:{number}", Kind.REMINDER, "client", "put back, as recorded", rest)
            self.epoch.extend([Entry(item, rest, Basis.CARRIED, result.entries[-1].round)])

        bare = replace(result, after=result.after - self._restored_tokens(result, found))
        basis = "recorded" if landing else "assumed"
        # The summary's own sentence names the line, so a crossing just before it would say the same twice.
        self.events = [event for event in self.events if event.kind is not EventKind.LINE]
        self.events.append(narration.summarised(number, self.policy, setup.thresholds, bare, size, basis, rules, asked))
        if self.epoch.total > bare.after:
            self.events.append(narration.restored(number, bare.after, self.epoch.total, found))

    @staticmethod
    def _restored_tokens(result: Result, found: Sequence[Restored]) -> int:
        texts = {one.text for one in found}
        return sum(entry.tokens for entry in result.entries if result.texts.get(entry.item.id) in texts)

    def _restorable(self, removed: list[Entry], kept: list[Entry]) -> list[Restored]:
        # A file whose result was cleared is still on disk, as that result showed it.
        originals = [*self.folded, *(self.cleared.get(entry.item.id, entry) for entry in removed)]
        # As in a real draft, restoring must not eat what the summary frees.
        room, budgets = sum(entry.tokens for entry in removed) // 4, self.settings.restore
        skills = min(budgets.skills_budget, room // 2)
        budgets = replace(budgets, files_budget=min(budgets.files_budget, room), skills_budget=skills)
        return restorable(originals, kept, self._read, lambda path: None, budgets, self.setup.family)

    def _read(self, item: Item) -> Body:
        return Body(self.inserted[item.id]) if item.id in self.inserted else self.setup.read(item)
