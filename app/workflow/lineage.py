"""Everything that a checkpoint must speak for: the context, and what earlier compactions took from it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from math import inf

from msgspec.structs import replace

from ctxvet.checkpoint.gathering import is_lasting
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Compaction, Session
from ctxvet.session.items import Body, Item, Kind, ReadBody, Topic
from ctxvet.store.history import DamagedCopyError
from ctxvet.transcripts.transcript import Transcript

from .index.growth import cached, is_long, put_cached
from .sessions.kept import predecessor
from .sessions.open_session import OpenSession
from .workspace import Workspace

# Beyond the previous context and this many items, only what lasts is still of use.
_ITEMS_IN_FULL = 1000


class LineageItems:
    """Items in order of time, from as far back as the last approved checkpoint, which speaks for the rest."""

    def __init__(
        self, opened: OpenSession, session: Session, items: Sequence[Item], cleared: Set[str], is_range: bool
    ) -> None:
        """`items` are the live ones of `session`. Those that the person is having `cleared` show no text."""
        live = [replace(item, cleared=True) if item.id in cleared else item for item in items]
        runs: list[tuple[Transcript, Sequence[Item]]] = [(opened.transcript, live)]
        for transcript, earlier in _since_checkpoint(opened, session):
            # A range answers for its own words, but the calls that a fold took from it are in no later context.
            runs.insert(0, (transcript, [item for item in earlier.items if not is_range or _is_change(item)]))
        self._live = reader(opened, opened.transcript)
        readers = [(reader(opened, transcript), run) for transcript, run in runs[:-1]]
        self._readers = {item: read for read, run in readers for item in run}
        for item in live:
            self._readers.pop(item, None)
        self.items = _in_order([run for _, run in runs], _gives_only_a_hash)
        # Only the contexts that were read whole show in which order replies and calls came.
        self.recent = _in_order([run for _, run in runs if not all(map(is_lasting, run))])

    def read(self, item: Item) -> Body:
        return self._readers.get(item, self._live)(item)


def reader(opened: OpenSession, transcript: Transcript) -> ReadBody:
    """Returns a reader of bodies without the secrets that were removed earlier, which a source may still hold."""
    if not (removed := opened.workspace.removed):
        return transcript.body

    def read(item: Item) -> Body:
        body, blank = transcript.body(item), removed.blank
        return replace(body, text=blank(body.text), words=blank(body.words), pasted=blank(body.pasted))

    return read


def _is_change(item: Item) -> bool:
    return item.tool.changes_files or item.tool.commits


def _gives_only_a_hash(item: Item) -> bool:
    """A commit's hash is read even from a result that was cleared, unless a test's output would come with it."""
    return item.tool.commits and not item.tool.runs_tests


def _since_checkpoint(opened: OpenSession, session: Session) -> Iterator[tuple[Transcript, Session]]:
    """Yields earlier contexts, newest first, as far as the one that the last checkpoint opened."""
    # A fold or a clear keeps the checkpoint, and takes from the calls that came after it.
    if _opening_checkpoint(session) and not any(item.cleared or item.topic is Topic.FOLD for item in session.items):
        return
    for transcript, earlier in predecessors(opened, session, _ITEMS_IN_FULL):
        if _opening_checkpoint(session) not in (None, _opening_checkpoint(earlier)):
            return
        yield transcript, earlier
        session = earlier


def _in_order(
    contexts: Sequence[Sequence[Item]], keeps_original: Callable[[Item], bool] = lambda item: False
) -> list[Item]:
    """Joins contexts, oldest first. An item that several hold stands at its first place, in its latest form."""
    items: list[Item] = []
    places: dict[object, list[int]] = {}  # of the last context's items, by their content
    for context in contexts:
        originals, places = places, defaultdict(list)
        ids = {items[place].id: place for found in originals.values() for place in found}
        is_summarised = False
        for item in context:
            content = item.kind, item.tool_use_id or item.checksum, item.tool.request
            equal = originals.get(content, [])
            # A copy may have a new id and time. After a summary, though, an equal text at a new time was typed again.
            copies = [place for place in equal if items[place].time == item.time] or ([] if is_summarised else equal)
            place = ids.get(item.id, len(items)) if item.cleared else len(items)
            if copies:
                place = equal.pop(equal.index(copies[0]))
            is_summarised |= item.kind is Kind.SUMMARY and not copies
            if not (copies and item.cleared and keeps_original(item)):
                items[place : place + 1] = [item]
            places[content].append(place)
    return items


def predecessors(opened: OpenSession, session: Session, in_full: float = inf) -> Iterator[tuple[Transcript, Session]]:
    """Every earlier context of the lineage, newest first: from the live sessions, or else from the kept copies.

    Once they have held `in_full` items, the rest hold only what a checkpoint speaks of however old it is.
    """
    workspace, transcript = opened.workspace, opened.transcript
    visited: set[str] = set()
    while True:
        whole = in_full > 0
        if not whole and session.compaction and transcript is opened.transcript:
            contexts = _words_before(opened, session.compaction)
            yield from ((transcript, context) for context in contexts)
            session = contexts[-1] if contexts else session
        earlier = transcript.earlier(session, sized=False)
        if earlier:
            session = earlier
            in_full -= len(earlier.items)  # an approval's source is not counted: a micro-compact's repeats its items
        elif found := _continued(workspace, transcript, session, visited):
            transcript, session = found, found.read()
        else:
            return
        yield transcript, session if whole else _only_words(session)


def _words_before(opened: OpenSession, compaction: Compaction) -> list[Session]:
    """The contexts before one of this session's compactions, newest first. A long session's are read only once."""
    live, uses_index = opened.snapshot.session, is_long(opened)
    known: dict[int, Session] = (cached(opened, "words", dict[int, Session]) if uses_index else None) or {}
    count, contexts = len(known), []
    ending: Compaction | None = compaction
    while ending:
        if ending.position not in known:
            earlier = opened.transcript.earlier(replace(live, compaction=ending), sized=False)
            if earlier is None:
                break
            known[ending.position] = _only_words(earlier)
        contexts.append(known[ending.position])
        ending = contexts[-1].compaction
    if uses_index and len(known) > count:
        put_cached(opened, "words", known)
    return contexts


def _only_words(session: Session) -> Session:
    return replace(session, items=tuple(filter(is_lasting, session.items)))


def _continued(workspace: Workspace, transcript: Transcript, first: Session, visited: set[str]) -> Transcript | None:
    """Returns the session that this one continues, unless that is lost. A damaged copy is an error."""
    try:
        found = predecessor(workspace, transcript, first)
    except DamagedCopyError:
        raise
    except (CtxvetError, OSError):
        return None
    if not found or found[1] in visited:
        return None
    visited.add(found[1])
    return found[0]


def _opening_checkpoint(session: Session) -> int | None:
    """Returns its checksum. One of a range, after a native summary, does not speak for what that replaced."""
    first = next((item for item in session.items if item.kind is Kind.SUMMARY), None)
    return first.checksum if first and first.topic is Topic.CHECKPOINT else None
