"""The sessions that a fork, made by the agent's own client, came from."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctxvet.agents.registry import open_transcript
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.store.notes import lineage_folder
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow.workspace import Workspace

_GLANCE_BYTES = 2**14


def ancestor_lineages(workspace: Workspace, transcript: Transcript) -> list[str]:
    """Nearest first; empty for a session that is no fork."""
    return [lineage for _, lineage in ancestors(workspace, transcript.ref)]


def ancestors(workspace: Workspace, session: SessionRef) -> Iterator[tuple[SessionRef, str]]:
    """Each with its lineage."""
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
