"""The board's list: running sessions, then the others, narrowed by what is typed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from textual import events
from textual.message import Message

from ctxvet.text import one_line
from ctxvet.views.board import ONE_LINE_FROM, board_line, heading_line, live_figures_line, live_title_line
from ctxvet.widgets.lines import Line
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.board.catalogue import Catalogued
from ctxvet.workflow.board.rows import BoardRow

_NOTHING_FOUND = "No sessions were found. Enter opens the demo."
SEARCH = "search"  # the key of the line that starts one; a session's is its path


class BoardState(Struct, frozen=True):
    """All that the board shows."""

    live: tuple[BoardRow, ...] = ()
    catalogued: Catalogued = Catalogued()
    typed: str = ""

    def matching(self, rows: Sequence[BoardRow]) -> Sequence[BoardRow]:
        words = self.typed.casefold().split()
        return [row for row in rows if all(word in _described(row) for word in words)] if words else rows


def _described(row: BoardRow) -> str:
    summary = row.summary
    return f"{summary.title} {summary.id} {summary.model} {summary.cwd} {summary.agent}".casefold()


class _Line(NamedTuple):
    """One line of the list. The cursor passes over those without a key."""

    draw: Callable[[int], Line]
    row: BoardRow | None = None
    key: str = ""


class SessionList(Rows):
    """Letters belong to the filter here, not to the list's own keys."""

    class Typed(Message):
        """A character, or none for a backspace."""

        def __init__(self, text: str | None) -> None:
            super().__init__()
            self.text = text

    def __init__(self) -> None:
        super().__init__(title="Sessions")
        self._state = BoardState()
        self._live: list[_Line] = []
        self._resting: list[_Line] = []
        self._resting_basis: object = None
        self._is_placed = False  # the person has moved the cursor, so it stays on its session
        self.session_count = 0

    @property
    def row(self) -> BoardRow | None:
        return self._line(self.index).row if self.count else None

    @property
    def key(self) -> str:
        return self._line(self.index).key if self.count else ""

    def present(self, state: BoardState) -> None:
        earlier, before, key = self._state, self._live, self.key
        self._state = state
        self._live = list(self._live_lines())
        self.empty = "Reading…" if state.catalogued.share_read is not None else _NOTHING_FOUND
        self._is_placed &= state.typed == earlier.typed
        basis = (state.catalogued.rows, state.typed, {row.summary.path for row in state.live})
        has_same_lines = [line.key for line in before] == [line.key for line in self._live]
        if self.count and has_same_lines and basis == self._resting_basis:
            for number, (old, new) in enumerate(zip(before, self._live, strict=True)):
                if old.row is not new.row:
                    self.refresh_line(number)
            return
        self._resting_basis, self._resting = basis, list(self._resting_lines())
        lines = [*self._live, *self._resting]
        self.session_count = sum(bool(line.row and line.key) for line in lines)
        index = next((number for number, line in enumerate(lines) if line.key == key), self.index)
        self.show(len(lines), lambda number, width: self._line(number).draw(width), index if self._is_placed else 0)

    def is_stop(self, index: int) -> bool:
        return index >= self.count or bool(self._line(index).key)

    def go_to(self, index: int, extend: bool = False) -> None:
        self._is_placed = True
        is_second_line = 0 <= index < self.count and self._line(index).row and not self._line(index).key
        super().go_to(index - 1 if is_second_line and abs(index - self.index) > 1 else index)

    def on_resize(self) -> None:
        self.present(self._state)

    def on_key(self, event: events.Key) -> None:
        if (event.is_printable or event.key == "backspace") and event.character != "?":
            event.stop()
            self.post_message(self.Typed(event.character if event.is_printable else None))

    def on_paste(self, event: events.Paste) -> None:
        self.post_message(self.Typed(one_line(event.text)))

    def _line(self, index: int) -> _Line:
        return self._live[index] if index < len(self._live) else self._resting[index - len(self._live)]

    def _live_lines(self) -> Iterator[_Line]:
        rows = self._state.matching(self._state.live)
        for title, is_held in (("Waiting for you", True), ("Running", False)):
            if group := [row for row in rows if bool(row.hold) == is_held]:
                yield _Line(partial(heading_line, title, len(group)))
            for row in group:
                if self.row_width >= ONE_LINE_FROM:
                    yield _Line(partial(board_line, row, is_live=True), row, row.summary.path)
                else:
                    yield _Line(partial(live_title_line, row), row, row.summary.path)
                    yield _Line(partial(live_figures_line, row), row)

    def _resting_lines(self) -> Iterator[_Line]:
        state = self._state
        live = {row.summary.path for row in state.live}
        rows = [row for row in state.matching(state.catalogued.rows) if row.summary.path not in live]
        for title, is_here in (("This project", True), ("Other projects", False)):
            if group := [row for row in rows if row.summary.this_project == is_here]:
                yield _Line(partial(heading_line, title, len(group)))
            yield from (_Line(partial(board_line, row, is_live=False), row, row.summary.path) for row in group)
        if state.typed.strip():
            offer: Line = [(f"  Search the text of all sessions for “{one_line(state.typed, 60)}” ›", "accent")]
            yield _Line(lambda width: offer, key=SEARCH)
