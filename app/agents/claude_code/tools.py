"""Claude Code's tools, and how it words their results."""

import re

from ctxvet.session.tools import Outcome, Role, ToolFacts
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.toolset import Toolset

TOOLS = Toolset(
    roles={
        **dict.fromkeys(("Read", "NotebookRead"), Role.READ),
        "Write": Role.WRITE,
        **dict.fromkeys(("Edit", "MultiEdit", "NotebookEdit"), Role.EDIT),
        **dict.fromkeys(("Bash", "PowerShell", "BashOutput"), Role.SHELL),
        "Grep": Role.GREP,
        "Glob": Role.GLOB,
        "WebSearch": Role.WEB_SEARCH,
        "WebFetch": Role.WEB_FETCH,
        **dict.fromkeys(("Agent", "Task"), Role.SUBAGENT),
        **dict.fromkeys(("TodoWrite", "TaskCreate", "TaskUpdate"), Role.TODO),
        "ExitPlanMode": Role.PLAN,
        "AskUserQuestion": Role.QUESTION,
        "Skill": Role.SKILL,
        **dict.fromkeys(("compact", "mcp__ctxvet__compact"), Role.COMPACT),
        "mcp__ctxvet__recall": Role.RECALL,
    },
    command=("command",),
    path=("file_path", "notebook_path", "path"),
    target=("pattern", "query", "url", "skill", "description", "subject"),
    content=("content", "plan", "prompt"),
    old_text=("old_string",),
    new_text=("new_string", "new_source"),
    edit_list=("edits",),
    first_line=("offset",),
    line_count=("limit",),
    todo_list=("todos",),
    todo_text=("content", "subject"),
    todo_key=("taskId",),
)

_REFUSALS = (
    "The user doesn't want",
    "<tool_use_error>",
    "[Request interrupted",
    "Permission ",
    "This command requires",
)
_EXIT_CODE = re.compile(r"Exit code:? (\d{1,3})\b")
_STARTED = re.compile(
    r"Command (?:running in background|was (?:manually )?backgrounded[^\n]{0,40}) with ID: ([\w-]+)"
    r"|Async agent launched(?:.{0,400}?agentId: ([\w-]+))?",
    re.DOTALL,
)
_TODO_CREATED = re.compile(r"Task #(\w+) created")


def result_facts(result: Piece) -> ToolFacts:
    """How a call ended, as far as its result says."""
    if result.tool.outcome is Outcome.FAILED:
        if result.text.startswith(_REFUSALS):
            return ToolFacts(outcome=Outcome.REFUSED)
        code = _EXIT_CODE.match(result.text)
        return ToolFacts(outcome=Outcome.FAILED, exit_code=int(code[1]) if code else None)
    if started := _STARTED.match(result.text):
        return ToolFacts(outcome=Outcome.RUNNING, handle=started[1] or started[2] or "")
    if created := _TODO_CREATED.match(result.text):
        return ToolFacts(handle=created[1])
    return result.tool
