"""Sums the tallies of many sessions. A call that several of them hold counts once."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from math import inf
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.agent import Discovered
from ctxvet.ledger.expenses import Account, bookings_in
from ctxvet.ledger.sources import Source
from ctxvet.session.reference import SessionRef
from ctxvet.store.places import same_path
from ctxvet.workflow.board.listing import ENDING
from ctxvet.workflow.explain.findings import SessionName, Total, Verdict, findings_in, unused_findings
from ctxvet.workflow.index.gather import Analysis, Progress, forget_deleted, gather
from ctxvet.workflow.sessions.lookup import discover
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .tally import Counted, Tally, source_named

_HOUR, _DAY = 3600, 86_400


class Scope(Struct, frozen=True):
    """Which calls count. Times are epoch seconds."""

    everywhere: bool = False  # or else this project's
    since: float = 0
    until: float = inf

    def last_days(self, days: int | None) -> "Scope":
        """It begins on the hour, so that a session that it cuts through is not read again on every run."""
        return replace(self, since=(time.time() - days * _DAY) // _HOUR * _HOUR if days else 0)

    def previous(self) -> "Scope":
        """Returns as long a period, which ends where this one begins."""
        return replace(self, since=2 * self.since - time.time(), until=self.since)


class UsageTotals:
    """The sums over a scope."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.sessions = self.unreadable = self.calls = self.unpriced_calls = self.compactions = 0
        self.saved = 0.0
        self.lacks_output = False
        self.totals: dict[Account, dict[str, Total]] = defaultdict(lambda: defaultdict(Total))
        self._sessions: list[SessionName] = []
        # A source's cost and tokens in each session, with that session's index. Sources are too many to sum one by one.
        self._sources: dict[str, list[tuple[float, float, int]]] = defaultdict(list)
        self._prefix_sizes: dict[str, list[int]] = defaultdict(list)
        self._used: set[str] = set()

    def add(self, ref: SessionRef, tally: Tally) -> None:
        session = SessionName(ref, tally.id, tally.title, tally.cwd)
        self.sessions += 1
        self.calls += tally.calls
        self.unpriced_calls += tally.unpriced_calls
        self.compactions += tally.compactions
        self.saved += tally.saved
        self.lacks_output |= tally.lacks_output
        self._used |= tally.used
        index = len(self._sessions)
        self._sessions.append(session)
        for key, (cost, tokens) in tally.sources.items():
            self._sources[key].append((cost, tokens, index))
        for account, name, expense in bookings_in(tally.expenses):
            self.totals[account][name].add_session(expense, session)
        if tally.first_prefix and tally.first_prefix[0]:
            day, size = tally.first_prefix
            self._prefix_sizes[day].append(size)

    @cached_property
    def cost(self) -> float:
        return sum(total.cost for total in self.totals[Account.PROJECT].values())

    @cached_property
    def carried_tokens(self) -> float:
        return sum(total.carried_tokens for total in self.totals[Account.PROJECT].values())

    @property
    def cost_per_call(self) -> float:
        return self.cost / max(self.calls - self.unpriced_calls, 1)

    @property
    def cost_per_session(self) -> float:
        return self.cost / max(self.sessions, 1)

    @property
    def tokens_per_call(self) -> float:
        return self.carried_tokens / max(self.calls, 1)

    def tools_before(self, miss_kind: str) -> dict[str, int]:
        """Returns how many cache misses of a kind came right after each tool, the commonest first."""
        keys = ((key.split(), total.count) for key, total in self.totals[Account.MISS_AFTER].items())
        return dict(Counter({tool: count for (kind, tool), count in keys if kind == miss_kind}).most_common())

    @cached_property
    def sources(self) -> dict[Source, Total]:
        """The dearest come first."""
        totals = {}
        for key, shares in self._sources.items():
            costs, tokens, _ = zip(*shares, strict=True)
            dearest = self._sessions[max(shares)[-1]]
            totals[key] = Total(sum(costs), sum(tokens), sessions=len(shares), session=dearest)
        return {source_named(key): total for key, total in dearest_first(totals)}

    @property
    def prefix_by_day(self) -> dict[str, int]:
        """The median size at a session's first call, by local date."""
        return {day: sorted(sizes)[(len(sizes) - 1) // 2] for day, sizes in sorted(self._prefix_sizes.items())}

    def verdict(self, workspace: Workspace) -> Verdict:
        unused = unused_findings(workspace, self.sources, self._used, self.scope.everywhere)
        found = [*findings_in(self.totals), *unused]
        return Verdict.of(self.cost, self.carried_tokens, self.saved, found)


def dearest_first(totals: dict[str, Total]) -> list[tuple[str, Total]]:
    return sorted(totals.items(), key=lambda pair: (-pair[1].cost, -pair[1].carried_tokens))


def measure_usage(workspace: Workspace, scope: Scope, progress: Progress | None = None) -> UsageTotals:
    usage = UsageTotals(scope)
    found = discover(workspace)
    forget_deleted(workspace, found)
    found = [session for session in found if session.modified >= scope.since]
    if not scope.everywhere:
        found = list(_of_this_project(workspace, found, progress))
    # A copied call is booked to the session that came to rest first, which is mostly the original.
    found.sort(key=lambda session: (session.subagent, session.modified, session.id))
    in_part = _add_whole_sessions(workspace, usage, found, progress)
    # The index holds one result of a kind for a session, and a period and the one before it may cut the same one.
    study: Analysis[Tally] = Analysis("usage in part" if scope.until == inf else "usage before", Tally, _read_tally)
    partly = [session for session in found if session.ref in in_part] if in_part else []
    for session, tally in gather(workspace, study, partly, progress, in_part):
        usage.unreadable += tally is None
        if tally and tally.calls:
            usage.add(session.ref, tally)
    return usage


def _of_this_project(workspace: Workspace, found: list[Discovered], progress: Progress | None) -> Iterator[Discovered]:
    here = Path.cwd()
    for session, ending in gather(workspace, ENDING, found, progress):
        if ending and same_path(ending.session.cwd, here):
            yield session


def _add_whole_sessions(
    workspace: Workspace, usage: UsageTotals, found: Sequence[Discovered], progress: Progress | None
) -> dict[SessionRef, Counted]:
    """Returns the sessions of which only some calls count."""
    period = Counted(usage.scope.since, usage.scope.until)
    seen: set[int] = set()
    in_part = {}
    with closing(gather(workspace, Analysis[Tally]("usage", Tally, _read_tally), found, progress)) as tallies:
        for session, tally in tallies:
            usage.unreadable += tally is None
            if not tally or 0 < tally.last_time < period.since or tally.first_time >= period.until:
                continue
            keys = tally.keys
            copies = keys & seen
            seen |= keys
            if len(copies) == len(keys):
                continue
            is_within = period.covers(tally.first_time) and period.covers(tally.last_time)
            if copies or not is_within:
                in_part[session.ref] = replace(Counted() if is_within else period, copies=tuple(sorted(copies)))
            else:
                usage.add(session.ref, tally)
    return in_part


def _read_tally(opened: OpenSession, counted: Counted | None = None) -> Tally:
    from .reading import read_tally  # it takes 25 ms to import, and a run that the index answers needs none of it

    return read_tally(opened, counted)
