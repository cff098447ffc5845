"""What follows once an approval has reached the session."""

from contextlib import suppress

from ctxvet.session.context import moment
from ctxvet.store.events import Event
from ctxvet.store.notes import Notes
from ctxvet.workflow import holds
from ctxvet.workflow.workspace import Workspace


def record_landing(workspace: Workspace, event: Event) -> None:
    """This approval has landed: memory takes in its checkpoint, and its draft goes. A second call does nothing."""
    if not _awaits_landing(workspace, event):
        return
    notes = Notes(workspace.data, event.lineage)
    notes.land(event.event_id, checkpoint_text(workspace, event), event.retired)
    draft = notes.draft_file(event.session)
    with suppress(FileNotFoundError):
        if draft.stat().st_mtime < moment(event.time) + 1:  # a later one is the draft of the next checkpoint
            draft.unlink()


def record_landings(workspace: Workspace, lineage: str) -> None:
    """Catch up on approvals that landed while no ctxvet was there to see it."""
    events = workspace.events.read()[0]
    closed = {event.about for event in events}
    for event in events:
        due = event.lineage == lineage and event.event_id not in closed and _awaits_landing(workspace, event)
        if due and (event.route == "file" or holds.landed(event)):
            record_landing(workspace, event)


def checkpoint_text(workspace: Workspace, event: Event) -> str:
    """What the event put in place of the history; "" where it has no summary, or the archive has lost it."""
    summaries = [artifact for artifact in event.archived_artifacts if artifact.type == "summary"]
    content = workspace.archive.read(summaries[0]) if summaries else None
    return content.decode(errors="replace") if content else ""


def _awaits_landing(workspace: Workspace, event: Event) -> bool:
    """Memory holds only what a person has seen. The first release, which took no `source_hash`, changed it at once."""
    feeds_memory = event.event_type == "checkpoint" and not event.unreviewed and bool(event.source_hash)
    return feeds_memory and not Notes(workspace.data, event.lineage).has_landed(event.event_id)
