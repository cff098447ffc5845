"""Where a context may be cut: between API rounds, and never through an open tool call."""

from collections.abc import Iterable, Sequence

from ctxvet.errors import CtxvetError
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Kind
from ctxvet.settings import MemorySettings

from .plan import Plan


class StaleCutError(CtxvetError):
    """A plan names items that the context no longer holds."""

    def __init__(self) -> None:
        super().__init__(
            "the conversation that this was drafted from is gone (a rewind, /clear or a compaction); draft again"
        )


def check_fresh(plan: Plan, items: Iterable[Item]) -> None:
    """Refuses a plan that names items which the context does not hold."""
    named = {*plan.fates, *plan.fold}.difference(plan.pins)
    if named.difference(item.id for item in items):
        raise StaleCutError


def cuts(entries: Sequence[Entry]) -> list[int]:
    """Returns each index at which a kept tail may start, with something to summarise before it."""
    first = next((i for i, entry in enumerate(entries) if entry.item.recorded and _is_message(entry)), len(entries))
    found = [i for i in range(first + 1, len(entries)) if entries[i].round != entries[i - 1].round]
    if first < len(entries) and _is_whole(entries, found[-1] if found else first, len(entries)):
        found.append(len(entries))
    return found


def last_before(entries: Sequence[Entry], cut: int) -> str:
    """Returns the id that names a cut. Later arrivals do not change it."""
    return next(entries[i].item.id for i in reversed(range(cut)) if entries[i].item.kind is not Kind.UNEXPLAINED)


def covered(entries: Sequence[Entry], first: str, last: str) -> range:
    """Returns the indexes from `first` to `last`, narrowed to whole rounds."""
    positions = {entry.item.id: index for index, entry in enumerate(entries) if entry.item.id in (first, last)}
    if last not in positions or (first and first not in positions):
        raise StaleCutError
    start, stop = positions.get(first, 0), positions[last] + 1
    while 0 < start < stop and entries[start].round == entries[start - 1].round:
        start += 1
    while stop < len(entries) and entries[stop].item.kind is Kind.UNEXPLAINED:
        stop += 1
    round_start = stop - 1
    while round_start > 0 and entries[round_start - 1].round == entries[stop - 1].round:
        round_start -= 1
    if not _is_whole(entries, round_start, stop):
        stop = round_start
    if not any(_is_message(entry) for entry in entries[start:stop]):
        raise CtxvetError("the cut leaves nothing to summarise")
    return range(start, stop)


def range_of_rounds(entries: Sequence[Entry], first: int, last: int) -> tuple[str, str]:
    """Returns the ids that name these rounds. The first is "" for a range that opens the context."""
    inside = [index for index, entry in enumerate(entries) if first <= entry.round <= last]
    if not any(_is_message(entries[index]) for index in inside):
        raise CtxvetError("the cut leaves nothing to summarise")
    return entries[inside[0]].item.id if inside[0] else "", last_before(entries, inside[-1] + 1)


def memory_cut(entries: Sequence[Entry], settings: MemorySettings) -> int:
    """The tail grows backwards until it has enough tokens and messages, and stops at its ceiling."""
    options = _options(entries)
    chosen, tokens, messages = options[-1], 0, 0
    end = len(entries)
    for cut in reversed(options):
        step = entries[cut:end]
        tokens += sum(entry.tokens for entry in step)
        messages += sum(entry.item.kind in (Kind.USER, Kind.ASSISTANT) for entry in step)
        if tokens > settings.tail_max_tokens:
            break
        chosen = end = cut
        if tokens >= settings.tail_min_tokens and messages >= settings.tail_min_messages:
            break
    return chosen


def _options(entries: Sequence[Entry]) -> list[int]:
    if not (options := cuts(entries)):
        raise CtxvetError("this session has nothing to summarise yet")
    return options


def _is_message(entry: Entry) -> bool:
    return entry.item.kind not in (Kind.PREFIX, Kind.UNEXPLAINED) and not entry.item.standing


def _is_whole(entries: Sequence[Entry], start: int, stop: int) -> bool:
    """Tells whether the round at `start` can end at `stop`."""
    if stop < len(entries) and entries[stop].round != entries[stop - 1].round:
        return True  # a call that was never answered is not open: the conversation went on
    for entry in entries[stop:]:
        if entry.round != entries[start].round:
            break
        if entry.item.reply or entry.item.kind is Kind.TOOL_RESULT:
            return False
    items = [entry.item for entry in entries[start:stop]]
    answered = {item.tool_use_id for item in items if item.kind is Kind.TOOL_RESULT}
    return all(item.tool_use_id in answered for item in items if item.kind is Kind.TOOL_USE)
