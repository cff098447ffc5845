"""What an item of a Codex rollout adds to the request, and which of that the person typed."""

import re
from typing import Any

import msgspec

from ctxvet.session.items import Kind, Topic
from ctxvet.session.tools import CallDetails, Outcome, Role, ToolFacts
from ctxvet.transcripts.blocks import Message, message_pieces
from ctxvet.transcripts.lines import check_depth
from ctxvet.transcripts.pieces import Piece, as_json
from ctxvet.transcripts.toolset import with_command

from .tools import TOOLS

Fields = dict[str, Any]

_NEVER_SENT = ("ghost_snapshot", "other")
_TAG = re.compile(r"\s*<([a-z][a-z_ ]{0,60})[ >]")
# Codex names its wrappers by these endings; a tag that the person makes up rarely ends so.
_CLIENT_TAG = re.compile(
    r"\s*<(\w+_(?:context|instructions|notification|aborted|command|action|mode|prompt|plugins)|skill)[ >]"
)
_CLIENT_TEXT = re.compile(
    r"</?image\b[^>]*>\s*$|Warning: (?:apply_patch was|The maximum number of unified|Your account was)"
)
_PROJECT_NOTES = ("# AGENTS.md instructions", "<user_instructions>")
_EDITOR_CONTEXT, _EDITOR_REQUEST = "# Context from my IDE", "## My request for Codex:"
_PATCH = "*** Begin Patch"
_PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: (.+?)(?:\\n|\n)")
_SCRIPTED_COMMAND = re.compile(r"""\bcmd["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\]){1,800})""")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_FAILURE = re.compile(r"(?:[\w/]+ ){0,2}(?:failed|rejected|aborted)\b|execution error")
_STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_HEADER_REACH = 20_000


def item_pieces(item: Fields) -> list[Piece]:
    kind = _text(item.get("type"))
    if kind == "message":
        return _message(item)
    if kind == "reasoning":
        parts = [*_blocks(item.get("summary")), *_blocks(item.get("content"))]
        text = "\n".join(_text(part.get("text")) for part in parts)
        return [Piece(Kind.THINKING, "thinking", text, title=text or "(hidden)", opaque=True)]
    if kind in ("compaction", "compaction_summary"):
        return [Piece(Kind.SUMMARY, "summary", "", title="(encrypted by the provider)", opaque=True)]
    if kind.endswith("_output"):
        return [_result(item)]
    if kind.endswith("_call") and item.get("call_id"):
        return [_call(item)]
    if kind in _NEVER_SENT:
        return []
    # The provider's own tools, whose results the file does not hold, and whatever Codex adds next.
    return [Piece(Kind.REMINDER, kind.removesuffix("_call"), as_json(item.get("action", {})), opaque=True)]


def compacted_pieces(summary: str, history: list[Fields] | None) -> list[Piece]:
    """What Codex starts from after a compaction: a summary, beside the messages that it kept."""
    pieces = [piece for item in history or () for piece in item_pieces(item)]
    holders = [piece for piece in pieces if summary and piece.text.endswith(summary)]
    if holders:
        holders[-1].kind, holders[-1].label, holders[-1].words = Kind.SUMMARY, "summary", ""
    elif summary:
        pieces.append(Piece(Kind.SUMMARY, "summary", summary))
    for number, piece in enumerate(pieces):
        piece.block = number
    return pieces


def is_from_model(item: Fields) -> bool:
    kind = _text(item.get("type"))
    return kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"


def running_process(result: Piece) -> str:
    """The id by which later calls poll a command that has not ended."""
    found = _STILL_RUNNING.search(_header(result.text))
    return found[1] if found else ""


def _message(item: Fields) -> list[Piece]:
    role = _text(item.get("role"))
    message = Message(content=list(_blocks(item.get("content"))))
    return message_pieces(message, role, _user_text if role == "user" else _developer_text)


def _blocks(content: Any) -> list[Fields]:
    """OpenAI's content parts as the blocks that the other formats store."""
    blocks: list[Fields] = []
    for part in content if isinstance(content, list) else [content] if content else []:
        if not isinstance(part, dict):
            blocks.append({"type": "text", "text": _text(part)})
        elif (url := _text(part.get("image_url"))).startswith("data:"):
            media_type, _, data = url[5:].partition(";base64,")
            source = {"type": "base64", "media_type": media_type[:100], "data": data}
            blocks.append({"type": "image", "source": source})
        else:
            blocks.append({"type": "text", "text": _text(part.get("text"))} if "text" in part else part)
    return blocks


def _user_text(text: str) -> Piece:
    if text.startswith(_PROJECT_NOTES):
        return Piece(Kind.MEMORY, "memory", text, title="AGENTS.md", standing=True)
    if (tag := _CLIENT_TAG.match(text)) and text.rstrip().endswith(f"</{tag[1]}>"):
        if tag[1] == "skill":
            name = text[:400].partition("<name>")[2].partition("</name>")[0]
            return Piece(Kind.SKILL, "skill", text, name, topic=Topic.INVOKED_SKILL, name=name)
        title = tag[1].replace("_", " ")
        return Piece(Kind.REMINDER, "client", text, title, standing=tag[1] == "environment_context")
    words = (text.rpartition(_EDITOR_REQUEST)[2] if text.startswith(_EDITOR_CONTEXT) else text).strip()
    if not words or _CLIENT_TEXT.match(text):
        return Piece(Kind.REMINDER, "client", text)
    return Piece(Kind.USER, "you", text, words=words)


def _developer_text(text: str) -> Piece:
    title = tag[1].replace("_", " ") if (tag := _TAG.match(text)) else ""
    kind, label = (Kind.SKILL, "skills") if title.startswith("skills") else (Kind.REMINDER, "developer")
    return Piece(kind, label, text, title, standing=True)


def _call(item: Fields) -> Piece:
    name = _text(item.get("name")) or _text(item.get("type")).removesuffix("_call")
    given = item.get("arguments", item.get("input", item.get("action")))
    arguments = _object(given) if isinstance(given, str) else given
    piece = TOOLS.call(name, _text(item.get("call_id")), arguments or {})
    if isinstance(given, str):
        piece.text = given
    fields = piece.arguments or {}
    if isinstance(words := fields.get("command"), list):
        words = [_text(word) for word in words]
        set_command(piece, " ".join(words[2:] if words[1:2] in (["-lc"], ["-c"]) else words))
    elif name == "exec" and (command := _SCRIPTED_COMMAND.search(piece.text)):
        set_command(piece, command[2])
    # A patch may also be handed to a shell, or sent from a script.
    patches = name in ("apply_patch", "exec") or piece.title.startswith("apply_patch")
    if patches and _PATCH in piece.text and (paths := _PATCHED_FILE.findall(piece.text)):
        piece.label, piece.title = "apply_patch", ", ".join(paths)
        piece.tool = ToolFacts("apply_patch", Role.EDIT, paths=tuple(paths))
    return piece


def set_command(call: Piece, command: str) -> None:
    call.title, call.details = command, CallDetails(command)
    call.tool = with_command(call.tool, command)


def _result(item: Fields) -> Piece:
    output, code = item.get("output", item.get("tools")), None
    wrapped = _object(output) if isinstance(output, str) and '"exit_code"' in output else output
    if isinstance(wrapped, dict) and isinstance(facts := wrapped.get("metadata"), dict):
        output, code = wrapped.get("output"), facts.get("exit_code")
    elif isinstance(output, dict):
        code = output.get("success") is False
        output = output.get("content")
    block = {"type": "tool_result", "tool_use_id": item.get("call_id"), "content": _blocks(output)}
    piece = message_pieces(Message(content=[block]), "user")[0]
    if found := _EXIT_CODE.search(_header(piece.text)):
        code = found[1] != "0"
    if code if code is not None else _FAILURE.match(piece.text):
        piece.tool = ToolFacts(outcome=Outcome.FAILED)
    return piece


def _header(output: str) -> str:
    """What Codex puts before a command's own output, which could say anything."""
    header, found, _ = output[:_HEADER_REACH].partition("\nOutput:")
    return header if found else ""


def _object(text: str) -> Fields | None:
    try:
        fields = msgspec.json.decode(text, type=Fields)
        check_depth([fields])
    except (ValueError, RecursionError):
        return None
    return fields


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
