"""The picture above the list: the timeline, the cost of each call, or the map of sources."""

from textual import events
from textual.message import Message

from ctxvet.screens.inspector.state import State
from ctxvet.views import overview
from ctxvet.views.inspector.outline import Outline, View
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.chart import Series, draw_chart, span_at
from ctxvet.widgets.flame import Placed, draw_flame, lay_out
from ctxvet.widgets.lines import Line

_MAP_LEVELS = 4


class Chart(Canvas):
    """A click on a call or on a block of the map is posted."""

    class CallClicked(Message):
        """Counted from 1."""

        def __init__(self, number: int) -> None:
            super().__init__()
            self.number = number

    class BlockClicked(Message):
        """With the keys that lead to the block from the level that is shown."""

        def __init__(self, path: tuple[str, ...]) -> None:
            super().__init__()
            self.path = path

    def __init__(self) -> None:
        super().__init__(id="chart")
        self._shown: tuple[object, ...] = ()
        self._calls = 0
        self._map: tuple[Outline, int, int, list[list[Placed]]] | None = None
        self._blocks_by_row: list[list[Placed]] = []

    def present(self, state: State, outline: Outline, chosen: str) -> None:
        """The map shows the list's `outline`, and marks the row under its cursor."""
        if state.view is View.SOURCES:
            inputs: tuple[object, ...] = (id(outline), chosen)
        else:
            inputs = (id(state.index), id(state.cost), state.call, state.view is View.COST)
        if inputs == self._shown:
            return
        self._shown, self._calls, self._blocks_by_row = inputs, 0, []
        if state.view is View.SOURCES:
            self.show(lambda width, height: self._draw_map(outline, chosen, width, height))
        else:
            self.show(lambda width, height: self._draw_series(_series(state), width, height))

    def _draw_series(self, series: Series | None, width: int, height: int) -> list[Line]:
        self._calls = len(series.values) if series else 0
        return draw_chart(series, width, height) if series else []

    def _draw_map(self, outline: Outline, chosen: str, width: int, height: int) -> list[Line]:
        from ctxvet.views.inspector.sources import blocks_of

        if not self._map or self._map[0] is not outline or self._map[1:3] != (width, height):
            blocks = list(blocks_of(outline.rows))
            levels = lay_out(blocks, sum(block.size for block in blocks), width, min(height, _MAP_LEVELS))
            self._map = (outline, width, height, levels)
        thickness = max(height // _MAP_LEVELS, 1)
        self._blocks_by_row = [level for level in self._map[3] for _ in range(thickness)]
        return draw_flame(self._map[3], width, chosen, thickness)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        if span := span_at(offset.x, self._calls, self.size.width):
            self.post_message(self.CallClicked(span.start + 1))
        for placed in self._blocks_by_row[offset.y] if offset.y < len(self._blocks_by_row) else ():
            if offset.x in placed.columns:
                self.post_message(self.BlockClicked(placed.path))


def _series(state: State) -> Series | None:
    cursor = state.call - 1 if state.call else None
    if state.view is View.COST and state.cost and state.cost.total.cost:
        from ctxvet.views.inspector.cost import cost_series

        return cost_series(state.cost, cursor)
    if not state.index:
        return None
    return overview.stacked(state.index.timeline._replace(cursor=cursor), state.cost.call_layers if state.cost else ())
