"""Takes what the person removed out of what ctxvet stores. A client's own transcript is never changed."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.compaction.references import item_key
from ctxvet.session.items import Item
from ctxvet.store import index
from ctxvet.store.events import Event
from ctxvet.store.files import locked, write_whole
from ctxvet.store.history import KeptHistory, histories
from ctxvet.store.notes import lineage_folder
from ctxvet.store.removed import line_eraser
from ctxvet.workflow.workspace import Workspace

from .open_session import OpenSession


def erase_secrets(opened: OpenSession, secrets: Sequence[str]) -> None:
    """Overwrites secrets in all that is stored, and has whatever is stored or recalled later do the same."""
    workspace, removed = opened.workspace, opened.workspace.removed
    removed.add(secrets)
    index.discard(workspace.data)
    events = workspace.events.read()[0]
    intact = [event for event in events if not workspace.events.faults(event)]
    workspace.archive.blank_removed()
    for event in intact:  # to sign any other again would hide that it was altered
        if (blanked := without_secrets(workspace, event)) != event:
            workspace.events.record(blanked)
    for history in histories(workspace.data):
        history.rewrite(removed.blank_bytes)
    notes = lineage_folder(workspace.data, opened.snapshot.session.lineage)
    with locked(notes):
        for path in (*notes.rglob("*.json"), *notes.glob("*.md")):
            if (content := removed.blank_bytes(path.read_bytes())) != path.read_bytes():
                write_whole(path, [content])


def removed_secrets_in(opened: OpenSession) -> tuple[str, ...]:
    """Returns the removed secrets that a context still holds, the longest first."""
    removed = opened.workspace.removed
    items = (item for item in opened.snapshot.session.items if item.recorded) if removed else ()
    found = {secret for item in items for secret in removed.found_in(opened.body(item).text.encode(errors="replace"))}
    return tuple(sorted(map(bytes.decode, found), key=len, reverse=True))


def without_secrets(workspace: Workspace, event: Event) -> Event:
    """Returns the event without removed secrets, and with the hash of its checkpoint as that is now stored."""
    blank = workspace.removed.blank
    for artifact in event.archived_artifacts:
        if artifact.type == "summary" and (summary := workspace.archive.read(artifact)):
            event = replace(event, summary_hash=workspace.events.digest(summary))
    return replace(event, title=blank(event.title), constraints=tuple(map(blank, event.constraints)))


def erase_items(opened: OpenSession, dropped: Sequence[Item]) -> None:
    """Overwrites items in the lineage's kept copies, and hides them from recall while the original still has them."""
    session, gone = opened.snapshot.session, []
    for item in dropped:
        body = opened.body(item)
        whole_output = opened.transcript.whole_output(item) or ""
        gone += [body.text, body.content, whole_output, *(media.base64 for media in body.media)]
    others = [opened.body(item) for item in session.items if item.recorded and item not in dropped]
    staying = [session.cwd, session.model, *(body.text for body in others), *(body.content for body in others)]
    history = KeptHistory(lineage_folder(opened.workspace.data, session.lineage))
    history.note_dropped(map(item_key, dropped))
    history.rewrite(line_eraser(gone, staying))
    index.discard(opened.workspace.data)
