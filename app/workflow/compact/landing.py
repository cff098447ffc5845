"""Finds where an approval reached its session, and completes its record, also after a killed process."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ctxvet.errors import CtxvetError
from ctxvet.session.context import moment
from ctxvet.session.items import Item, Kind
from ctxvet.store.events import Event
from ctxvet.store.files import remove, remove_unfinished
from ctxvet.store.notes import Notes
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow import holds
from ctxvet.workflow.sessions.kept import find_session
from ctxvet.workflow.sessions.open_session import contexts_back_from
from ctxvet.workflow.workspace import Workspace

_MESSAGES = (Kind.SUMMARY, Kind.USER, Kind.ASSISTANT, Kind.TOOL_USE, Kind.TOOL_RESULT)
_GLANCE_BYTES = 2**14
_UNKNOWN = "unknown"  # a fingerprint that nothing matches, so that undo refuses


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
        if due and (event.route == "file" or holds.gate_status(workspace, event) == "delivered"):
            record_landing(workspace, event)


def checkpoint_text(workspace: Workspace, event: Event) -> str:
    """Returns what the event put in place of the history, or "" where it has no summary or the archive lost it."""
    summaries = [artifact for artifact in event.archived_artifacts if artifact.type == "summary"]
    content = workspace.archive.read(summaries[0]) if summaries else None
    return content.decode(errors="replace") if content else ""


def _awaits_landing(workspace: Workspace, event: Event) -> bool:
    """Memory holds only what a person has seen. The first release, which took no `source_hash`, changed it at once."""
    feeds_memory = event.event_type == "checkpoint" and not event.unreviewed and bool(event.source_hash)
    return feeds_memory and not Notes(workspace.data, event.lineage).has_landed(event.event_id)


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
            record_landing(workspace, workspace.events.record(_completed(event, target)))
        elif files:  # a hand-off note
            workspace.events.record(replace(event, target=str(files[0])))
        else:
            remove(folder / event.session_id)  # the files that were to go with it


def with_target(event: Event, target: Transcript, end: int) -> Event:
    """Returns `event` with what it takes to tell later where, in `target`, the part that ctxvet wrote ends."""
    return replace(
        event,
        target=str(target.ref),
        target_end=end,
        target_hash=target.fingerprint(end),
        target_context=context_digest(target.until(end).read().items),
    )


def _completed(event: Event, target: Transcript) -> Event:
    """The person may have gone on in the session since. What they added is dated after the event."""
    said = messages([*contexts_back_from(target, target.read())][-1].items)
    if not target.history().calls:
        return with_target(event, target, target.end)
    for item in said:
        if item.kind is not Kind.SUMMARY and moment(item.time) > moment(event.time):
            return with_target(event, target, item.position)
    return replace(event, target=str(target.ref), target_hash=_UNKNOWN)


def messages(items: Iterable[Item]) -> list[Item]:
    """Returns the items less all that a client adds and drops by itself."""
    return [item for item in items if item.recorded and item.kind in _MESSAGES]


def likeness(item: Item) -> str:
    """Returns what is the same for a message and for any copy of it."""
    return f"{item.kind.value} {item.tool_use_id or item.checksum}"


def context_digest(items: Iterable[Item]) -> str:
    """Returns how many messages there are, and a hash of them. It survives a change of the file's layout."""
    said = [likeness(item) for item in messages(items)]
    digest = hashlib.sha256("\n".join(said).encode(errors="replace")).hexdigest()
    return f"{len(said)}:{digest}"


def position_after(transcript: Transcript, digest: str) -> int | None:
    """Returns where the session goes on after the context with this digest, or None if it starts with another."""
    count = int(digest.partition(":")[0] or 0)
    for context in contexts_back_from(transcript, transcript.read()) if count else ():
        said = messages(context.items)
        if context_digest(said[:count]) == digest:
            return said[count].position if len(said) > count else max(item.position for item in said) + 1
    return None


def sessions_made_by(workspace: Workspace, event: Event) -> Iterator[Transcript]:
    """Yields the sessions in the agents' stores that name `event` as their origin: its target and that one's forks."""
    since = moment(event.time) - 2  # some file systems round a time down
    for agent in workspace.agents():
        for found in agent.discover(Path.cwd()):
            if found.modified < since:
                continue
            with suppress(CtxvetError, OSError):
                origin = agent.open(found.ref).read(_GLANCE_BYTES).origin
                if origin and origin.event == event.event_id:
                    yield agent.open(found.ref, workspace.settings.window.model)
