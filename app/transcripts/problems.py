"""Damage, which readers note by offset, as problems with line numbers."""

from collections.abc import Mapping

from ctxvet.session.context import Problem

from .lines import LineFile

_MOST_LISTED = 50


class ProblemList:
    """Counting lines reads the file from its start, so the numbers are kept until it is replaced."""

    def __init__(self, file: LineFile) -> None:
        self._file = file
        self._lines: dict[int, int] = {}

    def of(self, damage: Mapping[int, str]) -> tuple[Problem, ...]:
        offsets = sorted(damage)[:_MOST_LISTED]
        if list(self._lines) != offsets:
            self._lines = dict(zip(offsets, self._file.line_numbers(offsets), strict=True))
        more = [Problem(f"{rest:,} more damaged lines")] if (rest := len(damage) - len(offsets)) else []
        return (*(Problem(damage[offset], line) for offset, line in self._lines.items()), *more)
