"""Sums the tallies of many sessions. A call that several of them hold counts once."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct, field

from ctxvet.agents.agent import Discovered
from ctxvet.ledger.cache import MissKind
from ctxvet.ledger.sources import Source, SourceKind
from ctxvet.session.items import Layer
from ctxvet.session.reference import SessionRef
from ctxvet.workflow.board.listing import GLANCE
from ctxvet.workflow.index.gather import Progress, forget_deleted, gather
from ctxvet.workflow.sessions.lookup import discover
from ctxvet.workflow.workspace import Workspace

from .tally import PART_TALLY, TALLY, LeftOut, Tally, Use

_HOUR, _DAY = 3600, 86_400
_MEMORY_FILES = f"{Layer.MEMORY} {SourceKind.MEMORY_FILE} "
_LAYERS, _KINDS = {layer.value: layer for layer in Layer}, {kind.value: kind for kind in SourceKind}


class Scope(Struct, frozen=True):
    """Which calls count."""

    everywhere: bool = False  # or else this project's
    days: int | None = None  # None: all that the agents still have

    @property
    def since(self) -> float:
        """On the hour, so that a session that it cuts through is not read again on every run."""
        return (time.time() - self.days * _DAY) // _HOUR * _HOUR if self.days else 0


class Seen(Struct, frozen=True, gc=False):
    """A session that counts."""

    ref: SessionRef
    id: str
    title: str
    cwd: str


class Total(Struct, gc=False):
    """What something cost in all sessions, and the session in which it cost the most."""

    cost: float = 0
    carried_tokens: float = 0
    count: int = 0
    tokens: int = 0
    sessions: int = 0
    dearest: Use = field(default_factory=Use)
    seen_in: Seen | None = None

    def add(self, use: Use, session: Seen) -> None:
        self.cost += use.cost
        self.carried_tokens += use.carried_tokens
        self.count += use.count
        self.tokens += use.tokens
        self.sessions += 1
        dearest = self.dearest
        if use.cost > dearest.cost or (not dearest.cost and use.carried_tokens >= dearest.carried_tokens):
            self.dearest, self.seen_in = use, session


class Usage:
    """The sums over a scope. The sources sum to the cost."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.sessions = self.unreadable = 0
        self.calls = self.unpriced_calls = self.subagent_calls = self.compactions = 0
        self.lacks_output = False
        self.sources: dict[Source, Total] = {}  # the dearest first
        self.floods: dict[Source, Total] = {}  # of those, the large tool calls and results alone
        self.prefix, self.fetched_again = Total(), Total()
        self._prefix_sizes: list[tuple[float, int]] = []  # at the first call of each session
        self.misses: dict[MissKind, Total] = defaultdict(Total)
        self.used_skills: set[str] = set()
        self.used_servers: set[str] = set()
        self.memory_files: dict[str, list[tuple[float, Use, Seen]]] = defaultdict(list)  # by name, in each session
        self.cost = self.carried_tokens = 0.0
        self._by_key: dict[str, Total] = defaultdict(Total)
        self._floods_by_key: dict[str, Total] = defaultdict(Total)

    def add(self, ref: SessionRef, tally: Tally) -> None:
        session = Seen(ref, tally.id, tally.title, tally.cwd)
        self.sessions += 1
        self.calls += tally.calls
        self.unpriced_calls += tally.unpriced_calls
        self.subagent_calls += tally.subagent_calls
        self.compactions += tally.compactions
        self.lacks_output |= tally.lacks_output
        self.used_skills |= tally.used_skills
        self.used_servers |= tally.used_servers
        self.prefix.add(tally.prefix, session)
        for key, use in tally.sources.items():
            self._by_key[key].add(use, session)
            if key.startswith(_MEMORY_FILES):
                self.memory_files[key.removeprefix(_MEMORY_FILES)].append((tally.last_time, use, session))
        for key, use in tally.floods.items():
            self._floods_by_key[key].add(use, session)
        if tally.first_prefix and all(tally.first_prefix):
            self._prefix_sizes.append(tally.first_prefix)
        if tally.fetched_again.count:
            self.fetched_again.add(tally.fetched_again, session)
        for kind, use in tally.misses.items():
            self.misses[kind].add(use, session)

    @property
    def prefix_by_day(self) -> dict[str, int]:
        """The median size at a session's first call, by local date."""
        days: dict[str, list[int]] = defaultdict(list)
        for moment, tokens in sorted(self._prefix_sizes):
            days[time.strftime("%Y-%m-%d", time.localtime(moment))].append(tokens)
        return {day: median_size(sizes) for day, sizes in days.items()}

    def finish(self) -> None:
        ranked = sorted(self._by_key.items(), key=lambda pair: (-pair[1].cost, -pair[1].carried_tokens))
        self.sources = {_source(key): total for key, total in ranked}
        self.floods = {_source(key): total for key, total in self._floods_by_key.items()}
        self.cost = sum(total.cost for total in self.sources.values())
        self.carried_tokens = sum(total.carried_tokens for total in self.sources.values())


def measure_usage(workspace: Workspace, scope: Scope, progress: Progress | None = None) -> Usage:
    usage, since = Usage(scope), scope.since
    found = discover(workspace)
    forget_deleted(workspace, found)
    found = [session for session in found if session.modified >= since]
    if not scope.everywhere:
        found = list(_of_this_project(workspace, found, progress))
    # A copied call is booked to the session that came to rest first, which is mostly the original.
    found.sort(key=lambda session: (session.subagent, session.modified, session.id))
    in_part = _add_whole_sessions(workspace, usage, found, since, progress)
    partly = [session for session in found if session.ref in in_part] if in_part else []
    for session, tally in gather(workspace, PART_TALLY, partly, progress, in_part):
        usage.unreadable += tally is None
        if tally and tally.calls:
            usage.add(session.ref, tally)
    usage.finish()
    return usage


def _of_this_project(workspace: Workspace, found: list[Discovered], progress: Progress | None) -> Iterator[Discovered]:
    here = str(Path.cwd())
    for session, glance in gather(workspace, GLANCE, found, progress):
        if glance and glance.session.cwd == here:
            yield session


def _add_whole_sessions(
    workspace: Workspace, usage: Usage, found: Sequence[Discovered], since: float, progress: Progress | None
) -> dict[SessionRef, LeftOut]:
    """Returns the sessions of which only some calls count."""
    counted: set[int] = set()
    in_part = {}
    with closing(gather(workspace, TALLY, found, progress)) as tallies:
        for session, tally in tallies:
            usage.unreadable += tally is None
            if not tally or 0 < tally.last_time < since:
                continue
            keys = set(tally.keys)
            copies, before = keys & counted, since if 0 < tally.first_time < since else 0
            counted |= keys
            if len(copies) == len(keys):
                continue
            if copies or before:
                in_part[session.ref] = LeftOut(before, tuple(sorted(copies)))
            else:
                usage.add(session.ref, tally)
    return in_part


def median_size(sizes: Sequence[int]) -> int:
    """The lower one. Importing `statistics` would take longer than all the sums."""
    return sorted(sizes)[(len(sizes) - 1) // 2]


def _source(key: str) -> Source:
    layer, kind, name = key.split(" ", 2)
    return Source(_LAYERS[layer], _KINDS[kind], name)
