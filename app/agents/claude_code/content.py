"""What a record adds to the request, and which of that the person typed."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ctxvet.session.items import Kind, Layer, Media, Topic
from ctxvet.session.marks import is_placeholder
from ctxvet.session.tools import Outcome
from ctxvet.transcripts.blocks import Message, message_pieces
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.toolset import Toolset

from .records import Record
from .tools import TOOLS, result_facts

# Opens the client's own text where the gate had to put it back as a plain message.
KEPT = "<system-reminder>[ctxvet kept]"

# Wrappers that the client puts around a prompt, or sends in the user's name.
_WRAPPER_NAMES = r"system-reminder|ide_\w+|user-prompt-submit-hook|local-command-caveat"
_WRAPPER = re.compile(rf"<({_WRAPPER_NAMES})>")
_CLIENT_TEXT = re.compile(
    r"\s*(?:<((?:local-command|bash|task|command|teammate|agent|session|post-tool|pre-tool)-[\w-]+)[ >]"
    r"|\[(Request) interrupted|(Caveat): The messages below)"
)
_COMMAND = re.compile(r"<command-name>([^<]{1,200})</command-name>")
_SETTING_COMMANDS = frozenset({"model", "effort", "resume", "rename", "config", "mcp", "plugin", "export", "theme"})
_PLAN_FOOTER = "\nIf you need specific details from before"
_REJECTED, _FEEDBACK = "The user doesn't want to", "the user said:\n"
_CLARIFY = "The user wants to clarify"
_ANSWERED = re.compile(r"(?:User has answered your questions|Your questions have been answered): ")
_ANSWER_FOOTER = ". You can now continue"
# How a tool result starts if it holds the person's words.
WORDS_IN_RESULT = re.compile(f"{_REJECTED}|{_ANSWERED.pattern}")

_NEVER_SENT = frozenset(
    {"hook_system_message", "command_permissions", "hook_non_blocking_error", "hook_cancelled"}
    | {"session_context", "thinking_stripped", "goal_status", "structured_output"}
)
_MEMORY = frozenset({"instructions", "nested_memory", "relevant_memories"})
_SKILLS = frozenset({"skill_listing", "invoked_skills"})
_STANDING = frozenset(
    {"instructions", "environment", "model", "date", "skill_listing", "remote_session_change"}
    | {"deferred_tools_delta", "agent_listing_delta", "mcp_instructions_delta"}
)
# Fields of an old attachment that repeat its text, or never reach the model.
_BOOKKEEPING = frozenset({"type", "addedNames", "addedTypes", "names", "stdout", "command", "toolUseID"})


def record_pieces(record: Record, tools: Toolset = TOOLS) -> list[Piece]:
    if record.type == "assistant" and isinstance(record.message, Message):
        return [] if record.is_api_error_message else message_pieces(record.message, "assistant", tools=tools)
    if record.type == "user" and isinstance(record.message, Message):
        pieces = message_pieces(record.message, "user", lambda text: _user_text(text, record))
        for piece in pieces:
            if piece.kind is Kind.TOOL_RESULT:
                piece.tool = result_facts(piece)
                piece.words = _words_in_result(piece)
        return pieces
    if record.type == "attachment" and record.attachment:
        return _attachment(record.attachment, record.rendered)
    if not isinstance(record.content, str):
        return []
    if record.subtype == "local_command" and not record.is_display_only:
        return [Piece(Kind.REMINDER, "command", record.content, title=_untagged(record.content))]
    if record.type == "queue-operation" and not record.content.startswith('{"'):
        return [piece for piece in [_prompt(record.content)] if piece.words]
    return []


def _user_text(text: str, record: Record) -> Piece:
    if record.is_compact_summary:
        return Piece(Kind.SUMMARY, "summary", text, title="the client's summary of what came before")
    if record.is_meta and (record.source_tool_use_id or text.startswith("Base directory for this skill")):
        name = text[:400].partition("\n")[0].rpartition("/")[2]
        return Piece(Kind.SKILL, "skill", text, name, topic=Topic.INVOKED_SKILL, name=name)
    if text.startswith(KEPT):
        return Piece(Kind.REMINDER, "reminder", text, title=_untagged(text.removeprefix(KEPT)))
    if text.startswith("[") and is_placeholder(text):
        return Piece(Kind.REMINDER, "cleared", text)
    sender = record.origin.get("kind") if isinstance(record.origin, dict) else "human"
    if record.is_meta or sender != "human":
        return Piece(Kind.REMINDER, "client", text, title=_untagged(text))
    return _prompt(text)


def _prompt(text: str) -> Piece:
    if _CLIENT_TEXT.match(text):
        command = _COMMAND.search(text, 0, 1000)
        arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
        if command and arguments and command[1].lstrip("/") not in _SETTING_COMMANDS:
            return Piece(Kind.USER, "you", text, words=f"{command[1]} {arguments}")
        return Piece(Kind.REMINDER, "command" if command else "client", text, title=_untagged(text))
    if words := _unwrapped(text).partition(_PLAN_FOOTER)[0].strip():
        return Piece(Kind.USER, "you", text, words=words)
    return Piece(Kind.REMINDER, "client", text, title=_untagged(text))


def _unwrapped(text: str) -> str:
    kept, position = [], 0
    while (opening := _WRAPPER.search(text, position)) and (
        end := text.find(closing := f"</{opening[1]}>", opening.end())
    ) >= 0:
        kept.append(text[position : opening.start()])
        position = end + len(closing)
    return "".join([*kept, text[position:]])


def _untagged(text: str) -> str:
    return re.sub(r"</?[\w-]+>", " ", text[:800])


def _words_in_result(piece: Piece) -> str:
    """Feedback on a rejected call, or answers to questions. Only the client starts a result this way."""
    if piece.tool.outcome is Outcome.REFUSED and piece.text.startswith(_REJECTED):
        feedback = _unwrapped(piece.text.partition(_FEEDBACK)[2]).partition("\n\nNote: The user's next")[0].strip()
        return "" if feedback.startswith(_CLARIFY) else feedback
    if opening := _ANSWERED.match(piece.text):
        answers = _unwrapped(piece.text[opening.end() :])
        return answers.rpartition(_ANSWER_FOOTER)[0] or answers
    return ""


def _attachment(attachment: dict[str, Any], rendered: list[dict[str, Any]] | None) -> list[Piece]:
    name = str(attachment.get("type"))
    if name == "prompt_snapshot":
        return _snapshot(attachment)
    if rendered is not None:
        text = "\n".join(_strings([part.get("content") for part in rendered]))
    elif _is_silent(name, attachment):
        return []
    else:
        text = "\n".join(_strings({key: value for key, value in attachment.items() if key not in _BOOKKEEPING}))
    media = _pictures(rendered or [])
    if name == "queued_command" and _is_from_person(attachment):
        prompt = _prompt("\n".join(_strings(attachment.get("prompt"))))
        if prompt.words:
            return [Piece(Kind.USER, "you", text, words=prompt.words, media=media)]
    if rendered is not None and not (text or media):
        return []
    kind = Kind.MEMORY if name in _MEMORY else Kind.SKILL if name in _SKILLS else Kind.REMINDER
    label = {Kind.MEMORY: "memory", Kind.SKILL: "skills"}.get(kind, "reminder")
    title = f"{name.replace('_', ' ')}: {attachment.get('filename') or _untagged(text)}".removesuffix(": ")
    # Without `rendered`, the wording that the client put around the payload is unknown.
    return [
        Piece(kind, label, text, title, media=media, name=name, opaque=rendered is None, standing=name in _STANDING)
    ]


def _pictures(rendered: list[dict[str, Any]]) -> tuple[Media, ...]:
    contents = (part["content"] for part in rendered if isinstance(part.get("content"), list))
    blocks: list[dict[str, Any] | str] = [block for content in contents for block in content if isinstance(block, dict)]
    pieces = message_pieces(Message(content=blocks), "user") if blocks else []
    return tuple(media for piece in pieces for media in piece.media)


def _is_from_person(attachment: dict[str, Any]) -> bool:
    origin = attachment.get("origin")
    sender = origin.get("kind") if isinstance(origin, dict) else "human"
    return attachment.get("commandMode", "prompt") == "prompt" and sender == "human" and not attachment.get("isMeta")


def _is_silent(name: str, attachment: dict[str, Any]) -> bool:
    if name == "hook_success":
        return not attachment.get("content") or attachment.get("hookEvent") not in (
            "SessionStart",
            "UserPromptSubmit",
        )
    return name in _NEVER_SENT or (name == "async_hook_response" and not attachment.get("response"))


def _snapshot(attachment: dict[str, Any]) -> list[Piece]:
    system = "\n".join(_strings(attachment.get("systemPrompt")))
    pieces = [Piece(Kind.PREFIX, "system", system, "system prompt", layer=Layer.SYSTEM)]
    if (tools := attachment.get("tools")) and isinstance(tools, list):
        schemas = [tool.get("schema", tool) for tool in tools if isinstance(tool, dict)]
        # A deferred tool is declared, but enters the context only when the agent loads it.
        loaded = [schema for schema in schemas if not (isinstance(schema, dict) and schema.get("defer_loading"))]
        text = msgspec.json.encode(loaded).decode()
        pieces.append(Piece(Kind.PREFIX, "tools", text, f"{len(loaded)} definitions", layer=Layer.TOOLS, block=1))
    return pieces


def _strings(value: Any) -> Iterator[str]:
    """The text in a payload of any shape."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, dict) and value.get("type") != "image":
            pending += reversed([inner for key, inner in value.items() if key != "type"])
