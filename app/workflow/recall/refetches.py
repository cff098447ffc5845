"""What compactions made the agent fetch again, or recall."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from ctxvet.compaction.lasting import pairs
from ctxvet.compaction.risks import repeats, subject
from ctxvet.session.items import Item
from ctxvet.session.tools import Role

from .matching import MatchingLine, Query
from .record import Found, HeldContext, Identity, SessionRecord, identity
from .search import Hit


class Trail(Struct, frozen=True):
    """What became of a hit after it left the context."""

    summary: Found | None = None  # that which took its place; a micro-compact writes none
    summary_lines: list[MatchingLine] = []  # what that says of the query. None of it, if empty
    fetched_again: Found | None = None  # the first later call that asked for the same thing


class Exchange(Struct, frozen=True):
    """A tool call with its result."""

    call: Found
    result: Found


class CompactionEffect(Struct, frozen=True):
    """A compaction, and what the agent had to get back before the next one."""

    context: HeldContext  # that which it began; `first_call` is its first call
    summary: Found | None
    fetched_again: list[Exchange]
    recalled: list[Exchange]


def trail(hit: Hit, query: str) -> Trail:
    if hit.gone_after is None or (following := hit.gone_after.later) is None:
        return Trail()
    summary = _summary(following)
    lines = Query(query).lines(summary.text()) if summary else []
    return Trail(summary, lines, _fetched_again(hit.item, following))


def compaction_effects(record: SessionRecord) -> list[CompactionEffect]:
    """Returns one for each compaction and approval of the lineage, oldest first."""
    contexts = record.contexts[::-1]
    calls = ([call for call, _ in pairs(context.items)] for context in contexts)
    found = []
    for context, repeated in zip(contexts, fetched_again(calls), strict=True):
        if context.earlier:
            exchanges = list(_new_exchanges(context))
            recalled = [one for one in exchanges if one.call.item.tool.role is Role.RECALL]
            again = [one for one in exchanges if one.call.item.id in repeated]
            found.append(CompactionEffect(context, _summary(context), again, recalled))
    return found


def fetched_again(contexts: Iterable[Sequence[Item]]) -> Iterator[set[str]]:
    """Yields for each context, oldest first, the ids of its answered calls that fetch what it had lost."""
    fetched: dict[object, list[Item]] = defaultdict(list)  # earlier calls, by what they fetched
    before: set[Identity] = set()
    for calls in contexts:
        new = [call for call in calls if identity(call) not in before]
        yield set(_repeating(calls, fetched)) & {call.id for call in new}
        for call in new:
            fetched[subject(call)].append(call)
        before = set(map(identity, calls))


def _new_exchanges(context: HeldContext) -> Iterator[Exchange]:
    before = context.earlier.held if context.earlier else {}
    for call, result in pairs(context.items):
        if identity(call) not in before:
            yield Exchange(Found(context, call), Found(context, result))


def _repeating(calls: Sequence[Item], fetched: dict[object, list[Item]]) -> Iterator[str]:
    """Once a thing is back, asking for it again is no longer the compaction's doing."""
    held: dict[object, list[Item]] = defaultdict(list)
    for call in calls:
        key = subject(call)
        is_lost = _any_repeated(call, fetched.get(key, [])) and not _any_repeated(call, held[key])
        if is_lost and _only_looks(call):
            yield call.id
        held[key].append(call)


def _any_repeated(call: Item, earlier: list[Item]) -> bool:
    return any(repeats(call, one) for one in earlier)


def _only_looks(call: Item) -> bool:
    """Tests are run again because the code changed, and bookkeeping fetches nothing."""
    looks = call.tool.role in (Role.READ, Role.SHELL, Role.GREP, Role.GLOB, Role.WEB_SEARCH, Role.WEB_FETCH, Role.OTHER)
    return looks and not (call.tool.runs_tests or call.tool.commits)


def _summary(context: HeldContext) -> Found | None:
    return Found(context, context.summary) if context.summary else None


def _fetched_again(item: Item, context: HeldContext | None) -> Found | None:
    while context and item.tool_use_id:
        for exchange in _new_exchanges(context):
            call = exchange.call.item
            if subject(call) == subject(item) and repeats(call, item):
                return exchange.call
        context = context.later
    return None
