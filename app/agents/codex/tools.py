"""Codex's tools, and the typed facts of a call."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from ctxvet.session.tools import ALL_LINES, Role
from ctxvet.transcripts import patches
from ctxvet.transcripts.fields import Fields, parse, string
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.toolset import Toolset, with_command

from .scripts import Script

SCRIPT = "exec"
# `write_stdin` polls a command that is still running, and `wait` a script.
_POLLS = {"write_stdin": "session_id", "wait": "cell_id"}
_SHELLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec", SCRIPT, *_POLLS)
_PATCH_COMMAND = re.compile(r"(?:^|&&|;)\s*apply_?patch\b")
_PATH = r"""['"]?(?P<path>[\w./~@+][\w./~@+-]*)['"]?"""
_LINES = r"""sed -n ['"]?(?P<first>\d{1,9}),(?P<last>\d{1,9})p['"]?"""
_FILE_READS = [re.compile(form) for form in (f"cat {_PATH}", f"{_LINES} {_PATH}", rf"nl -ba {_PATH} \| {_LINES}")]

TOOLS = Toolset(
    roles={
        **dict.fromkeys(_SHELLS, Role.SHELL),
        **dict.fromkeys(("read_file", "view_image"), Role.READ),
        **dict.fromkeys(("spawn_agent", "followup_task", "wait_agent", "close_agent"), Role.SUBAGENT),
        **dict.fromkeys(("request_user_input", "message_user__request_user_input"), Role.QUESTION),
        "apply_patch": Role.EDIT,
        "grep_files": Role.GREP,
        "list_dir": Role.GLOB,
        "web_search": Role.WEB_SEARCH,
        "web__run": Role.WEB_SEARCH,
        "web_fetch": Role.WEB_FETCH,
        "update_plan": Role.TODO,
    },
    target=("pattern", "query", "url", "description", "task_name", "objective"),
    content=("message",),
)


def call_piece(item: Fields) -> Piece:
    name = string(item, "name") or string(item, "type").removesuffix("_call")
    if (namespace := string(item, "namespace")).startswith("mcp__"):
        name = f"{namespace.rstrip('_')}__{name.lstrip('_')}"
    given = item.get("arguments", item.get("input", item.get("action")))
    call_id = string(item, "call_id")
    arguments = parse(given) if isinstance(given, str) else given
    if isinstance(given, str) and not isinstance(arguments, dict):
        piece = _script_call(given, call_id) if name == SCRIPT else _call(name, call_id, {"input": given})
    else:
        piece = _call(name, call_id, arguments)
    if isinstance(given, str):
        piece.text = given
    return piece


def polled_handle(call: Piece) -> str:
    """The id of the running command or script that `call` waits for."""
    key = _POLLS.get(call.tool.name)
    return str((call.arguments or {}).get(key, "")) if key else ""


def set_command(call: Piece, command: str) -> None:
    call.title = command
    call.details = replace(call.details, target=command)
    call.tool = with_command(call.tool, command)


def _call(name: str, call_id: str, arguments: Any) -> Piece:
    piece = TOOLS.call(name, call_id, arguments or {})
    fields = piece.arguments or {}
    if isinstance(words := fields.get("command"), list):
        words = [string(word) for word in words]
        set_command(piece, " ".join(words[2:] if words[1:2] in (["-lc"], ["-c"]) else words))
    if name == "close_agent":
        piece.tool = replace(piece.tool, handle=string(fields.get("target") or fields.get("id")))
    elif piece.tool.role is Role.EDIT:
        _set_patches(piece, [string(fields, "input")])
    elif piece.tool.role is Role.SHELL:
        _read_command(piece)
    return piece


def _script_call(source: str, call_id: str) -> Piece:
    """A script that uses one tool is a call of that tool. Any other stands for its commands and patches."""
    script = Script(source)
    calls = script.calls()
    if len(calls) == 1 and isinstance(calls[0][1], dict):
        return _call(calls[0][0], call_id, calls[0][1])
    names = {name for name, _ in calls}
    piece = TOOLS.call(next(iter(names)) if len(names) == 1 else SCRIPT, call_id, {"input": source})
    if command := "\n".join(script.values_of("cmd")):
        set_command(piece, command)
        _read_command(piece)
    if "apply_patch" in names:
        _set_patches(piece, [text for text in script.strings() if patches.BEGIN in text])
    return piece


def _read_command(call: Piece) -> None:
    """Codex also reads and patches files through the shell."""
    command = call.details.target
    before, has_patch, _ = command.partition(patches.BEGIN)
    if has_patch and _PATCH_COMMAND.search(before):
        call.details = replace(call.details, target="")
        call.tool = replace(call.tool, program="", runs_tests=False, commits=False)
        _set_patches(call, [command])
    elif found := next(filter(None, (form.fullmatch(command) for form in _FILE_READS)), None):
        lines = range(int(found["first"]), int(found["last"]) + 1) if "first" in found.groupdict() else ALL_LINES
        call.tool = replace(call.tool, paths=(found["path"],), line_range=lines)


def _set_patches(call: Piece, texts: Iterable[str]) -> None:
    edits = tuple(edit for text in texts for edit in patches.edits_in(text))
    paths = tuple(dict.fromkeys(edit.path for edit in edits))
    call.details = replace(call.details, edits=edits)
    if edits:
        call.label, call.title = "apply_patch", ", ".join(paths)
        call.tool = replace(call.tool, name="apply_patch", role=Role.EDIT, paths=paths)
