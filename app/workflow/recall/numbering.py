"""Where in a session's calls an item came."""

from bisect import bisect_right

from ctxvet.session.context import History
from ctxvet.session.items import Item


def call_of(history: History, item: Item, last_reply: str = "") -> int:
    """The call that wrote a recorded item, or else the first to be sent it. Counted from 1, as in `--history`.

    `last_reply` is the reply before it in its context: a result may be written while that one still streams.
    """
    number = call_at(history, item.position)
    is_early = not item.reply and number <= len(history.calls) and history.calls[number - 1].id == last_reply
    return number + is_early


def call_at(history: History, position: int) -> int:
    """The first call that had not ended at this position. Past the last one, it is the call to come."""
    return bisect_right(history.calls, position, key=lambda call: call.end) + 1
