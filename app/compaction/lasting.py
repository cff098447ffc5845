"""Which items are still in force, and which a later one has replaced."""

from collections.abc import Iterable, Iterator, Sequence

from ctxvet.session.items import Item, Kind, Topic

_LASTING = (Topic.LIVE_STATE, Topic.MEMORY_FILE)


def pairs(items: Iterable[Item]) -> Iterator[tuple[Item, Item]]:
    """Yields each call that was answered, with its result."""
    open_calls: dict[str, Item] = {}
    for item in items:
        if item.kind is Kind.TOOL_USE:
            open_calls[item.tool_use_id] = item
        elif item.kind is Kind.TOOL_RESULT and (call := open_calls.pop(item.tool_use_id, None)):
            yield call, item


def superseded(items: Sequence[Item]) -> set[str]:
    """Returns the ids of the items that a later one of their series replaced."""
    latest = {item.series: item.id for item in items if item.series}
    return {item.id for item in items if item.series and latest[item.series] != item.id}


def in_force(items: Sequence[Item]) -> set[str]:
    """Returns the ids of what no compaction may take, as the client would not send it again. Calls stay paired."""
    replaced = superseded(items)
    lasting = {
        item.id
        for item in items
        if item.topic in _LASTING and item.id not in replaced and not (item.standing or item.cleared)
    }
    paired = [{call.id, result.id} for call, result in pairs(items)]
    calls = {item.id for item in items if item.kind is Kind.TOOL_USE}
    return (lasting - calls).union(*(pair for pair in paired if not pair.isdisjoint(lasting)))
