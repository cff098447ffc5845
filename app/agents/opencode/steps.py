"""A step is all that one row gives: its items, and the call or compaction that it records."""

from collections.abc import Iterator

from msgspec import Struct

from ctxvet.ledger.estimator import Family
from ctxvet.session.context import REPEATED_ID, Call, Compaction
from ctxvet.session.items import Item, Kind
from ctxvet.transcripts.fields import Fields, at, count, string, tables
from ctxvet.transcripts.pieces import Piece

from .content import is_finished, pieces, provider_messages
from .fields import ADDITIONS, model_of, note_of, time_of
from .rows import Row

BLOCKS_PER_MESSAGE = 2**20
_LARGEST_COST = 10**6


class Facts(Struct, frozen=True, gc=False):
    """What a row says, besides its content."""

    finished: bool
    damaged: bool = False
    model: str = ""
    call: Call | None = None  # of a compaction, the request for its summary
    compaction: Compaction | None = None
    starts_context: bool = False
    only_for_model: bool = False  # any other model is sent the messages before it
    handed_over: bool = False  # it came through the gate
    prefix: int = 0  # of such a context, all that its messages do not hold
    subagents: tuple[tuple[str, str], ...] = ()  # each one's session, and the call that started it


def facts_of(row: Row, message: Fields) -> Facts:
    finished, model = is_finished(message), model_of(message)
    if row.type != "compaction" or message.get("status") != "completed":
        call = _call(row, message) if row.type == "assistant" else None
        return Facts(finished, not message, model, call, subagents=tuple(_subagents(message)))
    is_copy = "tokens" in note_of(message)  # it opens a session that ctxvet wrote
    return Facts(
        finished,
        model=model,
        call=_call(row, message),
        compaction=None if is_copy else Compaction(string(message, "reason"), 0, row.position, time_of(message)),
        starts_context=True,
        only_for_model=bool(provider_messages(message)),
        handed_over="messages" in note_of(message),
        prefix=count(note_of(message), "prefix"),
    )


def unfolded(message: Fields) -> list[Fields]:
    """With the gate, a compaction's row holds the messages of a whole context, or is followed by an addition."""
    if addition := string(message, ADDITIONS):
        summary = {key: value for key, value in message.items() if key != ADDITIONS}
        return [summary, {"type": "synthetic", "time": message.get("time"), "text": addition}]
    return tables(note_of(message), "messages") or [message]


def row_pieces(message: Fields) -> Iterator[tuple[Fields, Piece]]:
    """Each with the message that holds it."""
    for number, inner in enumerate(unfolded(message)):
        for piece in pieces(inner):
            piece.block += number * BLOCKS_PER_MESSAGE
            yield inner, piece


def items_of(row: Row, message: Fields, family: Family | None) -> tuple[Item, ...]:
    """They have no names yet, and a result does not know its call."""
    items = []
    for inner, piece in row_pieces(message):
        is_reply = inner.get("type") == "assistant" and piece.kind is not Kind.TOOL_RESULT
        number = piece.block // BLOCKS_PER_MESSAGE
        reply = _reply_id(row, inner) + ("" if inner is message else f".{number}") if is_reply else ""
        items.append(piece.item("", piece.size(family), row.position, 1, time_of(inner), reply))
    return tuple(items)


def _reply_id(row: Row, message: Fields) -> str:
    """A fork gives its copies new ids, but keeps their times."""
    return f"reply-{time_of(message)}{REPEATED_ID}{row.position}"


def _call(row: Row, message: Fields) -> Call | None:
    tokens, cost = message.get("tokens"), at(message, "cost")  # The cost is 0 where the client knows no price.
    call = Call(
        id=_reply_id(row, message),
        model=string(message, "model", "id"),
        uncached=count(tokens, "input"),
        cache_read=count(tokens, "cache", "read"),
        cache_write=count(tokens, "cache", "write"),
        output=count(tokens, "output") + count(tokens, "reasoning"),
        time=time_of(message),
        end=row.position + 1,
        recorded_cost=cost if type(cost) in (int, float) and 0 < cost < _LARGEST_COST else None,
    )
    return call if call.input else None


def _subagents(message: Fields) -> Iterator[tuple[str, str]]:
    for part in tables(message, "content"):
        metadata = at(part, "state", "metadata")
        if session := string(metadata, "sessionID") or string(metadata, "sessionId"):
            yield session, string(part, "id")
