"""Moving along a session's history, and the passes over it that run in the background."""

import math
from abc import abstractmethod
from typing import ClassVar

from textual.binding import Binding, BindingType

from ctxvet.errors import CtxvetError
from ctxvet.ledger.advice import advise
from ctxvet.ledger.cache import Miss, Prices
from ctxvet.ledger.entries import result_breakdown
from ctxvet.session.context import History
from ctxvet.store.prices import prices_for
from ctxvet.text import plural, short
from ctxvet.views import overview
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.chart import draw_chart, span_at
from ctxvet.widgets.lines import Line, wrap
from ctxvet.workflow.explain.usage import costs_of, misses_in
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

from .recurring import Recurring
from .sidebar import Insights, SideRow, heading, pairs
from .workbench import Workbench


class Timeline(Workbench):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left_square_bracket,left", "step(-1)", "The call before", priority=True),
        Binding("right_square_bracket,right", "step(1)", "The call after", priority=True),
        Binding("left_curly_bracket", "step(-10)", "Ten calls back"),
        Binding("right_curly_bracket", "step(10)", "Ten calls on"),
        Binding("B", "biggest_jump", "Go to the biggest jump between calls"),
    ]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__(opened)
        self.live = self.snapshot
        self.call: int | None = None  # the past call that is shown instead of `live`
        self.history, self._costs = History(self.snapshot.session.calls), list[float | None]()
        self._misses: dict[int, Miss] = {}
        self._indexed: float | None = 0  # how far, until the history is complete
        self._insights = Recurring(self, "insights", self._find_insights, self._learn)
        self._history = Recurring(self, "history", self._find_history, self._index, setup=math.inf)
        self._outlook = Recurring(self, "outlook", self._find_outlook, self._look_out, setup=1.5)
        self._charted: tuple[object, ...] = ()

    @abstractmethod
    def title_lines(self, width: int, height: int) -> list[Line]:
        """The title bar, which holds `position`."""

    def follow(self) -> None:
        """`live` has changed."""
        if self.call is None:
            self._show(self.live)
        else:
            self.title_bar.show(self.title_lines)
        self._history.request()

    def _show(self, snapshot: Snapshot, select: str | None = None) -> None:
        following = (
            self.messages.index >= len(self.rows) - 1 and not self.listing.notes() and not self.has_class("reading")
        )
        self.snapshot = snapshot
        self.relist(select or (len(snapshot.entries) if following else None))
        self.draw()
        self.search_arrivals()
        self._insights.request()

    def _find_insights(self) -> Insights:
        ledger, lines = self.snapshot.ledger, self.snapshot.thresholds
        return Insights(result_breakdown(ledger.entries), advise(ledger, lines, self.opened.workspace.settings.micro))

    def _learn(self, insights: Insights) -> None:
        self.insights = insights
        self.draw_side()

    def _find_history(self) -> tuple[History, dict[int, Miss]]:
        def progress(share: float) -> None:
            if not self.post_message(self.Finished(lambda: self._progress(share))):
                raise CtxvetError("closed")  # ends a long pass when the screen has gone

        history = self.opened.history(progress)
        return history, misses_in(history)

    def _progress(self, share: float) -> None:
        if self._indexed is not None and share - self._indexed >= 0.05:
            self._indexed = share
            self.title_bar.show(self.title_lines)

    def _index(self, found: tuple[History, dict[int, Miss]]) -> None:
        (self.history, self._misses), self._indexed = found, None
        if self.call and self.call > len(self.history.calls):  # the file was cut short
            self.go_to_call(None)
        self.draw()
        self._outlook.request()

    def _find_outlook(self) -> tuple[dict[str, int], list[float | None], Prices | None]:
        from ctxvet.workflow.compact.outlook import would_free

        return (
            would_free(self.opened, self.live),
            costs_of(self.history),
            prices_for(self.live.session.model),
        )

    def _look_out(self, found: tuple[dict[str, int], list[float | None], Prices | None]) -> None:
        self.would_free, self._costs, self.prices = found
        self.draw_side()

    @property
    def is_settled(self) -> bool:
        """Everything that is worked out in the background is on the screen."""
        passes = (self._insights, self._history, self._outlook)
        return self._indexed is None and not any(recurring.busy for recurring in passes)

    def draw(self) -> None:
        super().draw()
        self.title_bar.show(self.title_lines)
        if self._charted != (charted := (id(self.history), self.snapshot.thresholds, self.call)):
            self._charted = charted
            self.timeline.show(self._timeline_lines)

    def position(self) -> Line:
        count = len(self.history.calls)
        if self._indexed is not None:
            return [(f"indexing {self._indexed:.0%}", "muted")]
        if self.call:
            return [(f" call {self.call:,} of {count:,} ", "bold reverse warn")]
        return [(plural(count, "call"), "muted")]

    def _timeline_lines(self, width: int, height: int) -> list[Line]:
        cursor = self.call - 1 if self.call else None
        return draw_chart(
            overview.timeline(self.history, self._misses, self.snapshot.thresholds, cursor), width, height
        )

    def side_rows(self, width: int, height: int) -> list[SideRow]:
        rows, calls = super().side_rows(width, height), self.history.calls
        index = (self.call or len(calls)) - 1
        if self._indexed is not None or not 0 <= index < len(calls):
            return rows
        call = calls[index]
        figures = [("cache read", f"{call.cache_read:,}"), ("cache write", f"{call.cache_write:,}")]
        figures += [
            ("uncached", f"{call.uncached:,}"),
            ("output", f"{call.output:,}{'' if call.final else '+'}"),
        ]
        if index < len(self._costs) and (cost := self._costs[index]) is not None:
            figures.append(("at list prices", f"${cost:.3f}"))
            figures.append(("all calls so far", f"${sum(filter(None, self._costs[: index + 1])):,.2f}"))
        about = [heading(f"Call {index + 1:,}", width), *pairs(figures, width)]
        if miss := self._misses.get(index):
            about[1:1] = map(SideRow, wrap([(f"× missed {short(miss.tokens)}: {miss.cause}", "warn")], width))
        lines = self.snapshot.thresholds
        window = [
            heading("Window", width),
            *pairs([(overview.state_name(name), f"{at:,}") for name, at in lines.by_name().items()], width),
            *map(SideRow, wrap([(f"From {lines.source}. {lines.note}", "muted")], width)),
        ]
        return about + rows + window if self.call and not self.preview else rows + about + window

    def go_to_call(self, number: int | None, to_largest: bool = False) -> None:
        if self._indexed is not None:
            self.tell("The history is still being indexed.")
            return
        self.call = number = number if number is None or number <= len(self.history.calls) else None
        self.title_bar.show(self.title_lines)
        self.timeline.show(self._timeline_lines)

        def show(snapshot: Snapshot) -> None:
            added = [entry for entry in snapshot.entries if entry.round == snapshot.entries[-1].round]
            self._show(snapshot, max(added, key=lambda entry: entry.tokens).item.id if to_largest and added else None)

        def gone(message: str) -> None:
            self.complain(message)
            self.call = None
            self._show(self.live)

        if number:
            self.background("call", lambda: self.opened.at(number), show, gone)
        else:
            self.workers.cancel_group(self, "call")
            show(self.live)

    def action_step(self, calls: int) -> None:
        self.go_to_call(max((self.call or len(self.history.calls) + 1) + calls, 1))

    def action_biggest_jump(self) -> None:
        calls = self.history.calls
        if len(calls) > 1:
            self.go_to_call(1 + max(range(1, len(calls)), key=lambda i: calls[i].input - calls[i - 1].input), True)

    def on_canvas_clicked(self, message: Canvas.Clicked) -> None:
        if message.canvas is self.timeline and (
            span := span_at(message.x, len(self.history.calls), self.timeline.size.width)
        ):
            self.go_to_call(span.start + 1)

    def step_back(self) -> bool:
        if super().step_back():
            return True
        if in_the_past := self.call is not None:
            self.go_to_call(None)
        return in_the_past
