"""Where in a session's calls an item came."""

from bisect import bisect_right

from ctxvet.session.context import History
from ctxvet.session.items import Item


def call_of(history: History, item: Item) -> int:
    """The call that wrote a recorded item, or else the first to be sent it. Counted from 1, as in `--history`."""
    return call_at(history, item.position)


def call_at(history: History, position: int) -> int:
    """The first call that had not ended at this position. Past the last one, it is the call to come."""
    return bisect_right(history.calls, position, key=lambda call: call.end) + 1
