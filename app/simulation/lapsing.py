"""What outlasts a simulated summary does so only until the recording's next compaction.

From there on, the recording holds whatever the client sent again and the agent loaded again. Keeping both would fill
the window of a long replay with copies.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.compaction.lasting import in_force
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Kind, Topic


def lapsed(entries: Sequence[Entry], last_round: int) -> list[Entry]:
    """The entries, with what came up to `last_round` made ordinary. What the session opened with stays."""
    old = [entry.item for entry in entries if 0 < entry.round <= last_round]
    # The first that a summary sent again holds what the session opened with.
    sent_again = [item for item in old if item.kind is Kind.PREFIX][1:]
    ended = in_force(old) | {item.id for item in old if item.standing} | {item.id for item in sent_again}
    return [_ordinary(entry) if entry.item.id in ended else entry for entry in entries]


def _ordinary(entry: Entry) -> Entry:
    item = entry.item
    kind = Kind.REMINDER if item.kind is Kind.PREFIX else item.kind
    return replace(entry, item=replace(item, kind=kind, topic=Topic.NONE, standing=False))
