"""Writes a context as a new file, and says how to continue from it."""

import uuid
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.agent import Destination
from ctxvet.agents.registry import split_name
from ctxvet.session.context import Origin
from ctxvet.session.items import Kind
from ctxvet.session.reference import SessionRef
from ctxvet.store.events import Event
from ctxvet.store.shell import command_line
from ctxvet.transcripts.transcript import Part, Rewrite, Transcript
from ctxvet.workflow.sessions.open_session import OpenSession

from .drafting import base_title


def deliver(opened: OpenSession, event: Event, runs: Sequence[tuple[Transcript, Sequence[Part]]]) -> Event:
    """Write the new session, then record the event. If that fails, the session goes too."""
    workspace, snapshot = opened.workspace, opened.snapshot
    unwritten = [part for _, parts in runs for part in parts if not part.item.recorded and part.text is None]
    origin = Origin(
        event=event.event_id,
        lineage=event.lineage,
        prefix=sum(part.tokens for part in unwritten if part.item.kind is not Kind.UNEXPLAINED),
        window=snapshot.thresholds.window,
        unexplained=sum(part.tokens for part in unwritten if part.item.kind is Kind.UNEXPLAINED),
    )
    what = event.event_type.replace("_", "-")
    title = f"{base_title(snapshot.session.title) or 'session'} · ctxvet {what} {datetime.now():%b %d %H:%M}"
    rewrite = Rewrite(str(uuid.uuid4()), title, origin, event.before_tokens, runs)
    written = opened.agent.write(opened.transcript, rewrite, Destination(workspace.out, workspace.data / "sessions"))
    try:
        return workspace.events.record(
            replace(event, target=str(written.ref), session_id=written.session_id, target_end=written.end)
        )
    except BaseException:
        for path in written.files:
            path.unlink()
        raise


def resume_command(opened: OpenSession, path: Path) -> str:
    """A shell command that continues from `path`; "" where its format has none."""
    target = SessionRef(opened.agent.key, *split_name(path))
    if not (words := opened.agent.resume_command(opened.transcript, target)):
        return ""
    project = opened.project
    return (
        f"{command_line(['cd', str(project)])} && {command_line(words)}"
        if project and project != Path.cwd()
        else command_line(words)
    )
