"""An open session, and immutable snapshots of it."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from ctxvet.agents.agent import Agent
from ctxvet.agents.registry import decided, open_transcript
from ctxvet.compaction.timing import with_soft_line
from ctxvet.errors import CtxvetError
from ctxvet.ledger.attribution import account, request_ledger
from ctxvet.ledger.entries import Entry, Ledger
from ctxvet.ledger.estimator import Family, family_of
from ctxvet.ledger.thresholds import Thresholds, calls_left
from ctxvet.session.context import Call, History, Session
from ctxvet.session.items import Body, Item
from ctxvet.session.reference import SessionRef
from ctxvet.store.mailbox import Mailbox
from ctxvet.store.prices import prices_of
from ctxvet.transcripts.transcript import Progress, Transcript
from ctxvet.workflow.workspace import Workspace

if TYPE_CHECKING:
    from ctxvet.store.notes import Notes

_GLANCE_BYTES = (2**14, 2**16, 2**19, 2**22)


class Snapshot(Struct, frozen=True):
    """A context's ledger and thresholds at one moment."""

    ledger: Ledger
    thresholds: Thresholds
    call: int | None = None  # its number, where this is the request of a past call

    @property
    def session(self) -> Session:
        return self.ledger.session

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.ledger.entries

    @property
    def family(self) -> Family:
        return family_of(self.session.model)

    @property
    def state(self) -> str:
        return self.thresholds.state(self.ledger.total)

    @property
    def tokens_left(self) -> int:
        return self.thresholds.auto_compact - self.ledger.total

    @property
    def calls_left(self) -> int | None:
        return calls_left(self.session.calls, self.tokens_left)


class OpenSession:
    """A transcript together with its agent and the person's settings."""

    def __init__(self, workspace: Workspace, transcript: Transcript) -> None:
        self.workspace, self.transcript = workspace, transcript
        self.lock = threading.RLock()  # held while the transcript's reader moves, or is written out
        self._history_lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._past: Snapshot | None = None
        self._agent = workspace.agent(transcript.agent)

    @classmethod
    def at_path(cls, workspace: Workspace, path: Path | SessionRef | str) -> "OpenSession":
        """Opens what is there, in whichever format."""
        return cls(workspace, open_transcript(Path(str(path)).absolute(), workspace.settings.window.model))

    @classmethod
    def at_ref(cls, workspace: Workspace, ref: SessionRef) -> "OpenSession":
        return cls(workspace, workspace.agent(ref.agent).open(ref, workspace.settings.window.model))

    @property
    def ref(self) -> SessionRef:
        return self.transcript.ref

    @property
    def agent(self) -> Agent:
        if self._agent.key != self.transcript.agent:  # a file that was empty has shown its format
            self._agent = self.workspace.agent(self.transcript.agent)
        return self._agent

    @property
    def is_own(self) -> bool:
        """Whether this is a session of the person's own client, as opposed to a file from elsewhere."""
        return self.agent.owns(self.ref)

    @property
    def path(self) -> Path:
        return self.transcript.path

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot or self.refresh()

    @property
    def notes(self) -> "Notes":
        from ctxvet.store.notes import Notes

        return Notes(self.workspace.data, self.snapshot.session.lineage, self._ancestors)

    @cached_property
    def _ancestors(self) -> Sequence[str]:
        return [lineage for _, lineage in ancestors(self.workspace, self.ref)]

    @cached_property
    def first_stamp(self) -> str:
        """The session's stamp when this was first asked for, which is before anything is worked out to be kept."""
        return self.agent.stamp(self.ref)

    @property
    def project(self) -> Path | None:
        """The session's working directory, where the session is the person's own and may be believed."""
        return trusted_project(self.agent, self.ref, self.snapshot.session)

    def refresh(self, budget: int | None = None) -> Snapshot:
        """Reads what is new. Returns the same object where nothing is."""
        with self.lock:
            self.transcript = decided(self.transcript)
            session, last = self.transcript.read(budget), self._snapshot
            if last and last.session is session:
                return last
            self._snapshot = self.measure(session, last.ledger if last else None)
            return self._snapshot

    def glance(self) -> Snapshot:
        """Returns the end of the context, with the right total, in a time that does not depend on the file's size."""
        for budget in _GLANCE_BYTES:
            snapshot = self.refresh(budget)
            if snapshot.session.calls or not snapshot.session.partial:
                return snapshot
        return self.refresh()

    def measure(self, session: Session, earlier: Ledger | None = None) -> Snapshot:
        ledger, thresholds = account(session, earlier), self.thresholds(session)
        if not session.partial:
            thresholds = with_soft_line(thresholds, ledger, prices_of)
        return Snapshot(ledger, thresholds)

    def thresholds(self, session: Session) -> Thresholds:
        """A client that runs the gate has said where it compacts; for any other, it is worked out."""
        settings = self.workspace.settings.window_for(session.model)
        worked_out = self.agent.limits(session, settings, trusted_project(self.agent, self.ref, session))
        return Mailbox(self.workspace.data, self.ref).thresholds(worked_out, settings)

    def body(self, item: Item) -> Body:
        return self.transcript.body(item)

    def history(self, progress: Progress | None = None, bookmark: bytes = b"") -> History:
        with self._history_lock:
            if bookmark:
                self.transcript.resume_history(bookmark)
            return self.transcript.history(progress)

    def at(self, number: int) -> Snapshot:
        """Returns the request of call `number`, counted from 1 over the whole history."""
        calls = self.history().calls
        if not 1 <= number <= len(calls):
            raise CtxvetError(f"there is no call {number}: this session has {len(calls):,}")
        call = calls[number - 1]
        # A context that holds the call already saves reading; that makes scrubbing instant.
        known = (found for found in (self.snapshot, self._past) if found and _reply_id(found.session, call))
        holder = next(known, None) or self.measure(self.transcript.until(call.end).read())
        self._past = holder
        reply = _reply_id(holder.session, call) or call.id
        return Snapshot(request_ledger(holder.session, reply), holder.thresholds, number)

    def contexts(self, *, sized: bool = True) -> Iterator[Session]:
        return contexts_back_from(self.transcript, self.snapshot.session, sized)

    def subagent(self, item: Item) -> "OpenSession | None":
        with self.lock:
            found = self.transcript.subagent(item)
        return OpenSession(self.workspace, found) if found else None


def contexts_back_from(transcript: Transcript, session: Session | None, sized: bool = False) -> Iterator[Session]:
    """Yields a context, then the one before each compaction, newest first."""
    while session:
        yield session
        session = transcript.earlier(session, sized=sized)


def ancestors(workspace: Workspace, session: SessionRef) -> Iterator[tuple[SessionRef, str]]:
    """Yields the sessions that a fork came from, nearest first, each with its lineage."""
    from ctxvet.store.notes import lineage_folder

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
        return open_transcript(Path(str(session))).read(_GLANCE_BYTES[0]).lineage
    except (CtxvetError, OSError):
        return session.key or session.location.stem


def trusted_project(agent: Agent, ref: SessionRef, session: Session) -> Path | None:
    folder = Path(session.cwd)
    trusted = session.cwd.isprintable() and folder.is_absolute() and agent.owns(ref)
    return folder if trusted and os.path.isdir(folder) else None  # noqa: PTH112 (Path raises on a long name)


def _reply_id(session: Session, call: Call) -> str:
    """Returns how a context names a call of the history, if it holds it. Repeats of an id are numbered within each."""
    return next((own.id for own in session.calls if own.end == call.end and own.key == call.key), "")
