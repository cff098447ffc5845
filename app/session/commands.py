"""What a shell command does, read from its whole text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from .shell import simple_commands

Words = list[str]

_MOST_WORDS = 40  # of one simple command; what it runs is said before that
_DEEPEST_SHELL = 2
_PROGRAM = re.compile(r"[\w./~$@{}-]*[A-Za-z][\w.+-]*")
_SHELLS = frozenset({"sh", "bash", "zsh", "dash"})
_SETTING_UP = frozenset(
    {"cd", "export", "set", "source", "echo", "printf", "sleep", "for", "done", "fi", "pushd", "unset", "true"}
)
# Each runs the command that follows it, or that follows its second word.
_WRAPPERS = frozenset(
    {"sudo", "env", "time", "timeout", "gtimeout", "nohup", "nice", "exec", "xargs", "xvfb-run", "npx", "bunx", "uvx"}
    | {"rtk", "if", "while", "until", "do", "then", "else"}
)
_LAUNCHERS = {
    **dict.fromkeys(("uv", "poetry", "pdm", "pipenv", "hatch", "conda", "pixi", "coverage"), ("run",)),
    **dict.fromkeys(("bundle", "npm", "pnpm", "yarn", "mise", "direnv"), ("exec", "dlx")),
    "python": ("-m",),
}
_OPTIONS_WITH_VALUE = frozenset(
    {"-C", "-c", "-u", "-n", "-p", "-f", "-m", "--with", "--python", "--project", "--directory", "--extra", "--group"}
    | {"--filter", "--prefix", "--cwd", "--package", "--from", "--git-dir", "--work-tree", "--manifest-path"}
)
_CONTAINERS = frozenset({"docker", "docker-compose", "podman", "kubectl"})

_TEST_RUNNERS = frozenset(
    {"pytest", "py.test", "unittest", "tox", "nox", "jest", "vitest", "mocha", "ava", "rspec", "phpunit", "ctest"}
    | {"gotestsum", "bats"}
)
_WITH_TEST_COMMAND = frozenset(
    {"go", "cargo", "npm", "pnpm", "yarn", "bun", "deno", "mise", "dotnet", "swift", "mix", "playwright", "flutter"}
    | {"dart", "bazel", "rails", "manage.py", "turbo", "zig", "hatch", "composer"}
)
_WITH_TEST_TARGET = frozenset({"make", "just", "task", "mvn", "mvnw", "gradle", "gradlew", "rake", "xcodebuild", "sbt"})
_WITH_SUBCOMMAND = _WITH_TEST_COMMAND | _WITH_TEST_TARGET | _CONTAINERS | {"git", "gh", "pip", "uv", "terraform"}
_SUBCOMMAND = re.compile(r"[a-z][\w:-]{0,30}")
_FILTERS = frozenset({"head", "tail", "grep", "rg", "tee", "sort", "wc"})
_BRIEF = frozenset({"git add", "git status", "mkdir", "rm", "cp", "mv"})
_VIEWERS = frozenset(
    {"cat", "sed", "awk", "nl", "ls", "find", "tree", "jq", "curl", "diff", "git diff", "git show", "git log"}
    | {"git grep", "git blame", "gh pr", "gh issue", "gh api", "go doc"}
)
_TEST_TASK = re.compile(r"(?:[\w:-]{0,80}:)?(?:tests?|nextest)(?::.*|[-_](?:unit|integration|e2e|all|cov\w*))?")
_RUNS_NOTHING = frozenset(
    {"--help", "--version", "--collect-only", "--co", "--no-run", "--list", "-list", "--dry-run"}
    | {"-h", "--fixtures", "--markers", "--listTests"}
)

TEST_FAILURE = re.compile(
    r"^[ \t]*(?:FAILED\b|FAIL\b|--- FAIL|\(fail\)|E {3}|panic:|test result: FAILED|FAILURES!|error: test failed"
    r"|not ok \d(?!.*# TODO)|[#ℹ] fail [1-9]|py[\w.-]{1,30}: FAIL\b)"
    r"|\b[1-9]\d* (?:(?:tests? )?failed|failing|fail\b|failures?\b)|[,-] (?:Failures|Failed): +[1-9]",
    re.MULTILINE,
)


def runs_tests(command: str) -> bool:
    return any(_is_test_run(words) and _RUNS_NOTHING.isdisjoint(words) for words in _invocations(command))


def commits(command: str) -> bool:
    return any(_is_commit(words) and _RUNS_NOTHING.isdisjoint(words) for words in _invocations(command))


def recalls(command: str) -> bool:
    """Whether it looks up what left the context."""
    return any(_is(words, "ctxvet", "search", "show") for words in _invocations(command))


def main_program(command: str) -> str:
    """The first program that does more than set the scene: `pytest` for `cd app && uv run pytest | tail`."""
    programs = [words[0] for words in _invocations(command)]
    working = [program for program in programs if program not in _SETTING_UP]
    return next(iter(working or programs), "")


def reporting_programs(command: str) -> list[str]:
    """Returns each program with its subcommand, as `git commit`; or none where the command also shows files or data."""
    names: list[str] = []
    for words in _invocations(command):
        operands = _operands(words) if words[0] in _WITH_SUBCOMMAND else []
        subcommand = operands[:2] if operands[:1] == ["run"] else operands[:1]
        name = " ".join([words[0], *filter(_SUBCOMMAND.fullmatch, subcommand)])
        if name in _VIEWERS or (name in _FILTERS and not names):
            return []
        if name not in _SETTING_UP | _FILTERS | _BRIEF:
            names.append(name)
    return list(dict.fromkeys(names))


@lru_cache(maxsize=1)  # a reader asks each question of one command in turn
def _invocations(command: str) -> tuple[Words, ...]:
    """Each program that runs, by its bare name, with its arguments."""
    return tuple(_unwrapped_commands(command, _DEEPEST_SHELL))


def _unwrapped_commands(command: str, depth: int) -> Iterator[Words]:
    for simple in simple_commands(command):
        words = _unwrapped(simple[:_MOST_WORDS])
        if depth and len(words) > 2 and words[0] in _SHELLS and words[1] in ("-c", "-lc", "-ec"):
            yield from _unwrapped_commands(words[2], depth - 1)
        elif words:
            yield words


def _unwrapped(words: Words) -> Words:
    """From the program on: less variables, wrappers and launchers, and their options."""
    index = 0
    while index < len(words):
        word, following = words[index], words[index + 1 : index + 2]
        name = word.rpartition("/")[2]
        launches = _LAUNCHERS.get("python" if name.startswith("python") else name, ())
        if (following and following[0] in launches) or (word in _OPTIONS_WITH_VALUE and word != "-m"):
            index += 2
        elif name in _WRAPPERS or word[:1] in "-0123456789" or len(word) > 300 or not _PROGRAM.fullmatch(word):
            index += 1
        else:
            return [name, *words[index + 1 :]]
    return []


def _operands(words: Words) -> Words:
    pairs = pairwise(words)
    return [word for before, word in pairs if not word.startswith(("-", "+")) and before not in _OPTIONS_WITH_VALUE]


def _is(words: Words, program: str, *subcommands: str) -> bool:
    return words[0] == program and next(iter(_operands(words)), "") in subcommands


def _is_commit(words: Words) -> bool:
    goes_on = _is(words, "git", "rebase", "merge") and "--continue" in words
    return goes_on or (_is(words, "git", "commit", "cherry-pick", "revert") and "--abort" not in words)


def _is_test_run(words: Words) -> bool:
    program = words[0]
    if program in _TEST_RUNNERS or words[:2] == ["node", "--test"]:
        return True
    if program in _WITH_TEST_TARGET:
        return any(_TEST_TASK.fullmatch(operand) for operand in _operands(words))
    if program in _WITH_TEST_COMMAND:
        task = next((operand for operand in _operands(words) if operand != "run"), "")
        return task in _TEST_RUNNERS or _TEST_TASK.fullmatch(task) is not None
    if program in _CONTAINERS and {"exec", "run"} & set(words[1:3]):
        return any(_is_test_run(words[index:]) for index in range(3, len(words)) if words[index] not in _CONTAINERS)
    return program.startswith("python") and words[1:3] == ["manage.py", "test"]
