"""The client's status line. It reads no transcript, so its time does not depend on the session's size."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.claude_code.limits import thresholds
from ctxvet.agents.claude_code.settings import compaction_settings
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Call, Count, Session, WindowClue
from ctxvet.session.reference import SessionRef
from ctxvet.store.mailbox import Mailbox
from ctxvet.text import one_line, short
from ctxvet.workflow.workspace import Workspace

_BAR_CELLS = 10


class _Usage(Struct, frozen=True):
    input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    output_tokens: Count = 0


class _Window(Struct, frozen=True):
    context_window_size: Count | None = None
    used_percentage: float | None = None
    current_usage: _Usage | None = None


class _Model(Struct, frozen=True):
    id: str = ""


class _Folders(Struct, frozen=True):
    project_dir: str = ""


class StatusInput(Struct, frozen=True):
    """What the client gives its status line command."""

    transcript_path: str = ""
    version: str = ""
    model: _Model = _Model()
    workspace: _Folders = _Folders()
    context_window: _Window = _Window()


def status_line(workspace: Workspace, given: StatusInput) -> str:
    usage = given.context_window.current_usage or _Usage()
    cached = usage.cache_read_input_tokens, usage.cache_creation_input_tokens
    call = Call("", given.model.id, usage.input_tokens, *cached, usage.output_tokens)
    lines, tokens = _lines(workspace, given, call), call.input + call.output
    if call.input <= 0:
        parts = [f"no call measured yet · window {short(lines.window)}"]
    else:
        filled = min(round(_BAR_CELLS * tokens / lines.window), _BAR_CELLS)
        bar = "█" * filled + "░" * (_BAR_CELLS - filled)
        state = lines.state(tokens).replace("_", "-")
        parts = [f"{bar} {short(tokens)}/{short(lines.window)} {state}", _distance(lines, tokens)]
    mailbox = Mailbox(workspace.data, SessionRef("claude-code", Path(given.transcript_path)))
    if hold := mailbox.last_hold():
        parts.append(f"HELD: run ctxvet {one_line(mailbox.session.location.stem)[:8]}")
    elif mailbox.gated:
        parts.append("gated")
    return " · ".join(parts)


def _distance(lines: Thresholds, tokens: int) -> str:
    if lines.automatic and not lines.note and tokens < lines.auto_compact:
        return f"{short(lines.auto_compact - tokens)} to auto-compact"
    return f"{short(max(lines.blocking - tokens, 0))} to the hard limit"


def _lines(workspace: Workspace, given: StatusInput, call: Call) -> Thresholds:
    project = Path(given.workspace.project_dir) if given.workspace.project_dir else None
    knobs, settings = compaction_settings(workspace.agent("claude-code").folder, project), workspace.settings.window
    session = Session(model=given.model.id, agent="claude-code", client_version=given.version, calls=(call,))
    lines = thresholds(session, settings, knobs)
    size, percent = given.context_window.context_window_size, given.context_window.used_percentage

    def fits(window: int) -> bool:
        return percent is not None and abs(100 * call.input / window - percent) <= 1

    # The size is the model's window, while the percentage is of the one that compaction goes by.
    if size and fits(size) and not fits(lines.window):
        return thresholds(replace(session, clues=(WindowClue("the client", size),)), settings, knobs)
    return lines
