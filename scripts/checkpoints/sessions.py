"""Opens corpus sessions with default settings, whatever the person who runs this has configured."""

import tempfile
from pathlib import Path

from ctxvet.settings import Settings
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

# Drafting stores nothing, so this folder is never made.
_NOWHERE = Path(tempfile.gettempdir(), "ctxvet-evaluation")


def open_session(path: Path, until: int | None = None) -> OpenSession:
    opened = OpenSession.at_path(Workspace(Settings(), _NOWHERE, agent_root=_NOWHERE), path)
    return opened if until is None else OpenSession(opened.workspace, opened.transcript.until(until))
