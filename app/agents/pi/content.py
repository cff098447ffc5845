"""What an entry adds to the request."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ctxvet.session.items import ItemPart, Kind, Layer, Media, Topic
from ctxvet.session.marks import is_placeholder
from ctxvet.session.tools import CallOutcome, Role, ToolFacts
from ctxvet.text import one_line
from ctxvet.transcripts.blocks import inserted_piece, media_piece, typed_text
from ctxvet.transcripts.fields import Fields, string, table
from ctxvet.transcripts.pieces import Piece, expanded_command
from ctxvet.transcripts.toolset import Toolset, definitions_piece, part

from .entries import AgentMessage, SessionEntry

PARAGRAPH = "\n\n"
_TOOLS = Toolset(
    roles={
        "read": Role.READ,
        "write": Role.WRITE,
        "edit": Role.EDIT,
        "bash": Role.SHELL,
        "powershell": Role.SHELL,
        "grep": Role.GREP,
        "find": Role.GLOB,
        "ls": Role.GLOB,
        "subagent": Role.SUBAGENT,
        "ctxvet_recall": Role.RECALL,
        "ctxvet_compact": Role.COMPACT,
    },
    target=("pattern", "query", "url", "ref", "agent"),
    content=("content", "task"),
)
_SKILL = re.compile(r'<skill name="([^"\n]+)" location="')
_MEMORY_FILE = re.compile(r'<project_instructions path="([^"\n]*)">')
_LISTED_SKILL = re.compile(r"<skill>\s*<name>([^<\n]*)")
_EXIT_CODE = re.compile(r"Command exited with code (-?\d{1,10})\s*\Z")
_ENDINGS = {
    CallOutcome.STOPPED: re.compile(r"(?m)^Command timed out\b.*\s*\Z"),
    CallOutcome.INTERRUPTED: re.compile(r"(?m)^Command aborted\b.*\s*\Z"),
}
_NEVER_RAN = re.compile(
    r"Operation aborted|Validation failed for tool|Skipped due to"
    r"|Tool (?:\S+ not found|execution was blocked|call \S+ was not executed)"
)
# pi has no tool of its own for asking the person. These are the names and the fields that extensions give theirs.
_QUESTION = re.compile(r"(?i)^(?:ask|interview|question(?:s|naire)?)$|ask_?user|user_?(?:input|question)")
_ANSWERS = ("answer", "answers", "response", "responses")
_NO_ANSWER = ("id", "kind", "type", "header", "prompt", "question", "options", "description")
_ENDING = 600  # characters


def entry_pieces(entry: SessionEntry) -> list[Piece]:
    """Each piece of a message has the index of its block. A tool result is one piece."""
    if entry.type == "compaction":
        return [*(_system(entry.system_message) if entry.system_message else ()), *_summary(entry)]
    if entry.type == "branch_summary" and entry.summary:
        return [Piece(Kind.SUMMARY, "branch summary", entry.summary)]
    message = entry.message
    if message is None or message.is_unfinished or message.exclude_from_context:
        return []
    match message.role:
        case "system":
            return _system(message)
        case "toolResult":
            return [_result(message)]
        case "bashExecution":
            return [_shell_command(message)]
        case "user" | "assistant" | "custom" | "hookMessage":
            found = (_block(message, index, block) for index, block in enumerate(blocks_of(message.content)))
            return [piece for piece in found if piece]
    return []


def blocks_of(content: Any) -> list[Fields]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block if isinstance(block, dict) else {} for block in content or ()]


def call_id(stored: str) -> str:
    """For OpenAI's Responses API, pi joins a call's id to that of its item."""
    return stored.partition("|")[0]


def text_of(content: Any) -> str:
    return "\n".join(string(block, "text") for block in blocks_of(content) if block.get("type") == "text")


def _block(message: AgentMessage, index: int, block: Fields) -> Piece | None:
    match block.get("type"):
        case "text" if text := string(block, "text"):
            piece = _text(message, text)
        case "thinking" if block.get("thinkingSignature") or string(block, "thinking").strip():
            text = string(block, "thinking")
            piece = Piece(Kind.THINKING, "thinking", text, text or "(hidden)", opaque=True)
        case "toolCall":
            piece = _TOOLS.call(string(block, "name"), call_id(string(block, "id")), block.get("arguments", {}))
            if _QUESTION.search(piece.label):
                piece.tool = replace(piece.tool, role=Role.QUESTION)
        case "image":
            piece = media_piece(_media(block), "image")
        case _:
            return None
    piece.block = index
    return piece


def _text(message: AgentMessage, text: str) -> Piece:
    if message.role == "assistant":
        return Piece(Kind.ASSISTANT, "assistant", text)
    if ours := inserted_piece(text):
        return ours
    if is_placeholder(text):
        return typed_text(text)
    if message.role == "user":
        return _prompt(text)
    name = one_line(message.custom_type or "extension", 80)
    return Piece(Kind.REMINDER, name, text, topic=Topic.HOOK, name=name)


def _prompt(text: str) -> Piece:
    """pi puts a skill, or the files named with `@`, ahead of what the person typed."""
    if (skill := _SKILL.match(text)) and "\n</skill>" in text:
        name, typed = one_line(skill[1], 80), text.rpartition("\n</skill>")[2].strip()
        return expanded_command(text, name, f"/skill:{name} {typed}")
    words = text.rpartition("</file>\n")[2] if text.startswith('<file name="') else text
    return Piece(Kind.USER, "you", text, words=words.strip())


def _shell_command(message: AgentMessage) -> Piece:
    command = message.command or ""
    paragraphs = [f"Ran `{command}`\n" + (f"```\n{message.output}\n```" if message.output else "(no output)")]
    if message.cancelled:
        paragraphs.append("(command cancelled)")
    elif message.exit_code:
        paragraphs.append(f"Command exited with code {message.exit_code}")
    if message.truncated:
        whole = f". Full output: {message.full_output_path}" if message.full_output_path else ""
        paragraphs.append(f"[Output truncated{whole}]")
    # It asks nothing of the agent, so it has no words. As a notice it would be folded, which pi cannot do.
    return Piece(Kind.USER, "shell", PARAGRAPH.join(paragraphs), f"!{command}")


def _result(message: AgentMessage) -> Piece:
    text = text_of(message.content)
    media = tuple(_media(block) for block in blocks_of(message.content) if block.get("type") == "image")
    piece = Piece(
        Kind.TOOL_RESULT, message.tool_name or "result", text, tool_use_id=call_id(message.tool_call_id or "")
    )
    piece.media, piece.layer = media, Layer.IMAGES if media and len(text) < 500 else None
    if message.is_error:
        piece.tool = _failure(text)
    elif _QUESTION.search(piece.label) and not is_placeholder(text, Kind.TOOL_RESULT):
        piece.words = _answers(table(message.details), text)
    return piece


def _answers(details: Fields, text: str) -> str:
    """Returns what the person chose or typed. Where the tool does not say which part that is, all of it counts."""
    given = [details[key] for key in _ANSWERS if key in details]
    if details.get("cancelled") and not any(given):
        return ""
    said = [answer for answer in _strings_in(given) if answer in text]
    if given and (said or not any(given)):
        return "\n".join(dict.fromkeys(said))
    return text


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if key not in _NO_ANSWER]
    if isinstance(value, list):
        for inner in value:
            yield from _strings_in(inner)
    elif isinstance(value, str) and value.strip():
        yield value.strip()


def _failure(text: str) -> ToolFacts:
    ending = text[-_ENDING:]
    if code := _EXIT_CODE.search(ending):
        return ToolFacts(outcome=CallOutcome.FAILED, exit_code=int(code[1]))
    for outcome, wording in _ENDINGS.items():
        if wording.search(ending):
            return ToolFacts(outcome=outcome)
    return ToolFacts(outcome=CallOutcome.REFUSED if _NEVER_RAN.match(text) else CallOutcome.FAILED)


def _summary(compaction: SessionEntry) -> list[Piece]:
    """pi takes one text, so an approval joins to its checkpoint whatever follows that."""
    summary, stamp = compaction.summary or "", compaction.stamp
    lengths = stamp.lengths if stamp else []
    if sum(lengths) + len(PARAGRAPH) * (len(lengths) - 1) != len(summary):
        lengths = [len(summary)]
    pieces, start = [], 0
    for block, length in enumerate(lengths, 2):  # after the system prompt and the tools
        text = summary[start : start + length]
        pieces.append(inserted_piece(text) or Piece(Kind.SUMMARY, "summary", text))
        pieces[-1].block = block
        start += length + len(PARAGRAPH)
    return pieces


def _system(message: AgentMessage) -> list[Piece]:
    sections = {"instructions": text_of(message.content), **(message.sections or {})}
    texts = {name: text for name, text in sections.items() if text}
    parts = tuple(found for name, text in texts.items() for found in _section_parts(name, text))
    whole = PARAGRAPH.join(texts.values())
    prompt = Piece(Kind.PREFIX, "system", whole, ", ".join(texts), layer=Layer.SYSTEM, parts=parts)
    return [*([prompt] if whole else []), *([definitions_piece(message.tools_added)] if message.tools_added else [])]


def _section_parts(name: str, text: str) -> list[ItemPart]:
    if name == "project_context":
        (opening, *listed), layer, topic = _MEMORY_FILE.split(text), Layer.MEMORY, Topic.MEMORY_FILE
    elif name == "skills":
        (opening, *listed), layer, topic = _LISTED_SKILL.split(text), Layer.SKILLS, Topic.NONE
    else:
        return [part(Layer.SYSTEM, name, text)]
    named = zip(listed[::2], listed[1::2], strict=True)
    return [part(Layer.SYSTEM, name, opening), *(part(layer, one, one + body, topic=topic) for one, body in named)]


def _media(block: Fields) -> Media:
    return Media(string(block, "mimeType"), string(block, "data"))
