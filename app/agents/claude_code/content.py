"""What a record adds to the request."""

from ctxvet.session.items import Author, Kind, Topic
from ctxvet.session.marks import is_placeholder
from ctxvet.session.tools import ToolFacts
from ctxvet.transcripts.blocks import Message, message_pieces
from ctxvet.transcripts.pieces import Piece

from .attachments import attachment_pieces, text_in
from .gate.kept import KEPT, UNLISTED, kept_facts
from .prompts import from_sender, native_summary, notice, prompt, sender_of, typed_prompt, untagged
from .records import TranscriptRecord
from .results import read_result
from .tools import TOOLS

_SKILL_OPENING = "Base directory for this skill"


def record_pieces(record: TranscriptRecord) -> list[Piece]:
    if record.type == "assistant" and isinstance(record.message, Message):
        return [] if record.is_api_error_message else message_pieces(record.message, "assistant", tools=TOOLS)
    if record.type == "user" and isinstance(record.message, Message):
        return _user_pieces(record, record.message)
    if record.type == "attachment" and record.attachment:
        return _in_thread(record, attachment_pieces(record.attachment, record.rendered))
    if record.type == "queue-operation":
        return _queued_prompt(record.content)
    if record.subtype == "local_command" and isinstance(record.content, str) and not record.is_display_only:
        return [from_sender(record.content, "human" if record.content.startswith("<command-") else "client")]
    return []


def _queued_prompt(content: object) -> list[Piece]:
    text = content if isinstance(content, str) else text_in(content)
    is_notice = text.startswith('{"task_id"')
    return [piece for piece in [prompt(text)] if piece.words and not is_notice]


def _user_pieces(record: TranscriptRecord, message: Message) -> list[Piece]:
    pieces = message_pieces(message, "user", lambda text: _user_text(text, record))
    for piece in pieces:
        if piece.kind is Kind.TOOL_RESULT:
            read_result(piece, record)
    return _in_thread(record, pieces)


def _in_thread(record: TranscriptRecord, pieces: list[Piece]) -> list[Piece]:
    """In a subagent's thread, the user is the agent that started it."""
    if record.is_sidechain and not _is_marked_human(record):
        for piece in pieces:
            if piece.kind is Kind.USER:
                piece.label, piece.title, piece.words = "brief", piece.words, ""
                piece.author, piece.topic = Author.OTHER_AGENT, Topic.BRIEF
    return pieces


def _is_marked_human(record: TranscriptRecord) -> bool:
    origin = record.origin or (record.attachment or {}).get("origin")
    return bool(origin) and sender_of(origin) == "human"


def _kept_by_gate(text: str) -> Piece | None:
    if not text.startswith(KEPT):
        return None
    topic, series, inner = kept_facts(text)
    piece = Piece(Kind.REMINDER, "reminder", text, untagged(inner), topic=topic, series=series)
    kind, _, path = series.partition(":")
    if kind in ("file", "edited_text_file"):  # so that a later fold can tell when it is outdated
        piece.name, piece.tool = path, ToolFacts(paths=(path,))
    return piece


def _user_text(text: str, record: TranscriptRecord) -> Piece:
    if record.is_compact_summary:
        return native_summary(text)
    if record.is_meta and (record.source_tool_use_id or text.startswith(_SKILL_OPENING)):
        folder = text[:400].partition("\n")[0] if text.startswith(_SKILL_OPENING) else ""
        name = folder.replace("\\", "/").rpartition("/")[2]
        return Piece(Kind.SKILL, "skill", text, name, topic=Topic.INVOKED_SKILL, name=name)
    if "[ctxvet" in text[:40] and (kept := _kept_by_gate(text)):
        return kept
    if text.endswith(UNLISTED):  # the gate rebuilt it, and it must equal its original
        return typed_prompt(text.removesuffix(UNLISTED))
    if is_placeholder(text) and not (record.prompt_source or _is_marked_human(record)):
        return Piece(Kind.REMINDER, "cleared", text, author=Author.CTXVET)
    if text == "Tool loaded." and not record.prompt_source:
        return notice(text, "tool loaded")
    sender = sender_of(record.origin)
    from_client = sender == "human" and (record.is_meta or record.prompt_source == "system")
    if sender == "human" and not from_client and record.prompt_source == "typed":
        return typed_prompt(text)
    return from_sender(text, "client" if from_client else sender)
