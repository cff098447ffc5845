"""The work that was done after an approval, in its result and in every session that continues that."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.errors import CtxvetError
from ctxvet.session.items import Author, Item, Kind
from ctxvet.store.events import Event
from ctxvet.transcripts.transcript import Part, Transcript
from ctxvet.workflow import holds
from ctxvet.workflow.sessions.kept import find_session, kept_copy, position_holds
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .boundaries import context_digest, likeness, messages, position_after, sessions_made_by

Run = tuple[Transcript, list[Part]]

# Thinking is bound to the context that it followed. The rest stands in for history, which comes back.
_NOT_WORK = (Kind.THINKING, Kind.PREFIX, Kind.SUMMARY)
_NO_WORK_HINT = "To go back without that work, run `ctxvet undo {} --no-work`."


class Branch(Struct, frozen=True):
    """One way in which the conversation went on."""

    session_id: str  # where it ends
    runs: list[Run]
    approvals: tuple[Event, ...] = ()  # the later ones that it passed through

    @property
    def said(self) -> list[str]:
        return [likeness(item) for _, parts in self.runs for item in messages(part.item for part in parts)]


class WorkFinder:
    """Follows a lineage forward from one approval. It refuses where it cannot tell what was added."""

    def __init__(self, workspace: Workspace, undone: Event, events: Sequence[Event], work_from: str = "") -> None:
        """With `work_from`, only branches that end in a session whose id starts so are looked for."""
        self.workspace, self.undone, self.work_from = workspace, undone, work_from
        self.later = [event for event in events if event.lineage == undone.lineage and event.time > undone.time]

    def branches(self, result: Transcript, start: int) -> list[Branch]:
        """Less any that another one continues. Where no work was done at all, there is one, which is empty."""
        found = [*self._from(self.undone, result, start), *self._from_forks(self.undone)]
        found = [branch for branch in found if branch.session_id.startswith(self.work_from)]
        distinct: list[Branch] = []
        for branch in sorted(found, key=lambda branch: (-len(branch.said), -len(branch.approvals))):
            said = branch.said
            if all(longer.said[: len(said)] != said for longer in distinct):
                distinct.append(branch if said else replace(branch, runs=[]))
        return distinct

    def result_of(self, event: Event) -> tuple[Transcript, int]:
        """The session that `event` led to, and where in it the work begins."""
        workspace = self.workspace
        target = find_session(workspace, event.target, event.target_id)
        target = target or kept_copy(workspace, event.lineage, event.target)
        if target is None:
            raise self.refusal(f"{event.target} is gone, so the work done in it cannot be kept")
        if position_holds(workspace, target, event.target_end, event.target_hash):
            return target, event.target_end
        start = position_after(target, event.target_context)
        if start is None:
            raise self.refusal(f"{target.ref} no longer starts with what was approved, so the work in it is unclear")
        return target, start

    def _from(self, event: Event, session: Transcript, start: int) -> Iterator[Branch]:
        """The branches that go through `session`, which `event` led to."""
        session_id = session.read().id
        made_here = [
            later
            for later in self.later
            if later.time > event.time
            and later.target
            and (later.session == session_id or later.source == event.target)
        ]
        gated = tuple(later for later in made_here if later.route == "gate")
        yield Branch(session_id, self._added(session, start), gated)
        for later in made_here:
            if later.route == "file" and later.target != later.source:
                yield from self._through(later, session, start, event.target_end or start)

    def _through(self, event: Event, session: Transcript, start: int, written_end: int) -> Iterator[Branch]:
        """The branches that leave `session` by way of a later approval or undo. `written_end` is `start` in a copy."""
        if not position_holds(self.workspace, session, event.source_end, event.source_hash):
            copy = kept_copy(self.workspace, event.lineage, event.source, event.event_id)
            if copy is None:
                raise self.refusal(f"{event.source} was changed, so the work in it is unclear")
            session, start = copy, written_end
        before = session.until(event.source_end)
        if not (result := self._later_result(event)):
            return
        target, target_start = result
        if event.event_type == "undo":  # what it wrote after its original is work too
            target_start = position_after(target, context_digest(before.read().items)) or target_start
        gated = (other for other in self.later if other.route == "gate" and other.session == event.session)
        earlier = [other for other in gated if other.time < event.time]
        for branch in (*self._from(event, target, target_start), *self._from_forks(event)):
            runs = [*self._added(before, start), *branch.runs]
            yield Branch(branch.session_id, runs, (*earlier, event, *branch.approvals))

    def _later_result(self, event: Event) -> tuple[Transcript, int] | None:
        """None for one that cannot be read, where the person has given it up or chosen another."""
        try:
            return self.result_of(event)
        except CtxvetError as error:
            if self.work_from or any(later.about == event.event_id for later in self.later):
                return None
            raise CtxvetError(f"{error} To keep the work before it, use `--work-from {event.session}`.") from None

    def _from_forks(self, event: Event) -> Iterator[Branch]:
        for session in sessions_made_by(self.workspace, event) if event.target_context else ():
            is_fork = session.read().id != event.target_id and str(session.ref) != event.target
            if is_fork and (start := position_after(session, event.target_context)) is not None:
                yield from self._from(replace(event, target=str(session.ref), target_end=start), session, start)

    def _added(self, session: Transcript, start: int) -> list[Run]:
        """One run for each stretch between compactions."""
        opened = OpenSession(self.workspace, session)
        is_repeat = holds.repeats(opened, start)
        runs: list[Run] = []
        while True:
            compaction = opened.snapshot.session.compaction
            floor = max(start, compaction.position if compaction else 0)
            added = (entry for entry in opened.snapshot.entries if entry.item.position >= floor)
            parts = [Part(entry.item, entry.tokens) for entry in added if _is_work(entry.item)]
            if parts := [part for part in parts if not is_repeat(part.item)]:
                runs.insert(0, (opened.transcript, parts))
            if not compaction or compaction.position < start:
                return runs
            opened = OpenSession(self.workspace, opened.transcript.until(compaction.position))

    def refusal(self, reason: str) -> CtxvetError:
        return CtxvetError(f"{reason}. {_NO_WORK_HINT.format(self.undone.event_id)}")


def _is_work(item: Item) -> bool:
    return item.kind not in _NOT_WORK and item.author is not Author.CTXVET
