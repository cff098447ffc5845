"""What the start of a session file says, for a context that starts much later."""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.estimator import Family
from ctxvet.ledger.models import release
from ctxvet.session.context import Call, Origin
from ctxvet.session.items import Item, Kind
from ctxvet.transcripts.blocks import Message, Reply
from ctxvet.transcripts.layout import LARGEST_PREFIX
from ctxvet.transcripts.lines import LineFile

from .content import record_pieces
from .records import NO_MODEL, TranscriptRecord, decode_outline, decode_record

_REACH = 2 * 2**20


class FileStart(Struct):
    """What the records before the first call say."""

    cwd: str = ""
    title: str = ""
    prompt: str = ""
    origin: Origin | None = None
    prefix: int = 0
    standing: dict[str, int] = {}  # the sizes of the listings and memory files, by attachment
    forked: bool = False  # a subagent that starts with its parent's context
    compacted: bool = False
    recorded: int = 0  # the tokens of the items so far

    def note_facts(self, record: TranscriptRecord) -> None:
        self.cwd = self.cwd or record.cwd or ""
        self.title = record.custom_title or self.title
        self.forked |= record.type == "fork-context-ref"
        self.compacted |= record.subtype == "compact_boundary"
        if record.ctxvet and record.ctxvet.origin:
            self.origin = record.ctxvet.origin

    def note_content(self, record: TranscriptRecord, family: Family | None) -> None:
        for piece in record_pieces(record):
            if piece.kind is Kind.USER:
                self.prompt = self.prompt or piece.title or piece.words
            size = piece.size(family) if piece.kind is not Kind.PREFIX else 0
            self.recorded += size
            if piece.standing:
                self.standing[piece.name] = self.standing.get(piece.name, 0) + size

    def note_first_call(self, call: Call) -> None:
        self.prefix = max(call.input - self.recorded, 0) if call.input < LARGEST_PREFIX else 0

    def unsent(self, items: Iterable[Item]) -> int:
        """Returns what the client sends again after a compaction, and has not written down yet."""
        present = {item.name for item in items if item.standing}
        return sum(tokens for name, tokens in self.standing.items() if name not in present)


def read_opening(file: LineFile, end: int, family: Family | None) -> FileStart:
    opening = FileStart()
    for offset, _, record in file.records(decode_record, 0, end):
        opening.note_facts(record)
        if isinstance(record.message, Message) and (call := record.message.call("", "", 0)):
            opening.note_first_call(call)
            break
        if record.uuid or record.is_message:
            opening.note_content(record, family)
        if offset > _REACH or (opening.origin and opening.title):
            break
    return opening


class LastReply(Struct, frozen=True):
    """The model of a file's last real reply, and its last call with usage."""

    model: str = ""
    requested_model: str = ""
    call: Call | None = None
    on_sidechain: bool = False


def last_reply(file: LineFile, end: int) -> LastReply:
    """Returns that of the main conversation, or that of a sidechain where the file holds nothing else."""
    newest: LastReply | None = None
    aside: LastReply | None = None
    for offset, reply in _replies_backward(file, end):
        if aside and aside.call and offset < aside.call.end - _REACH:
            break
        if reply.on_sidechain:
            aside = aside or (reply if reply.call else None)
            continue
        newest = newest or reply
        if reply.call:
            return replace(newest, call=reply.call)
    return newest or aside or LastReply()


def _replies_backward(file: LineFile, end: int) -> Iterator[tuple[int, LastReply]]:
    for start, length, record in file.records_holding(decode_outline, b'"model"', end, max(end - 8 * _REACH, 0)):
        reply = record.message
        if record.type == "assistant" and isinstance(reply, Reply) and reply.model and reply.model != NO_MODEL:
            call = reply.call(reply.id or "", record.time, start + length)
            requested = record.requested_model or ""
            is_served = release(requested) == release(reply.model)  # A fallback model may have answered.
            yield start, LastReply(reply.model, requested if is_served else "", call, bool(record.is_sidechain))
