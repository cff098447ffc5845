"""The board's list: running sessions, then the others, narrowed by what is typed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from textual import events
from textual.message import Message

from ctxvet.text import one_line
from ctxvet.views.board import board_line, heading_line
from ctxvet.widgets.lines import Line
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.board.catalogue import Catalogued
from ctxvet.workflow.board.rows import BoardRow

_NOTHING_FOUND = "No sessions were found. Enter opens the demo."
SEARCH = "search"  # the key of the line that starts one; a session's is its path
BY_ACTIVITY = "activity"
# By the heading of a column. The rows come in the order of their activity.
ORDERS: dict[str, Callable[[BoardRow], float]] = {
    BY_ACTIVITY: lambda row: 0,
    "cost": lambda row: row.cost,
    "context": lambda row: row.summary.context_tokens,
}


class BoardState(Struct, frozen=True):
    """All that the board shows."""

    live: tuple[BoardRow, ...] = ()
    catalogued: Catalogued = Catalogued()
    typed: str = ""
    order: str = BY_ACTIVITY

    def listed(self, rows: Sequence[BoardRow]) -> list[BoardRow]:
        """Returns the rows that match what is typed, in the chosen order."""
        words = self.typed.casefold().split()
        matching = [row for row in rows if all(word in _described(row) for word in words)]
        return sorted(matching, key=ORDERS[self.order], reverse=True)


def _described(row: BoardRow) -> str:
    summary = row.summary
    return f"{summary.title} {summary.id} {summary.model} {summary.cwd} {summary.agent}".casefold()


class _ListLine(NamedTuple):
    """One line of the list. The cursor passes over those without a key."""

    draw: Callable[[int], Line]
    row: BoardRow | None = None
    key: str = ""


class SessionList(Rows):
    """Letters belong to the filter here, not to the list's own keys."""

    @dataclass
    class Typed(Message):
        """A character, or none for a backspace."""

        text: str | None

    def __init__(self) -> None:
        super().__init__()
        self._state = BoardState()
        self._lines: list[_ListLine] = []
        self._live_places: list[str] = []
        self._is_placed = False  # the person has moved the cursor, so it stays on its session

    @property
    def listed(self) -> list[BoardRow]:
        return [line.row for line in self._lines if line.row]

    @property
    def row(self) -> BoardRow | None:
        return self._lines[self.index].row if self.count else None

    @property
    def key(self) -> str:
        return self._lines[self.index].key if self.count else ""

    def present(self, state: BoardState) -> None:
        earlier, self._state = self._state, state
        live = list(self._live_lines())
        places, self._live_places = self._live_places, [line.key for line in live]
        # Most changes are one call of a running session, and the board is left open all day.
        if live and places == self._live_places and state == replace(earlier, live=state.live):
            for number, line in enumerate(live):
                if line.row is not self._lines[number].row:
                    self._lines[number] = line
                    self.refresh_line(number)
            return
        key = self.key
        self._is_placed &= (state.typed, state.order) == (earlier.typed, earlier.order)
        self.empty = "Reading…" if state.catalogued.share_read is not None else _NOTHING_FOUND
        lines = self._lines = [*live, *self._resting_lines()]
        index = next((number for number, line in enumerate(lines) if line.key == key), self.index)
        self.show(len(lines), lambda number, width: lines[number].draw(width), index if self._is_placed else 0)

    def is_stop(self, index: int) -> bool:
        return index >= self.count or bool(self._lines[index].key)

    def go_to(self, index: int, extend: bool = False) -> None:
        self._is_placed = True
        super().go_to(index)

    def on_key(self, event: events.Key) -> None:
        if (event.is_printable or event.key == "backspace") and event.character != "?":
            event.stop()
            self.post_message(self.Typed(event.character if event.is_printable else None))

    def on_paste(self, event: events.Paste) -> None:
        self.post_message(self.Typed(one_line(event.text)))

    def _live_lines(self) -> Iterator[_ListLine]:
        rows = self._state.listed(self._state.live)
        yield from _group("Waiting for you", [row for row in rows if row.hold], is_live=True)
        yield from _group("Running", [row for row in rows if not row.hold], is_live=True)

    def _resting_lines(self) -> Iterator[_ListLine]:
        state = self._state
        live = {row.summary.path for row in state.live}
        rows = state.listed([row for row in state.catalogued.rows if row.summary.path not in live])
        if state.order == BY_ACTIVITY:
            yield from _group("This project", [row for row in rows if row.summary.this_project])
            yield from _group("Other projects", [row for row in rows if not row.summary.this_project])
        else:
            yield from _group("All projects", rows)
        if state.typed.strip():
            offer: Line = [(f"  Search the text of all sessions for “{one_line(state.typed, 60)}” ›", "accent")]
            yield _ListLine(lambda width: offer, key=SEARCH)


def _group(title: str, rows: Sequence[BoardRow], is_live: bool = False) -> Iterator[_ListLine]:
    if rows:
        yield _ListLine(partial(heading_line, title, len(rows)))
    for row in rows:
        yield _ListLine(partial(board_line, row, is_live=is_live), row, row.summary.path)
