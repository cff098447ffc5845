"""Codex's tools."""

from ctxvet.session.tools import Role
from ctxvet.transcripts.toolset import Toolset

# Codex polls a running command with `write_stdin`, and runs commands from a script with `exec`.
_SHELLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec", "write_stdin", "exec")

TOOLS = Toolset(
    roles={
        **dict.fromkeys(_SHELLS, Role.SHELL),
        **dict.fromkeys(("read_file", "view_image"), Role.READ),
        "apply_patch": Role.EDIT,
        "grep_files": Role.GREP,
        "list_dir": Role.GLOB,
        "web_search": Role.WEB_SEARCH,
        "web_fetch": Role.WEB_FETCH,
        "update_plan": Role.TODO,
        "request_user_input": Role.QUESTION,
    },
    command=("command", "cmd"),
    path=("file_path", "path"),
    target=("pattern", "query", "url", "description"),
    first_line=("offset",),
    line_count=("limit",),
    todo_list=("plan",),
    todo_text=("step",),
)
