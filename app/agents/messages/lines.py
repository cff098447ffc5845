"""Lists of Anthropic API messages, one a line, as an agent loop of one's own saves them."""

import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxvet.errors import CtxvetError
from ctxvet.session.context import Compaction, Origin, Session
from ctxvet.session.items import Kind, Layer, Topic
from ctxvet.transcripts.blocks import Message, message_pieces, typed_text
from ctxvet.transcripts.layout import Layout
from ctxvet.transcripts.linear import LinearTranscript
from ctxvet.transcripts.lines import dump_line
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.transcript import Export, Rewrite

from .saved_blocks import is_compaction, restored_content
from .tools import TOOLS

_ROLES = ("user", "assistant", "system")
_OPENAI_PARTS = ("input_text", "output_text", "image_url")
_AGENT_SUMMARY = "[Conversation compressed"
_AGENT_REMINDER = re.compile(
    r"\s*<(reminder|system-reminder|background-results|inbox)>(?:(?!</\1>).)*+</\1>\s*", re.DOTALL
)
# The API refuses fields of ours, so a written list names what it continues in its file name.
_ORIGIN_IN_NAME = re.compile(r"\.from-(?P<lineage>[0-9a-f]{12})-(?P<event>[0-9a-f]{12})$")


class _Saved(Message, gc=False, kw_only=True):
    """A message as a loop saved it."""

    role: str
    tool_calls: Any = None


_decode_saved = msgspec.json.Decoder(_Saved).decode


def _decode(line: bytes | str) -> _Saved:
    message = _decode_saved(line)
    if message.role == "assistant":
        message.content = restored_content(message.content)
    return message


def _block_types(message: Message) -> list[Any]:
    blocks = message.content if isinstance(message.content, list) else ()
    return [block.get("type") for block in blocks if isinstance(block, dict)]


def _last_compaction(message: Message) -> int | None:
    blocks = enumerate(message.content) if isinstance(message.content, list) else ()
    return max((index for index, block in blocks if is_compaction(block)), default=None)


def system_piece(content: Any) -> Piece:
    text = "\n".join(piece.text for piece in message_pieces(Message(content=content), "assistant"))
    return Piece(Kind.PREFIX, "system", text, "system prompt", layer=Layer.SYSTEM)


def _user_text(text: str) -> Piece:
    """A text is the person's, unless all of it is in a form that agent loops commonly give their own."""
    if text.startswith(_AGENT_SUMMARY):
        return Piece(Kind.SUMMARY, "summary", text)
    if reminder := _AGENT_REMINDER.fullmatch(text):
        return Piece(Kind.REMINDER, "client", text, topic=Topic.NOTICE, name=reminder[1])
    return typed_text(text)


def _later_instructions(system: Piece, message: Message) -> Piece:
    """A system message in mid-conversation changes the instructions or the tools for good."""
    opaque = any(kind != "text" for kind in _block_types(message))
    return Piece(Kind.REMINDER, "system", system.text, topic=Topic.LIVE_STATE, name="system message", opaque=opaque)


class MessagesLayout(Layout):
    """One message to a record."""

    decode = staticmethod(_decode)
    boundary_mark = b'"compaction"'
    state_marks = (b'"input_tokens"',)
    _begun = False

    def is_boundary(self, record: _Saved) -> bool:
        return _last_compaction(record) is not None

    @staticmethod
    def pieces(record: _Saved) -> list[Piece]:
        if record.role == "system":
            return [system_piece(record.content)]
        return message_pieces(record, record.role, _user_text, TOOLS)[_last_compaction(record) :]

    def take(self, record: _Saved, offset: int, length: int) -> None:
        foreign = any(kind in _OPENAI_PARTS for kind in _block_types(record))
        if foreign or record.tool_calls or record.role == "tool":
            raise CtxvetError("these are OpenAI messages; of message lists, ctxvet reads only Anthropic's")
        if record.role not in _ROLES:
            self.damage[offset] = "a role other than user, assistant or system; skipped"
            return
        self.model = record.model or self.model
        if self.is_boundary(record):
            self.compact(Compaction("", self._size(), offset))
        reply = f"reply-{offset}" if record.role == "assistant" else ""
        pieces = self.pieces(record) if self.keeps_items else []
        if record.role != "system":
            self._begun = True
        elif self._begun and pieces:
            pieces = [_later_instructions(pieces[0], record)]
        if self.is_boundary(record):  # the summary is part of the request, and the rest is the reply to it
            self.add(pieces[:1], offset, length)
            pieces = pieces[1:]
        self.add(pieces, offset, length, reply=reply)
        if reply and (call := record.call(reply, "", offset + length)):
            self.note_call(call)

    def _size(self) -> int:
        return self.last_call.input + self.last_call.output if self.last_call else 0


class MessageLinesTranscript(LinearTranscript):
    """A file with one message on each line."""

    agent = "messages"
    writes = "messages"
    layout_kind = MessagesLayout

    @classmethod
    def recognises(cls, records: Sequence[Mapping[str, object]], head: bytes) -> bool:
        return any(record.get("role") in _ROLES and "content" in record for record in records[-2:])

    def _describe(self) -> Session:

        # Many agents call their file `messages.json`, and their pins and notes must not mix.
        own = sha256(bytes(self.path.resolve())).hexdigest()[:12]
        named = _ORIGIN_IN_NAME.search(self.path.stem)
        origin = Origin(event=named["event"], lineage=named["lineage"]) if named else None
        return replace(super()._describe(), id=own, origin=origin)

    def export(self, rewrite: Rewrite) -> Export:

        from .writer import written_messages

        return Export(self._suffix(rewrite, "jsonl"), map(dump_line, written_messages(rewrite.runs)))

    def _suffix(self, rewrite: Rewrite, extension: str) -> str:
        mark = f".from-{rewrite.origin.lineage}-{rewrite.origin.event}"
        return f"{mark if _ORIGIN_IN_NAME.fullmatch(mark) else ''}.{extension}"
