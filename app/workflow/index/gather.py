"""One result for each of many sessions: from the index where it still holds, or else read afresh and kept."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from ctxvet.agents.agent import Discovered
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.store import debug_log
from ctxvet.store.index import Index, path_of
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .encoding import decode, digest, edition, encode

Value = TypeVar("Value")
Progress = Callable[[int, int], object]  # how many sessions have been read, of how many; it may raise, to stop

_WORTH_WORKERS_SECONDS = 0.4
_SECONDS_PER_SESSION, _SECONDS_PER_BYTE = 0.003, 4e-8


class Analysis(NamedTuple, Generic[Value]):
    """Something to work out about a session."""

    kind: str  # names it in the index
    type: Any
    read: Callable[..., Value]  # takes the open session, and its variant if it has one; a worker must find it by name
    reads_all: bool = True  # its time grows with the session's size


_Job = tuple[SessionRef, tuple[object, ...]]  # a session, and the further arguments for reading it


def gather(
    workspace: Workspace,
    analysis: Analysis[Value],
    found: Sequence[Discovered],
    progress: Progress | None = None,
    variants: Mapping[SessionRef, object] | None = None,
) -> Generator[tuple[Discovered, Value | None], None, None]:
    """Yields each session in the order given, with None for one that cannot be read."""
    stamps = dict(_stamps(workspace, found, variants))
    read = partial(_read, workspace, analysis.read)
    jobs = {ref: (ref, (variants[ref],) if variants else ()) for ref in stamps}
    with Index(workspace.data) as index:
        known = index.stamps(analysis.kind)
        missing = {ref: job for ref, job in jobs.items() if known.get(str(ref)) != stamps[ref]}
        with closing(_read_all(read, list(missing.values()), analysis.reads_all, progress)) as fresh:
            for session in (session for session in found if session.ref in stamps):
                name, stamp = str(session.ref), stamps[session.ref]
                content = None if session.ref in missing else index.get(analysis.kind, name, stamp)
                if content is None:
                    content = next(fresh) if missing.pop(session.ref, None) else read(jobs[session.ref])
                    if content is None:
                        index.forget([name])
                    else:
                        index.put(analysis.kind, name, stamp, content)
                yield session, None if content is None else decode(content, analysis.type)


def forget_deleted(workspace: Workspace, found: Iterable[Discovered]) -> None:
    """Forgets every session but those `found`. A file from elsewhere stays for as long as it exists."""
    if path_of(workspace.data).is_file():
        with Index(workspace.data) as index:
            others = index.sessions() - {str(session.ref) for session in found}
            index.forget(name for name in others if not os.path.isfile(name))  # noqa: PTH113 (Path may raise)


def _stamps(
    workspace: Workspace, found: Sequence[Discovered], variants: Mapping[SessionRef, object] | None
) -> Iterable[tuple[SessionRef, str]]:
    """A stamp is taken before its session is read, so a change meanwhile is seen next time."""
    agents, code = {agent.key: agent for agent in workspace.agents()}, edition(workspace)
    for ref in (session.ref for session in found):
        with suppress(CtxvetError, OSError, UnicodeError):  # deleted since it was found, or not named in UTF-8
            str(ref).encode()
            stamp = f"{code} {agents[ref.agent].stamp(ref)!a}"
            yield ref, f"{stamp} {digest(variants[ref])}" if variants else stamp


def _read_all(
    read: Callable[[_Job], bytes | None], jobs: list[_Job], reads_all: bool, progress: Progress | None
) -> Generator[bytes | None, None, None]:
    results = (read(job) for job in jobs)
    if len(jobs) > 1 and _seconds_for(jobs, reads_all) > _WORTH_WORKERS_SECONDS:
        from .pool import in_parallel

        results = in_parallel(read, jobs)
    with closing(results):
        if progress:
            progress(0, len(jobs))
        for done, content in enumerate(results, 1):
            if progress:
                progress(done, len(jobs))
            yield content


def _seconds_for(jobs: list[_Job], reads_all: bool) -> float:
    size = 0
    for location in {ref.location for ref, _ in jobs} if reads_all else ():
        with suppress(OSError):
            size += location.stat().st_size
    return len(jobs) * _SECONDS_PER_SESSION + size * _SECONDS_PER_BYTE


def _read(workspace: Workspace, read: Callable[..., object], job: _Job) -> bytes | None:
    ref, arguments = job
    try:
        return encode(read(OpenSession.at_path(workspace, ref), *arguments))
    except (CtxvetError, OSError):
        return None
    except Exception:  # one session must not hide all the others
        debug_log.logger().exception("a session could not be indexed")
        return None
