"""What the client's plugin, hooks and status line send, as ctxvet's own questions."""

import os
import re
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.gate import Attendance, Question, Reading, decode
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Call, Count
from ctxvet.session.reference import SessionRef
from ctxvet.transcripts.lines import LineFile

_MODES_THAT_ASK = ("default", "manual", "acceptEdits", "plan")
_PERIODS = {"five_hour": "5h", "seven_day": "week"}
_MODE_KEY = b'"permissionMode":'
_HOOK_OUTPUT_LIMIT = 10_000  # past it, the client shows the model only a preview


class HeldMessage(Struct, frozen=True):
    """One message that the client holds. Its handle is its uuid in the transcript."""

    handle: str
    blank: bool = False  # a reply's line that holds nothing but thinking


class NewMessage(Struct, rename="camel"):
    """A message that the client builds anew."""

    role: Literal["user", "assistant"]
    text: str
    tool_uses: list[dict[str, Any]] = []
    tool_results: list[dict[str, Any]] | msgspec.UnsetType = msgspec.UNSET


class _PluginInput(Struct, frozen=True):
    """What the plugin sends beside the question."""

    version: Literal[1, 2]
    mode: str = ""
    attended: bool = True


class _HookInput(Struct, frozen=True):
    """What the client gives a command hook."""

    hook_event_name: str
    transcript_path: str
    trigger: str = "manual"
    custom_instructions: str | None = None
    agent_id: str | None = None


class _Usage(Struct, frozen=True):
    """The last call's."""

    input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    output_tokens: Count = 0


class _Window(Struct, frozen=True):
    """The size is the model's window, while the percentage is of the one that compaction goes by."""

    context_window_size: Count | None = None
    used_percentage: float | None = None
    current_usage: _Usage | None = None


class _Model(Struct, frozen=True):
    """The session's model."""

    id: str = ""


class _Folders(Struct, frozen=True):
    """Where the session runs."""

    project_dir: str = ""


class _Period(Struct, frozen=True):
    """One of a subscription's limits."""

    used_percentage: float | None = None


class _StatusInput(Struct, frozen=True):
    """What the client gives its status line command."""

    transcript_path: str = ""
    version: str = ""
    model: _Model = _Model()
    workspace: _Folders = _Folders()
    context_window: _Window = _Window()
    rate_limits: dict[str, _Period | None] | None = None


def plugin_question(sent: bytes) -> Question:
    given = decode(sent, _PluginInput)
    if given.version == 1:
        return Question(event="outdated")
    return replace(decode(sent, Question), attendance=_attendance(given.attended, given.mode))


def hook_question(sent: bytes) -> Question:
    given = decode(sent, _HookInput)
    if given.hook_event_name == "Stop":  # only version 0.1 had this hook
        return Question(event="outdated")
    if given.agent_id or given.hook_event_name not in ("PreCompact", "SessionStart"):
        return Question(event="ignored")
    return Question(
        event="compact" if given.hook_event_name == "PreCompact" else "notes",
        session=given.transcript_path,
        trigger="auto" if given.trigger == "auto" else "manual",
        focus=given.custom_instructions or "",
        attendance=_attendance(_is_attended(), _last_mode(given.transcript_path)),
        can_ask=False,
        can_substitute=False,
        can_stop=False,
        max_addition=_HOOK_OUTPUT_LIMIT,
    )


def rows_of(question: Question) -> tuple[HeldMessage, ...]:
    try:
        return msgspec.convert(question.conversation or (), tuple[HeldMessage, ...])
    except msgspec.ValidationError as error:
        raise CtxvetError(f"standard input is not what the client sends: {error}") from None


def status_reading(agent: str, sent: bytes) -> Reading:
    given = decode(sent, _StatusInput)
    window = given.context_window
    usage = window.current_usage or _Usage()
    cached = usage.cache_read_input_tokens, usage.cache_creation_input_tokens
    return Reading(
        session=SessionRef(agent, Path(given.transcript_path)),
        call=Call("", given.model.id, usage.input_tokens, *cached, usage.output_tokens),
        client_version=given.version,
        project=Path(given.workspace.project_dir) if given.workspace.project_dir else None,
        window=window.context_window_size or 0,
        percent=window.used_percentage,
        plan_use={
            _PERIODS[name]: period.used_percentage
            for name, period in (given.rate_limits or {}).items()
            if name in _PERIODS and period and period.used_percentage is not None
        },
    )


def _attendance(attended: bool, mode: str) -> Attendance:
    """A mode that is not known gets the countdown, which strands nothing."""
    if not attended:
        return Attendance.HEADLESS
    return Attendance.ASKS if mode in _MODES_THAT_ASK else Attendance.AUTO


def _is_attended() -> bool:
    from_sdk = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
    return os.environ.get("CLAUDE_CODE_SESSION_ATTENDED", "0" if from_sdk else "1") != "0"


def _last_mode(transcript: str) -> str:
    """The client tells a PreCompact hook no mode, but writes it down with each prompt."""
    if not os.path.isfile(transcript):  # noqa: PTH113 (Path raises on a long name)
        return ""
    path = Path(transcript)
    lines = LineFile(path)
    position = lines.rfind(_MODE_KEY, path.stat().st_size)
    found = re.match(rb'\s*"(\w+)"', lines.read(position + len(_MODE_KEY), 40)) if position >= 0 else None
    return found[1].decode() if found else ""
