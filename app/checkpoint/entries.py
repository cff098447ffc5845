"""How code words the entries of a checkpoint. Their openings let the next draft read them back."""

import re

from ctxvet.session.items import Item
from ctxvet.session.tools import CallOutcome, TodoStatus
from ctxvet.text import cut_at, sendable

from .document import fenced
from .evidence import OpenTodo

FIRST, LATER, LATEST = "- First request", "- Later request", "- Latest request"
BRIEF, PLAN = "- Brief from another agent", "- The approved plan"
CHANGED, COMMIT, TODO = "- Changed ", "- Commit ", "- To do"
TEST_RUN, RUNNING = "- Last test command", "- Running"
EDITED_SINCE = "- Files were edited after that test command."
OLDER = "- Older messages that did not fit are archived at "
SAID, CALLED, ASKED = "- The agent said", "- Call: ", "- The user wrote: "

_OUTCOMES = {
    CallOutcome.OK: "",
    CallOutcome.FAILED: "failed",
    CallOutcome.REFUSED: "not run",
    CallOutcome.REJECTED: "rejected by the user",
    CallOutcome.INTERRUPTED: "interrupted by the user",
    CallOutcome.RUNNING: "started in the background",
    CallOutcome.STOPPED: "stopped",
}


def ends(text: str, limit: int) -> str:
    """Returns the text, or its start and its end if it has more than `limit` characters."""
    text = text.strip("\n")
    if len(text) > limit:
        start, stop = cut_at(text, limit // 2)[0], cut_at(text, len(text) - limit // 2)[1]
        text = f"{text[:start]}… [{stop - start:,} characters left out] …{text[stop:]}"
    return sendable(text)


def flat(text: str, limit: int = 300) -> str:
    """Returns the text on one line. Unlike `one_line`, this keeps direction marks, since it is sent and not drawn."""
    return re.sub(r"[ \t\n]+", " ", ends(text, limit)).strip()


def code(text: str) -> str:
    """Returns an inline code span that its content cannot close."""
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def command(text: str, limit: int) -> str:
    """Returns a command as a code span. A line break stays visible, since it parts two commands."""
    return code(flat(text.strip().replace("\n", " ↵ "), limit) or "…")


def quotation(opening: str, kind: str, text: str) -> str:
    return f"{opening}:\n{fenced(kind, text)}"


def ending(result: Item | None) -> str:
    """Returns how a call ended, in brackets. It is empty for a call that simply succeeded."""
    if result is None:
        return " (no result recorded)"
    if result.tool.exit_code:
        return f" (exit code {result.tool.exit_code})"
    outcome = _OUTCOMES[result.tool.outcome]
    return outcome and f" ({outcome})"


def changed_entry(path: str) -> str:
    return CHANGED + code(path)


def todo_entry(key: str, todo: OpenTodo) -> str:
    number = f" #{key}" if key != todo.text else ""
    status = " (in progress)" if todo.status is TodoStatus.IN_PROGRESS else ""
    return f"{TODO}{number}{status}: {todo.text}"
