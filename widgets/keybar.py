"""The footer: the keys that matter now, as many as fit."""

from collections.abc import Sequence

from textual import events

from .canvas import Canvas
from .lines import Line, width_of

_KEY_NAMES = {
    "↑↓": "down",
    "esc": "escape",
    "?": "question_mark",
    "/": "slash",
    "^d": "ctrl+d",
    "+": "plus",
    "]": "right_square_bracket",
}


class KeyBar(Canvas):
    def __init__(self) -> None:
        super().__init__()
        self._keys: Sequence[tuple[str, str]] = ()
        self._edges: list[tuple[int, str]] = []

    def show_keys(self, *keys: tuple[str, str]) -> None:
        """Each is a key and what it does, the most useful first. The last always shows."""
        if keys != self._keys:
            self._keys = keys
            self.show(self._fitted)

    @property
    def keys(self) -> list[str]:
        return [name for key, _ in self._keys for name in key.split()]

    def _fitted(self, width: int, height: int) -> list[Line]:
        parts = [(key, [(f" {key}", "bold accent"), (f" {what} ", "")]) for key, what in self._keys]
        while len(parts) > 1 and sum(width_of(part) for _, part in parts) > width:
            del parts[-2]
        line: Line = []
        self._edges = []
        for key, part in parts:
            line += part
            self._edges.append((width_of(line), key.split()[-1]))
        return [line]

    def on_click(self, event: events.Click) -> None:
        if key := next((key for edge, key in self._edges if event.x < edge), None):
            self.app.simulate_key(_KEY_NAMES.get(key, key))
