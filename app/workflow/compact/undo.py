"""The way back to the context as it was before an approval. Nothing is deleted."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.registry import split_name
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.store.events import Event
from ctxvet.store.files import locked
from ctxvet.store.notes import Notes
from ctxvet.text import plural
from ctxvet.transcripts.transcript import Part, Transcript
from ctxvet.workflow import holds
from ctxvet.workflow.sessions.kept import find_session, is_copy, keep_source, kept_copy, position_holds, source_of
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .approval import Outcome
from .delivery import deliver, own_ref, resume_command
from .recovery import finish_interrupted
from .work import Branch, WorkFinder

_NO_WORK = Branch("", [])


def undo(
    workspace: Workspace, event_id: str = "", lineage: str | None = None, work_from: str = "", keep_work: bool = True
) -> Outcome:
    """Undo the event with this id or prefix, or else the latest.

    Where work went on in several sessions, `work_from` is the id, or its start, of the one whose work is kept.
    """
    finish_interrupted(workspace)
    with locked(workspace.data / "undo"):  # so that two processes do not undo one event
        events, problems = workspace.events.read()
        event = _undoable(events, event_id, lineage)
        if event.route == "gate" and (outcome := _withdrawn(workspace, event)):
            return outcome
        finder = WorkFinder(workspace, event, events, work_from)
        source, end, branches = (_after_gate if event.route == "gate" else _after_file)(finder, keep_work)
        branch = _chosen(branches, work_from, event)
        outcome = _go_back(OpenSession(workspace, source), end, event, branch)
        notes = Notes(workspace.data, event.lineage)
        for later in reversed(branch.approvals):
            if notes.has_landed(later.event_id):
                notes.take_back(later.event_id)
        notes.take_back(event.event_id)
        unread = [f" An event was passed over, for it cannot be read: {problem}." for problem in problems]
        return replace(outcome, message="".join([outcome.message, *unread]))


def _undoable(events: Sequence[Event], event_id: str, lineage: str | None) -> Event:
    closed = {event.about for event in events}
    found = [
        event
        for event in events
        if event.event_type in ("micro_compact", "checkpoint")
        and event.event_id not in closed
        and event.event_id.startswith(event_id)
        and lineage in (None, event.lineage)
        and not holds.was_passed_over(event)
    ]
    if not found:
        raise CtxvetError(f"{event_id}: no such event to undo" if event_id else "there is nothing to undo")
    if event_id and len(found) > 1:
        raise CtxvetError(f"{event_id}: the start of {len(found)} event ids; give more of it")
    return found[-1]


def _withdrawn(workspace: Workspace, event: Event) -> Outcome | None:
    """Calls back a gate event that has not landed. None where it has, or where its session is gone."""
    live = find_session(workspace, event.source, event.session)
    if live is None or not position_holds(workspace, live, event.source_end, event.source_hash):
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


def _after_file(finder: WorkFinder, keep_work: bool) -> tuple[Transcript, int, list[Branch]]:
    """The source, where its context ends, and the work done since."""
    event = finder.undone
    source = source_of(finder.workspace, event)
    # A hand-off note starts a session that ctxvet does not know. The first release wrote one for Codex too.
    has_result = not event.target.endswith(".md")
    return source, event.source_end, finder.branches(*finder.result_of(event)) if keep_work and has_result else []


def _after_gate(finder: WorkFinder, keep_work: bool) -> tuple[Transcript, int, list[Branch]]:
    """As `_after_file`, where the source and the result are one session."""
    workspace, event = finder.workspace, finder.undone
    live = find_session(workspace, event.source, event.session)
    is_intact = live and position_holds(workspace, live, event.source_end, event.source_hash)
    # A copy is the whole story only once the session is gone.
    session = live if is_intact else None if live else kept_copy(workspace, event.lineage, event.source)
    landing = holds.landed(replace(event, target=str(session.ref))) if session else None
    if session and landing:
        return session, landing.start, finder.branches(session, landing.end) if keep_work else []
    if keep_work:
        raise finder.refusal(f"{event.source} {'was changed' if live else 'is gone'}, and with it the work done since")
    return source_of(workspace, event), event.source_end, []


def _chosen(branches: list[Branch], work_from: str, event: Event) -> Branch:
    if work_from and not branches:
        raise CtxvetError(f"{work_from}: no such session continues that approval")
    if len(branches) <= 1:
        return branches[0] if branches else _NO_WORK
    listed = ", ".join(f"{branch.session_id} ({plural(len(branch.said), 'item')})" for branch in branches)
    raise CtxvetError(
        f"work went on in {plural(len(branches), 'session')}: {listed}. "
        f"Say whose to keep, with `ctxvet undo {event.event_id} --work-from ID`."
    )


def _go_back(source: OpenSession, end: int, event: Event, branch: Branch) -> Outcome:
    workspace, record = source.workspace, _record(event)
    from_copy = is_copy(source.transcript)
    if not branch.runs and event.route == "file" and not from_copy:
        return _unchanged(source, record, "There is no work to keep, so the original is the way back.")
    original = OpenSession(workspace, source.transcript.until(end))
    parts = [Part(entry.item, entry.tokens) for entry in original.snapshot.entries]
    added = [part for _, run in branch.runs for part in run]
    with_work = record.before_tokens and record.before_tokens + sum(part.tokens for part in added)
    record = replace(record, before_tokens=with_work or source.snapshot.ledger.total)  # a fallback has none
    record = replace(record, source_end=end, after_tokens=sum(part.tokens for part in (*parts, *added)))
    if not from_copy:
        record = keep_source(original, replace(record, source=str(source.ref)))
    beside = _former_place(source, event) if from_copy else own_ref(source)
    record = deliver(original, record, [(original.transcript, parts), *branch.runs], beside)
    since = f" and the {plural(len(added), 'item')} added since" if added else ""
    message = f"A new session holds the original context{since}."
    if from_copy:
        message += " The original is gone or was changed, so its context comes from ctxvet's copy."
    if record.after_tokens >= original.snapshot.thresholds.auto_compact:
        message += " That is past the auto-compact line, so the agent will want to make room at once."
    resumed = OpenSession.at_path(workspace, Path(record.target)) if record.target_context else source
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
