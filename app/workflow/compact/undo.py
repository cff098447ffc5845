"""The way back to the context as it was before an approval. Nothing is deleted."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.registry import split_name
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Author, Item, Kind
from ctxvet.session.reference import SessionRef
from ctxvet.store.events import Event
from ctxvet.store.files import locked
from ctxvet.store.notes import Notes
from ctxvet.text import one_line, plural
from ctxvet.transcripts.transcript import Part, Transcript
from ctxvet.workflow import holds
from ctxvet.workflow.sessions.erasing import removed_secrets_in
from ctxvet.workflow.sessions.kept import (
    find_or_copy,
    find_session,
    is_copy,
    keep_source,
    kept_copy,
    position_holds,
    source_of,
)
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .deliver import Outcome, own_ref, resume_command, write_session
from .landing import context_digest, finish_interrupted, likeness, messages, position_after, sessions_made_by

Run = tuple[Transcript, list[Part]]

# Thinking is bound to the context that it followed. The rest stands in for history, which comes back.
_NOT_WORK = (Kind.THINKING, Kind.PREFIX, Kind.SUMMARY)
_NO_WORK_HINT = "To go back without that work, run `ctxvet undo {} --no-work`."


class Continuation(Struct, frozen=True):
    """One way in which the conversation went on."""

    session_id: str  # where it ends
    runs: list[Run]
    approvals: tuple[Event, ...] = ()  # the later ones that it passed through

    @property
    def said(self) -> list[str]:
        return [likeness(item) for _, parts in self.runs for item in messages(part.item for part in parts)]


_NO_WORK = Continuation("", [])


def undo(workspace: Workspace, event_id: str = "", work_from: str = "", keep_work: bool = True) -> Outcome:
    """Undoes the event with this id or prefix, or else the latest of this folder.

    Where work went on in several sessions, `work_from` is the id, or its start, of the one whose work is kept.
    """
    finish_interrupted(workspace)
    with locked(workspace.data / "undo"):  # so that two processes do not undo one event
        events, problems = workspace.events.read()
        event = _undoable(workspace, events, event_id)
        if event.route == "gate" and (outcome := _withdrawn(workspace, event)):
            return outcome
        finder = _WorkFinder(workspace, event, events, work_from)
        look_after = _after_gate if event.route == "gate" else _after_file
        source, end, branches = look_after(finder, keep_work)
        branch = _chosen(branches, work_from, event)
        outcome = _go_back(OpenSession(workspace, source), end, event, branch)
        notes = Notes(workspace.data, event.lineage)
        for later in reversed(branch.approvals):
            if notes.has_landed(later.event_id):
                notes.take_back(later.event_id)
        notes.take_back(event.event_id)
        unread = [f" An event was passed over, for it cannot be read: {problem}." for problem in problems]
        return replace(outcome, message="".join([outcome.message, *unread]))


def _undoable(workspace: Workspace, events: Sequence[Event], event_id: str) -> Event:
    closed = {event.about for event in events}
    found = [
        event
        for event in events
        if event.event_type in ("micro_compact", "checkpoint")
        and event.event_id not in closed
        and event.event_id.startswith(event_id)
        and not holds.was_passed_over(event)
    ]
    if not found:
        raise CtxvetError(f"{event_id}: no such event to undo" if event_id else "there is nothing to undo")
    if event_id and len(found) > 1:
        raise CtxvetError(f"{event_id}: the start of {len(found)} event ids; give more of it")
    if event_id:
        return found[0]
    for event in reversed(found):
        folders = _folders(workspace, event)
        if not folders or any(map(_is_here, folders)):
            return event
    latest = found[-1]
    folder = one_line(_folders(workspace, latest)[0])
    raise CtxvetError(
        f"there is nothing to undo in this folder. The latest approval was in {folder}: "
        f"`ctxvet undo {latest.event_id}` undoes it."
    )


def _folders(workspace: Workspace, event: Event) -> tuple[str, ...]:
    """An event of 0.2.0 names none, so it belongs to its session's folder, if that still exists."""
    if event.folders:
        return event.folders
    source = find_or_copy(workspace, event.source, event.session)
    project = OpenSession(workspace, source).project if source else None
    return (str(project),) if project else ()


def _is_here(folder: str) -> bool:
    try:
        return Path.cwd().samefile(folder)
    except (OSError, ValueError):
        return False


def _withdrawn(workspace: Workspace, event: Event) -> Outcome | None:
    """Calls back a gate event that has not landed. Returns None where it has, or where its session is gone."""
    live = find_session(workspace, event.source, event.session)
    if live is None or not position_holds(live, event.source_end, event.source_hash):
        return None
    event = replace(event, source=str(live.ref), target=str(live.ref))
    if holds.landed(event):
        return None
    source = OpenSession(workspace, live)
    if not holds.withdraw(workspace, event) and holds.is_gated(source):
        raise CtxvetError("the client is applying that approval right now; undo it in a moment")
    record = replace(_record(event), before_tokens=source.snapshot.ledger.total, reason="withdrawn before it landed")
    outcome = _unchanged(source, record, "The approval had not landed yet, and was withdrawn.")
    return replace(outcome, command="") if holds.is_gated(source) else outcome


def _after_file(finder: "_WorkFinder", keep_work: bool) -> tuple[Transcript, int, list[Continuation]]:
    """Returns the source, where its context ends, and the work done since."""
    event = finder.undone
    source = source_of(finder.workspace, event)
    # A hand-off note starts a session that ctxvet does not know. The first release wrote one for Codex too.
    has_result = not event.target.endswith(".md")
    return source, event.source_end, finder.branches(*finder.result_of(event)) if keep_work and has_result else []


def _after_gate(finder: "_WorkFinder", keep_work: bool) -> tuple[Transcript, int, list[Continuation]]:
    """Returns what `_after_file` does, for a source and a result that are one session."""
    workspace, event = finder.workspace, finder.undone
    live = find_session(workspace, event.source, event.session)
    session = None
    if not live:  # a copy is the whole story only once the session is gone
        session = kept_copy(workspace, event.lineage, event.source)
    elif position_holds(live, event.source_end, event.source_hash):
        session = live
    landing = holds.landed(replace(event, target=str(session.ref))) if session else None
    if session and landing:
        return session, landing.start, finder.branches(session, landing.end) if keep_work else []
    if keep_work:
        raise finder.refusal(f"{event.source} {'was changed' if live else 'is gone'}, and with it the work done since")
    return source_of(workspace, event), event.source_end, []


def _chosen(branches: list[Continuation], work_from: str, event: Event) -> Continuation:
    if work_from and not branches:
        raise CtxvetError(f"{work_from}: no such session continues that approval")
    if len(branches) <= 1:
        return branches[0] if branches else _NO_WORK
    listed = ", ".join(f"{branch.session_id} ({plural(len(branch.said), 'item')})" for branch in branches)
    raise CtxvetError(
        f"work went on in {plural(len(branches), 'session')}: {listed}. "
        f"Say whose to keep, with `ctxvet undo {event.event_id} --work-from ID`."
    )


def _go_back(source: OpenSession, end: int, event: Event, branch: Continuation) -> Outcome:
    workspace, record = source.workspace, _record(event)
    from_copy = is_copy(source.transcript)
    original = OpenSession(workspace, source.transcript.until(end))
    secrets = removed_secrets_in(original)
    if not (branch.runs or from_copy or secrets) and event.route == "file":
        return _unchanged(source, record, "There is no work to keep, so the original is the way back.")
    parts = [Part(entry.item, entry.tokens) for entry in original.snapshot.entries]
    if secrets and original.snapshot.session.provider.binds_thinking:
        parts = [part for part in parts if part.item.kind is not Kind.THINKING]  # It is signed with the secret in.
    added = [part for _, run in branch.runs for part in run]
    with_work = record.before_tokens and record.before_tokens + sum(part.tokens for part in added)
    record = replace(record, before_tokens=with_work or source.snapshot.ledger.total)  # a fallback has none
    record = replace(record, source_end=end, after_tokens=sum(part.tokens for part in (*parts, *added)))
    if not from_copy:
        record = keep_source(original, replace(record, source=str(source.ref)))
    beside = _former_place(source, event) if from_copy else own_ref(source)
    record = write_session(original, record, [(original.transcript, parts), *branch.runs], beside, secrets)
    since = f" and the {plural(len(added), 'item')} added since" if added else ""
    message = f"A new session holds the original context{since}."
    if secrets:
        message += " What you removed as a secret stays out."
    if from_copy:
        message += " The original is gone or was changed, so its context comes from ctxvet's copy."
    if record.after_tokens >= original.snapshot.thresholds.auto_compact:
        message += " That is past the auto-compact line, so the agent will want to make room at once."
    resumed = OpenSession.at_path(workspace, record.target) if record.target_context else source
    return Outcome(record, resume_command(resumed, Path(record.target)), message)


def _former_place(copy: OpenSession, event: Event) -> SessionRef | None:
    ref = SessionRef(copy.agent.key, *split_name(Path(event.source)))
    return ref if copy.agent.owns(ref) else None


def _record(event: Event) -> Event:
    return Event(
        event_type="undo",
        about=event.event_id,
        model=event.model,
        session=event.session,
        lineage=event.lineage,
        title=event.title,
        source=event.source,
        source_end=event.source_end,
        source_hash=event.source_hash,
        before_tokens=event.after_tokens,
    )


def _unchanged(source: OpenSession, record: Event, message: str) -> Outcome:
    back = replace(
        record,
        source=str(source.ref),
        target=str(source.ref),
        session_id=source.snapshot.session.id,
        target_end=source.transcript.end,
        after_tokens=source.snapshot.ledger.total,
    )
    return Outcome(source.workspace.events.record(back), resume_command(source, Path(back.target)), message)


class _WorkFinder:
    """Follows a lineage forward from one approval. It refuses where it cannot tell what was added."""

    def __init__(self, workspace: Workspace, undone: Event, events: Sequence[Event], work_from: str = "") -> None:
        """With `work_from`, only branches that end in a session whose id starts so are looked for."""
        self.workspace, self.undone, self.work_from = workspace, undone, work_from
        self.later = [event for event in events if event.lineage == undone.lineage and event.time > undone.time]

    def branches(self, result: Transcript, start: int) -> list[Continuation]:
        """Returns the branches that no other one continues. Where no work was done, there is one, which is empty."""
        found = [*self._from(self.undone, result, start), *self._from_forks(self.undone)]
        found = [branch for branch in found if branch.session_id.startswith(self.work_from)]
        distinct: list[Continuation] = []
        for branch in sorted(found, key=lambda branch: (-len(branch.said), -len(branch.approvals))):
            said = branch.said
            if all(longer.said[: len(said)] != said for longer in distinct):
                distinct.append(branch if said else replace(branch, runs=[]))
        return distinct

    def result_of(self, event: Event) -> tuple[Transcript, int]:
        """Returns the session that `event` led to, and where in it the work begins."""
        workspace = self.workspace
        target = find_session(workspace, event.target, event.target_id)
        target = target or kept_copy(workspace, event.lineage, event.target)
        if target is None:
            raise self.refusal(f"{event.target} is gone, so the work done in it cannot be kept")
        if position_holds(target, event.target_end, event.target_hash):
            return target, event.target_end
        start = position_after(target, event.target_context)
        if start is None:
            raise self.refusal(f"{target.ref} no longer starts with what was approved, so the work in it is unclear")
        return target, start

    def _from(self, event: Event, session: Transcript, start: int) -> Iterator[Continuation]:
        """Yields the branches that go through `session`, which `event` led to."""
        session_id = session.read().id
        made_here = [
            later
            for later in self.later
            if later.time > event.time
            and later.target
            and (later.session == session_id or later.source == event.target)
        ]
        gated = tuple(later for later in made_here if later.route == "gate")
        yield Continuation(session_id, self._added(session, start), gated)
        for later in made_here:
            if later.route == "file" and later.target != later.source:
                yield from self._through(later, session, start, event.target_end or start)

    def _through(self, event: Event, session: Transcript, start: int, written_end: int) -> Iterator[Continuation]:
        """Yields the branches that leave `session` by a later approval or undo. In a copy, `start` is `written_end`."""
        if not position_holds(session, event.source_end, event.source_hash):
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
            yield Continuation(branch.session_id, runs, (*earlier, event, *branch.approvals))

    def _later_result(self, event: Event) -> tuple[Transcript, int] | None:
        """Returns None for a result that cannot be read, where the person has given it up or chosen another."""
        try:
            return self.result_of(event)
        except CtxvetError as error:
            if self.work_from or any(later.about == event.event_id for later in self.later):
                return None
            raise CtxvetError(f"{error} To keep the work before it, use `--work-from {event.session}`.") from None

    def _from_forks(self, event: Event) -> Iterator[Continuation]:
        for session in sessions_made_by(self.workspace, event) if event.target_context else ():
            is_fork = session.read().id != event.target_id and str(session.ref) != event.target
            if is_fork and (start := position_after(session, event.target_context)) is not None:
                yield from self._from(replace(event, target=str(session.ref), target_end=start), session, start)

    def _added(self, session: Transcript, start: int) -> list[Run]:
        """Returns one run for each stretch between compactions."""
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
