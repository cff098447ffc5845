"""The sessions that another one continues: by an approval, or as a fork that the agent's own client made."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctxvet.agents.registry import open_transcript
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Session
from ctxvet.session.reference import SessionRef
from ctxvet.store.notes import lineage_folder
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow.workspace import Workspace

from .kept import find_or_copy, source_of

_GLANCE_BYTES = 2**14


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


def ancestors(workspace: Workspace, session: SessionRef) -> Iterator[tuple[SessionRef, str]]:
    """Yields the sessions that a fork came from, nearest first, each with its lineage."""
    agent = workspace.agent(session.agent)
    seen = {session}

    def has_notes(session_id: str) -> bool:
        return lineage_folder(workspace.data, session_id).is_dir()

    with suppress(OSError):  # the client deletes old sessions, and the line ends there
        while (parent := agent.forked_from(session, has_notes)) and parent not in seen:
            yield parent, _lineage_of(parent)
            seen.add(parent)
            session = parent


def _lineage_of(session: SessionRef) -> str:
    try:
        return open_transcript(Path(str(session))).read(_GLANCE_BYTES).lineage
    except (CtxvetError, OSError):
        return session.key or session.location.stem
