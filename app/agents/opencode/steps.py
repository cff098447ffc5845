"""A step is all that one row gives: its items, and the call or compaction that it records."""

import re
from collections.abc import Iterator

from msgspec import Struct

from ctxvet.ledger.estimator import Family
from ctxvet.session.context import REPEATED_ID, Call, Compaction, Provider
from ctxvet.session.items import Item, ItemPart, Kind, Layer, Topic
from ctxvet.transcripts import toolset
from ctxvet.transcripts.fields import Fields, as_json, at, count, string, tables
from ctxvet.transcripts.pieces import Piece

from .content import is_finished, pieces, provider_messages
from .fields import ADDITIONS, model_of, note_of, time_of
from .rows import MessageRow

BLOCKS_PER_MESSAGE = 2**20
_HOSTED = re.compile(r"claude|gemini|gpt-(?!oss)|\bo\d\b", re.IGNORECASE)
_WANTS_REASONING_BACK = re.compile(r"kimi|deepseek|minimax|glm", re.IGNORECASE)
_LARGEST_COST = 10**6


class Facts(Struct, frozen=True, gc=False):
    """What a row says, besides its content."""

    finished: bool
    damaged: bool = False
    model: str = ""
    signed: bool = False  # its provider signed or encrypted its reasoning
    call: Call | None = None  # of a compaction, the request for its summary
    compaction: Compaction | None = None
    starts_context: bool = False
    only_for_model: bool = False  # any other model is sent the messages before it
    handed_over: bool = False  # it came through the gate
    prefix: int = 0  # of such a context, all that its messages do not hold
    subagents: tuple[tuple[str, str], ...] = ()  # each one's session, and the call that started it


def facts_of(row: MessageRow, message: Fields) -> Facts:
    finished, model = is_finished(message), model_of(message)
    if row.type != "compaction" or message.get("status") != "completed":
        call = _call(row, message) if row.type == "assistant" else None
        return Facts(finished, not message, model, _is_signed(message), call, subagents=tuple(_subagents(message)))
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


def provider_of(model: str, signed: bool) -> Provider:
    """OpenCode does not store which API served a reply, so this goes by the model and by what its reasoning carries."""
    is_hosted = signed or bool(_HOSTED.search(model))
    return Provider(binds_thinking=is_hosted and not _WANTS_REASONING_BACK.search(model), alternates=not is_hosted)


def unfolded(message: Fields) -> list[Fields]:
    """A compaction's row may stand for the messages of a whole context, or be followed by the gate's addition."""
    if addition := string(message, ADDITIONS):
        summary = {key: value for key, value in message.items() if key != ADDITIONS}
        return [summary, {"type": "synthetic", "time": message.get("time"), "text": addition}]
    return tables(note_of(message), "messages") or [message]


def row_pieces(message: Fields) -> Iterator[tuple[Fields, Piece]]:
    """Yields each piece with the message that holds it."""
    for number, inner in enumerate(unfolded(message)):
        for piece in pieces(inner):
            piece.block += number * BLOCKS_PER_MESSAGE
            yield inner, piece


def items_of(row: MessageRow, message: Fields, family: Family | None) -> tuple[Item, ...]:
    """Returns the row's items, which have no ids yet. A result does not know its call."""
    items = []
    for inner, piece in row_pieces(message):
        is_reply = inner.get("type") == "assistant" and piece.kind is not Kind.TOOL_RESULT
        number = piece.block // BLOCKS_PER_MESSAGE
        reply = _reply_id(row, inner) + ("" if inner is message else f".{number}") if is_reply else ""
        items.append(piece.item("", piece.size(family), row.position, 1, time_of(inner), reply))
    return tuple(items)


def _reply_id(row: MessageRow, message: Fields) -> str:
    """A fork gives its copies new ids, but keeps their times."""
    return f"reply-{time_of(message)}{REPEATED_ID}{row.position}"


def _call(row: MessageRow, message: Fields) -> Call | None:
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


def _parts(message: Fields) -> list[Fields]:
    return tables(message, "content") or tables(message, "parts")


def _is_signed(message: Fields) -> bool:
    thoughts = (part for part in _parts(message) if part.get("type") == "reasoning")
    carried = as_json([part.get("native") or part.get("metadata") for part in thoughts]).lower()
    return "signature" in carried or "encrypted" in carried


def _subagents(message: Fields) -> Iterator[tuple[str, str]]:
    for part in _parts(message):
        metadata = at(part, "state", "metadata")
        if session := string(metadata, "sessionID") or string(metadata, "sessionId"):
            yield session, string(part, "callID") or string(part, "id")


def prefix_parts(instructions: Fields) -> Iterator[ItemPart]:
    """OpenCode stores these blocks of its prompt, but neither the prompt itself nor its tools."""
    for file in tables(instructions, "core/instructions"):
        yield toolset.part(Layer.MEMORY, string(file, "path"), string(file, "content"), topic=Topic.MEMORY_FILE)
    for skill in tables(instructions, "core/skill-guidance"):
        yield toolset.part(Layer.SKILLS, string(skill, "name"), as_json(skill))
    for namespace in tables(instructions, "core/codemode", "namespaces"):
        name = string(namespace, "name")
        for tool in tables(namespace, "entries"):
            yield toolset.part(
                Layer.TOOLS, string(tool, "path"), string(tool, "line"), "" if name == "opencode" else name
            )
