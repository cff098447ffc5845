"""Searches one session's whole history."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from ctxvet.session.items import Item, Kind
from ctxvet.session.tools import Role
from ctxvet.transcripts.transcript import Progress

from .matching import Closeness, Match, MatchingLine, Query
from .record import Context, Found, Identity, SessionRecord, identity, text_of

DEFAULT_LIMIT = 10
# Past this many items, older contexts are read only while hits with the very words are lacking.
_ITEMS_ALWAYS_READ = 400
_KIND_WEIGHT = {Kind.TOOL_RESULT: 0.1, Kind.ASSISTANT: 0.1, Kind.TOOL_USE: 0.05}
_PERSON_WEIGHT, _GONE_WEIGHT = 0.2, 0.25


class Hit(Struct, frozen=True):
    """An item that holds the words of a query."""

    found: Found  # where it first came
    ref: str
    lines: list[MatchingLine]
    score: float
    gone_after: Context | None  # the last context that held it; None while the live one does

    @property
    def item(self) -> Item:
        return self.found.item

    @property
    def session(self) -> str:
        """The session in which it came. `call` counts that session's calls."""
        return self.found.context.source.session.id

    @property
    def call(self) -> int:
        return self.found.call

    @property
    def left_at(self) -> int | None:
        """The first call that no longer held it, in the session that it left."""
        return self.gone_after.next_call if self.gone_after else None

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


def search(
    record: SessionRecord,
    text: str,
    limit: int = DEFAULT_LIMIT,
    progress: Progress | None = None,
    wanted: Callable[[Item], bool] = lambda item: True,
) -> list[Hit]:
    """The best first, and of equals the newest. `progress` may raise, to stop the search."""
    query = Query(text)
    live = record.contexts[0].held
    matches = _Matcher(query, wanted).in_contexts(record.contexts, limit, progress)
    scored = [(_score(found.item, match, identity(found.item) in live), found) for found, match in matches]
    scored.sort(key=lambda pair: -pair[0])
    best = _repeats_last(scored)[:limit]
    record.note_places(found for _, found in best)
    return [_hit(record, query, found, score) for score, found in best]


class _Matcher:
    """Reads only the contexts and items in which a transcript says that the words may be."""

    def __init__(self, query: Query, wanted: Callable[[Item], bool]) -> None:
        self.query, self.wanted = query, wanted
        self.stored_words = query.stored_words
        self.seen: set[Identity] = set()
        self.items_read = 0

    def in_contexts(self, contexts: list[Context], limit: int, progress: Progress | None) -> list[tuple[Found, Match]]:
        matches: list[tuple[Found, Match]] = []
        exact = 0
        for index, context in enumerate(contexts):
            if progress:
                progress(index / len(contexts))
            if exact >= limit and self.items_read > _ITEMS_ALWAYS_READ:
                break
            for found, match in self._in_context(context):
                matches.append((found, match))
                exact += match.closeness is Closeness.WHOLE and identity(found.item) not in contexts[0].held
        return matches

    def _in_context(self, context: Context) -> Iterator[tuple[Found, Match]]:
        places = context.locate(self.stored_words)
        if places == []:
            return
        self.items_read += len(context.items)
        for item in reversed(context.items):
            if identity(item) in self.seen or not _is_among(item.position, places):
                continue
            self.seen.add(identity(item))
            found = Found(context, item)
            # What recall answered is an echo of other items.
            if item.tool.role is not Role.RECALL and self.wanted(item) and (match := self.query.match(text_of(found))):
                yield found, match


def _is_among(position: int, places: Sequence[range] | None) -> bool:
    if places is None:
        return True
    index = bisect_right(places, position, key=lambda place: place.stop)
    return index < len(places) and position in places[index]


def _score(item: Item, match: Match, is_live: bool) -> float:
    weight = _PERSON_WEIGHT if item.typed else _KIND_WEIGHT.get(item.kind, 0)
    return match.score + weight + (0 if is_live else _GONE_WEIGHT)


def _repeats_last(scored: list[tuple[float, Found]]) -> list[tuple[float, Found]]:
    """A file that was read five times should not fill the first five places."""
    first_of_text = {found.item.checksum: found for _, found in reversed(scored)}
    return sorted(scored, key=lambda pair: first_of_text[pair[1].item.checksum] is not pair[1])


def _hit(record: SessionRecord, query: Query, found: Found, score: float) -> Hit:
    is_live = identity(found.item) in record.contexts[0].held
    lines = query.lines(record.whole_text(found)) or query.lines(text_of(found))
    return Hit(found.original(), record.reference(found.item), lines, score, None if is_live else found.last_context())
