"""Finds a session's subagents: the transcript of the one that a tool call started, and the calls of all."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, msgpack

from ctxvet.errors import CtxvetError
from ctxvet.session.context import Call, History, SubagentCalls
from ctxvet.session.items import Item, Kind, ReadBody
from ctxvet.session.tools import Role
from ctxvet.store.files import read_json
from ctxvet.text import one_line
from ctxvet.transcripts.engine import Scan
from ctxvet.transcripts.lines import LineFile
from ctxvet.transcripts.transcript import Progress

from .index import AGENT_ID, FileCalls
from .opening import read_opening
from .request import Request
from .tree import Node


class _Meta(Struct, rename="camel"):
    """What the client notes beside a subagent's transcript."""

    tool_use_id: str | None = None
    description: str | None = None


class SessionIndex:
    """The calls of a session and of all its subagents. Asked again, it reads only what was appended."""

    def __init__(self, session: Path, end: int | None) -> None:
        self._session = session
        self._own = Scan(LineFile(session), end, FileCalls)
        self._indexes: dict[Path, Scan[FileCalls]] = {}
        self._titles: dict[Path, str] = {}

    def history(self, progress: Progress | None) -> History:
        index = self._own.update(progress)
        return History(tuple(index.own.calls.values()), tuple(index.own.compactions), self._subagents(index))

    def bookmark(self) -> bytes:
        return msgpack.encode((self._own.position, self._own.reader))

    def resume(self, bookmark: bytes) -> None:
        scan = self._own
        if scan.position:
            return
        scan.file.poll()
        position, index = msgpack.decode(bookmark, type=tuple[int, FileCalls])
        if position <= scan.file.end:
            scan.position, scan.reader = position, index

    def _subagents(self, parent: FileCalls) -> tuple[SubagentCalls, ...]:
        """A subagent that forked from its parent repeats the parent's calls; each counts once."""
        if parent.is_subagent_file:
            return ()
        found = [SubagentCalls("", "subagents", "", tuple(parent.sidechains.calls.values()))]
        for path in self._files(parent.started):
            with suppress(CtxvetError, OSError):  # deleted since it was listed
                found.append(self._subagent(path, parent))
        filed = {subagent.id for subagent in found}
        for agent, thread in parent.repeated.items():
            if agent not in filed:
                title, started_by = parent.briefs.get(agent) or one_line(agent), parent.started.get(agent, "")
                found.append(SubagentCalls(agent, title, started_by, tuple(thread.calls.values())))
        counted = {call.key for call in parent.main.calls.values()} if any(one.calls for one in found) else set()
        subagents = []
        for subagent in found:
            if calls := tuple(_uncounted(subagent.calls, counted)):
                subagents.append(SubagentCalls(subagent.id, subagent.title, subagent.tool_use_id, calls))
        return tuple(sorted(subagents, key=lambda subagent: subagent.calls[0].time))

    def _files(self, started: Iterable[str]) -> list[Path]:
        own = sorted(_folders(self._session)[0].rglob("agent-*.jsonl"))
        present = {path.stem.removeprefix("agent-") for path in own}
        elsewhere = (_file_of(self._session, agent) for agent in started if agent not in present)
        return [*own, *filter(None, elsewhere)]

    def _subagent(self, path: Path, parent: FileCalls) -> SubagentCalls:
        index = self._indexes.setdefault(path, Scan(LineFile(path), None, FileCalls))
        calls = tuple(index.update().own.calls.values())
        meta = _meta(path)
        if not (meta.description or self._titles.get(path)):
            self._titles[path] = read_opening(index.file, index.position, None).prompt
        agent = path.stem.removeprefix("agent-")
        title = one_line(meta.description or self._titles[path] or agent, 100)
        return SubagentCalls(agent, title, meta.tool_use_id or parent.started.get(agent, ""), calls)


def _uncounted(calls: Iterable[Call], counted: set[tuple[str, int, int, int]]) -> Iterator[Call]:
    for call in calls:
        if call.key not in counted:
            counted.add(call.key)
            yield call


def find_subagent(request: Request, read: ReadBody, item: Item) -> tuple[Path, str | None] | None:
    """Its file, and its leaf where it shares the parent's file."""
    if item.tool.role is not Role.SUBAGENT:
        return None
    session = request.tree.file.path
    if path := _named_in_meta(session, item.tool_use_id) or _named_in_result(request, item.tool_use_id):
        return path, None
    root = _inline_root(request, read, item.tool_use_id)
    return (session, request.branch.tip(root).uuid) if root else None


def _named_in_meta(session: Path, tool_use_id: str) -> Path | None:
    paths = (path for folder in _folders(session) for path in folder.glob("agent-*.jsonl"))
    return next((path for path in paths if _meta(path).tool_use_id == tool_use_id), None)


def _named_in_result(request: Request, tool_use_id: str) -> Path | None:
    file = request.tree.file
    for result in request.tree.results.get(tool_use_id, ()):
        for agent in AGENT_ID.findall(file.read(result.offset, result.length)):
            if path := _file_of(file.path, agent.decode()):
                return path
    return None


def _inline_root(request: Request, read: ReadBody, tool_use_id: str) -> Node | None:
    """The first clients kept sidechains in the session's file, known only by their brief."""
    calls = (item for item in request.items if item.kind is Kind.TOOL_USE and item.tool_use_id == tool_use_id)
    briefs = {read(call).details.content.strip() for call in calls}
    roots = (node for node in list(request.tree.nodes.values()) if node.sidechain and not node.parent and node.items)
    return next((root for root in roots if read(root.items[0]).text.strip() in briefs), None)


def _folders(session: Path) -> list[Path]:
    """Returns where clients have kept subagents, the latest first."""
    return [session.with_suffix("") / "subagents", session.parent / "subagents", session.parent]


def _file_of(session: Path, agent: str) -> Path | None:
    paths = (folder / f"agent-{agent}.jsonl" for folder in _folders(session))
    return next((path for path in paths if path.is_file()), None)


def _meta(transcript: Path) -> _Meta:
    try:
        return read_json(transcript.with_suffix(".meta.json"), _Meta) or _Meta()
    except (CtxvetError, OSError):
        return _Meta()
