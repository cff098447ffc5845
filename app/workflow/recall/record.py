"""Every context that a session has had, through its compactions and the sessions that it was made from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.references import TAG_LENGTH, item_key, reference
from ctxvet.errors import CtxvetError
from ctxvet.session import marks
from ctxvet.session.context import Compaction, History, Session
from ctxvet.session.items import Body, Item, Kind, Topic
from ctxvet.transcripts.transcript import Progress, Transcript
from ctxvet.workflow.index.growth import is_long, keep, recalled, resumed_history
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .numbering import call_at, call_of

if TYPE_CHECKING:
    from ctxvet.store.archive import Archive

Identity = tuple[object, ...]


def identity(item: Item) -> Identity:
    """Equal for the copies of an item, whose ids may differ."""
    if item.kind in (Kind.TOOL_USE, Kind.TOOL_RESULT):
        return item.kind, item.tool_use_id, item.tool.request
    return (item.checksum,)


class Source(Struct, frozen=True, eq=False):
    """One session of a lineage."""

    transcript: Transcript
    session: Session  # its last context
    history: History
    name: str  # what opens it, or did until its client deleted it
    archive: "Archive | None" = None  # where its items' texts are, if not in the transcript

    def body(self, item: Item) -> Body:
        body = self.transcript.body(item)
        if self.archive:
            with suppress(CtxvetError):
                path = self.archive.find(body.text.rpartition(marks.ARCHIVED)[2])
                return Body(path.read_bytes().decode() if path.suffix == ".txt" else f"[attached: {path}]")
        return body

    def locate(self, words: Sequence[str], start: int, end: int | None) -> list[range] | None:
        return None if self.archive else self.transcript.locate(words, start, end)


class Context:
    """A context as it ended. Its items are read when they are first asked for."""

    def __init__(self, source: Source, began: Compaction | None, ended: Compaction | None) -> None:
        self.source, self.began, self.ended = source, began, ended
        self.earlier: Context | None = None
        self.later: Context | None = None

    @property
    def first_call(self) -> int:
        return call_at(self.source.history, self.began.position) if self.began else 1

    @property
    def next_call(self) -> int:
        """The first call that was not sent this context."""
        history = self.source.history
        return call_at(history, self.ended.position) if self.ended else len(history.calls) + 1

    def locate(self, words: Sequence[str]) -> list[range] | None:
        """Where the words may be in what it added. What it kept from before lies in an earlier context."""
        start = self.began.position if self.began else 0
        return self.source.locate(words, start, self.ended.position if self.ended else None)

    @cached_property
    def session(self) -> Session:
        last = self.source.session
        if self.ended is None:
            return last
        return self.source.transcript.earlier(replace(last, compaction=self.ended), sized=False) or Session()

    @cached_property
    def items(self) -> list[Item]:
        """Less the fixed prefix, and what only stands in for other items."""
        return [item for item in self.session.items if has_own_text(item)]

    @cached_property
    def held(self) -> dict[Identity, Item]:
        return {identity(item): item for item in reversed(self.items)}


class Found(Struct, frozen=True):
    """An item, and a context that held it."""

    context: Context
    item: Item

    @property
    def call(self) -> int:
        item = self.item
        asked_by = self.context.held.get((Kind.TOOL_USE, item.tool_use_id, item.tool.request))
        return call_of(self.context.source.history, item, asked_by.reply if asked_by else "")

    def body(self) -> Body:
        return self.context.source.body(self.item)

    def original(self) -> "Found":
        """Where it first came: a compaction may have copied it into this context."""
        found = self
        while found.call <= found.context.first_call and (earlier := found.context.earlier):
            if not (item := earlier.held.get(identity(self.item))):
                break
            found = Found(earlier, item)
        return found

    def last_context(self) -> Context:
        """The last in the run of contexts that held it."""
        context = self.context
        while context.later and identity(self.item) in context.later.held:
            context = context.later
        return context


class SessionRecord:
    """All that a session has held. It does not follow the session: make a new one after a change."""

    def __init__(self, opened: OpenSession, progress: Progress | None = None) -> None:
        self.opened, self.lineage = opened, opened.snapshot.session.lineage
        self.sources = list(_sources(opened, progress))
        self.contexts = [context for source in self.sources for context in _contexts(source)]  # newest first
        for later, earlier in zip(self.contexts, self.contexts[1:], strict=False):
            later.earlier, earlier.later = earlier, later

    def reference(self, item: Item) -> str:
        return reference(item, self.lineage)

    def find(self, ref: str) -> Found | None:
        """A fork has a lineage of its own, so only the item's part of the reference has to match."""
        key = ref[TAG_LENGTH:]
        noted = self._noted_places().get(key)
        likely_first = sorted(self.contexts, key=lambda context: noted is None or context.ended != noted)
        everything = (Found(context, item) for context in likely_first for item in reversed(context.items))
        return next((found for found in everything if item_key(found.item) == key), None)

    def note_places(self, hits: Iterable[Found]) -> None:
        """Spares `find` a walk through all the contexts of a long session."""
        places = {item_key(found.item): found.context.ended for found in hits if found.context.ended}
        if places and is_long(self.opened):
            keep(self.opened, "places", self._noted_places() | places)

    def _noted_places(self) -> dict[str, Compaction]:
        return (recalled(self.opened, "places", dict[str, Compaction]) if is_long(self.opened) else None) or {}

    def whole_text(self, found: Found) -> str:
        """Also the part of a large output that the client never sent."""
        transcript = found.context.source.transcript
        if found.item.kind is Kind.TOOL_RESULT:
            agent = self.opened.workspace.agent(transcript.agent)
            return agent.whole_output(transcript, found.item) or text_of(found)
        return text_of(found)


def text_of(found: Found) -> str:
    return readable(found.item, found.body().text)


def readable(item: Item, text: str) -> str:
    """A call's arguments come without JSON's escapes, so that their lines can be searched and read."""
    if item.kind is not Kind.TOOL_USE:
        return text
    try:
        return "\n".join(_spelled_out("", msgspec.json.decode(text)))
    except (ValueError, RecursionError):
        return text


def _spelled_out(name: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _spelled_out(f"{name}.{key}" if name else key, inner)
    elif isinstance(value, list) and any(isinstance(inner, dict) for inner in value):
        for index, inner in enumerate(value):
            yield from _spelled_out(f"{name}[{index}]", inner)
    else:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        separator = ":\n" if "\n" in text else ": "
        yield f"{name}{separator}{text}" if name else text


def has_own_text(item: Item) -> bool:
    return item.recorded and not item.cleared and item.kind is not Kind.PREFIX and item.topic is not Topic.FOLD


def _sources(opened: OpenSession, progress: Progress | None) -> Iterator[Source]:
    """The session, then the one that it was made from, and so on."""
    session = opened.snapshot.session
    source: Source | None = Source(opened.transcript, session, resumed_history(opened, progress), str(opened.ref))
    visited: set[str] = set()
    while source and source.name not in visited:
        yield source
        visited.add(source.name)
        try:
            earlier = _approved_from(opened.workspace, source) or _forked_from(opened.workspace, source)
        except (CtxvetError, OSError):
            yield _archived_from(opened.workspace, source)
            return
        source = earlier


def _archived_from(workspace: Workspace, source: Source) -> Source:
    """Where the original is gone and there is no copy of it, the archive still has what placeholders point at."""
    opening = _contexts(source)[-1].session
    items = tuple(replace(item, cleared=False) for item in opening.items if item.cleared)
    return Source(source.transcript, Session(id=opening.id, items=items), History(), source.name, workspace.archive)


def _approved_from(workspace: Workspace, source: Source) -> Source | None:
    origin = source.session.origin
    # The path comes from our own log, never from the file.
    if origin is None or (event := workspace.events.get(origin.event)) is None:
        return None
    from ctxvet.workflow.sessions.kept import source_of

    return _source(source_of(workspace, event).until(event.source_end), event.source)


def _forked_from(workspace: Workspace, source: Source) -> Source | None:
    """A fork starts at its parent's last compaction, and lacks what came before that."""
    opening = next((compaction for calls, compaction in source.history.compactions if not calls), None)
    if opening is None or not opening.time:
        return None
    from ctxvet.workflow.sessions.forks import ancestors

    for ref, _ in ancestors(workspace, source.transcript.ref):
        parent = workspace.agent(ref.agent).open(ref)
        for calls, compaction in parent.history().compactions:
            if calls and compaction.time == opening.time:
                return _source(parent.until(compaction.position), str(ref))
    return None


def _source(transcript: Transcript, name: str) -> Source:
    return Source(transcript, transcript.read(), transcript.history(), name)


def _contexts(source: Source) -> list[Context]:
    compactions = [compaction for _, compaction in source.history.compactions]
    if source.session.compaction and not compactions:
        compactions = [source.session.compaction]
    bounds = zip([None, *compactions], [*compactions, None], strict=True)
    return [Context(source, began, ended) for began, ended in bounds][::-1]
