"""One result for each of many sessions: from the index where it still holds, or else read afresh and kept."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from ctxvet.agents.agent import Discovered
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.store import debug_log
from ctxvet.store.index import Entry, Index, path_of
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .encoding import decode, digest, edition, encode

Value = TypeVar("Value")
Progress = Callable[[int, int], object]  # how many sessions have been read, of how many; it may raise, to stop

_WRITE_SECONDS = 0.5
_WORTH_WORKERS_SECONDS = 0.4
_SECONDS_PER_SESSION, _SECONDS_PER_BYTE = 0.003, 4e-8


class Study(NamedTuple, Generic[Value]):
    """Something to work out about a session."""

    kind: str  # names it in the index
    type: Any
    read: Callable[..., Value]  # takes the open session, and its variant if it has one; a worker must find it by name
    reads_all: bool = True  # its time grows with the session's size


class _Job(NamedTuple):
    """What a worker needs to read one session."""

    workspace: Workspace
    ref: SessionRef
    read: Callable[..., object]
    arguments: tuple[object, ...]


def gather(
    workspace: Workspace,
    study: Study[Value],
    found: Sequence[Discovered],
    progress: Progress | None = None,
    variants: Mapping[SessionRef, object] | None = None,
) -> Generator[tuple[Discovered, Value | None], None, None]:
    """In the order given; None for a session that cannot be read."""
    stamped = list(_stamped(workspace, found, variants or {}))
    with Index(workspace.data) as index:
        known = index.stamps(study.kind)
        missing = {name: one.ref for one, name, stamp in stamped if known.get(name) != stamp}

        def job(ref: SessionRef) -> _Job:
            return _Job(workspace, ref, study.read, (variants[ref],) if variants else ())

        fresh = _read_all([job(ref) for ref in missing.values()], study.reads_all, progress)
        with closing(fresh), closing(_Writer(index)) as writer:
            for session, name, stamp in stamped:
                content = None if name in missing else index.get(study.kind, name, stamp)
                if content is None:
                    content = next(fresh) if name in missing else _read(job(session.ref))
                    writer.add(study.kind, name, stamp, content)
                yield session, None if content is None else decode(content, study.type)


def forget_deleted(workspace: Workspace, found: Iterable[Discovered]) -> None:
    """`found` is all that the agents have. A file from elsewhere stays for as long as it exists."""
    if path_of(workspace.data).parent.is_dir():
        with Index(workspace.data) as index:
            others = index.sessions() - {str(session.ref) for session in found}
            index.forget(name for name in others if not os.path.isfile(name))  # noqa: PTH113 (Path may raise)


def _stamped(
    workspace: Workspace, found: Sequence[Discovered], variants: Mapping[SessionRef, object]
) -> Iterable[tuple[Discovered, str, str]]:
    """Each with its name and stamp. That is taken before it is read, so a change meanwhile is seen next time."""
    agents, code = {agent.key: agent for agent in workspace.agents()}, edition(workspace)
    for session in found:
        with suppress(CtxvetError, OSError, UnicodeError):  # deleted since it was found, or not named in UTF-8
            name = str(session.ref).encode().decode()
            stamp = f"{code} {agents[session.ref.agent].stamp(session.ref)!a}"
            yield session, name, f"{stamp} {digest(variants[session.ref])}" if variants else stamp


def _read_all(jobs: list[_Job], reads_all: bool, progress: Progress | None) -> Generator[bytes | None, None, None]:
    results = (_read(job) for job in jobs)
    if len(jobs) > 1 and _seconds_for(jobs, reads_all) > _WORTH_WORKERS_SECONDS:
        from .pool import in_parallel

        results = in_parallel(_read, jobs)
    with closing(results):
        if progress:
            progress(0, len(jobs))
        for done, content in enumerate(results, 1):
            if progress:
                progress(done, len(jobs))
            yield content


def _seconds_for(jobs: list[_Job], reads_all: bool) -> float:
    size = 0
    for location in {job.ref.location for job in jobs} if reads_all else ():
        with suppress(OSError):
            size += location.stat().st_size
    return len(jobs) * _SECONDS_PER_SESSION + size * _SECONDS_PER_BYTE


def _read(job: _Job) -> bytes | None:
    try:
        return encode(job.read(OpenSession.at_path(job.workspace, Path(str(job.ref))), *job.arguments))
    except (CtxvetError, OSError):
        return None
    except Exception:  # one session must not hide all the others
        debug_log.logger().exception("a session could not be indexed")
        return None


class _Writer:
    """Writes in batches, often enough that a run that is stopped has not worked in vain."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._entries: list[Entry] = []
        self._due = time.monotonic() + _WRITE_SECONDS

    def add(self, kind: str, session: str, stamp: str, content: bytes | None) -> None:
        if content is None:
            self._index.forget([session])
        else:
            self._entries.append(Entry(kind, session, stamp, content))
        if time.monotonic() > self._due:
            self.close()

    def close(self) -> None:
        self._index.put(self._entries)
        self._entries, self._due = [], time.monotonic() + _WRITE_SECONDS
