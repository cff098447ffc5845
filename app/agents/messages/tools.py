"""The names that agent loops commonly give their tools."""

from ctxvet.session.tools import Role
from ctxvet.transcripts.toolset import Toolset

TOOLS = Toolset(
    roles={
        **dict.fromkeys(("Read", "read", "read_file"), Role.READ),
        **dict.fromkeys(("Write", "write", "write_file"), Role.WRITE),
        **dict.fromkeys(("Edit", "MultiEdit", "edit", "edit_file", "apply_patch"), Role.EDIT),
        **dict.fromkeys(("Bash", "PowerShell", "bash", "shell", "exec", "run_command"), Role.SHELL),
        **dict.fromkeys(("Grep", "grep", "grep_files"), Role.GREP),
        **dict.fromkeys(("Glob", "glob", "list_dir"), Role.GLOB),
        **dict.fromkeys(("WebSearch", "web_search"), Role.WEB_SEARCH),
        **dict.fromkeys(("WebFetch", "web_fetch"), Role.WEB_FETCH),
        **dict.fromkeys(("Agent", "Task"), Role.SUBAGENT),
        **dict.fromkeys(("TodoWrite", "TaskCreate", "TaskUpdate", "update_plan"), Role.TODO),
        "ExitPlanMode": Role.PLAN,
        "compact": Role.COMPACT,
    },
    target=("pattern", "query", "url", "description", "subject"),
    content=("content", "plan", "prompt"),
)
