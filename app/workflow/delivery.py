"""Writes a context as a new file, and says how to continue from it."""

import uuid
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from ..formats.transcript import Part, Rewrite, Transcript
from ..session.context import Origin
from ..session.items import Kind
from ..store.events import Event
from ..store.files import write_whole
from ..store.shell import command_line
from .drafting import base_title
from .opened import Opened


def deliver(opened: Opened, event: Event, runs: Sequence[tuple[Transcript, Sequence[Part]]]) -> Event:
    """Write the new session, then record the event. If that fails, the session goes too."""
    workspace, snapshot = opened.workspace, opened.snapshot
    unwritten = [part for _, parts in runs for part in parts if not part.item.recorded and part.text is None]
    origin = Origin(
        event=event.event_id,
        lineage=event.lineage,
        prefix=sum(part.tokens for part in unwritten if part.item.kind is not Kind.UNEXPLAINED),
        window=snapshot.lines.window,
        unexplained=sum(part.tokens for part in unwritten if part.item.kind is Kind.UNEXPLAINED),
    )
    what = event.event_type.replace("_", "-")
    title = f"{base_title(snapshot.session.title) or 'session'} · ctxvet {what} {datetime.now():%b %d %H:%M}"
    rewrite = Rewrite(str(uuid.uuid4()), title, origin, event.before_tokens, runs)
    export = opened.transcript.export(rewrite)
    own = workspace.owns(opened.path) and opened.transcript.writes == "session"
    folder = workspace.out or (opened.path.resolve().parent if own else workspace.data / "sessions")
    path = folder / f"{rewrite.session_id}{export.suffix}"
    write_whole(path, export.chunks)
    try:
        return workspace.events.record(replace(event, target=str(path), target_end=path.stat().st_size))
    except BaseException:
        path.unlink()
        raise


def resume_command(opened: Opened, path: Path) -> str:
    """A shell command that continues from `path`; "" where its format has none."""
    by_id = opened.workspace.owns(path) and _is_uuid(path.stem)
    if not (words := opened.transcript.resume_command(path.stem if by_id else str(path))):
        return ""
    project = opened.project
    return (
        f"{command_line(['cd', str(project)])} && {command_line(words)}"
        if project and project != Path.cwd()
        else command_line(words)
    )


def _is_uuid(name: str) -> bool:
    try:
        return str(uuid.UUID(name)) == name
    except ValueError:
        return False
