"""What the start of a session file says, for a context that starts much later."""

from collections.abc import Iterable

from msgspec import Struct

from ctxvet.ledger.estimator import Family
from ctxvet.session.context import Call, Origin
from ctxvet.session.items import Item, Kind
from ctxvet.transcripts.blocks import Message, Reply
from ctxvet.transcripts.lines import LineFile, decode_line

from .content import record_pieces
from .records import decode_outline, decode_record

_REACH = 2 * 2**20
_LARGEST_PREFIX = 100_000  # a first call above this holds messages that the file does not


class Opening(Struct):
    """What the records before the first call say."""

    cwd: str = ""
    title: str = ""
    prompt: str = ""
    origin: Origin | None = None
    prefix: int = 0
    standing: dict[str, int] = {}  # the sizes of the listings and memory files, by attachment

    def unsent(self, items: Iterable[Item]) -> int:
        """What the client sends again after a compaction, and has not written down yet."""
        present = {item.name for item in items if item.standing}
        return sum(tokens for name, tokens in self.standing.items() if name not in present)


def read_opening(file: LineFile, end: int, family: Family | None) -> Opening:
    opening, before_call = Opening(), 0
    for offset, line in file.forward(0, end):
        for _, _, record in decode_line(decode_record, offset, line)[0]:
            opening.cwd = opening.cwd or record.cwd or ""
            opening.title = record.custom_title or opening.title
            if record.ctxvet and record.ctxvet.origin:
                opening.origin = record.ctxvet.origin
            if isinstance(record.message, Message) and (call := record.message.call("", "", 0)):
                opening.prefix = max(call.input - before_call, 0) if call.input < _LARGEST_PREFIX else 0
                return opening
            for piece in record_pieces(record) if record.uuid or record.is_message else ():
                opening.prompt = opening.prompt or (piece.words or piece.title if piece.kind is Kind.USER else "")
                size = piece.size(family) if piece.kind is not Kind.PREFIX else 0
                before_call += size
                if piece.standing:
                    name = piece.name
                    opening.standing[name] = opening.standing.get(name, 0) + size
        if offset > _REACH or (opening.origin and opening.title):
            break
    return opening


def last_reply(file: LineFile, end: int) -> tuple[str, Call | None]:
    """The model of the last real reply before `end`, and the last call with usage."""
    model, floor = "", max(end - 8 * _REACH, 0)
    fallback: Call | None = None
    while (found := file.rfind(b'"model"', end, floor)) >= 0:
        end, line = file.line_at(found)
        for start, length, record in decode_line(decode_outline, end, line)[0]:
            if record.type != "assistant" or not isinstance(reply := record.message, Reply):
                continue
            call = reply.call(reply.id or "", record.time, start + length)
            if record.is_sidechain:
                fallback = fallback or call
                floor = max(floor, fallback.end - _REACH) if fallback else floor
            elif reply.model and reply.model != "<synthetic>":
                model = model or reply.model
                if call:
                    return model, call
    return model or (fallback.model if fallback else ""), fallback
