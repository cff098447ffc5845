"""Picks the telling lines out of a command's output."""

import re

from ctxvet.text import printable

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ASSERTION = re.compile(
    r"^\s*(?:E {2,}|>\s+assert|FAILED\b|FAIL\b|--- FAIL|\(fail\)|panic:|[✗✕×●] )"
    r"|AssertionError|_test\.go:\d+:"
    r"|\b(?:[Ee]xpected|[Rr]eceived|[Aa]ctual|want|left|right)\s*[:=]|\b[1-9]\d* (?:failed|failing)\b"
)
_ERROR = re.compile(r"(?i)\b(?:\w*error|fatal|exception|denied|not found|no such|cannot|undefined|failed)\b")
_VERDICT = re.compile(r"\b\d+ (?:pass|tests?\b|examples)|^(?:ok|OK|PASS)\b|SUCCE|test result")
_NOISE = re.compile(
    r"\s*(?:Exit code:? \d+|Process (?:exited|running) with .*|Wall time.*|Output:|</?[\w-]+>"
    r"|Chunk ID: .*|Original token count: \d+|Command: .*)?\s*"
)
_LINE, _SCANNED = 240, 4000


def failure_lines(output: str, failed: bool, most: int = 14) -> str:
    """The failing assertions, else the errors, else the end. Of a run that passed, its verdict."""
    lines = output.split("\n")
    lines = lines if len(lines) <= _SCANNED else lines[: _SCANNED // 2] + lines[-_SCANNED // 2 :]
    lines = [_COLOUR.sub("", line[: 2 * _LINE]).rstrip()[:_LINE] for line in lines]
    lines = [line for line in lines if not _NOISE.fullmatch(line)]
    if not failed:
        return printable("\n".join(list(filter(_VERDICT.search, lines[-40:]))[-2:]))
    telling = list(filter(_ASSERTION.search, lines)) or list(filter(_ERROR.search, lines))
    chosen = list(dict.fromkeys(telling)) or lines[-most:]
    if len(chosen) > most:
        chosen = [*chosen[: most - 2], "…", *chosen[-1:]]
    return printable("\n".join(chosen))
