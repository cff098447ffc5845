"""Searches one session's whole history."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from msgspec import Struct

from ctxvet.compaction.references import reference
from ctxvet.secrets import MASK
from ctxvet.session.items import Item, Kind
from ctxvet.session.tools import Role
from ctxvet.text import one_line
from ctxvet.transcripts.transcript import Progress
from ctxvet.workflow.workspace import Workspace

from .matching import Closeness, Match, MatchingLine, Query
from .record import Found, HeldContext, Identity, LineageSession, SessionRecord, identity, side_files

DEFAULT_LIMIT = 10
# Past this many items, older contexts are read only while hits with the very words are lacking.
_ITEMS_ALWAYS_READ = 400
_OUTPUTS_LOCATED = 10  # with more, reading every item is quicker than finding each preview
_KIND_WEIGHT = {Kind.TOOL_RESULT: 0.1, Kind.ASSISTANT: 0.1, Kind.TOOL_USE: 0.05}
_LONGEST_SECRET = 25_000  # characters
_PERSON_WEIGHT, _GONE_WEIGHT = 0.2, 0.25


class Hit(Struct, frozen=True):
    """An item that holds the words of a query."""

    found: Found  # where it first came
    ref: str
    title: str  # masked, as the lines are
    lines: list[MatchingLine]
    score: float
    gone_after: HeldContext | None  # the last context that held it; None while the live one does

    @property
    def item(self) -> Item:
        return self.found.item

    @property
    def session(self) -> str:
        """The session in which it came. `call` counts that session's calls."""
        return self.found.context.source.session.id

    @property
    def in_subagent(self) -> bool:
        return self.found.context.source.is_subagent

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
    """Returns the best first, and of equals the newest. `progress` may raise, to stop the search."""
    query = Query(text)
    matches = _Matcher(record, query, wanted).matches(limit, progress)
    scored = [(_score(found, match, record.is_live(found.item)), found) for found, match in matches]
    scored.sort(key=lambda pair: -pair[0])
    best = _repeats_last(scored)[:limit]
    record.note_places(found for _, found in best)
    return [_hit(record, query, found, score) for score, found in best]


class _Matcher:
    """Reads only the contexts and items in which a transcript says that the words may be."""

    def __init__(self, record: SessionRecord, query: Query, wanted: Callable[[Item], bool]) -> None:
        self.record, self.query, self.wanted = record, query, wanted
        self.stored_words = query.stored_words
        self.blank = record.opened.workspace.removed.blank
        self.seen: set[Identity] = set()
        self.items_read = 0

    def matches(self, limit: int, progress: Progress | None) -> list[tuple[Found, Match]]:
        record, matches, exact = self.record, [], 0
        outputs = {source: self._outputs_with_words(source) for source in record.sources}
        own_outputs = outputs[record.sources[0]]  # any of these may be a subagent's
        subagents = record.subagent_contexts(() if own_outputs else self.stored_words)
        for index, context in enumerate(chain(record.contexts, subagents)):
            if progress:
                progress(min(index / len(record.contexts), 1))
            if exact >= limit and self.items_read > _ITEMS_ALWAYS_READ:
                break
            for found, match in self._in_context(context, outputs.get(context.source, own_outputs)):
                matches.append((found, match))
                exact += match.closeness is Closeness.WHOLE and not record.is_live(found.item)
        return matches

    def _outputs_with_words(self, source: LineageSession) -> list[str]:
        """A large output is found by way of its preview, which holds the name of its file."""
        files = side_files(source.transcript, self.stored_words, subagents=False)
        return [path.name.lower() for path in files]

    def _in_context(self, context: HeldContext, outputs: list[str]) -> Iterator[tuple[Found, Match]]:
        places = None if len(outputs) > _OUTPUTS_LOCATED else context.locate(self.stored_words)
        if places is not None:
            previews = (place for name in outputs for place in context.locate([name]) or ())
            places = sorted({*places, *previews}, key=lambda place: place.start)
        if places == []:
            return
        self.items_read += len(context.items)
        for item in reversed(context.items):
            if identity(item) in self.seen or not _is_among(item.position, places):
                continue
            self.seen.add(identity(item))
            # What recall answered is an echo of other items.
            if item.tool.role is Role.RECALL or not self.wanted(item) or self.record.is_dropped(item):
                continue
            found = Found(context, item)
            if match := self.query.match(self.blank(found.text())):
                yield found, match


def _is_among(position: int, places: Sequence[range] | None) -> bool:
    if places is None:
        return True
    index = bisect_right(places, position, key=lambda place: place.stop)
    return index < len(places) and position in places[index]


def _score(found: Found, match: Match, is_live: bool) -> float:
    if found.context.source.is_subagent:
        return match.score
    weight = _PERSON_WEIGHT if found.item.typed else _KIND_WEIGHT.get(found.item.kind, 0)
    return match.score + weight + (0 if is_live else _GONE_WEIGHT)


def _repeats_last(scored: list[tuple[float, Found]]) -> list[tuple[float, Found]]:
    """A file that was read five times should not fill the first five places."""
    first_of_text = {found.item.checksum: found for _, found in reversed(scored)}
    return sorted(scored, key=lambda pair: first_of_text[pair[1].item.checksum] is not pair[1])


def _hit(record: SessionRecord, query: Query, found: Found, score: float) -> Hit:
    workspace = record.opened.workspace
    lines = _masked_lines(workspace, query, found.text())
    gone_after = None if record.is_live(found.item) else found.last_context()
    ref = reference(found.item, record.lineage)
    return Hit(found.original(), ref, _masked_title(workspace, found), lines, score, gone_after)


def _masked_lines(workspace: Workspace, query: Query, text: str) -> list[MatchingLine]:
    """The text is masked before it is cut to lines. Of a huge one, that is a wide stretch around the match."""
    stretch = next(iter(query.stretches(text)), slice(0, 0))
    start, stop = max(stretch.start - 2 * _LONGEST_SECRET, 0), stretch.stop + 2 * _LONGEST_SECRET
    masked = workspace.mask(text[start:stop]).text
    # A secret that the stretch cuts in two is not known for one, so its ends are left out.
    first = _LONGEST_SECRET if start else 0
    last = -_LONGEST_SECRET if stop < len(text) else None
    skipped = text.count("\n", 0, start) + masked.count("\n", 0, first)
    lines = query.lines(masked[first:last]) or Query(f'"{MASK}"').lines(masked[first:last])
    return [MatchingLine(line.number + skipped, line.text) for line in lines]


def _masked_title(workspace: Workspace, found: Found) -> str:
    """A title was cut from its call, perhaps through a secret. So where the call holds one, it is cut anew."""
    arguments = Found(found.context, found.tool_call or found.item).text()[: 2 * _LONGEST_SECRET]
    masked = workspace.mask(arguments).text
    return found.item.title if masked == arguments else one_line(masked)
