"""The title bar, the gauge and the row of views."""

import time
from collections.abc import Callable

from textual import events
from textual.message import Message

from ctxvet.ledger.entries import by_layer
from ctxvet.screens.inspector.state import State
from ctxvet.session.context import moment
from ctxvet.text import one_line, plural
from ctxvet.views import overview
from ctxvet.views.inspector.outline import View
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.lines import Line, joined, spread, width_of

_LIVE_SECONDS = 120
_WIDTH_FOR_NAME = 70
_VIEW_KEYS = {
    View.SOURCES: "inspector.sources",
    View.CONVERSATION: "inspector.conversation",
    View.COST: "inspector.cost",
    View.COMPACTIONS: "inspector.compactions",
    View.SEARCH: "inspector.search",
}


class TitleBar(Canvas):
    """Which session this is, how it fares, and which call is shown."""

    def __init__(self) -> None:
        super().__init__(classes="title")
        self._shown: tuple[Line, Line] = ([], [])

    def present(self, state: State) -> None:
        identity, status = overview.identity(state.live), joined([*_warnings(state), _pulse(state), *_position(state)])
        if (identity, status) == self._shown:
            return
        self._shown = (identity, status)

        def draw(width: int, height: int) -> list[Line]:
            name = [("ctxvet  ", "bold accent")] if width >= _WIDTH_FOR_NAME else []
            has_room = width_of([*name, *identity, *status]) + 2 <= width
            return [spread([*name, *(identity if has_room else identity[:1])], [("  ", ""), *status], width)]

        self.show(draw)


def _warnings(state: State) -> list[Line]:
    around, problems = state.surroundings, state.live.session.problems
    warnings = [
        (one_line(around.trouble, 40), "bold danger"),
        (f"! {plural(len(problems), 'problem')}" if problems else "", "warn"),
        ("compaction held" if around.hold else "", "bold warn"),
        ("new session" if around.successor else "", "bold accent"),
    ]
    return [[warning] for warning in warnings if warning[0]]


def _pulse(state: State) -> Line:
    items = state.live.session.items
    if state.surroundings.gated:
        return [("● gated", "ok")]
    is_recent = items and time.time() - max(moment(items[-1].time), state.grew_at) < _LIVE_SECONDS
    return [("● live", "ok")] if is_recent and not state.surroundings.trouble else []


def _position(state: State) -> list[Line]:
    if "index" in state.failures and not state.surroundings.trouble:
        return [[(f"indexing failed: {one_line(state.failures['index'], 30)}", "bold danger")]]
    if not state.history:
        return [] if state.failures else [[(f"indexing {state.indexed:.0%}", "muted")]]
    count = len(state.history.calls)
    if state.call:
        return [[(f" call {state.call:,} of {count:,} ", "bold reverse warn")]]
    spent = state.cost.total.cost if state.cost else 0
    return [[(plural(count, "call"), "muted")], [(overview.dollars(spent), "muted")] if spent else []]


class Gauge(Canvas):
    """The size of the next request against the window, or that of the preview. Given the rows, also a legend."""

    def __init__(self) -> None:
        super().__init__(classes="gauge")
        self._shown: tuple[object, object] = (None, None)

    def present(self, state: State) -> None:
        if state.snapshot is not self._shown[0] or state.preview is not self._shown[1]:
            self._shown = (state.snapshot, state.preview)
            self.show(lambda width, height: _gauge_lines(state, width))


def _gauge_lines(state: State, width: int) -> list[Line]:
    snapshot, preview = state.snapshot, state.preview
    layers = by_layer(preview.result.entries) if preview else snapshot.ledger.layers
    headline = _preview_headline(state, width) if preview else overview.headline(snapshot, width)
    gauge = overview.gauge(layers, snapshot.thresholds, width, preview.result.freed if preview else 0)
    return [headline, *gauge, *overview.legend(layers, width)]


def _preview_headline(state: State, width: int) -> Line:
    from ctxvet.views.savings import size_change

    assert state.preview
    line = [
        (" PREVIEW ", "bold reverse ok"),
        (" ", ""),
        *size_change(state.preview.result, state.snapshot.ledger.measured),
    ]
    notes = ("nothing changes until you approve", "only if you approve")
    note = next((note for note in notes if width_of(line) + len(note) + 2 <= width), "")
    return spread(line, [(note, "muted")], width)


class ViewTabs(Canvas):
    """The views, each with its key. Textual's Tabs would add ten widgets to the first frame, and take two rows."""

    class Chosen(Message):
        """A click on a view's name."""

        def __init__(self, view: View) -> None:
            super().__init__()
            self.view = view

    def __init__(self, key_of: Callable[[str], str]) -> None:
        super().__init__(id="views")
        self._key_of = key_of
        self._shown: tuple[object, ...] = ()
        self._edges: list[tuple[int, View]] = []

    def present(self, state: State) -> None:
        views = [view for view in View if view is not View.SEARCH or state.query]
        if self._shown != (shown := (state.view, views)):
            self._shown = shown
            self.show(lambda width, height: [self._line(views, state.view, width)])

    def _line(self, views: list[View], current: View, width: int) -> Line:
        """With little room the gaps go, and then the ends of the names."""
        for gap, letters in ((" ", 20), ("", 20), ("", 8), ("", 4), ("", 0)):
            tabs = [self._tab(view, view is current, gap, letters) for view in views]
            if sum(map(width_of, tabs)) <= width:
                break
        line: Line = []
        self._edges = []
        for view, tab in zip(views, tabs, strict=True):
            line += tab
            self._edges.append((width_of(line), view))
        return line

    def _tab(self, view: View, is_current: bool, gap: str, letters: int) -> Line:
        key = f"{self._key_of(_VIEW_KEYS[view])} " if view in _VIEW_KEYS else ""
        name = view.title()
        if len(name) > letters and key and not is_current:
            name = name[: letters - 1] + "…" if letters else ""
        if is_current:
            return [(f"{gap}{key}{name}{gap}", "bold ink on_accent"), (" ", "")]
        return [(f"{gap}{key}", "bold accent"), (f"{name}{gap} ", "muted")]

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (view := next((view for edge, view in self._edges if offset.x < edge), None)):
            self.post_message(self.Chosen(view))
