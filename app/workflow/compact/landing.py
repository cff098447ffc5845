"""What follows once an approval has reached the session."""

from ctxvet.store.events import Event
from ctxvet.store.notes import Notes
from ctxvet.workflow.workspace import Workspace


def record_landing(workspace: Workspace, event: Event) -> None:
    """This approval has landed: memory takes in its checkpoint, and its draft goes. A second call does nothing."""
    notes = Notes(workspace.data, event.lineage)
    if event.event_type != "checkpoint" or notes.has_landed(event.event_id):
        return
    if event.unreviewed:  # memory holds only what a person has seen, and their own draft is still theirs
        return
    notes.land(event.event_id, event.time, checkpoint_text(workspace, event), event.retired)
    notes.draft_file(event.session).unlink(missing_ok=True)


def checkpoint_text(workspace: Workspace, event: Event) -> str:
    """What the event put in place of the history; "" where it has no summary, or the archive has lost it."""
    summaries = [artifact for artifact in event.archived_artifacts if artifact.type == "summary"]
    content = workspace.archive.read(summaries[0]) if summaries else None
    return content.decode(errors="replace") if content else ""
