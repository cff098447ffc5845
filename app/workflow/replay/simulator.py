"""Replays an open session under policies, and scores the runs."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.registry import DEFAULT
from ctxvet.checkpoint.evidence import Excerpt
from ctxvet.checkpoint.gathering import gather
from ctxvet.errors import CtxvetError
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Call, Session
from ctxvet.session.items import Item, Topic
from ctxvet.settings import PolicySettings
from ctxvet.simulation.context import Setup
from ctxvet.simulation.narration import ReplayEvent
from ctxvet.simulation.policies import GATE, policies
from ctxvet.simulation.recording import record
from ctxvet.simulation.reliance import Reliance
from ctxvet.simulation.replay import Run, simulate
from ctxvet.simulation.scores import Score, rules_kept, rules_kept_as_recorded, score, usage_score
from ctxvet.simulation.verdicts import Verdicts
from ctxvet.store.prices import cost_of, prices_of
from ctxvet.text import plural
from ctxvet.workflow.index.growth import resumed_history
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot
from ctxvet.workflow.workspace import Workspace

from .contexts import ended_contexts

RECORDED = "recorded"
_CENT = 0.01
MAIN_ROWS = (RECORDED, GATE, "checkpoint")  # as it ran, folded, checkpointed


class ReplayOptions(Struct, frozen=True):
    """What a person may change about a replay. 0 leaves it alone."""

    window: int = 0
    threshold: int = 0
    failures: int = 0


class PolicyResult(Struct, frozen=True):
    """What one policy, or the recording itself, came to."""

    score: Score
    curve: list[int]  # the size of each request
    events: list[ReplayEvent]


class Comparison(Struct, frozen=True):
    """One session under several policies."""

    thresholds: Thresholds
    rows: list[PolicyResult]
    native_policy: str
    calls: int
    compactions: list[tuple[int, str]]  # those that were recorded: the calls before each, and its trigger
    caveats: list[str]

    @property
    def scores(self) -> list[Score]:
        return [row.score for row in self.rows]


class Simulator:
    """Reads the whole history once. Each run after that is quick."""

    def __init__(self, opened: OpenSession) -> None:
        self.opened, self.settings = opened, opened.workspace.settings
        self.snapshot = opened.refresh()
        self.history = resumed_history(opened)
        ended = ended_contexts(opened, self.history)
        contexts = [*(opened.measure(one.session) for one in ended), self.snapshot]
        self.recording = record([context.ledger for context in contexts], self.history)
        self._session, self._thresholds = self._own_thresholds(contexts)
        native = native_policies(opened.workspace, self._session)
        self.native_policy = next(iter(native))
        self.policies = policies(self.settings, native)
        self._read = lru_cache(maxsize=1024)(opened.body)
        self._contexts = [context.session for context in contexts]
        self.reliance = Reliance(self.snapshot.session.items, self._read, [one.needs for one in ended])

    def _own_thresholds(self, contexts: list[Snapshot]) -> tuple[Session, Thresholds]:
        """Those in force at the first automatic compaction, which itself is a clue to the window."""
        for before, after in pairwise(contexts):
            if after.session.compaction and after.session.compaction.trigger == "auto":
                session = replace(before.session, items=(), clues=before.session.clues + after.session.clues)
                return session, self.opened.thresholds(session)
        widest = max(reversed(contexts), key=lambda context: context.thresholds.window)
        return widest.session, self.opened.thresholds(widest.session)

    def thresholds(self, options: ReplayOptions) -> Thresholds:
        if not options.window:
            return self._thresholds
        # Without its calls, as they would rule out a window smaller than the session was.
        bare = replace(self._session, calls=(), earlier_call=None, peaks=())
        return self.opened.agent.limits(bare, replace(self.settings.window_for(bare.model), size=options.window), None)

    def run(self, name: str, options: ReplayOptions) -> Run:
        if (policy := self.policies.get(name)) is None:
            raise CtxvetError(f"the policy {name} is for that agent's own sessions")
        if options.threshold and policy.rules.compact_at != "never":
            policy = policy.compacting_at(options.threshold)
        setup = Setup(
            recording=self.recording,
            thresholds=self.thresholds(options),
            settings=self.settings,
            session=self.snapshot.session,
            read=self._read,
            prices_of=prices_of,
            reliance=self.reliance,
            rules_in=lambda: self._rules_by_source,
            archive_folder=str(self.opened.workspace.archive.folder),
            failures=options.failures,
        )
        return simulate(setup, policy)

    def score(self, run: Run) -> Score:
        rules = rules_kept(run, self.rules, self.verdicts)
        return score(run, _run_cost(run), _cost(run.refetch_calls), rules)

    @cached_property
    def _rules_by_source(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for rule in self.rules:
            found.setdefault(rule.source, []).append(rule.text)
        return found

    def row(self, name: str, options: ReplayOptions) -> PolicyResult:
        if name == RECORDED and name not in self.policies:
            calls = self.history.calls
            steps = [step for step in self.recording.steps[:-1] if step.number < len(calls)]
            return PolicyResult(self.recorded_score(), [calls[step.number].input for step in steps], [])
        run = self.run(name, options)
        return PolicyResult(self.score(run), [call.input for call in run.calls], run.events)

    @property
    def row_names(self) -> list[str]:
        """Every policy, and then the recording if it has usage."""
        return [*self.policies, RECORDED] if self.history.calls else list(self.policies)

    def compare(self, options: ReplayOptions, names: Sequence[str] | None = None) -> Comparison:
        names = self.row_names if names is None else names
        return Comparison(
            thresholds=self.thresholds(options),
            rows=[self.row(name, options) for name in names if name in self.row_names],
            native_policy=self.native_policy,
            calls=self.recording.calls,
            compactions=[(before, compaction.trigger) for before, compaction in self.history.compactions],
            caveats=[*self._unrecorded_cost(), *self.caveats()],
        )

    def _unrecorded_cost(self) -> Iterator[str]:
        """Every policy pays for all summaries and output, so the session as it ran would look too cheap."""
        calls = self.history.calls
        outputs = {step.call.id: step.output for step in self.recording.steps if step.call}
        paid = [replace(call, output=outputs.get(call.id, call.output)) for call in calls]
        for landing in self.recording.landings:
            if landing.summary_tokens and 0 < landing.number <= len(calls):
                last = calls[landing.number - 1]
                paid.append(Call("", last.model, 0, last.input, 0, landing.summary_tokens, time=last.time))
        recorded, whole = _cost(calls), _cost(paid)
        if recorded and whole and whole > recorded + _CENT:
            yield f"With the summaries and output that the file leaves out, as it ran it cost ~${whole:,.2f}."

    def recorded_score(self) -> Score:
        """What really happened, rewound calls included. No file records what its summaries cost."""
        calls = self.history.calls
        found = usage_score(RECORDED, calls, len(self.history.compactions), _cost(calls))
        return replace(found, measured=True, rules=rules_kept_as_recorded(self.rules, self.verdicts))

    @cached_property
    def rules(self) -> list[Excerpt]:
        return list(gather(filter(_holds_words, self.recording.items()), self._read, "").rules.values())

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(self._contexts, self._read)

    def caveats(self) -> list[str]:
        found = []
        if self.recording.missing:
            found.append(
                f"The file starts mid-conversation: ~{self.recording.missing:,} tokens of earlier messages "
                "can be summarised but not cleared."
            )
        if (skipped := len(self.history.calls) - self.recording.calls) > 0:
            found.append(f"Not replayed: {plural(skipped, 'call')} on branches that were rewound.")
        return found + ([self._thresholds.note] if self._thresholds.note else [])


def native_policies(workspace: Workspace, session: Session | None = None) -> dict[str, PolicySettings]:
    """How agents compact by themselves: the one that recorded `session`, then the default one."""
    found = {}
    if session and (own := workspace.agent(session.agent).native_policy(session)):
        found[session.agent] = own
    if usual := workspace.agent(DEFAULT).native_policy(None):
        found.setdefault(DEFAULT, usual)
    return found


def policy_names(workspace: Workspace) -> list[str]:
    """All that a replay can be asked for, before any session is read."""
    native = {agent.key: policy for agent in workspace.agents() if (policy := agent.native_policy(None))}
    return list(policies(workspace.settings, native))


def _holds_words(item: Item) -> bool:
    """A prompt does, and so does a checkpoint from the file, which carries earlier ones."""
    return item.typed or (item.topic is Topic.CHECKPOINT and item.recorded)


def _run_cost(run: Run) -> float | None:
    return _cost([*run.calls, *run.summary_calls, *run.refetch_calls])


def _cost(calls: Iterable[Call]) -> float | None:
    costs = [cost_of(call) for call in calls]
    return None if None in costs else sum(cost.total for cost in costs if cost)


def transcripts_in(folder: Path) -> list[Path]:
    """At any depth. A subagent's file is part of its session, not a session."""
    found = (path for path in folder.rglob("*.json*") if path.suffix in (".json", ".jsonl") and path.is_file())
    return sorted(path for path in found if "subagents" not in path.relative_to(folder).parts)
