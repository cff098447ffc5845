"""Takes shell commands into the evidence: tests, failures, commits, and files that were moved or deleted."""

import re

from msgspec.structs import replace

from ctxvet.session.items import Item, ReadBody
from ctxvet.session.shell import simple_commands
from ctxvet.session.tools import Outcome, ToolFacts
from ctxvet.text import one_line

from .findings import CommandRun, Evidence, Verdict
from .outputs import judge_tests, shows_error, telling_lines

_FAILURE_MEMORY = 25  # a failure that this many commands have followed is history
_COMMAND_LENGTH, _REUSABLE_LENGTH = 300, 200
_COMMIT_LINE = re.compile(r"^\[([^\]\n]{1,200}?) (?:\(root-commit\) )?[0-9a-f]{7,}\] .+", re.MULTILINE)
_COMMIT_MESSAGE = re.compile(
    r"\bcommit\b[^\n]{0,200}?(?:<<[^\n]*\n\s*([^\n]+)|-\w*m\s*[\"'](?!\$\()([^\n\"]+?)[\"'\n])"
)
_NO_COMMIT = re.compile(r"nothing (?:added )?to commit|no changes added|^(?:fatal|error):", re.MULTILINE)
_BRANCH = re.compile(r"^(?:Switched to (?:a new )?branch '|On branch )([^\s']{1,200})", re.MULTILINE)
_REPLAYS = re.compile(r"\b(?:cherry-pick|revert|rebase --continue|merge --continue)\b")
_ELSEWHERE = re.compile(r"\bcd |git -C ")
_CHANGES_FILES = re.compile(
    r"(?:git )?(?:mv|rm) |rmdir |(?:sed|perl) -\w*i|git (?:restore|stash(?! list"
    r"| show)|reset --hard|checkout (?:\S+ )?-- )"
)
_WRITES = re.compile(r"(?:^|&& |; )(cat >>? ?[^\s<&;]+)")
_MAY_CHANGE = re.compile(r"\b(?:mv|rm|rmdir|sed|perl|git|cat) ")
_SCRATCH = re.compile(r"[ >](?:/private)?/(?:tmp|var/folders)/|\$\w")
_FILTERS = re.compile(r"(?: 2>(?:&1|/dev/null))?(?: ?\| ?(?:tail|head|grep|cat|sort|wc)\b.*)?\Z")
# These show or move things, and nobody needs to be told how to call them.
EVERYDAY = frozenset(
    {
        "",
        "awk",
        "cat",
        "curl",
        "cd",
        "chmod",
        "cp",
        "date",
        "diff",
        "du",
        "echo",
        "export",
        "file",
        "find",
        "for",
        "gh",
        "git",
    }
    | {"grep", "head", "if", "jq", "kill", "ls", "mkdir", "mv", "nl", "printf", "ps", "pwd", "rg", "rm", "sed", "sleep"}
    | {"sort", "stat", "tail", "test", "touch", "tree", "true", "wc", "which", "while", "xargs"}
)


class ShellReader:
    """Reads each command with its result, in order."""

    def __init__(self, evidence: Evidence, read: ReadBody) -> None:
        self.evidence, self.read = evidence, read
        self._count = 0
        self._failed_at: dict[str, int] = {}

    def take(self, call: Item, answer: Item, facts: ToolFacts | None = None) -> None:
        """`facts` stand in for those of an answer that only reports the end of a background job."""
        result = replace(answer, tool=facts) if facts else answer
        evidence, outcome = self.evidence, result.tool.outcome
        if outcome is Outcome.REFUSED:
            return
        whole = self.read(call).details.target
        command = one_line(evidence.local(whole).strip().replace("\n", " ; "), _COMMAND_LENGTH)
        self._forget_failures(command, call.tool.commits and not result.failed)
        if outcome is Outcome.OK:
            self._file_changes(whole)
        if result.cleared or outcome is Outcome.RUNNING:
            if call.tool.runs_tests:
                evidence.tests.clear()  # an earlier outcome would mislead
            return
        output = self.read(answer).content
        self._version_control(whole, output, call.tool.commits, result.failed)
        if self._succeeded(command, whole, output, result) and call.tool.program not in EVERYDAY:
            self._works(whole)

    def _succeeded(self, command: str, whole: str, output: str, result: Item) -> bool:
        evidence = self.evidence
        if result.tool.runs_tests:
            verdict = judge_tests(whole, output, not result.failed)
            lines = telling_lines(output, verdict)
            evidence.tests.append(CommandRun(command, verdict, lines, result.id, evidence.edits))
            return verdict is Verdict.PASSED
        if result.failed and (lines := telling_lines(output, Verdict.FAILED, most=4)):
            evidence.failures[command] = CommandRun(command, Verdict.FAILED, lines, result.id, evidence.edits)
            self._failed_at[command] = self._count
        return not (result.failed or shows_error(output))

    def _forget_failures(self, command: str, committed: bool) -> None:
        """Git is tried again in other words, where other commands are repeated to the letter."""
        self._count += 1
        self.evidence.failures = {
            earlier: run
            for earlier, run in self.evidence.failures.items()
            if _unfiltered(earlier) != _unfiltered(command)
            and not (committed and earlier.startswith("git "))
            and self._count - self._failed_at.get(earlier, 0) < _FAILURE_MEMORY
        }

    def _works(self, whole: str) -> None:
        command = self.evidence.local(whole).strip()
        if "\n" not in command and len(command) <= _REUSABLE_LENGTH:
            working, command = self.evidence.working, _unfiltered(one_line(command, _COMMAND_LENGTH))
            working[command] = working.pop(command, 0) + 1

    def _version_control(self, whole: str, output: str, commits: bool, failed: bool) -> None:
        evidence = self.evidence
        if "git " not in whole:
            return
        here = not _ELSEWHERE.search(evidence.local(whole))
        if here:
            evidence.branch = next(reversed(_BRANCH.findall(output)), evidence.branch)
        if not (commits or _REPLAYS.search(whole)):
            return
        evidence.todos_current = False
        # A commit stands even if a later step, such as the push, failed.
        made = list(_COMMIT_LINE.finditer(output))
        evidence.commits += [one_line(found[0]) for found in made]
        evidence.branch = made[-1][1] if made and here else evidence.branch
        if commits and not (made or failed or _NO_COMMIT.search(output)):  # it was quiet, or its output was cut
            subjects = [found[1] or found[2] for found in _COMMIT_MESSAGE.finditer(whole)] or ["no new message"]
            evidence.commits += [f"(hash not shown) {one_line(subject)}" for subject in subjects]

    def _file_changes(self, whole: str) -> None:
        evidence = self.evidence
        if not _MAY_CHANGE.search(whole):
            return
        steps = [words for words in simple_commands(whole) if _CHANGES_FILES.match(" ".join(words[:6]))]
        for words in [*steps, *map(str.split, _WRITES.findall(whole.partition("\n")[0]))]:
            if not _SCRATCH.search(step := " ".join(words)):
                evidence.moved.append(one_line(evidence.local(step)))
                evidence.edits += 1
                self._follow_move(words[1:] if words[0] == "git" else words)

    def _follow_move(self, words: list[str]) -> None:
        """Keeps the list of changed files true."""
        evidence = self.evidence
        paths = [evidence.relative(word) for word in words[1:] if not word.startswith("-")]
        if words[0] == "rm" and "--cached" not in words:
            for path in paths:
                evidence.changed.pop(path, None)
        elif words[0] == "mv" and len(paths) == 2 and paths[0] in evidence.changed:
            name = paths[0].rpartition("/")[2] if paths[1].endswith("/") else ""
            evidence.changed[paths[1] + name] = evidence.changed.pop(paths[0])


def _unfiltered(command: str) -> str:
    return _FILTERS.sub("", command, count=1)
