"""A summary through `claude -p`, for people who have the client and no API key."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.text import one_line

from .prompts import SYSTEM, Request, accepted

# No tools, hooks, plugins, memory files or session file.
_FLAGS = (
    *("-p", "--safe-mode", "--tools", "", "--no-session-persistence", "--strict-mcp-config"),
    *("--disable-slash-commands", "--system-prompt", SYSTEM),
    *("--output-format", "stream-json", "--verbose", "--include-partial-messages"),
)
_VARIABLES = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or an @path in the history would send that file
    "CLAUDE_CODE_MAX_RETRIES": "2",
    "DISABLE_AUTO_COMPACT": "1",
}
_LONGEST_LINE = 2**26


class _Delta(Struct):
    text: str = ""


class _Event(Struct):
    delta: _Delta | None = None


class _Line(Struct):
    type: str
    event: _Event | None = None
    result: str = ""
    is_error: bool = False
    stop_reason: str | None = "end_turn"  # older clients report none


async def summarize(request: Request, on_text: Callable[[str], None]) -> str:
    if not (program := shutil.which("claude")):
        raise CtxvetError("`claude` is not on the PATH: install Claude Code, or use another summarizer")
    variables = os.environ | _VARIABLES | {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(request.max_output)}
    # An empty folder holds no project settings. Files in place of pipes cannot fill up and block.
    with (
        tempfile.TemporaryDirectory(prefix="ctxvet-", ignore_cleanup_errors=True) as folder,
        tempfile.TemporaryFile() as prompt,
        tempfile.TemporaryFile() as complaints,
    ):
        prompt.write(request.prompt.encode(errors="replace"))
        prompt.seek(0)
        child = await asyncio.create_subprocess_exec(
            *(program, *_FLAGS, f"--model={request.model}"),
            stdin=prompt,
            stdout=asyncio.subprocess.PIPE,
            stderr=complaints,
            cwd=folder,
            env=variables,
            limit=_LONGEST_LINE,
        )
        try:
            assert child.stdout
            outcome = await _follow(child.stdout, on_text)
        except BaseException:
            with suppress(ProcessLookupError):
                child.kill()
            raise
        finally:
            await child.wait()
        complaints.seek(0)
        complaint = complaints.read(2000).decode(errors="replace")
    if outcome is None or outcome.is_error or child.returncode:
        reason = (outcome and outcome.result) or complaint or f"it gave no answer (exit {child.returncode})"
        raise CtxvetError(f"claude failed: {one_line(reason)}")
    return accepted(outcome.result, outcome.stop_reason)


async def _follow(output: asyncio.StreamReader, on_text: Callable[[str], None]) -> _Line | None:
    outcome = None
    async for raw in output:
        try:
            line = msgspec.json.decode(raw, type=_Line)
        except ValueError:
            continue  # a notice, or a kind of line that we do not need
        if line.type == "result":
            outcome = line
        elif line.event and line.event.delta and line.event.delta.text:
            on_text(line.event.delta.text)
    return outcome
