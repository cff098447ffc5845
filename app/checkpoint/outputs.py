"""Tells from a command's output how it ended, and picks the telling lines."""

import re

from ctxvet.session.commands import TEST_FAILURE
from ctxvet.text import sendable, without_colours

from .findings import Verdict

_ASSERTION = re.compile(
    r"^\s*(?:E {2,}|>\s+assert|FAILED\b|FAIL\b|--- FAIL|\(fail\)|panic:|[✗✕×●] )"
    r"|AssertionError|_test\.go:\d+:|\.\w{1,5}:\d+:\d+: "
    r"|\b(?:[Ee]xpected|[Rr]eceived|[Aa]ctual|want|left|right)\s*[:=]|\b[1-9]\d* (?:failed|failing)\b"
)
_ERROR = re.compile(r"(?i)\b(?:\w*error|fatal|exception|denied|not found|no such|cannot|undefined|failed|conflict)\b")
# The tests never ran, or the runner itself gave up.
_BROKEN = re.compile(
    r"command not found|: not found$|is not recognized as|could not determine executable|[Mm]issing script"
    r"|No module named|Cannot find module|could not compile|(?:build|setup) failed|(?:BUILD|TEST) FAIL"
    r"|^(?:npm (?:ERR!|error)|error(?:\[\w+\])?:|ERROR[: ]|\w*(?:Syntax|Import)Error|make.{0,8}: \*\*\*)|error TS\d"
    r"|\b[1-9]\d* errors?\b|ERROR task failed|^\S+\.\w{1,5}:\d+:\d+: (?!warning|note)",
    re.MULTILINE,
)
_PASSED = re.compile(
    r"\b[1-9]\d* (?:tests? |specs? )?pass|^(?:\[[\w:-]+\] )?(?:ok\b(?!.*no tests to run)|OK\b|PASS\b|--- PASS)"
    r"|(?:TEST|BUILD) SUCCE|test result: ok\. [1-9]|\b[1-9]\d* (?:tests?|examples?|runs),.{0,40}\b0 fail"
    r"|^(?:#|ℹ) pass [1-9]|Passed!|All tests passed|100% tests passed",
    re.MULTILINE,
)
_NO_TESTS = re.compile(
    r"(?i)\bno tests?(?: files)? (?:ran|found|to run)|\b(?:ran|running|collected) 0 |no test files"
    r"|\b\d+ (?:skipped|deselected)\b"
)
_CUT_SHORT = re.compile(r"KeyboardInterrupt|Segmentation fault|^(?:Killed|Terminated)\b|\b[1-9]\d* interrupted", re.M)
# These show the start of the output, or its good news alone.
_HIDES_FAILURES = re.compile(r"\|\s*(?:head\b|grep\b(?![^|\n]{0,40} -\w*v\b| -\w*v\b|.{0,200}(?i:fail)))")
_TOTAL = re.compile(r"\b[1-9]\d* (?:tests? |specs? )?pass|^(?:OK\b|PASS$)|\b0 fail|fail 0|Passed!|SUCCE", re.MULTILINE)
# After any of these, the exit code is another program's.
_HIDES_EXIT_CODE = re.compile(r"[|;]|(?<!\\)\n|(?<![&>])&(?![&>])")
_NOISE = re.compile(
    r"\s*(?:Exit code:? \d+|Process (?:exited|running) with .*|Wall time.*|Output:|</?[\w-]+>"
    r"|Chunk ID: .*|Original token count: \d+|Command: .*)?\s*"
)
_LINE, _SCANNED, _CLOSING_LINES = 240, 4000, 12


def judge_tests(command: str, output: str, exited_cleanly: bool) -> Verdict:
    """A run has passed only where something shows that: its output, or an exit code that is the runner's own."""
    lines = _lines(output)
    hides_exit_code = _HIDES_EXIT_CODE.search(command.strip())
    # Where the runner's own exit code is clean, "failed" further up is what some test logged.
    text = "\n".join(lines if hides_exit_code else lines[-_CLOSING_LINES:])
    if not exited_cleanly or TEST_FAILURE.search(text):
        return Verdict.FAILED
    passed, broken = _last(_PASSED, text), _last(_BROKEN, text)
    if broken > passed:
        return Verdict.FAILED if hides_exit_code and passed < 0 else Verdict.UNKNOWN
    if hides_exit_code and _is_partial(command, text):
        return Verdict.UNKNOWN
    if passed >= 0 or not (hides_exit_code or _NO_TESTS.search(text)):
        return Verdict.PASSED
    return Verdict.UNKNOWN


def _is_partial(command: str, text: str) -> bool:
    """Whether the run was cut short, or its output was filtered and lacks the runner's total."""
    return bool(_CUT_SHORT.search(text) or (_HIDES_FAILURES.search(command) and not _TOTAL.search(text)))


def _last(pattern: re.Pattern[str], text: str) -> int:
    return max((found.start() for found in pattern.finditer(text)), default=-1)


def shows_error(output: str) -> bool:
    return _BROKEN.search(output[-_SCANNED:]) is not None


def ending(output: str, limit: int) -> str:
    text = " ".join(" ".join(_lines(output[-_SCANNED:])).split())
    return sendable(text if len(text) <= limit else f"… {text[-limit:]}")


def telling_lines(output: str, verdict: Verdict, most: int = 14) -> str:
    """The failing assertions, else the errors, else the end. Of a run that passed, the lines that say so."""
    lines = _lines(output)
    if verdict is Verdict.PASSED:
        return sendable("\n".join(list(filter(_PASSED.search, lines[-40:]))[-2:]))
    if verdict is Verdict.UNKNOWN:
        return sendable("\n".join(lines[-3:]))
    telling = list(filter(_ASSERTION.search, lines)) or list(filter(_ERROR.search, lines))
    chosen = list(dict.fromkeys(telling)) or lines[-most:]
    if len(chosen) > most:
        chosen = [*chosen[: most - 2], "…", *chosen[-1:]] if most > 2 else chosen[:most]
    return sendable("\n".join(chosen))


def _lines(output: str) -> list[str]:
    lines = output.split("\n")
    if len(lines) > _SCANNED:
        lines = lines[: _SCANNED // 2] + lines[-_SCANNED // 2 :]
    lines = [without_colours(line[: 2 * _LINE]).rstrip()[:_LINE] for line in lines]
    return [line for line in lines if not _NOISE.fullmatch(line)]
