"""A tool's output as it is sent, and how the call ended, which may show only in a later one."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ctxvet.session.tools import CallOutcome, Role, ToolFacts
from ctxvet.transcripts.blocks import tool_result_piece
from ctxvet.transcripts.fields import Fields, at, parse, string, table
from ctxvet.transcripts.pieces import Piece

from .messages import as_block
from .records import Shown, parts_of
from .tools import polled_handle, set_command

_SENT_TOKENS = 12_000  # where the line names no other limit
_BYTES_PER_TOKEN = 4  # by Codex's own rule
_HEADER_REACH = 20_000
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,10})$", re.MULTILINE)
_RUNNING = re.compile(r"^(?:Process running with session|Script running with cell) ID (\w+)$", re.MULTILINE)
_PRINTED_COMMAND = re.compile(r'\{"chunk_id":"\w*","wall_time_seconds":[\d.e-]+,"(exit_code|session_id)":(-?\d{1,10})')
_STARTED_AGENT = re.compile(r'\{"(?:agent_id|task_name)": ?"([^"]{1,200})"')
_ENDINGS = {
    CallOutcome.INTERRUPTED: re.compile(r"aborted\b"),
    CallOutcome.STOPPED: re.compile("Script terminated"),
    CallOutcome.REJECTED: re.compile(r"(?:[\w/]+ ){0,2}rejected by user"),
    CallOutcome.REFUSED: re.compile(r"(?:[\w/]+ ){0,2}rejected\b|unsupported (?:custom tool )?call|failed to parse"),
    CallOutcome.FAILED: re.compile(r"(?:[\w/]+ ){0,2}failed\b|execution error"),
}
_NOTE = "user_note: "
_OWN_ANSWER = "None of the above"


def result_piece(item: Fields, limit: int | None) -> Piece:
    output, code = _unwrapped(item.get("output", item.get("tools")))
    parts = _as_sent(parts_of(output), limit or _SENT_TOKENS)
    block = {"tool_use_id": item.get("call_id"), "content": list(map(as_block, parts))}
    piece = tool_result_piece(block)
    piece.tool = _ending(piece.text, code)
    piece.words = _answers(piece.text)
    return piece


def _exited(code: int) -> ToolFacts:
    return ToolFacts(outcome=CallOutcome.FAILED if code else CallOutcome.OK, exit_code=code)


def _unwrapped(output: Any) -> tuple[Any, int | None]:
    """Older versions store the output inside an object that says how the call ended."""
    wrapped = parse(output) if isinstance(output, str) and '"exit_code"' in output else output
    if facts := table(wrapped, "metadata"):
        code = facts.get("exit_code")
        return at(wrapped, "output"), code if isinstance(code, int) else None
    if isinstance(output, dict):
        return output.get("content"), 1 if output.get("success") is False else None
    return output, None


def _as_sent(parts: list[Fields], limit: int) -> Iterator[Fields]:
    """Codex stores an output whole, and cuts it to `limit` tokens each time that it sends it."""
    omitted = 0
    for part in parts:
        if not (text := string(part, "text")):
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
        return _exited(code)
    if found := _RUNNING.search(header) or _STARTED_AGENT.match(text):
        return ToolFacts(outcome=CallOutcome.RUNNING, handle=found[1])
    for outcome, wording in _ENDINGS.items():
        if wording.match(text):
            return ToolFacts(outcome=outcome)
    if found := _PRINTED_COMMAND.match(own_output):
        return (
            _exited(int(found[2]))
            if found[1] == "exit_code"
            else ToolFacts(outcome=CallOutcome.RUNNING, handle=found[2])
        )
    return ToolFacts()


def _split(text: str) -> tuple[str, str]:
    """Returns what Codex puts before a command's own output, which could say anything, and the start of that output."""
    header, found, own_output = text[:_HEADER_REACH].partition("\nOutput:")
    return (header, own_output.lstrip()) if found else ("", text)


def _answers(text: str) -> str:
    """Returns what the person chose or typed, if `text` has the shape of their answers."""
    own_output = text if text.startswith("{") else _split(text)[1]
    if not own_output.startswith('{"answers"'):
        return ""
    given = (at(entry, "answers") for entry in table(parse(own_output), "answers").values())
    answers = (string(answer) for listed in given if isinstance(listed, list) for answer in listed)
    return "\n".join(answer.removeprefix(_NOTE) for answer in answers if answer != _OWN_ANSWER).strip()


class Processes:
    """Follows commands across calls: a long one ends in a later poll, and a script may not print how its own ended.

    `polled` receives the command that each poll waits for, by call id.
    """

    def __init__(self, polled: dict[str, str]) -> None:
        self._polled = polled
        self._waiting: dict[str, Piece] = {}  # shell calls without a result, by call id
        self._running: dict[str, str] = {}  # commands, by the handle that polls name
        self._ended: dict[str, int] = {}  # exit codes that the client displayed, by handle

    def call(self, piece: Piece) -> None:
        if piece.tool.role is not Role.SHELL:
            return
        if command := self._running.get(polled_handle(piece)):
            set_command(piece, command)
            self._polled[piece.tool_use_id] = command
        self._waiting[piece.tool_use_id] = piece

    def shown(self, shown: Shown) -> None:
        if shown.exit_code is not None:
            self._ended[str(shown.process_id)] = shown.exit_code

    def result(self, piece: Piece) -> None:
        call = self._waiting.pop(piece.tool_use_id, None)
        ended, self._ended = self._ended, {}
        if call is None:
            return
        handle = polled_handle(call)
        if piece.tool.outcome is CallOutcome.RUNNING:
            self._running[piece.tool.handle] = call.details.target
            return
        # A command from an earlier call may end at any time, and says nothing about this one.
        codes = [code for process, code in ended.items() if process == handle or process not in self._running]
        is_unambiguous = piece.tool.exit_code is None and piece.tool.outcome is CallOutcome.OK and not self._waiting
        if codes and is_unambiguous:
            piece.tool = _exited(next(filter(None, codes), 0))
        piece.tool = replace(piece.tool, handle=handle)
