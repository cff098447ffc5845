"""The picture above the list: the timeline, the cost of each call, or the map of sources."""

from typing import TYPE_CHECKING

from textual import events
from textual.message import Message

from ctxvet.screens.inspector.state import Index, State
from ctxvet.views import overview
from ctxvet.views.inspector.outline import Outline, Row, View
from ctxvet.widgets.canvas import Canvas, Draw
from ctxvet.widgets.chart import Plot, Series, span_at
from ctxvet.widgets.flame import Placed, draw_flame, lay_out
from ctxvet.widgets.lines import Line

from .memo import Memo

if TYPE_CHECKING:
    from ctxvet.workflow.explain.cost import SessionCost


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
        self._series = Memo(_series)
        self._subject: object = None  # the series or the outline that is drawn
        self._marked: object = None
        self._plot: Plot | None = None
        self._map: tuple[tuple[int, int], list[list[Placed]]] | None = None

    def present(self, state: State, outline: Outline, row: Row | None) -> None:
        """It marks the `row` under the list's cursor. The map is of the list's `outline`."""
        if state.view is View.SOURCES:
            key = row.key if row else ""
            self._replace(outline, key, lambda width, height: self._draw_map(outline, key, width, height))
        elif series := self._series(state.index, state.cost, state.view is View.COST):
            call = (row.call if row else 0) or state.call
            self._replace(series, call, lambda width, height: self._draw_series(series, call, width, height))
        else:
            self._replace(None, None, lambda width, height: [])

    def _replace(self, subject: object, marked: object, draw: Draw) -> None:
        if subject is not self._subject:
            self._map = self._plot = None
        elif marked == self._marked:
            return
        self._subject, self._marked = subject, marked
        self.show(draw)

    def _draw_series(self, series: Series, call: int | None, width: int, height: int) -> list[Line]:
        if not self._plot or self._plot.size != (width, height):
            self._plot = Plot(series, width, height)
        return self._plot.lines(call - 1 if call else None)

    def _draw_map(self, outline: Outline, chosen: str, width: int, height: int) -> list[Line]:
        from ctxvet.views.inspector.sources import blocks_of

        thickness = _thickness(height)
        if not self._map or self._map[0] != (width, height):
            blocks = list(blocks_of(outline.rows))
            levels = lay_out(blocks, sum(block.size for block in blocks), width, height // thickness)
            self._map = ((width, height), levels)
        return draw_flame(self._map[1], width, chosen, thickness)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        if isinstance(self._subject, Series):
            if span := span_at(offset.x, len(self._subject.values), self.size.width):
                self.post_message(self.CallClicked(span.start + 1))
        elif self._map:
            level = offset.y // _thickness(self.size.height)
            for blocks in self._map[1][level : level + 1]:
                for placed in blocks:
                    if offset.x in placed.columns:
                        self.post_message(self.BlockClicked(placed.path))


def _thickness(height: int) -> int:
    """The rows of one level of the map."""
    return 3 if height >= 9 else 2


def _series(index: Index | None, cost: "SessionCost | None", in_dollars: bool) -> Series | None:
    if in_dollars and cost and cost.total.cost:
        from ctxvet.views.inspector.cost import cost_series

        return cost_series(cost)
    return overview.stacked(index.timeline, cost.call_layers if cost else ()) if index else None
