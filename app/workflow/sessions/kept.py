"""Keeps a copy of a session before it is compacted, and opens a session again as an event knew it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.registry import open_transcript, split_name
from ctxvet.errors import CtxvetError
from ctxvet.store.events import Event
from ctxvet.store.history import History
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow.workspace import Workspace

from .open_session import OpenSession


def keep_history(opened: OpenSession, event_id: str = "", secrets: Sequence[str] = ()) -> None:
    """Keep the session as it is now, less `secrets`, so that it outlives its client's clean-up."""
    history = History(opened.workspace.data, opened.snapshot.session.lineage)
    history.keep(str(opened.ref), event_id, opened.agent.originals(opened.transcript), secrets)


def keep_source(opened: OpenSession, event: Event, secrets: Sequence[str] = ()) -> Event:
    """Keep the session that `event` is made from. Returns the event with how far that session had got."""
    keep_history(opened, event.event_id, secrets)
    end = opened.transcript.end
    return replace(event, source_end=end, source_hash=opened.agent.fingerprint(opened.transcript, end))


def source_of(workspace: Workspace, event: Event) -> Transcript:
    """The event's source, in which `source_end` holds: the live one, or else the kept copy."""
    live = find_session(workspace, event.source, event.session)
    if live and position_holds(workspace, live, event.source_end, event.source_hash):
        return live
    if kept := kept_copy(workspace, event.lineage, event.source, event.event_id):
        return kept
    what = "was changed after the approval" if live else "is gone"
    raise CtxvetError(f"{event.source} {what}, and ctxvet has no copy of it")


def find_session(workspace: Workspace, name: str, session_id: str) -> Transcript | None:
    """The session that an event names, wherever it has moved to in its agent's store or with the data folder."""
    if found := _open(workspace, name):
        return found
    if found := _open(workspace, str(workspace.data / "sessions" / Path(name).name)):
        return found
    for agent in workspace.agents() if session_id else ():
        for candidate in agent.discover(Path.cwd()):
            if candidate.id == session_id:
                return _open(workspace, str(candidate.ref))
    return None


def kept_copy(workspace: Workspace, lineage: str, name: str, event_id: str = "") -> Transcript | None:
    """The copy that was kept of the session `name` for this event, or else the latest."""
    history = History(workspace.data, lineage)
    copy = history.find(name, event_id)
    if copy is None:
        return None
    return open_transcript(history.unpack(copy) / Path(name).name, workspace.settings.window.model)


def position_holds(workspace: Workspace, transcript: Transcript, end: int, fingerprint: str) -> bool:
    """Whether `end` still names the place that it named when `fingerprint` was taken."""
    if fingerprint:
        return workspace.agent(transcript.agent).fingerprint(transcript, end) == fingerprint
    # The first release took none, and knew only files.
    with transcript.path.open("rb") as file:
        file.seek(max(end - 1, 0))
        around = file.read(2)
    return len(around) == 1 or b"\n" in around


def _open(workspace: Workspace, name: str) -> Transcript | None:
    with suppress(CtxvetError, OSError):
        transcript = open_transcript(Path(name), workspace.settings.window.model)
        if split_name(Path(name))[1]:
            transcript.read()  # a database outlives the sessions in it
        return transcript
    return None
