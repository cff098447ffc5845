"""Sessions as rows of a list. What a transcript says comes from the index, and what settings say is read afresh."""

import os
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.agent import Discovered
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Session
from ctxvet.session.items import Kind
from ctxvet.store.mailbox import Hold, HoldState, Mailbox, name_of, running_sessions
from ctxvet.store.places import same_path
from ctxvet.text import one_line
from ctxvet.workflow.index.gather import Analysis, Progress, gather
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot, trusted_project
from ctxvet.workflow.workspace import Workspace

LIVE_SECONDS = 120
_SHORTEST_ID = 8
_WORTH_A_FULL_READ = 100_000  # tokens; a fold seldom pays below this
_TITLE_KINDS = (Kind.USER, Kind.ASSISTANT, Kind.SKILL, Kind.TOOL_USE, Kind.SUMMARY)


class SessionSummary(Struct, frozen=True):
    """What `ctxvet list` says of a session."""

    id: str
    path: str
    title: str
    cwd: str
    model: str
    modified: float
    context_tokens: int
    measured: bool
    window: int
    state: str
    live: bool
    this_project: bool
    agent: str = ""
    held: bool = False  # a compaction waits for the person


class Ending(Struct, frozen=True):
    """The end of a session."""

    session: Session  # with no items, and no call but the last: what its thresholds are worked out from
    total: int
    measured: bool
    is_empty: bool


def ending_of(snapshot: Snapshot) -> Ending:
    session, ledger = snapshot.session, snapshot.ledger
    bare = replace(session, items=(), calls=session.calls[-1:], prefix_parts=(), evicted=frozenset(), problems=())
    return Ending(replace(bare, title=title_of(session)), ledger.total, ledger.measured, not session.items)


def title_of(session: Session) -> str:
    """Returns the title, or else whatever was said or done first, or else the project's name."""
    said = (item.title for kind in _TITLE_KINDS for item in session.items if item.kind is kind and item.title)
    return session.title or one_line(next(said, "") or Path(session.cwd).name or session.id, 100)


def _read_ending(opened: OpenSession) -> Ending:
    snapshot = opened.glance()
    return ending_of(snapshot if snapshot.session.title else opened.refresh())


def _is_past_soft(opened: OpenSession) -> bool:
    return opened.refresh().state != "ok"


ENDING = Analysis("ending", Ending, _read_ending, reads_all=False)
_PAST_SOFT = Analysis("past soft", bool, _is_past_soft)


class Clients:
    """Which clients run and wait, and what their settings are, at one moment."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._here = workspace, str(Path.cwd())
        self._agents = {agent.key: agent for agent in workspace.agents()}
        self._running = {id for agent in self._agents.values() for id in agent.running()}
        self._gated = {running.name for running in running_sessions(workspace.data)}
        self._projects: dict[tuple[str, str, str], Path | None] = {}

    @property
    def names(self) -> set[str]:
        return self._running | self._gated

    def is_live(self, found: Discovered) -> bool:
        is_recent = time.time() - found.modified < LIVE_SECONDS
        return is_recent or found.id in self._running or self._mailbox(found) is not None

    def hold(self, found: Discovered) -> Hold | None:
        """Returns the compaction that waits, unless the person has put it off."""
        mailbox = self._mailbox(found)
        hold = mailbox.held() if mailbox else None
        return hold if hold and hold.state is not HoldState.DEFERRED else None

    def thresholds(self, found: Discovered, session: Session) -> Thresholds:
        """Works as `OpenSession.thresholds` does, but looks up once what many sessions share."""
        agent, settings = self._agents[found.ref.agent], self._workspace.settings.window_for(session.model)
        place = (agent.key, os.path.dirname(found.ref.location), session.cwd)  # noqa: PTH120 (ten times as fast)
        if place not in self._projects:
            self._projects[place] = trusted_project(agent, found.ref, session)
        worked_out = agent.limits(session, settings, self._projects[place])
        mailbox = self._mailbox(found)
        return mailbox.thresholds(worked_out, settings) if mailbox else worked_out

    def summary(self, found: Discovered, ending: Ending, thresholds: Thresholds | None = None) -> SessionSummary:
        session = ending.session
        thresholds = thresholds or self.thresholds(found, session)
        return SessionSummary(
            id=session.id,
            path=str(found.ref),
            title=session.title,
            cwd=session.cwd,
            model=session.model,
            modified=found.modified,
            context_tokens=ending.total,
            measured=ending.measured,
            window=thresholds.window,
            state=thresholds.state(ending.total),
            live=self.is_live(found) or session.id in self._running,
            this_project=same_path(session.cwd, self._here),
            agent=found.ref.agent,
            held=self.hold(found) is not None,
        )

    def _mailbox(self, found: Discovered) -> Mailbox | None:
        if not self._gated or name_of(found.ref) not in self._gated:
            return None
        mailbox = Mailbox(self._workspace.data, found.ref)
        return mailbox if mailbox.presence() else None


def list_sessions(
    workspace: Workspace, found: Sequence[Discovered], progress: Progress | None = None
) -> Generator[SessionSummary, None, None]:
    """Yields them in the order given, without the files that hold no conversation."""
    clients = Clients(workspace)
    with closing(gather(workspace, ENDING, found, progress)) as endings:
        for session, ending in endings:
            if ending and not ending.is_empty:
                yield clients.summary(session, ending)


def past_soft(workspace: Workspace, found: Sequence[Discovered], summaries: Iterable[SessionSummary]) -> set[str]:
    """Returns the paths of those that look fine from their end alone, but in which a fold pays."""
    large = {one.path for one in summaries if one.state == "ok" and one.context_tokens >= _WORTH_A_FULL_READ}
    unsure = [session for session in found if str(session.ref) in large]
    return {str(session.ref) for session, is_past in gather(workspace, _PAST_SOFT, unsure) if is_past}


def by_relevance(session: SessionSummary) -> tuple[bool, float]:
    return not session.this_project, -session.modified


def id_lengths(ids: Iterable[str]) -> dict[str, int]:
    """Returns how much of each id tells it from the others."""
    lengths = dict.fromkeys(ids, _SHORTEST_ID)
    for one, other in pairwise(sorted(lengths)):
        if one[:_SHORTEST_ID] == other[:_SHORTEST_ID]:
            needed = len(os.path.commonprefix([one, other])) + 1  # noqa: RUF071 (ids, not paths)
            lengths[one], lengths[other] = max(lengths[one], needed), needed
    return lengths
