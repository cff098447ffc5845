"""Completes the record of an approval whose process was killed between writing the session and the event."""

from pathlib import Path

from msgspec.structs import replace

from ctxvet.session.context import moment
from ctxvet.session.items import Kind
from ctxvet.store.events import Event
from ctxvet.store.files import remove, remove_unfinished
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow.sessions.kept import find_session
from ctxvet.workflow.workspace import Workspace

from .boundaries import context_digest, contexts, messages, sessions_made_by
from .landing import record_landing

_UNKNOWN = "unknown"  # a fingerprint that nothing matches, so that undo refuses


def finish_interrupted(workspace: Workspace) -> None:
    """A pending event's `target` is the folder that its session was being written to."""
    remove_unfinished(workspace.events.folder)
    remove_unfinished(workspace.archive.folder)
    for event in workspace.events.interrupted():
        folder = Path(event.target)
        remove_unfinished(folder, event.session_id)
        remove_unfinished(workspace.events.folder, event.event_id)
        if workspace.events.get(event.event_id):
            continue
        files = [path for path in folder.glob(f"{event.session_id}.*") if path.is_file()]
        target = find_session(workspace, str(files[0]), "") if files else next(sessions_made_by(workspace, event), None)
        if target:
            record_landing(workspace, workspace.events.record(_completed(workspace, event, target)))
        elif files:  # a hand-off note
            workspace.events.record(replace(event, target=str(files[0])))
        else:
            remove(folder / event.session_id)  # the files that were to go with it


def with_target(workspace: Workspace, event: Event, target: Transcript, end: int) -> Event:
    """`event` with what it takes to tell later where, in `target`, the part that ctxvet wrote ends."""
    return replace(
        event,
        target=str(target.ref),
        target_end=end,
        target_hash=workspace.agent(target.agent).fingerprint(target, end),
        target_context=context_digest(target.until(end).read().items),
    )


def _completed(workspace: Workspace, event: Event, target: Transcript) -> Event:
    """The person may have gone on in the session since. What they added is dated after the event."""
    said = messages([*contexts(target)][-1].items)
    if not target.history().calls:
        return with_target(workspace, event, target, target.end)
    for item in said:
        if item.kind is not Kind.SUMMARY and moment(item.time) > moment(event.time):
            return with_target(workspace, event, target, item.position)
    return replace(event, target=str(target.ref), target_hash=_UNKNOWN)
