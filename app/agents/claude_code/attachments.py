"""Attachments: the listings, files and notices that the client adds to a request."""

import re
import zlib
from collections.abc import Iterator
from typing import Any

from ctxvet.session.items import ItemPart, Kind, Layer, Media, Topic
from ctxvet.session.tools import ToolFacts
from ctxvet.text import one_line
from ctxvet.transcripts.blocks import Message, message_pieces
from ctxvet.transcripts.fields import Fields, tables
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.toolset import definitions_piece, mcp_server, part

from .prompts import from_sender, sender_of, untagged

_NEVER_SENT = frozenset(
    {"hook_system_message", "command_permissions", "hook_non_blocking_error", "hook_cancelled"}
    | {"session_context", "thinking_stripped", "goal_status", "structured_output"}
    | {"hook_permission_decision", "hook_error_during_execution", "max_turns_reached"}
    | {"deferred_tools_record", "session_cron_carry"}
)
_STANDING = frozenset(
    {"instructions", "environment", "model", "date", "skill_listing", "remote_session_change"}
    | {"deferred_tools_delta", "agent_listing_delta", "mcp_instructions_delta"}
)
_MEMORY = frozenset({"instructions", "nested_memory", "relevant_memories"})
_SKILLS = frozenset({"skill_listing", "invoked_skills"})
# What the client's own compaction attaches again, because the agent cannot go on without it.
_LIVE_STATE = frozenset({"plan_file_reference", "plan_mode", "task_status", "team_context", "auto_mode"})
_TOPICS = {
    **dict.fromkeys(_MEMORY, Topic.MEMORY_FILE),
    **dict.fromkeys(_LIVE_STATE, Topic.LIVE_STATE),
    "invoked_skills": Topic.INVOKED_SKILL,
    "skill_listing": Topic.NONE,
}
# Notices that say how things stand now, so that a later one replaces them. With a subject, it must be the same.
_SERIES = {
    **{name: name for name in ("output_style", "diagnostics", "date_change", "silent_turn_reminder", "budget_usd")},
    **{name: name for name in ("edited_text_file", "opened_file_in_ide", "nested_memory", "plan_file_reference")},
    **dict.fromkeys(("task_reminder", "todo_reminder"), "todos"),
    **dict.fromkeys(("total_tokens_reminder", "token_usage", "output_token_usage"), "tokens"),
    **dict.fromkeys(("plan_mode", "plan_mode_exit"), "plan_mode"),
    **dict.fromkeys(("auto_mode", "auto_mode_exit"), "auto_mode"),
}
_BY_SUBJECT = frozenset({"edited_text_file", "nested_memory"})
# Fields of an old attachment that repeat its text, or never reach the model.
_BOOKKEEPING = frozenset({"type", "addedNames", "addedTypes", "names", "stdout", "command", "toolUseID"})
_NOT_TEXT = ("type", "base64", "image_data")
_LISTED = re.compile(r"^- (\S+?):?(?=\s|\Z)", re.MULTILINE)


def attachment_pieces(attachment: Fields, rendered: list[Fields] | None) -> list[Piece]:
    kind = str(attachment.get("type"))
    if kind == "prompt_snapshot":
        return _snapshot(attachment)
    media = _attached_media(attachment) or _pictures(rendered or [{"content": attachment.get("prompt")}])
    if rendered is not None:
        text = text_in([message.get("content") for message in rendered])
    elif _is_silent(kind, attachment):
        return []
    elif kind == "queued_command":
        text = text_in(attachment.get("prompt"))
    elif media:
        text = ""
    else:
        text = text_in({key: value for key, value in attachment.items() if key not in _BOOKKEEPING})
    if rendered is not None and not (text or media):
        return []
    piece = _queued(attachment) if kind == "queued_command" else _described(kind, attachment, text)
    piece.text, piece.media = text, media
    # Without `rendered`, the wording that the client put around the payload is unknown.
    piece.opaque = rendered is None and not piece.words
    return [piece]


def is_queued_prompt(attachment: Fields) -> bool:
    return attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt"


def _queued(attachment: Fields) -> Piece:
    """Returns the piece for something that arrived in mid-turn."""
    sender = sender_of(attachment.get("origin"))
    if sender == "human" and (attachment.get("isMeta") or not is_queued_prompt(attachment)):
        sender = "client"
    return from_sender(text_in(attachment.get("prompt")), sender)


def _described(kind: str, attachment: Fields, text: str) -> Piece:
    caption = kind.replace("_", " ")
    path = _path(attachment)
    piece = Piece(Kind.REMINDER, "reminder", text, f"{caption}: {path or untagged(text)}".removesuffix(": "))
    if kind in _MEMORY:
        piece.kind, piece.label = Kind.MEMORY, "memory"
    elif kind in _SKILLS:
        piece.kind, piece.label = Kind.SKILL, "skills"
    piece.standing = kind in _STANDING
    piece.parts = tuple(_parts(kind, attachment))
    piece.topic = _TOPICS.get(kind, Topic.NOTICE)
    piece.name = one_line(caption, 80)
    piece.series = _series(kind, attachment, path)
    if hook := attachment.get("hookName"):
        piece.topic, piece.name = Topic.HOOK, one_line(str(hook), 80)
        piece.series = f"hook:{hook}:{zlib.crc32(text.encode())}"
    elif kind == "nested_memory":
        piece.name = path
    elif kind == "invoked_skills":
        piece.name = ", ".join(skill.name for skill in piece.parts)
    elif kind == "edited_text_file":
        piece.tool = ToolFacts(paths=(path,))
    elif kind == "file":
        piece.topic, piece.name = Topic.ATTACHED_FILE, path
    return piece


def _series(kind: str, attachment: Fields, path: str) -> str:
    if kind == "task_status":
        return f"job:{attachment.get('taskId')}"
    if attachment.get("reminderType") == "sparse":  # it only points back to the full text
        return ""
    return f"{kind}:{path}" if kind in _BY_SUBJECT else _SERIES.get(kind, "")


def _path(attachment: Fields) -> str:
    path = attachment.get("filename") or attachment.get("path")
    return path if isinstance(path, str) else ""


def _parts(kind: str, attachment: Fields) -> list[ItemPart]:
    if kind in _MEMORY:
        files = tables(attachment.get("files") or attachment.get("memories"))
        return [
            part(Layer.MEMORY, _path(file), text_in(file.get("content")), topic=Topic.MEMORY_FILE) for file in files
        ]
    if kind == "invoked_skills":
        skills = tables(attachment.get("skills"))
        return [
            part(Layer.SKILLS, str(skill.get("name")), text_in(skill), topic=Topic.INVOKED_SKILL) for skill in skills
        ]
    if kind == "skill_listing":
        _, *fields = _LISTED.split(text_in(attachment.get("content")))
        return [part(Layer.SKILLS, name, name + about) for name, about in zip(fields[::2], fields[1::2], strict=True)]
    names = list(_strings(attachment.get("addedNames")))
    if kind == "deferred_tools_delta":
        return [part(Layer.REMINDERS, "deferred tools", name, mcp_server(name), Topic.NOTICE) for name in names]
    if kind == "mcp_instructions_delta":
        servers = [re.sub(r"[^\w-]", "_", name) for name in names]  # as the names of their tools spell them
        blocks = zip(servers, _strings(attachment.get("addedBlocks")), strict=False)
        return [part(Layer.REMINDERS, "MCP instructions", block, server, Topic.NOTICE) for server, block in blocks]
    return []


def _attached_media(attachment: Fields) -> tuple[Media, ...]:
    """Returns a picture or a PDF that the person named with @."""
    match attachment.get("content"):
        case {"type": "image", "file": {"base64": str(data), "type": str(media_type)}}:
            return (Media(media_type, data),)
        case {"type": "pdf", "file": {"base64": str(data)}}:
            return (Media("application/pdf", data),)
    return ()


def _pictures(messages: list[Fields]) -> tuple[Media, ...]:
    blocks: list[Fields | str] = [block for message in messages for block in tables(message.get("content"))]
    pieces = message_pieces(Message(content=blocks), "user") if blocks else []
    return tuple(media for piece in pieces for media in piece.media)


def _is_silent(kind: str, attachment: Fields) -> bool:
    if kind == "hook_success":
        is_context = attachment.get("hookEvent") in ("SessionStart", "UserPromptSubmit")
        return not (is_context and attachment.get("content"))
    return kind in _NEVER_SENT or (kind == "async_hook_response" and not attachment.get("response"))


def _snapshot(attachment: Fields) -> list[Piece]:
    system = Piece(Kind.PREFIX, "system", text_in(attachment.get("systemPrompt")), "system prompt", layer=Layer.SYSTEM)
    tools = [tool.get("schema", tool) for tool in tables(attachment.get("tools"))]
    return [system, definitions_piece(tools)] if tools else [system]


def text_in(value: Any) -> str:
    return "\n".join(_strings(value))


def _strings(value: Any) -> Iterator[str]:
    """Yields the text in a payload of any shape."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, dict) and value.get("type") != "image":
            pending += reversed([inner for key, inner in value.items() if key not in _NOT_TEXT])
