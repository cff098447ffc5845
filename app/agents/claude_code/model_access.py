"""Where Claude Code sends its requests, and a summary through `claude -p` for people with no API key."""

import asyncio
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxvet.agents.model_access import Completion, CompletionRequest, Endpoint, ModelAccess, OnText, anthropic_url
from ctxvet.errors import CtxvetError
from ctxvet.text import one_line

from .settings import settings_files

# No tools, hooks, plugins, memory files or session file.
_FLAGS = (
    *("-p", "--safe-mode", "--tools", "", "--no-session-persistence", "--strict-mcp-config"),
    *("--disable-slash-commands", "--output-format", "stream-json", "--verbose", "--include-partial-messages"),
)
_VARIABLES = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or an @path in the history would send that file
    "CLAUDE_CODE_MAX_RETRIES": "2",
    "DISABLE_AUTO_COMPACT": "1",
}
_CLOUDS = {"BEDROCK": "Amazon Bedrock", "VERTEX": "Google Vertex AI", "FOUNDRY": "Microsoft Foundry"}
_CLOUD_SWITCH = "CLAUDE_CODE_USE_"
_NO_CLOUDS = ("POWERSHELL_TOOL", "NATIVE_FILE_SEARCH")
_OFF = ("", "0", "false", "no", "off")
_SIGN_IN_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport")
_LONGEST_LINE = 2**26


class _PrintedBlock(Struct):
    text: str = ""


class _PrintedMessage(Struct):
    content: list[_PrintedBlock] | str = ""


class _PrintedEvent(Struct):
    delta: _PrintedBlock | None = None


class _PrintedLine(Struct):
    type: str
    event: _PrintedEvent | None = None
    message: _PrintedMessage | None = None
    result: str = ""
    is_error: bool = False
    stop_reason: str | None = "end_turn"  # older clients report none


class ClaudeCodeAccess(ModelAccess):
    """Follows the client's settings: the user's, the project's and the organisation's."""

    program = "claude"
    command = "claude -p"

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def endpoint(self, project: Path | None) -> Endpoint:
        variables: dict[str, str] = {}
        sign_in: dict[str, object] = {}
        for settings in settings_files(self._folder, project):
            if isinstance(settings.get("env"), dict):
                variables |= {name: str(value) for name, value in settings["env"].items()}
            sign_in |= {name: settings[name] for name in _SIGN_IN_SETTINGS if name in settings}
        environment = os.environ | variables
        # A switch that we do not know may name a new provider, so it keeps the history from Anthropic's own host.
        for name, value in sorted(environment.items()):
            key = name.removeprefix(_CLOUD_SWITCH)
            if key != name and key not in _NO_CLOUDS and value.strip().lower() not in _OFF:
                cloud = _CLOUDS.get(key, f"the provider of {one_line(name, 60)}")
                return Endpoint(environment.get(f"ANTHROPIC_{key}_BASE_URL", ""), cloud, variables, sign_in)
        return Endpoint(anthropic_url(environment), "", variables, sign_in)

    async def ask(self, request: CompletionRequest, endpoint: Endpoint, on_text: OnText) -> Completion:
        if not (program := shutil.which(self.program)):
            raise CtxvetError("`claude` is not on the PATH: install Claude Code, or use another summarizer")
        variables = endpoint.variables | _VARIABLES | {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(request.max_output)}
        # In an empty folder the client finds nothing of a project. Files in place of pipes cannot fill up and block.
        with (
            tempfile.TemporaryDirectory(prefix="ctxvet-", ignore_cleanup_errors=True) as folder,
            tempfile.TemporaryFile() as prompt,
            tempfile.TemporaryFile() as complaints,
        ):
            # Settings that are given by name outrank the user's own, as the project's would.
            settings = Path(folder, "settings.json")
            settings.write_text(json.dumps(endpoint.settings | {"env": variables}), encoding="utf-8")
            prompt.write(request.prompt.encode(errors="replace"))
            prompt.seek(0)
            child = await asyncio.create_subprocess_exec(
                *(program, *_FLAGS, "--system-prompt", request.system),
                *("--settings", settings, f"--model={request.model}"),
                stdin=prompt,
                stdout=asyncio.subprocess.PIPE,
                stderr=complaints,
                cwd=folder,
                env=os.environ | variables,
                limit=_LONGEST_LINE,
            )
            pieces, outcome = await _output(child, on_text)
            complaints.seek(0)
            complaint = complaints.read(2000).decode(errors="replace")
        if outcome is None or outcome.is_error or child.returncode:
            reason = (outcome and outcome.result) or complaint or f"it gave no answer (exit {child.returncode})"
            raise CtxvetError(f"claude failed: {one_line(reason)}")
        return Completion("".join(pieces) or outcome.result, outcome.stop_reason)


async def _output(child: asyncio.subprocess.Process, on_text: OnText) -> tuple[list[str], _PrintedLine | None]:
    """The answer's pieces and the last line. The client continues past `max_tokens`, and its result is one piece."""
    pieces: list[str] = []
    outcome = None
    try:
        assert child.stdout
        async for raw in child.stdout:
            try:
                line = msgspec.json.decode(raw, type=_PrintedLine)
            except ValueError:
                continue  # a notice, or a kind of line that we do not need
            if line.type == "result":
                outcome = line
            elif line.type == "assistant" and line.message and isinstance(line.message.content, list):
                pieces += [block.text for block in line.message.content]
            elif line.event and line.event.delta and line.event.delta.text:
                on_text(line.event.delta.text)
    except BaseException:
        with suppress(ProcessLookupError):
            child.kill()
        raise
    finally:
        await child.wait()
    return pieces, outcome
