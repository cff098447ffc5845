"""The timeline: the size of each call or, in the view of cost, its price."""

from ctxvet.ledger.thresholds import Thresholds
from ctxvet.screens.inspector.state import IndexedCalls, InspectorState
from ctxvet.views import overview
from ctxvet.views.inspector.cost import cost_series
from ctxvet.views.inspector.outline import View
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.chart import Plot, Series, span_at
from ctxvet.widgets.lines import Line
from ctxvet.workflow.explain.cost import SessionCost

from .lists import LastResult


class TimelinePane(Canvas):
    """Lays the series out once for each size, so that moving its cursor costs little."""

    def __init__(self) -> None:
        super().__init__(id="chart", classes="timeline")
        self._series_of = LastResult(_series)
        self._series: Series | None = None
        self._plot: Plot | None = None
        self._thresholds: Thresholds | None = None
        self._call: int | None = None

    def present(self, state: InspectorState, call: int | None) -> None:
        """Shows the state's series with a cursor on `call`."""
        if self._thresholds != state.live.thresholds:  # Each snapshot has a new object, mostly an equal one.
            self._thresholds = state.live.thresholds
        series = self._series_of(state.index, state.cost, self._thresholds, state.view is View.COST)
        if series is not self._series:
            self._plot = None
        elif call == self._call:
            return
        self._series, self._call = series, call
        self.show(self._draw_series)

    def call_at(self, column: int) -> int | None:
        span = span_at(column, len(self._series.values), self.size.width) if self._series else None
        return span.start + 1 if span else None

    def _draw_series(self, width: int, height: int) -> list[Line]:
        if self._series is None:
            return []
        if not self._plot or self._plot.size != (width, height):
            self._plot = Plot(self._series, width, height)
        return self._plot.lines(self._call - 1 if self._call else None)


def _series(
    index: IndexedCalls | None, cost: SessionCost | None, thresholds: Thresholds, in_dollars: bool
) -> Series | None:
    if in_dollars and cost and cost.total.cost:
        return cost_series(cost)
    if index is None:
        return None
    missed = (call - 1 for call in index.misses)
    return overview.timeline(index.history, missed, thresholds, None, cost.call_layers if cost else ())
