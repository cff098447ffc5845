"""A tool's output as it is sent, and how the call ended."""

import re
from collections.abc import Iterator
from typing import Any

from ctxvet.session.tools import Outcome, ToolFacts
from ctxvet.transcripts.blocks import Message, message_pieces
from ctxvet.transcripts.pieces import Piece

from .messages import as_block
from .records import Fields, parse_json, parts_of, string

_SENT_TOKENS = 12_000  # where the line names no other limit
_BYTES_PER_TOKEN = 4  # by Codex's own rule
_HEADER_REACH = 20_000
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,10})$", re.MULTILINE)
_RUNNING = re.compile(r"^(?:Process running with session|Script running with cell) ID (\w+)$", re.MULTILINE)
_PRINTED_COMMAND = re.compile(r'\{"chunk_id":"\w*","wall_time_seconds":[\d.e-]+,"(exit_code|session_id)":(-?\d{1,10})')
_STARTED_AGENT = re.compile(r'\{"(?:agent_id|task_name)": ?"([^"]{1,200})"')
_STOP = re.compile(r"aborted\b|Script terminated")
_REFUSAL = re.compile(r"(?:[\w/]+ ){0,2}rejected\b|unsupported (?:custom tool )?call|failed to parse")
_FAILURE = re.compile(r"(?:[\w/]+ ){0,2}failed\b|execution error")
_NOTE = "user_note: "
_OWN_ANSWER = "None of the above"


def result_piece(item: Fields, limit: int | None) -> Piece:
    output, code = _unwrapped(item.get("output", item.get("tools")))
    parts = _as_sent(parts_of(output), limit or _SENT_TOKENS)
    block = {"type": "tool_result", "tool_use_id": item.get("call_id"), "content": list(map(as_block, parts))}
    piece = message_pieces(Message(content=[block]), "user")[0]
    piece.tool = _ending(piece.text, code)
    piece.words = _answers(piece.text)
    return piece


def exited(code: int) -> ToolFacts:
    return ToolFacts(outcome=Outcome.FAILED if code else Outcome.OK, exit_code=code)


def _unwrapped(output: Any) -> tuple[Any, int | None]:
    """Older versions store the output inside an object that says how the call ended."""
    wrapped = parse_json(output) if isinstance(output, str) and '"exit_code"' in output else output
    if isinstance(wrapped, dict) and isinstance(facts := wrapped.get("metadata"), dict):
        code = facts.get("exit_code")
        return wrapped.get("output"), code if isinstance(code, int) else None
    if isinstance(output, dict):
        return output.get("content"), 1 if output.get("success") is False else None
    return output, None


def _as_sent(parts: list[Fields], limit: int) -> Iterator[Fields]:
    """Codex stores an output whole, and cuts it to `limit` tokens each time that it sends it."""
    omitted = 0
    for part in parts:
        if not (text := string(part.get("text"))):
            yield part
        elif limit:
            encoded = text.encode()
            tokens = _tokens(len(encoded))
            yield part if tokens <= limit else part | {"text": _without_middle(encoded, limit)}
            limit = max(limit - tokens, 0)
        else:
            omitted += 1
    if omitted:
        yield {"text": f"[omitted {omitted} text items ...]"}


def _without_middle(text: bytes, limit: int) -> str:
    half = limit * _BYTES_PER_TOKEN // 2
    head, tail = text[:half].decode(errors="ignore"), text[-half:].decode(errors="ignore")
    return f"{head}…{_tokens(len(text) - 2 * half)} tokens truncated…{tail}"


def _tokens(size: int) -> int:
    return -(-size // _BYTES_PER_TOKEN)


def _ending(text: str, code: int | None) -> ToolFacts:
    header, own_output = _split(text)
    if found := _EXIT_CODE.search(header):
        code = int(found[1])
    if code is not None:
        return exited(code)
    if found := _RUNNING.search(header) or _STARTED_AGENT.match(text):
        return ToolFacts(outcome=Outcome.RUNNING, handle=found[1])
    for wording, outcome in ((_STOP, Outcome.STOPPED), (_REFUSAL, Outcome.REFUSED), (_FAILURE, Outcome.FAILED)):
        if wording.match(text):
            return ToolFacts(outcome=outcome)
    if found := _PRINTED_COMMAND.match(own_output):
        return exited(int(found[2])) if found[1] == "exit_code" else ToolFacts(outcome=Outcome.RUNNING, handle=found[2])
    return ToolFacts()


def _split(text: str) -> tuple[str, str]:
    """What Codex puts before a command's own output, which could say anything, and the start of that output."""
    header, found, own_output = text[:_HEADER_REACH].partition("\nOutput:")
    return (header, own_output.lstrip()) if found else ("", text)


def _answers(text: str) -> str:
    """What the person chose or typed, if `text` has the shape of their answers."""
    own_output = text if text.startswith("{") else _split(text)[1]
    reply = parse_json(own_output) if own_output.startswith('{"answers"') else None
    by_question = reply.get("answers") if isinstance(reply, dict) else None
    if not isinstance(by_question, dict):
        return ""
    given = (entry.get("answers") for entry in by_question.values() if isinstance(entry, dict))
    answers = (string(answer) for listed in given if isinstance(listed, list) for answer in listed)
    return "\n".join(answer.removeprefix(_NOTE) for answer in answers if answer != _OWN_ANSWER).strip()
