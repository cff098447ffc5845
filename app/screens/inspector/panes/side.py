"""The pane beside the messages or, in a narrow terminal, above them."""

from ctxvet.screens.inspector.state import State
from ctxvet.views.inspector import sidebar
from ctxvet.views.inspector.outline import Row, section
from ctxvet.widgets.lines import Line

from .lists import OutlineList

_FEWEST_LAYERS, _FEWEST_SOURCES, _MOST_SOURCES = 4, 2, 6
_ROWS_FOR_EACH_ADVICE, _MOST_ADVICE = 8, 3


class SidePane(OutlineList):
    """What matters most comes first, so that a small terminal shows it without scrolling."""

    def __init__(self) -> None:
        super().__init__("side")
        self.keeps_cursor = False
        self._state: State | None = None
        self._lines: list[Line] = []

    def present(self, state: State) -> None:
        self._state = state
        if not self.size:
            return
        is_above = not self.styles.dock or self.styles.dock == "none"
        width, height = self.row_width, self.size.height
        if state.preview:
            rows = sidebar.preview_rows(state.preview, state.outlook.prices, width)
            rows += [] if is_above else section("Layers now", sidebar.layer_rows(state.snapshot.ledger))
        else:
            rows = _at_a_glance(state, width, height) if is_above else _overview(state, width, height)
        self.set_title("Micro-compact" if state.preview else "Largest sources" if is_above else "Layers")
        lines = [row.draw(width) for row in rows]
        if lines == self._lines:  # as after most appends, which need not wait for this pane
            self.rows = rows
            return
        self._lines = lines
        self.show_rows(rows, None if self.has_focus else 0)
        if not self.has_focus:
            self.scroll_target_y = self.scroll_y = 0

    def on_resize(self) -> None:
        if self._state:
            self.present(self._state)


def _overview(state: State, width: int, height: int) -> list[Row]:
    snapshot, insights = state.snapshot, state.insights
    layers, call = sidebar.layer_rows(snapshot.ledger), _call_rows(state, width)
    if insights is None:
        return layers
    shown = min(max(height // _ROWS_FOR_EACH_ADVICE, 1), _MOST_ADVICE)
    advice = sidebar.advice_rows(insights.advice[:shown], width) + sidebar.more_advice_rows(insights.advice[shown:])
    advice = section("Advice", advice)
    freeing = [] if snapshot.call or not snapshot.entries else sidebar.freeing_rows(state.outlook.would_free)
    count = max(height - len(advice) - len(freeing), _FEWEST_LAYERS)
    return [
        *layers[:count],
        *(call if snapshot.call else []),
        *advice,
        *freeing,
        *section("Largest sources", sidebar.source_rows(insights, snapshot.session.cwd, _MOST_SOURCES)),
        *section("Smaller layers", layers[count:]),
        *([] if snapshot.call else call),
        *sidebar.window_rows(snapshot.thresholds, width),
    ]


def _at_a_glance(state: State, width: int, height: int) -> list[Row]:
    """The gauge has the legend here."""
    if state.insights is None:
        return []
    cost = [sidebar.cost_row(state.cost)] if state.cost and state.cost.total.cost else []
    advice = sidebar.advice_rows(state.insights.advice[:1], width)
    count = max(height - len(cost) - len(advice), _FEWEST_SOURCES)
    return [*sidebar.source_rows(state.insights, state.snapshot.session.cwd, count), *cost, *advice]


def _call_rows(state: State, width: int) -> list[Row]:
    if not state.index:
        return []
    calls = state.index.history.calls
    number = state.snapshot.call or len(calls)
    if not 0 < number <= len(calls):
        return []
    return sidebar.call_rows(number, calls[number - 1], state.index.misses.get(number), state.cost, width)
