"""Key bindings. Each is declared once, and feeds the footer, the help, the palette and the config's keymap."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from textual import events
from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

from .canvas import Canvas
from .lines import Line, width_of

_BEFORE_ENTER = 3  # So many of the screen's own keys stand before it in the footer.
_ALWAYS_SHOWN = {"app.lesson": 1, "app.back": 2, "app.help": 3}

# Every binding of the modules imported so far, by id, in the order of declaration.
DECLARED: dict[str, Binding] = {}


def bind(id: str, keys: str, help: str, footer: str = "", *, action: str = "", priority: bool = False) -> Binding:
    """`id` is `scope.name`, and the action is `name` unless another is given.

    `help` is its line in the help and the palette. With a `footer` word it is also in the footer.
    """
    action = action or id.partition(".")[2]
    DECLARED[id] = Binding(keys, action, footer, tooltip=help, id=id, priority=priority)
    return DECLARED[id]


class ActiveBinding(NamedTuple):
    """A binding that applies now, with the widget that acts on it and its keys as they are shown."""

    id: str
    binding: Binding
    node: DOMNode
    keys: list[str]


def commands(screen: Screen[Any]) -> list[ActiveBinding]:
    """Returns the focused pane's first, then the screen's, then those of the whole app; each as they were declared."""
    found: dict[str, ActiveBinding] = {}
    for node, binding, enabled, _ in screen.active_bindings.values():
        if enabled and binding.id in DECLARED:
            command = found.setdefault(binding.id, ActiveBinding(binding.id, binding, node, []))
            command.keys.append(screen.app.get_key_display(binding))
    return sorted(found.values(), key=_rank)


def _rank(command: ActiveBinding) -> tuple[int, int, int]:
    group = {"app": 1, "list": 2}.get(command.id.partition(".")[0], 0)
    own = [binding.id for binding in command.node.BINDINGS if isinstance(binding, Binding)]
    return group, -len(command.node.ancestors), [*own, *DECLARED].index(command.id)


class _Hint(NamedTuple):
    """One or more keys and what they do. A click presses `key`."""

    shown: str
    word: str
    key: str
    stays: int = 0  # This is its place among those that are always shown, from 1.

    @property
    def line(self) -> Line:
        return [(f" {self.shown}", "bold accent"), (f" {self.word} ", "")]


class KeyBar(Canvas):
    """The footer: the bindings that have a footer word and apply now. Neighbours with the same word share it.

    Unlike Textual's, it is in the first frame, and keeps the way back and the help when not all keys fit.
    """

    def __init__(self, enter: str = "") -> None:
        """`enter` is the word for what that key does in the screen's list."""
        super().__init__()
        self._answers: Sequence[tuple[str, str]] | None = None
        self._words = {"list.choose": enter}
        self._offered: Sequence[str] | None = None
        self._edges: list[tuple[int, str]] = []

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.show(self._fitted))
        self.show(self._fitted)

    def rename(self, id: str, word: str) -> None:
        """Gives a binding another word, or none to leave it out."""
        if self._words.get(id) != word:
            self._words[id] = word
            self.show(self._fitted)

    def offer(self, ids: Sequence[str]) -> None:
        """Leaves out the screen's other keys."""
        if ids != self._offered:
            self._offered = ids
            self.show(self._fitted)

    def show_keys(self, *answers: tuple[str, str]) -> None:
        """Shows a dialog's answers, each a key and a word, in place of the bindings."""
        self._answers = answers
        self.show(self._fitted)

    def _hints(self) -> list[_Hint]:
        if self._answers is not None:
            return [_Hint(self.app.get_key_display(Binding(key, "")), word, key) for key, word in self._answers]
        worded = [(self._words.get(each.id, each.binding.description), each) for each in commands(self.screen)]
        if self._offered is not None:
            worded = [pair for pair in worded if pair[1].id in (*self._offered, *_ALWAYS_SHOWN)]
        hints = []
        for word, group in groupby((pair for pair in worded if pair[0]), key=lambda pair: pair[0]):
            sharing = [command for _, command in group]
            shown = " ".join(command.keys[0] for command in sharing)
            hints.append(_Hint(shown, word, sharing[-1].binding.key, _ALWAYS_SHOWN.get(sharing[0].id, 0)))
        hints.sort(key=lambda hint: hint.stays)
        if enter := next((hint for hint in hints[_BEFORE_ENTER:] if hint.key == "enter"), None):
            hints.remove(enter)
            hints.insert(_BEFORE_ENTER, enter)
        return hints

    def _fitted(self, width: int, height: int) -> list[Line]:
        hints = self._hints()
        spare = [hint for hint in hints[1:] if not hint.stays]
        while spare and sum(width_of(hint.line) for hint in hints) > width:
            hints.remove(spare.pop())
        line: Line = []
        self._edges = []
        for hint in hints:
            line += hint.line
            self._edges.append((width_of(line), hint.key))
        return [line]

    def on_click(self, event: events.Click) -> None:
        if key := next((key for edge, key in self._edges if event.x < edge), None):
            self.app.simulate_key(key)
