"""The way back to the context as it was before an approval. Nothing is deleted."""

from pathlib import Path

from msgspec.structs import replace

from ..errors import CtxvetError
from ..formats.transcript import Part
from ..session.items import Kind
from ..store.events import Event
from ..text import plural
from .approval import Outcome, about_session
from .delivery import deliver, resume_command
from .opened import Opened
from .workspace import Workspace


def undo(workspace: Workspace, event_id: str = "", lineage: str | None = None) -> Outcome:
    """Undo the event with this id or prefix, or else the latest."""
    event = _undoable(workspace, event_id, lineage)
    source = Opened.at_path(workspace, Path(event.source))
    record = replace(
        about_session(source, Event(event_type="undo")),
        about=event.event_id,
        before_tokens=event.after_tokens,
    )
    target = Opened.at_path(workspace, Path(event.target)) if _was_continued(source, event) else None
    since = _work_since(target, event) if target else []
    if target is None or not since:
        back = replace(
            record,
            target=event.source,
            target_end=source.transcript.end,
            after_tokens=source.snapshot.ledger.total,
        )
        message = "No work was done since, so the original is the way back."
        return Outcome(workspace.events.record(back), resume_command(source, source.path), message)

    original = Opened(workspace, source.transcript.until(event.source_end))
    parts = [Part(entry.item, entry.tokens) for entry in original.snapshot.entries]
    record = replace(record, after_tokens=sum(part.tokens for part in (*parts, *since)))
    record = deliver(source, record, [(original.transcript, parts), (target.transcript, since)])
    message = f"A new session holds the original context and the {plural(len(since), 'item')} added since."
    return Outcome(record, resume_command(source, Path(record.target)), message)


def _undoable(workspace: Workspace, event_id: str, lineage: str | None) -> Event:
    events = workspace.events.read()[0]
    settled = {event.about for event in events}
    found = [
        event
        for event in events
        if event.event_type in ("micro_compact", "checkpoint")
        and event.event_id not in settled
        and event.event_id.startswith(event_id)
        and lineage in (None, event.lineage)
    ]
    if not found:
        raise CtxvetError(f"{event_id}: no such event to undo" if event_id else "there is nothing to undo")
    if event_id and len(found) > 1:
        raise CtxvetError(f"{event_id}: the start of {len(found)} event ids; give more of it")
    return found[-1]


def _was_continued(source: Opened, event: Event) -> bool:
    target = Path(event.target)
    return (
        source.transcript.writes != "handoff"
        and target.is_file()
        and target.stat().st_size > event.target_end
    )


def _work_since(target: Opened, event: Event) -> list[Part]:
    """Less its thinking, which is bound to the context that it followed."""
    return [
        Part(entry.item, entry.tokens)
        for entry in target.snapshot.entries
        if entry.item.offset >= event.target_end and entry.item.kind not in (Kind.THINKING, Kind.PREFIX)
    ]
