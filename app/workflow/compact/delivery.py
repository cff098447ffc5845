"""Writes a context as a new session, and says how to continue from it."""

import uuid
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.agent import Destination, Written
from ctxvet.agents.registry import split_name
from ctxvet.session.context import Origin
from ctxvet.session.items import Kind
from ctxvet.session.reference import SessionRef
from ctxvet.store.events import Event
from ctxvet.store.files import remove
from ctxvet.store.shell import command_line
from ctxvet.transcripts.transcript import Part, Rewrite, Transcript
from ctxvet.workflow.sessions.open_session import OpenSession

from .drafting import base_title
from .recovery import finish_interrupted, with_target

Runs = Sequence[tuple[Transcript, Sequence[Part]]]


def deliver(
    opened: OpenSession, event: Event, runs: Runs, beside: SessionRef | None, withheld: tuple[str, ...] = ()
) -> Event:
    """Write the new session and record the event: both, or neither.

    `beside` is the session in the person's own store that it continues, and `withheld` the secrets to leave out.
    """
    workspace = opened.workspace
    rewrite = Rewrite(
        str(uuid.uuid4()), _title(event), _origin(opened, event, runs), event.before_tokens, runs, withheld
    )
    destination = Destination(workspace.out, workspace.data / "sessions", beside)
    folder = destination.chosen or (beside.location.parent if beside else destination.fallback)
    finish_interrupted(workspace)
    with workspace.events.pending(replace(event, target=str(folder), session_id=rewrite.session_id)):
        written = opened.agent.write(opened.transcript, rewrite, destination)
        try:
            return workspace.events.record(_completed(opened, event, written))
        except BaseException:
            for path in written.files:
                remove(path)
            raise


def own_ref(opened: OpenSession) -> SessionRef | None:
    return opened.ref if opened.is_own else None


def resume_command(opened: OpenSession, path: Path) -> str:
    """A shell command that continues from `path`; "" where its format has none."""
    target = SessionRef(opened.agent.key, *split_name(path))
    words = opened.agent.resume_command(opened.transcript, target)
    if not words:
        return ""
    if opened.project and opened.project != Path.cwd():
        return f"{command_line(['cd', str(opened.project)])} && {command_line(words)}"
    return command_line(words)


def _title(event: Event) -> str:
    what = event.event_type.replace("_", "-")
    return f"{base_title(event.title) or 'session'} · ctxvet {what} {datetime.now():%b %d %H:%M}"


def _origin(opened: OpenSession, event: Event, runs: Runs) -> Origin:
    thresholds = opened.snapshot.thresholds
    unwritten = [part for _, parts in runs for part in parts if not part.item.recorded and part.text is None]
    return Origin(
        event=event.event_id,
        lineage=event.lineage,
        prefix=sum(part.tokens for part in unwritten if part.item.kind is not Kind.UNEXPLAINED),
        window=0 if thresholds.from_settings else thresholds.window,
        model=opened.snapshot.session.model,
        unexplained=sum(part.tokens for part in unwritten if part.item.kind is Kind.UNEXPLAINED),
    )


def _completed(opened: OpenSession, event: Event, written: Written) -> Event:
    event = replace(event, target=str(written.ref), session_id=written.session_id, target_end=written.end)
    if opened.transcript.writes == "handoff":  # which is no transcript
        return event
    target = OpenSession.at_path(opened.workspace, Path(event.target)).transcript
    return with_target(opened.workspace, event, target, written.end)
