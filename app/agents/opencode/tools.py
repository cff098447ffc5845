"""OpenCode's tools: the typed facts of a call, and what its result sends."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ctxvet.session.items import Item, Kind, Media
from ctxvet.session.tools import NO_DETAILS, CallDetails, CallOutcome, Role, ToolFacts
from ctxvet.transcripts.fields import Fields, as_json, at, string, table, tables
from ctxvet.transcripts.patches import edits_in
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.toolset import Toolset

TOOL_PREFIX = "ctxvet_"  # of the tools that the gate adds

# `bash`, `task`, `list` and `apply_patch` are those of OpenCode 1.
_TOOLS = Toolset(
    roles={
        **dict.fromkeys(("shell", "bash"), Role.SHELL),
        **dict.fromkeys(("edit", "multiedit", "patch", "apply_patch"), Role.EDIT),
        **dict.fromkeys(("subagent", "task"), Role.SUBAGENT),
        **dict.fromkeys(("glob", "list"), Role.GLOB),
        "read": Role.READ,
        "write": Role.WRITE,
        "grep": Role.GREP,
        "webfetch": Role.WEB_FETCH,
        "websearch": Role.WEB_SEARCH,
        "todowrite": Role.TODO,
        "question": Role.QUESTION,
        "skill": Role.SKILL,
        f"{TOOL_PREFIX}recall": Role.RECALL,
        f"{TOOL_PREFIX}compact": Role.COMPACT,
    },
    target=("pattern", "query", "url", "description", "id", "name", "focus", "ref", "code"),
    content=("content", "prompt"),
)
_SAVED = re.compile(r"(?:^\[showing [^;\n]{1,60}; full|\bFull) output saved to:? (.{1,1000}?)\]?$", re.MULTILINE)
_RESULT_FACTS = ("status", "exit", "shellID", "sessionID", "sessionId", "name")
_OUTPUT_FOLDERS = ("shell", "tool-output")
_LARGEST_OUTPUT = 2**26
_ENDINGS = {"running": CallOutcome.RUNNING, "error": CallOutcome.FAILED} | dict.fromkeys(
    ("timeout", "killed", "cancelled"), CallOutcome.STOPPED
)


def call_piece(part: Fields) -> Piece:
    arguments = at(part, "state", "input")
    piece = _TOOLS.call(string(part, "name"), string(part, "id"), {} if arguments is None else arguments)
    if edits := tuple(edits_in(string(arguments, "patchText"))):
        paths = tuple(dict.fromkeys(edit.path for edit in edits))
        piece.title = ", ".join(paths)
        piece.details, piece.tool = replace(piece.details, edits=edits), replace(piece.tool, paths=paths)
    return piece


def result_piece(part: Fields) -> Piece | None:
    """Returns None while the call runs."""
    state = table(part, "state")
    if state.get("status") not in ("completed", "error"):
        return None
    content, metadata = tables(state, "content"), table(state, "metadata")
    media = tuple(found for block in content if (found := media_in(string(block, "uri"), string(block, "mime"))))
    text = "\n".join(string(block, "text") for block in content if block.get("type") == "text")
    facts = ending(metadata, string(metadata, "status"))
    details = NO_DETAILS
    if state["status"] == "error":
        details = CallDetails(content=f"{text}\n{string(state, 'error', 'message')}".strip())
        facts = replace(facts, outcome=_failure(table(state, "error")))
        # A provider is sent the whole error. One that ctxvet cleared is stored as a result, with its outcome noted.
        text, media = as_json({"error": state.get("error"), "content": content}), ()
    words = _answers(metadata) if part.get("name") == "question" else _feedback(table(state, "error"))
    call_id = string(part, "id")
    return Piece(Kind.TOOL_RESULT, "", text, words=words, media=media, tool_use_id=call_id, tool=facts, details=details)


def saved_output(result: str, folder: Path) -> str | None:
    """Returns all of an output that the client cut short. Only a file in the client's own `folder` is believed."""
    for name in _SAVED.findall(result)[-1:]:
        with suppress(OSError, ValueError):
            path = Path(name).resolve()
            is_output = any(path.is_relative_to(folder.resolve() / place) for place in _OUTPUT_FOLDERS)
            if is_output and path.is_file() and path.stat().st_size <= _LARGEST_OUTPUT:
                return path.read_bytes().decode(errors="replace")
    return None


def ending(metadata: Fields, status: str) -> ToolFacts:
    """Returns how a command or a subagent ended, by what the client notes beside its result."""
    code = given if type(given := metadata.get("exit")) is int else None
    outcome = _ENDINGS.get(status, CallOutcome.FAILED if code else CallOutcome.OK)
    if metadata.get("timeout") is True or metadata.get("signal"):
        outcome = CallOutcome.STOPPED
    if (noted := string(metadata, "outcome")) in tuple(CallOutcome):
        outcome = CallOutcome(noted)
    handles = (string(metadata, key) for key in ("shellID", "sessionID", "sessionId", "childID"))
    return ToolFacts(outcome=outcome, exit_code=code, handle=next(filter(None, handles), ""))


def _failure(error: Fields) -> CallOutcome:
    kind, message = string(error, "type"), string(error, "message")
    if _feedback(error) or message.startswith("The user declined"):
        return CallOutcome.REJECTED
    if kind.startswith(("permission.", "tool.input-", "tool.unknown")):
        return CallOutcome.REFUSED
    return CallOutcome.INTERRUPTED if kind in ("aborted", "tool.interrupted") else CallOutcome.FAILED


def _feedback(error: Fields) -> str:
    """What the person typed on rejecting a call is the whole message. A rule's refusal has the same type."""
    message = string(error, "message")
    is_typed = error.get("type") == "permission.rejected" and not message.startswith("Permission denied")
    return message.strip() if is_typed else ""


def _answers(metadata: Fields) -> str:
    answers = metadata.get("answers")
    chosen = (answer for answer in answers if isinstance(answer, list)) if isinstance(answers, list) else ()
    return "\n".join(", ".join(map(str, answer)) for answer in chosen if answer)


def media_in(uri: str, mime: str) -> Media | None:
    _, is_inline, data = uri.partition(";base64,")
    return Media(mime[:100], data) if is_inline else None


def result_facts(state: Fields, result: Item) -> Fields:
    """Returns the `metadata` of a cleared result. The rest of it may repeat the result."""
    facts = {key: value for key, value in table(state, "metadata").items() if key in _RESULT_FACTS}
    return facts | {"outcome": result.tool.outcome.value}
