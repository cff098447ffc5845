"""Summarises in a replay. No model writes the summary: only its size is simulated."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.checkpoint.restore import Restored, restorable
from ctxvet.compaction.apply import apply
from ctxvet.compaction.breaker import Breaker
from ctxvet.compaction.cut import covered, cuts, last_before, memory_cut
from ctxvet.compaction.lasting import in_force
from ctxvet.compaction.plan import Checkpoint
from ctxvet.compaction.room import assumed_checkpoint, checkpoint_cut
from ctxvet.errors import CtxvetError
from ctxvet.ledger.entries import Basis, Entry
from ctxvet.session import marks
from ctxvet.session.context import Call
from ctxvet.session.items import Kind, Topic, unrecorded

from . import narration
from .context import SimulatedContext
from .epoch import Epoch
from .narration import EventKind, ReplayEvent
from .recording import RecordedCompaction, Step


class Summarising:
    """Replaces old rounds by a summary, and keeps count of what each took and cost."""

    def __init__(self, context: SimulatedContext) -> None:
        self.context = context
        self.setup = context.setup
        self.rules = context.policy.rules
        self.breaker = Breaker(self.setup.settings.summarizer.breaker_failures)
        self.trigger = context.policy.threshold(self.setup.thresholds) or self.setup.thresholds.auto_compact
        self.failures_left = self.setup.failures
        self.calls: list[Call] = []
        self.summarised: dict[str, int] = {}  # by item id: how many summaries came before the one that took it
        self.carried_rules: list[str] = []
        self.restored_paths: set[str] = set()

    def attempt(
        self, step: Step, like: Call, kind: EventKind, cause: str, landing: RecordedCompaction | None
    ) -> list[ReplayEvent]:
        """With a `landing`, the summary and what follows it take their recorded sizes."""
        entries = _lapsed(self.context.epoch.entries(), self.setup.recording.last_compacted_round(step.number))
        try:
            last = last_before(entries, self._cut(entries, landing))
            stop = covered(entries, "", last).stop
        except CtxvetError:
            return []  # there is nothing to summarise yet
        removed, kept = _removable(entries, stop), entries[stop:]
        written = landing.summary_tokens if landing else self.setup.settings.simulation.summary_tokens
        is_ours = self.rules.keep_user_words and not landing
        size = assumed_checkpoint(entries, self.setup.settings, self.trigger).assumed_tokens if is_ours else written
        if _tokens(removed) <= size:
            return []  # it would free nothing
        if self.failures_left:
            return self._fail(step)
        self.breaker = self.breaker.after(True)

        context = self.context
        # The size of ctxvet's own checkpoint covers its files and skills, as a recorded size does.
        restored = self._restorable(removed, kept) if self.rules.restore and not (landing or is_ours) else []
        checkpoint = self._checkpoint(last, size, removed, restored)
        result = apply(entries, replace(context.plan, checkpoint=checkpoint), self.setup.family)
        self.summarised.update((entry.item.id, len(self.calls)) for entry in removed)
        self.calls.append(context.billed(like, written, caching=False))
        self.restored_paths = {one.name for one in restored}
        context.note(result, result.untouched)
        context.epoch, context.texts, context.folded = Epoch(result.entries), context.texts | result.texts, []
        if landing and (rest := landing.after_tokens - result.after) > 0:
            item = unrecorded(f"landing:{step.number}", Kind.REMINDER, "client", "put back, as recorded", rest)
            context.epoch.extend([Entry(item, rest, Basis.CARRIED, result.entries[-1].round)])

        texts = {one.text for one in restored}
        put_back = _tokens([entry for entry in result.entries if result.texts.get(entry.item.id) in texts])
        bare = replace(result, after=result.after - put_back)
        rules = narration.rules_kept(len(self.carried_rules), context.policy)
        events = [narration.summarised(step.number, kind, cause, bare, size, bool(landing), rules)]
        if context.total > bare.after:
            events.append(narration.restored(step.number, bare.after, context.total, restored))
        return events

    def _fail(self, step: Step) -> list[ReplayEvent]:
        self.failures_left -= 1
        was_open, self.breaker = self.breaker.open, self.breaker.after(False)
        events = [narration.failed(step.number, self.context.total, self.breaker)]
        if self.breaker.open and not was_open:
            events.append(narration.breaker_opened(step.number, self.context.total, self.breaker))
        return events

    def _cut(self, entries: Sequence[Entry], landing: RecordedCompaction | None) -> int:
        tail, settings = self.rules.tail, self.setup.settings
        if tail == "checkpoint":
            return checkpoint_cut(entries, settings, self.trigger)
        if tail not in ("round", "none"):
            memory = settings.memory
            if isinstance(tail, int):
                memory = replace(memory, tail_min_tokens=tail, tail_min_messages=0, tail_max_tokens=2 * tail)
            # The tail is sized for a 200k window, and would fill one that was set small for teaching.
            ceiling = min(memory.tail_max_tokens, self.context.total // 4)
            return memory_cut(entries, replace(memory, tail_max_tokens=ceiling))
        if not (options := cuts(entries)):
            raise CtxvetError("nothing to summarise")
        newest = next((cut for cut in reversed(options) if cut < len(entries)), options[-1])
        if tail == "round" and not landing:
            return newest
        # A prompt that no call has answered yet follows the summary.
        prompts = (index for index in range(newest, len(entries)) if entries[index].item.kind is Kind.USER)
        return next(prompts, options[-1])

    def _checkpoint(self, last: str, size: int, removed: list[Entry], restored: list[Restored]) -> Checkpoint:
        extras = [one.text for one in restored]
        if self.rules.keep_user_words or self.rules.memory:
            rules = self.setup.rules_in()
            self.carried_rules += [rule for entry in removed for rule in rules.get(entry.item.id, ())]
        if self.carried_rules and not self.rules.keep_user_words:
            extras.insert(0, "\n".join([f"{marks.MEMORY} notes", *self.carried_rules]))
        return Checkpoint("", last, extras=tuple(extras), assumed_tokens=size)

    def _restorable(self, removed: list[Entry], kept: list[Entry]) -> list[Restored]:
        context = self.context
        # A file whose result was cleared is still on disk, as that result showed it.
        originals = [*context.folded, *(context.gone.get(entry.item.id, entry) for entry in removed)]
        # As in a real draft, restoring must not eat what the summary frees.
        room, budgets = _tokens(removed) // 4, self.setup.settings.restore
        skills = min(budgets.skills_budget, room // 2)
        budgets = replace(budgets, files_budget=min(budgets.files_budget, room), skills_budget=skills)
        return restorable(originals, kept, context.read, lambda path: None, budgets, self.setup.family)


def _tokens(entries: Sequence[Entry]) -> int:
    return sum(entry.tokens for entry in entries)


def _removable(entries: Sequence[Entry], stop: int) -> list[Entry]:
    lasting = in_force([entry.item for entry in entries])
    messages = (entry for entry in entries[:stop] if entry.item.kind is not Kind.PREFIX)
    return [entry for entry in messages if not entry.item.standing and entry.item.id not in lasting]


def _lapsed(entries: Sequence[Entry], last_round: int) -> list[Entry]:
    """Makes ordinary what would outlast a summary, up to the last round before a recorded compaction.

    From there on, the recording holds whatever the client sent again and the agent loaded again. Keeping both would
    fill the window of a long replay with copies.
    """
    old = [entry.item for entry in entries if 0 < entry.round <= last_round]
    # The first that a summary sent again holds what the session opened with.
    sent_again = [item for item in old if item.kind is Kind.PREFIX][1:]
    ended = in_force(old) | {item.id for item in old if item.standing} | {item.id for item in sent_again}
    return [_ordinary(entry) if entry.item.id in ended else entry for entry in entries]


def _ordinary(entry: Entry) -> Entry:
    item = entry.item
    kind = Kind.REMINDER if item.kind is Kind.PREFIX else item.kind
    return replace(entry, item=replace(item, kind=kind, topic=Topic.NONE, standing=False))
