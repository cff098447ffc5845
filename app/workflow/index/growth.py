"""Keeps what was worked out about a long session, so that only what was appended has to be read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Raw, Struct
from msgspec.structs import replace

from ctxvet.errors import CtxvetError
from ctxvet.session.context import Compaction, History, Session
from ctxvet.store.index import Index
from ctxvet.store.scratch import is_scratch
from ctxvet.transcripts.transcript import Progress
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .encoding import decode, edition, encode

Value = TypeVar("Value")

LONG_BYTES = 2**22  # a shorter session is read again in a moment
_WORTH_WORKERS_BYTES = 2**24
_JOBS_PER_CORE = 4


class _Kept(Struct):
    """A value, and how far the session had come when it was worked out."""

    inode: int
    modified: int
    end: int
    fingerprint: str
    value: Raw


def is_long(opened: OpenSession) -> bool:
    """Whether what is worked out about the session is worth keeping. Nothing is kept of a temporary file."""
    return opened.transcript.size >= LONG_BYTES and opened.transcript.fixed_end is None and not is_scratch(opened.path)


def cached(opened: OpenSession, kind: str, type: Any, variant: str = "") -> Any:
    """Returns what `put_cached` was given, if the session has only grown since."""
    with suppress(CtxvetError, OSError):
        with Index(opened.workspace.data) as index:
            content = index.get(kind, str(opened.ref), _stamp(opened, variant))
        if content is None:
            return None
        kept: _Kept = decode(content, _Kept)
        status, end = opened.ref.location.stat(), opened.transcript.end
        is_untouched = bool(opened.ref.key) or status.st_mtime_ns == kept.modified  # a database has other sessions
        has_only_grown = end > kept.end or (end == kept.end and is_untouched)
        if (
            status.st_ino == kept.inode
            and has_only_grown
            and opened.transcript.fingerprint(kept.end) == kept.fingerprint
        ):
            return decode(kept.value, type)
    return None


def put_cached(opened: OpenSession, kind: str, value: object, variant: str = "") -> None:
    with suppress(CtxvetError, OSError), Index(opened.workspace.data) as index:
        status, end = opened.ref.location.stat(), opened.transcript.end
        kept = _Kept(status.st_ino, status.st_mtime_ns, end, opened.transcript.fingerprint(end), Raw(encode(value)))
        index.put(kind, str(opened.ref), _stamp(opened, variant), encode(kept))


def resumed_history(opened: OpenSession, progress: Progress | None = None) -> History:
    """Works like `opened.history`, but from where an earlier run left off. The live context must have been read."""
    if not is_long(opened):
        return opened.history(progress)
    last_end, bookmark = cached(opened, "history", tuple[int, bytes]) or (0, b"")
    history, end = opened.history(progress, bookmark), opened.transcript.end
    if end != last_end and (reached := opened.transcript.history_bookmark()):
        put_cached(opened, "history", (end, reached))
    return history


class ContextAnalysis(NamedTuple, Generic[Value]):
    """Something to work out about a context, which no longer changes once a compaction has ended that."""

    kind: str  # names it in the index
    type: Any
    read: Callable[[OpenSession, Session, Any], Value]  # also takes an argument; a worker must find it by name
    sized: bool = True


class Ended(Struct, Generic[Value]):
    """The result for a context that a compaction ended."""

    began: Compaction | None
    value: Value | None  # None where nothing came before the compaction


class EndedContexts(Generic[Value]):
    """One analysis of a session's earlier contexts. Each is read once: on all cores, and not again in a later run."""

    def __init__(self, opened: OpenSession, analysis: ContextAnalysis[Value], variant: str = "") -> None:
        """`variant` names whatever of the argument changes the results."""
        self._opened, self._analysis, self._variant = opened, analysis, variant
        self._known: dict[Compaction, Ended[Value]] = {}

    def leading_to(self, live: Session, history: History, argument: object) -> list[Value]:
        """Returns the results oldest first, without those of contexts that a rewind left behind."""
        values = []
        compaction = live.compaction
        if compaction:
            self._learn(live, history, argument)
        while compaction:
            if compaction not in self._known:
                self._known[compaction] = _read(self._opened, self._analysis, argument, _start(live, compaction))
            ended = self._known[compaction]
            if ended.value is not None:
                values.append(ended.value)
            compaction = ended.began
        return values[::-1]

    def every(self, live: Session, history: History) -> list[Value]:
        """Returns the results oldest first."""
        self._learn(live, history, None)
        values = (self._known[compaction].value for _, compaction in history.compactions)
        return [value for value in values if value is not None]

    def _learn(self, live: Session, history: History, argument: object) -> None:
        opened, analysis = self._opened, self._analysis
        compactions = [compaction for _, compaction in history.compactions]
        is_kept = bool(compactions) and is_long(opened)
        if is_kept and not self._known:
            pairs = list[tuple[Compaction, Ended[analysis.type]]]  # type: ignore[name-defined]
            self._known = dict(cached(opened, analysis.kind, pairs, self._variant) or ())
        if missing := [compaction for compaction in compactions if compaction not in self._known]:
            starts = [_start(live, compaction) for compaction in missing]
            self._known.update(zip(missing, self._read_all(starts, argument), strict=True))
            if is_kept:
                put_cached(opened, analysis.kind, [(one, self._known[one]) for one in compactions], self._variant)

    def _read_all(self, starts: Sequence[Session], argument: object) -> Iterator[Ended[Value]]:
        from .pool import cores, in_parallel

        opened, analysis = self._opened, self._analysis
        if cores() == 1 or len(starts) < 2 * cores() or opened.transcript.size < _WORTH_WORKERS_BYTES:
            yield from (_read(opened, analysis, argument, start) for start in starts)
            return
        step = -(-len(starts) // (cores() * _JOBS_PER_CORE))
        shares = [starts[first : first + step] for first in range(0, len(starts), step)]
        read = partial(_read_share, opened.workspace, str(opened.ref), analysis, argument)
        for content in in_parallel(read, shares):
            yield from decode(content, list[Ended[analysis.type]])  # type: ignore[name-defined]


def _read_share(
    workspace: Workspace, session: str, analysis: ContextAnalysis[Any], argument: object, starts: Sequence[Session]
) -> bytes:
    opened = OpenSession.at_path(workspace, session)
    return encode([_read(opened, analysis, argument, start) for start in starts])


def _read(opened: OpenSession, analysis: ContextAnalysis[Value], argument: object, start: Session) -> Ended[Value]:
    context = opened.transcript.earlier(start, sized=analysis.sized)
    return Ended(context.compaction, analysis.read(opened, context, argument)) if context else Ended(None, None)


def _start(live: Session, compaction: Compaction) -> Session:
    return replace(live, items=(), calls=(), compaction=compaction)


def _stamp(opened: OpenSession, variant: str) -> str:
    """Rows of a database may change in place, so what is kept of them holds only until the session changes at all."""
    return f"{edition(opened.workspace)} {variant} {opened.first_stamp if opened.ref.key else ''}"
