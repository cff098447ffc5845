"""What a shell command does, read from its whole text."""

import re

# A runner counts only where a command starts, so that `grep pytest` is no test run.
_TEST_COMMAND = re.compile(
    r"(?:^|[;&|(\n]|\b(?:run|exec|npx|bunx|-m|time|timeout \d+)[ \t])[ \t]{0,40}"
    r"(?:\w{1,80}=\S{0,200}[ \t]+){0,8}(?:[\w.~/-]{0,200}/)?"
    r"(?:pytest|unittest|tox|jest|vitest|mocha|rspec|phpunit|ctest|gotestsum|xcodebuild\b.{0,400}\btest"
    r"|(?:go|cargo|npm|pnpm|yarn|bun|deno|make|mise|just|mvn|gradlew?|dotnet|swift|mix|rake|playwright)"
    r"\s+(?:run\s+|-\S+\s+){0,8}(?:test|nextest))(?![\w.-])"
)
_COMMIT_COMMAND = re.compile(r"\bgit\s+(?:-[Cc]\s+\S+\s+){0,4}commit\b")
_RECALL_COMMAND = re.compile(r"(?:^|[;&|(\n/]|\b(?:run|uvx|-m)[ \t])[ \t]{0,40}ctxvet['\"]?[ \t]+(?:search|show)\b")
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)", re.DOTALL)
_SEPARATOR = re.compile(r"&&|\|\||[;|\n()]")
_PROGRAM = re.compile(r"[\w./~-]*[A-Za-z][\w.+-]*")
_SETTING_UP = frozenset(
    {"cd", "export", "set", "source", "echo", "printf", "sleep", "for", "if", "while", "done", "fi"}
)
_WRAPPERS = frozenset({"sudo", "env", "time", "timeout", "nohup", "npx", "bunx", "uvx", "exec", "do", "then"})
_RUNNERS = frozenset({("uv", "run"), ("poetry", "run"), ("bundle", "exec"), ("python", "-m"), ("python3", "-m")})
_OPENING_CHARACTERS = 600

TEST_FAILURE = re.compile(
    r"^[ \t]*(?:FAILED\b|FAIL\b|--- FAIL|\(fail\)|E {3}|panic:|test result: FAILED)"
    r"|\b[1-9]\d* (?:failed|failing|fail\b|failures?\b)",
    re.MULTILINE,
)


def without_heredocs(command: str) -> str:
    """A script or a message that is fed to a command is data, and runs nothing."""
    return _HEREDOC.sub(r"\2", command) if "<<" in command else command


def runs_tests(command: str) -> bool:
    return _TEST_COMMAND.search(without_heredocs(command)) is not None


def commits(command: str) -> bool:
    return "commit" in command and _COMMIT_COMMAND.search(without_heredocs(command)) is not None


def recalls(command: str) -> bool:
    """Whether it looks up what left the context."""
    return "ctxvet" in command and _RECALL_COMMAND.search(without_heredocs(command)) is not None


def main_program(command: str) -> str:
    """The first program that does more than set the scene: `pytest` for `cd app && uv run pytest | tail`."""
    steps = _SEPARATOR.split(command[:_OPENING_CHARACTERS])
    programs = [program for step in steps if not step.lstrip().startswith("#") and (program := _program(step))]
    working = [program for program in programs if program not in _SETTING_UP]
    return next(iter(working or programs), "")


def _program(step: str) -> str:
    words = iter(zip(split := step.split(), [*split[1:], ""], strict=False))
    for word, following in words:
        name = word.rpartition("/")[2]
        if (name, following) in _RUNNERS:
            next(words)
        elif name not in _WRAPPERS and not word.startswith("-") and _PROGRAM.fullmatch(word):
            return name
    return ""
