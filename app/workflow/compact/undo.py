"""The way back to the context as it was before an approval. Nothing is deleted."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.claude_code.gate.landing import handed_over_since
from ctxvet.agents.claude_code.gate.messages import record_of
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Kind
from ctxvet.store.events import Event
from ctxvet.text import plural
from ctxvet.transcripts.transcript import Part, Transcript
from ctxvet.workflow.gate import holds as gate
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .approval import Outcome, about_session
from .delivery import deliver, resume_command

SourceParts = tuple[Transcript, list[Part]]

# Thinking is bound to the context that it followed. The rest stands in for history, which comes back.
_NOT_WORK = (Kind.THINKING, Kind.PREFIX, Kind.SUMMARY)


def undo(workspace: Workspace, event_id: str = "", lineage: str | None = None) -> Outcome:
    """Undo the event with this id or prefix, or else the latest."""
    events = workspace.events.read()[0]
    event = _undoable(events, event_id, lineage)
    source = OpenSession.at_path(workspace, Path(event.source))
    record = replace(
        about_session(source, Event(event_type="undo")),
        about=event.event_id,
        before_tokens=event.after_tokens,
    )
    source_end, start = event.source_end, event.target_end
    if event.route == "gate":
        if not (landing := gate.landed(event)):
            return _call_back(source, event, record)
        source_end, start = landing.start, landing.end
    later = [other for other in events if other.time > event.time]
    # A hand-off note starts a session that ctxvet does not know.
    since = [] if source.transcript.writes == "handoff" else _work(workspace, event.target, start, later)
    if not since and event.route == "file":
        return _unchanged(source, record, "No work was done since, so the original is the way back.")

    original = OpenSession(workspace, source.transcript.until(source_end))
    parts = [Part(entry.item, entry.tokens) for entry in original.snapshot.entries]
    added = [part for _, run in since for part in run]
    record = replace(record, after_tokens=sum(part.tokens for part in (*parts, *added)))
    record = deliver(source, record, [(original.transcript, parts), *since])
    message = f"A new session holds the original context and the {plural(len(added), 'item')} added since."
    return Outcome(record, resume_command(source, Path(record.target)), message)


def _call_back(source: OpenSession, event: Event, record: Event) -> Outcome:
    if not gate.withdraw(source.workspace, event) and gate.is_gated(source):
        raise CtxvetError("the client is applying that approval right now; undo it in a moment")
    record = replace(record, before_tokens=source.snapshot.ledger.total, reason="withdrawn before it landed")
    outcome = _unchanged(source, record, "The approval had not landed yet, and was withdrawn.")
    return replace(outcome, command="") if gate.is_gated(source) else outcome


def _unchanged(source: OpenSession, record: Event, message: str) -> Outcome:
    back = replace(
        record,
        target=str(source.path),
        target_end=source.transcript.end,
        after_tokens=source.snapshot.ledger.total,
    )
    return Outcome(source.workspace.events.record(back), resume_command(source, source.path), message)


def _undoable(events: Sequence[Event], event_id: str, lineage: str | None) -> Event:
    settled = {event.about for event in events}
    found = [
        event
        for event in events
        if event.event_type in ("micro_compact", "checkpoint")
        and event.event_id not in settled
        and event.event_id.startswith(event_id)
        and lineage in (None, event.lineage)
        and gate.undelivered_status(event) == "waiting"
    ]
    if not found:
        raise CtxvetError(f"{event_id}: no such event to undo" if event_id else "there is nothing to undo")
    if event_id and len(found) > 1:
        raise CtxvetError(f"{event_id}: the start of {len(found)} event ids; give more of it")
    return found[-1]


def _work(workspace: Workspace, name: str, start: int, later: Sequence[Event]) -> list[SourceParts]:
    """All that was added to this file from `start` on, and to the sessions that were made from it."""
    path = Path(name)
    grew = path.is_file() and path.stat().st_size > start
    runs = list(_added(OpenSession.at_path(workspace, path), start))[::-1] if grew else []
    for index, event in enumerate(later):
        if event.source == name and event.target not in ("", name):
            runs += _work(workspace, event.target, event.target_end, later[index + 1 :])
    return runs


def _added(opened: OpenSession, start: int) -> Iterator[SourceParts]:
    """One run for each stretch between compactions, the newest first."""
    repeats = handed_over_since(opened.path, start)
    while True:
        compaction = opened.snapshot.session.compaction
        floor = max(start, compaction.position if compaction else 0)
        parts = [
            Part(entry.item, entry.tokens)
            for entry in opened.snapshot.entries
            if entry.item.position >= floor
            and entry.item.kind not in _NOT_WORK
            and record_of(entry.item) not in repeats
        ]
        if parts:
            yield opened.transcript, parts
        if not compaction or compaction.position < start:
            return
        opened = OpenSession(opened.workspace, opened.transcript.until(compaction.position))
