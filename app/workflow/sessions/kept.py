"""Keeps a copy of a session before it is compacted, and opens a session again as an event knew it."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.registry import open_transcript, split_name
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Session
from ctxvet.store.events import Event
from ctxvet.store.history import Copy, KeptHistory, histories
from ctxvet.store.notes import lineage_folder
from ctxvet.store.scratch import is_scratch
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow.workspace import Workspace

from .erasing import without_secrets
from .open_session import OpenSession, ancestors


class SessionFinder:
    """Finds the sessions that events name, also where they have moved: in their agent's store, or with our folder."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def find(self, name: str, session_id: str) -> Transcript | None:
        found = self._open(name) or self._open(str(self._workspace.data / "sessions" / Path(name).name))
        if found or not session_id:
            return found
        return self._open(self._discovered[session_id]) if session_id in self._discovered else None

    @cached_property
    def _discovered(self) -> dict[str, str]:
        return {found.id: str(found.ref) for agent in self._workspace.agents() for found in agent.discover(Path.cwd())}

    def _open(self, name: str) -> Transcript | None:
        with suppress(CtxvetError, OSError):
            transcript = open_transcript(Path(name), self._workspace.settings.window.model)
            # A database outlives the sessions in it.
            return transcript if not split_name(Path(name))[1] or transcript.read().items else None
        return None


def find_session(workspace: Workspace, name: str, session_id: str) -> Transcript | None:
    return SessionFinder(workspace).find(name, session_id)


def find_or_copy(workspace: Workspace, name: str, session_id: str = "") -> Transcript | None:
    """Returns the session or, once its client has deleted it, the latest copy of it."""
    copies = ((history, history.latest(name)) for history in histories(workspace.data, name))
    kept = (open_copy(workspace, history, copy) for history, copy in copies if copy)
    return find_session(workspace, name, session_id) or next(kept, None)


def deleted_sessions(workspace: Workspace) -> list[tuple[KeptHistory, Copy]]:
    """Returns the latest copy of each session that is no longer where it was, the newest first."""
    copies = [(history, copy) for history in histories(workspace.data) for copy in history.copies()]
    latest = {copy.source: (history, copy) for history, copy in sorted(copies, key=lambda pair: pair[1].kept_at)}
    return [pair for name, pair in reversed(latest.items()) if not exists(name)]


def exists(name: str) -> bool:
    location, key = split_name(Path(name))
    with suppress(CtxvetError, OSError):
        return bool(open_transcript(Path(name)).size) if key else location.is_file()
    return False


def reopen(workspace: Workspace, name: str, session_id: str) -> OpenSession:
    """Opens the session that a draft names, also where it has moved since."""
    found = find_session(workspace, name, session_id)
    return OpenSession(workspace, found) if found else OpenSession.at_path(workspace, name)  # which says why


def keep_history(opened: OpenSession, event_id: str = "") -> None:
    """Keeps the session as it is now, so that it outlives its client's clean-up."""
    session = opened.snapshot.session
    history = KeptHistory(lineage_folder(opened.workspace.data, session.lineage))
    copy = Copy(str(opened.ref), lineage=session.lineage, session=session.id)
    history.keep(copy, event_id, opened.transcript.originals())


def keep_source(opened: OpenSession, event: Event) -> Event:
    """Keeps the session that `event` is made from, and returns the event with how far that session had got."""
    keep_history(opened, event.event_id)
    end = opened.transcript.end
    event = replace(event, source_end=end, source_hash=opened.transcript.fingerprint(end))
    return without_secrets(opened.workspace, event)


def source_of(workspace: Workspace, event: Event) -> Transcript:
    """Returns the event's source, in which `source_end` holds: the live one, or else the kept copy."""
    live = find_session(workspace, event.source, event.session)
    if live and position_holds(live, event.source_end, event.source_hash):
        return live
    for event_id in filter(None, (event.event_id, event.about)):
        if copy := kept_copy(workspace, event.lineage, event.source, event_id):
            return copy
    latest = kept_copy(workspace, event.lineage, event.source)
    if latest and position_holds(latest, event.source_end, event.source_hash):
        return latest
    what = "was changed after the approval" if live else "is gone"
    raise CtxvetError(f"{event.source} {what}, and ctxvet has no copy of it")


def predecessor(workspace: Workspace, transcript: Transcript, first: Session) -> tuple[Transcript, str] | None:
    """Returns the session that this one was made from, as far as it had got, and its name.

    `first` is this one's earliest context. An approval's source that is gone without a copy is an error.
    """
    if first.origin:  # the source is named by our own log, never by the session
        event = workspace.events.get(first.origin.event) or workspace.events.get_pending(first.origin.event)
        return (source_of(workspace, event).until(event.source_end), event.source) if event else None
    if not first.compaction or not first.compaction.time:
        return None
    # A fork starts with a copy of its parent's last compaction, and lacks what came before that.
    for ref, _ in ancestors(workspace, transcript.ref):
        if parent := find_or_copy(workspace, str(ref)):
            for calls, compaction in parent.history().compactions:
                if calls and compaction.time == first.compaction.time:
                    return parent.until(compaction.position), str(ref)
    return None


def kept_copy(workspace: Workspace, lineage: str, name: str, event_id: str = "") -> Transcript | None:
    """Returns the copy of the session `name` that was kept for this event, or else the latest."""
    history = KeptHistory(lineage_folder(workspace.data, lineage))
    copy = history.made_for(name, event_id) if event_id else history.latest(name)
    return open_copy(workspace, history, copy) if copy else None


def open_copy(workspace: Workspace, history: KeptHistory, copy: Copy) -> Transcript:
    return open_transcript(history.unpack(copy) / Path(copy.source).name, workspace.settings.window.model)


def is_copy(transcript: Transcript) -> bool:
    return is_scratch(transcript.ref.location)


def position_holds(transcript: Transcript, end: int, fingerprint: str) -> bool:
    """Whether `end` still names the place that it named when `fingerprint` was taken."""
    if fingerprint:
        return transcript.fingerprint(end) == fingerprint
    # The first release took none. It knew only files, in which a record ends with a line.
    with transcript.path.open("rb") as file:
        file.seek(max(end - 1, 0))
        around = file.read(2)
    return len(around) == 1 or b"\n" in around
