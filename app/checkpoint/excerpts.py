"""Fills the room in a checkpoint with the lines of the history that the agent is most likely to need."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import groupby

from ctxvet.secrets import mask_secrets

from . import document as doc
from . import openings, weights
from .needs import DEFINES, History, Line, names_in
from .scoring import chance
from .showings import Origin, Showing

_ABOUT = f"{openings.ABOUT_EXCERPTS}, as they were last seen. … marks a gap. Read a file before you rely on it."
_PASSAGE, _USUAL_LINE = 5, 55  # lines on each side; bytes
_LINE_WORTH = 0.8  # of a whole line that is needed, where a name is 1
_AT_HAND, _IN_USE, _LAST_EDITS, _LINES_OF_AN_EDIT = 0.2, 0.06, 3, 8
_HEADING_BYTES = 26  # around a source's name
_LEAST_WORTH = 1e-5  # for each byte; below it the room stays free
_LONGEST_GAP = 40  # bytes between two chosen lines that are kept, so that the code reads on


def excerpts(showings: Sequence[Showing], in_context: str, room: int) -> list[str]:
    """Entries of up to `room` bytes in all, with nothing that the text `in_context` holds already."""
    if room <= 0:
        return []
    history = History(showings)
    needs = {name: chance(features, weights.NAME) for name, features in history.name_features()}
    worth = _smoothed([(line, chance(features, weights.LINE)) for line, features in history.line_features(needs)])
    for line in _at_hand(history, needs, showings):
        worth[id(line)] = max(worth.get(id(line), 0), _AT_HAND)
    choice = _Choice(needs, worth, in_context)
    chosen = choice.best([line for line in history.lines.values() if line.showing.source], room)
    return [_ABOUT, *_entries(chosen, showings, history)] if chosen else []


def _at_hand(history: History, needs: dict[str, float], showings: Sequence[Showing]) -> Iterator[Line]:
    """The start of the last edits, and the definitions in their files of the names that are most in use."""
    edits = [id(showing) for showing in showings if showing.origin is Origin.WRITTEN][-_LAST_EDITS:]
    edited = {showing.path for showing in showings if id(showing) in edits}
    for line in history.lines.values():
        defined = (
            line.showing.path in edited
            and DEFINES.match(line.key)
            and any(needs[name] > _IN_USE for name in line.names)
        )
        if defined or (id(line.showing) in edits and line.index < _LINES_OF_AN_EDIT):
            yield line


def _smoothed(chances: list[tuple[Line, float]]) -> dict[int, float]:
    """A line is worth what its neighbours are, so that passages are chosen rather than scattered lines."""
    worth = {}
    for _, group in groupby(chances, key=lambda pair: id(pair[0].showing)):
        lines, values = zip(*group, strict=True)
        for number, line in enumerate(lines):
            around = values[max(number - _PASSAGE, 0) : number + _PASSAGE + 1]
            worth[id(line)] = sum(around) / len(around) * (len(line.text) / _USUAL_LINE) ** 0.5
    return worth


class _Choice:
    """Greedy coverage: a name counts once, however many lines hold it."""

    def __init__(self, needs: dict[str, float], worth: dict[int, float], in_context: str) -> None:
        present = names_in(in_context)
        self.needs = {name: need for name, need in needs.items() if name not in present}
        self.worth = worth
        self.present = {
            " ".join(line.rpartition("→")[2].lstrip(" 0123456789").split()) for line in in_context.split("\n")
        }
        self.sources: set[str] = set()

    def best(self, lines: list[Line], room: int) -> list[Line]:
        # A line can only lose value as others are chosen, so most need never be valued again.
        queue = [(-self._gain(line) / (len(line.text) + 3), number) for number, line in enumerate(lines)]
        heapq.heapify(queue)
        chosen = []
        while queue and -queue[0][0] > _LEAST_WORTH and room > 0:
            number = heapq.heappop(queue)[1]
            line = lines[number]
            cost = self._cost(line)
            value = self._gain(line) / (cost - self._heading(line) * 2 // 3)  # later lines share the heading
            if queue and value < -queue[0][0]:
                heapq.heappush(queue, (-value, number))
            elif cost <= room and value > _LEAST_WORTH:
                room -= cost
                chosen.append(line)
                self._cover(line)
        return chosen

    def _gain(self, line: Line) -> float:
        if line.key in self.present:
            return 0
        return sum(self.needs.get(name, 0) for name in line.names) + _LINE_WORTH * self.worth.get(id(line), 0)

    def _cost(self, line: Line) -> int:
        return len(line.text.encode(errors="replace")) + 3 + self._heading(line)

    def _heading(self, line: Line) -> int:
        return 0 if line.showing.source in self.sources else len(line.showing.source) + _HEADING_BYTES

    def _cover(self, line: Line) -> None:
        self.present.add(line.key)
        self.sources.add(line.showing.source)
        for name in line.names:
            self.needs.pop(name, None)


def _entries(chosen: list[Line], showings: Sequence[Showing], history: History) -> Iterator[str]:
    """Files come before output. Within a file, lines stand in its order where that is known."""
    order = {id(showing): number for number, showing in enumerate(showings)}

    def place(line: Line) -> tuple[bool, str, bool, int, int, int]:
        showing, number = line.showing, line.showing.numbers[line.index]
        return not showing.path, showing.source, not number, number, order[id(showing)], line.index

    for source, group in groupby(sorted(chosen, key=place), key=lambda line: line.showing.source):
        entry = f"{openings.EXCERPT}{source}:\n{doc.fenced('output', _joined(list(group), history))}"
        yield mask_secrets(entry).text


def _joined(lines: list[Line], history: History) -> str:
    """An ellipsis stands for what was left out, and names the next line's number before a longer run."""
    runs: list[list[str]] = []
    numbers = []
    for before, line in zip([None, *lines], lines, strict=False):
        gap = line.showing.lines[before.index + 1 : line.index] if before and before.showing is line.showing else None
        if gap is None or len("".join(gap)) + len(gap) > _LONGEST_GAP or not history.holds(line.showing.path, gap):
            runs.append([line.text])
            numbers.append(line.showing.numbers[line.index])
        else:
            runs[-1] += [*gap, line.text]
    marks = [f"… line {number}" if number and len(run) > 2 else "…" for number, run in zip(numbers, runs, strict=True)]
    return "\n".join(text for mark, run in zip(marks, runs, strict=True) for text in (mark, *run)).removeprefix("…\n")
