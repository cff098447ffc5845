"""Claude Code's tools, and the names of their arguments."""

from ctxvet.session.tools import Role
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
    target=("pattern", "query", "url", "skill", "description", "subject"),
    content=("content", "plan", "prompt"),
    job=("bash_id", "shell_id", "task_id"),
)
