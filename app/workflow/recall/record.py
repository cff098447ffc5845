"""Every context that a session has had, through its compactions and the sessions that it was made from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.registry import open_transcript
from ctxvet.compaction.references import TAG_LENGTH, item_key
from ctxvet.errors import CtxvetError
from ctxvet.session import marks
from ctxvet.session.context import Compaction, History, Session
from ctxvet.session.items import Body, Item, Kind, Topic
from ctxvet.store.history import KeptHistory
from ctxvet.store.notes import lineage_folder
from ctxvet.transcripts.transcript import Progress, Transcript
from ctxvet.workflow.index.growth import cached, is_long, put_cached, resumed_history
from ctxvet.workflow.sessions.kept import predecessor
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .matching import may_hold

_CHUNK = 2**22

Identity = tuple[object, ...]


def identity(item: Item) -> Identity:
    """Returns what is equal for the copies of an item, whose ids may differ."""
    if item.kind in (Kind.TOOL_USE, Kind.TOOL_RESULT):
        return item.kind, item.tool_use_id, item.tool.request
    return (item.checksum,)


class LineageSession(Struct, frozen=True, eq=False):
    """One session of a lineage, or one of its subagents."""

    workspace: Workspace
    transcript: Transcript
    session: Session  # its last context
    history: History
    name: str  # what opens it, or did until its client deleted it
    is_subagent: bool = False
    is_archived: bool = False  # its items' texts are in the archive, and the transcript only points there

    @classmethod
    def of(cls, workspace: Workspace, transcript: Transcript, name: str, is_subagent: bool = False) -> "LineageSession":
        return cls(workspace, transcript, transcript.read(), transcript.history(), name, is_subagent)

    def body(self, item: Item) -> Body:
        body = self.transcript.body(item)
        if self.is_archived:
            with suppress(CtxvetError):
                path = self.workspace.archive.find(body.text.rpartition(marks.ARCHIVED)[2])
                return Body(path.read_bytes().decode() if path.suffix == ".txt" else f"[attached: {path}]")
        return body

    def contexts(self) -> "list[HeldContext]":
        """Returns them newest first."""
        compactions = [compaction for _, compaction in self.history.compactions]
        if self.session.compaction and not compactions:
            compactions = [self.session.compaction]
        bounds = zip([None, *compactions], [*compactions, None], strict=True)
        return [HeldContext(self, began, ended) for began, ended in bounds][::-1]


class HeldContext:
    """A context as it ended. Its items are read when they are first asked for."""

    def __init__(self, source: LineageSession, began: Compaction | None, ended: Compaction | None) -> None:
        self.source, self.began, self.ended = source, began, ended
        self.earlier: HeldContext | None = None
        self.later: HeldContext | None = None

    @property
    def first_call(self) -> int:
        return self.source.history.call_at(self.began.position) if self.began else 1

    @property
    def next_call(self) -> int:
        """The first call that was not sent this context."""
        history = self.source.history
        return history.call_at(self.ended.position) if self.ended else len(history.calls) + 1

    def locate(self, words: Sequence[str]) -> list[range] | None:
        """Returns where the words may be in what it added. What it kept from before lies in an earlier context."""
        if self.source.is_archived:
            return None
        start = self.began.position if self.began else 0
        return self.source.transcript.locate(words, start, self.ended.position if self.ended else None)

    @cached_property
    def session(self) -> Session:
        last = self.source.session
        if self.ended is None:
            return last
        return self.source.transcript.earlier(replace(last, compaction=self.ended), sized=False) or Session()

    @cached_property
    def items(self) -> list[Item]:
        """Its items, less the fixed prefix and what only stands in for other items."""
        return [item for item in self.session.items if has_own_text(item)]

    @cached_property
    def held(self) -> dict[Identity, Item]:
        return {identity(item): item for item in reversed(self.items)}

    @cached_property
    def summary(self) -> Item | None:
        """The summary that its compaction wrote, if it wrote one. Encrypted ones all look alike."""
        earlier = self.earlier
        for item in self.items:
            if item.kind is Kind.SUMMARY:
                is_carried = earlier and identity(item) in earlier.held
                if not is_carried or (item.opaque and earlier and earlier.source is self.source):
                    return item
        return None


class Found(Struct, frozen=True):
    """An item, and a context that held it."""

    context: HeldContext
    item: Item

    @property
    def tool_call(self) -> Item | None:
        return self.context.held.get((Kind.TOOL_USE, self.item.tool_use_id, self.item.tool.request))

    @property
    def call(self) -> int:
        asked_by = self.tool_call
        return self.context.source.history.call_of(self.item, asked_by.reply if asked_by else "")

    def text(self) -> str:
        """Returns all of it, also the part of a large output that the client never sent."""
        source, whole_output = self.context.source, None
        if self.item.kind is Kind.TOOL_RESULT:
            whole_output = source.transcript.whole_output(self.item)
        return whole_output or readable(self.item, source.body(self.item).text)

    def with_pictures(self) -> str:
        """Returns its text, and names each picture by a file in the archive."""
        source = self.context.source
        media = source.body(self.item).media
        pictures = source.workspace.archive.put_media(media)
        return "\n".join(filter(None, [self.text(), *(f"[attached: {picture.path}]" for picture in pictures)]))

    def original(self) -> "Found":
        """Returns it where it first came: a compaction may have copied it into this context."""
        found = self
        while found.call <= found.context.first_call and (earlier := found.context.earlier):
            if not (item := earlier.held.get(identity(self.item))):
                break
            found = Found(earlier, item)
        return found

    def last_context(self) -> HeldContext:
        """Returns the last in the run of contexts that held it."""
        context = self.context
        while context.later and identity(self.item) in context.later.held:
            context = context.later
        return context


class SessionRecord:
    """All that a session has held. It does not follow the session: make a new one after a change."""

    def __init__(self, opened: OpenSession, progress: Progress | None = None, name: str = "") -> None:
        """`name` is that of the deleted session, where `opened` is a kept copy."""
        workspace, session = opened.workspace, opened.snapshot.session
        self.opened, self.lineage = opened, session.lineage
        own = LineageSession(
            workspace, opened.transcript, session, resumed_history(opened, progress), name or str(opened.ref)
        )
        self.sources = list(_sources(own))
        self.contexts = [context for source in self.sources for context in source.contexts()]  # newest first
        for later, earlier in pairwise(self.contexts):
            later.earlier, earlier.later = earlier, later
        folders = {lineage_folder(workspace.data, source.session.lineage) for source in self.sources}
        self._dropped = {key for folder in folders for key in KeptHistory(folder).dropped()}

    def subagent_contexts(self, words: Sequence[str] = ()) -> Iterator[HeldContext]:
        """Yields those of the subagents whose files may hold the words. An approval hands all of them on."""
        own = self.sources[0]
        for path in side_files(own.transcript, words, subagents=True):
            with suppress(CtxvetError, OSError):
                yield from LineageSession.of(
                    own.workspace, open_transcript(path), own.name, is_subagent=True
                ).contexts()

    def is_live(self, item: Item) -> bool:
        return identity(item) in self.contexts[0].held

    def is_dropped(self, item: Item) -> bool:
        """Whether the person dropped it without a copy, and has not undone that."""
        return bool(self._dropped) and item_key(item) in self._dropped and not self.is_live(item)

    def find(self, ref: str) -> Found | None:
        """A fork has a lineage of its own, so only the item's part of the reference has to match."""
        key = ref[TAG_LENGTH:]
        noted = self._noted_places().get(key)
        likely_first = sorted(self.contexts, key=lambda context: noted is None or context.ended != noted)
        for context in chain(likely_first, self.subagent_contexts()):
            for item in reversed(context.items):
                if item_key(item) == key and not self.is_dropped(item):
                    return Found(context, item)
        return None

    def note_places(self, hits: Iterable[Found]) -> None:
        """Spares `find` a walk through all the contexts of a long session."""
        places = {item_key(found.item): found.context.ended for found in hits if found.context.ended}
        if places and is_long(self.opened):
            put_cached(self.opened, "places", self._noted_places() | places)

    def _noted_places(self) -> dict[str, Compaction]:
        return (cached(self.opened, "places", dict[str, Compaction]) if is_long(self.opened) else None) or {}


def side_files(transcript: Transcript, words: Sequence[str], subagents: bool) -> Iterator[Path]:
    """Yields the subagents, or else the large outputs, that lie beside a transcript and may hold the words."""
    files = {} if transcript.ref.key else transcript.originals()
    for name, path in files.items():
        if "/" in name and isinstance(path, Path) and path.suffix == (".jsonl" if subagents else ".txt"):
            with suppress(OSError), path.open("rb") as file:
                if may_hold(iter(lambda: file.read(_CHUNK) + file.readline(), b""), words):
                    yield path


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


def _sources(source: LineageSession) -> Iterator[LineageSession]:
    """Yields the session, then the one that it was made from, and so on."""
    workspace, visited = source.workspace, set()
    while source.name not in visited:
        yield source
        visited.add(source.name)
        opening = next((compaction for calls, compaction in source.history.compactions if not calls), None)
        try:
            found = predecessor(workspace, source.transcript, replace(source.session, compaction=opening))
        except (CtxvetError, OSError):
            yield _archived_from(source)
            return
        if found:
            source = LineageSession.of(workspace, *found)


def _archived_from(source: LineageSession) -> LineageSession:
    """Where the original is gone and there is no copy of it, the archive still has what placeholders point at."""
    opening = source.contexts()[-1].session
    items = tuple(replace(item, cleared=False) for item in opening.items if item.cleared)
    return replace(source, session=Session(id=opening.id, items=items), history=History(), is_archived=True)
