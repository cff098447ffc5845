"""What the common tools do, by name."""

import re

READERS = frozenset({"Read", "NotebookRead", "read_file"})
WRITERS = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit", "write_file", "edit_file", "apply_patch"})
# Codex polls a running command with `write_stdin`, and runs commands from a script with `exec`.
_CODEX_SHELLS = {
    "shell",
    "shell_command",
    "exec_command",
    "local_shell",
    "container.exec",
    "write_stdin",
    "exec",
}
SHELLS = frozenset({"Bash", "PowerShell", "bash", *_CODEX_SHELLS})
SUBAGENTS = frozenset({"Agent", "Task"})

# Other agents' names for the tools that micro-compact may clear.
ALIASES = dict.fromkeys(SHELLS - {"PowerShell"}, "Bash") | {
    "view_image": "Read",
    "grep_files": "Grep",
    "list_dir": "Glob",
    "web_fetch": "WebFetch",
    "read_file": "Read",
    "write_file": "Write",
    "edit_file": "Edit",
    "apply_patch": "Edit",
    "grep": "Grep",
    "glob": "Glob",
    "web_search": "WebSearch",
}

# A runner counts only where a command starts, so that `grep pytest` is no test run.
_TEST_COMMAND = re.compile(
    r"(?:^|[;&|(]\s*|\b(?:run|exec|npx|bunx|-m|time|timeout \d+)\s+)(?:\w+=\S*\s+)*(?:[\w.~/-]*/)?"
    r"(?:pytest|unittest|tox|jest|vitest|mocha|rspec|phpunit|ctest|gotestsum|xcodebuild\b.*\btest"
    r"|(?:go|cargo|npm|pnpm|yarn|bun|deno|make|mise|just|mvn|gradlew?|dotnet|swift|mix|rake|playwright)"
    r"\s+(?:run\s+|-\S+\s+)*(?:test|nextest))(?![\w.-])"
)
TEST_FAILURE = re.compile(
    r"^[ \t]*(?:FAILED\b|FAIL\b|--- FAIL|\(fail\)|E {3}|panic:|test result: FAILED)"
    r"|\b[1-9]\d* (?:failed|failing|fail\b|failures?\b)",
    re.MULTILINE,
)
COMMIT_COMMAND = re.compile(r"\bgit\s+(?:-C\s+\S+\s+)?commit\b")


def is_test_run(tool: str, command: str) -> bool:
    return tool in SHELLS and _TEST_COMMAND.search(command) is not None


def mcp_server(tool: str) -> str:
    return tool.split("__")[1] if tool.startswith("mcp__") else ""
