"""Finds, by content, where what ctxvet wrote ends in a session and the work done since begins."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ctxvet.errors import CtxvetError
from ctxvet.session.context import Session, moment
from ctxvet.session.items import Item, Kind
from ctxvet.store.events import Event
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow.workspace import Workspace

_MESSAGES = (Kind.SUMMARY, Kind.USER, Kind.ASSISTANT, Kind.TOOL_USE, Kind.TOOL_RESULT)
_GLANCE_BYTES = 2**14


def messages(items: Iterable[Item]) -> list[Item]:
    """Less all that a client adds and drops by itself."""
    return [item for item in items if item.recorded and item.kind in _MESSAGES]


def likeness(item: Item) -> str:
    """The same for a message and for any copy of it."""
    return f"{item.kind.value} {item.tool_use_id or item.checksum}"


def context_digest(items: Iterable[Item]) -> str:
    """How many messages there are, and a hash of them. It survives a change of the file's layout."""
    said = [likeness(item) for item in messages(items)]
    digest = hashlib.sha256("\n".join(said).encode(errors="replace")).hexdigest()
    return f"{len(said)}:{digest}"


def position_after(transcript: Transcript, digest: str) -> int | None:
    """Where the session goes on after the context with this digest. None if it does not start with that context."""
    count = int(digest.partition(":")[0] or 0)
    for context in contexts(transcript) if count else ():
        said = messages(context.items)
        if context_digest(said[:count]) == digest:
            return said[count].position if len(said) > count else max(item.position for item in said) + 1
    return None


def contexts(transcript: Transcript) -> Iterator[Session]:
    """The newest first."""
    session: Session | None = transcript.read()
    while session:
        yield session
        session = transcript.earlier(session, sized=False)


def sessions_made_by(workspace: Workspace, event: Event) -> Iterator[Transcript]:
    """The sessions in the agents' stores that name `event` as their origin: its target, and the forks of that."""
    since = moment(event.time) - 2  # some file systems round a time down
    for agent in workspace.agents():
        for found in agent.discover(Path.cwd()):
            if found.modified < since:
                continue
            with suppress(CtxvetError, OSError):
                origin = agent.open(found.ref).read(_GLANCE_BYTES).origin
                if origin and origin.event == event.event_id:
                    yield agent.open(found.ref, workspace.settings.window.model)
