"""The passes over a session that run in the background, and when each is due."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ctxvet.screens.base import Page
from ctxvet.views import overview
from ctxvet.views.inspector.outline import Outline, View
from ctxvet.workflow.sessions.open_session import OpenSession

from .recurring import Recurring
from .state import Hits, Index, Outlook, State, Store

if TYPE_CHECKING:
    from ctxvet.views.inspector.sources import Insights
    from ctxvet.workflow.explain.cost import CostMeter, SessionCost

_PROGRESS_STEP = 0.05
# Pricing reads every context that the session has had. Past this many calls, it waits to be asked for.
_MOST_CALLS_PRICED_UNASKED = 5000
# After a compaction or a rewind the old figures are not merely late: they promise more than the context holds.
_SHRUNK_SHARE = 0.9
_VIEWS_OF_COST = (View.COST, View.CONVERSATION)


class _AbandonedError(Exception):
    """Ends a pass whose result nobody wants any more."""


class Studies:
    """Each study fills the field of the state that has its name."""

    def __init__(self, page: Page, opened: OpenSession, store: Store) -> None:
        self._page, self._opened, self._store = page, opened, store
        self._meter: CostMeter | None = None
        self._reported = 0.0
        self._is_stopped = False
        self._passes = {
            "insights": self._recurring("insights", self._insights),
            "index": self._recurring("index", self._index, setup=math.inf),
            "outlook": self._recurring("outlook", self._outlook, setup=1.5),
            "cost": self._recurring("cost", self._cost, setup=math.inf),
            "hits": self._recurring("hits", self._hits),
            "compactions": self._recurring("compactions", self._compactions),
        }

    @property
    def is_busy(self) -> bool:
        return any(recurring.is_busy for recurring in self._passes.values())

    def start(self) -> None:
        """Once the live context has been read whole."""
        self._passes["insights"].request(awaited=True)
        self._passes["index"].request(awaited=True)

    def stop(self) -> None:
        self._is_stopped = True

    def catch_up(self, earlier: State, state: State) -> None:
        """Ask for what a change has made stale."""
        passes = self._passes
        has_grown, has_turned = state.live is not earlier.live, state.view is not earlier.view
        has_shrunk = state.live.ledger.total < _SHRUNK_SHARE * earlier.live.ledger.total
        if state.snapshot is not earlier.snapshot:
            passes["insights"].request(awaited=has_shrunk or state.past is not earlier.past)
        if has_grown:
            passes["index"].request()
        if state.index and (has_grown or state.index is not earlier.index):
            passes["outlook"].request(awaited=has_shrunk)
            if state.cost or state.view in _VIEWS_OF_COST or _is_quick_to_price(state.index):
                passes["cost"].request()
        if has_turned and state.view in _VIEWS_OF_COST and state.index and not self._is_priced(state):
            passes["cost"].request(awaited=True)
        is_asked = has_turned or state.query != earlier.query
        if state.view is View.SEARCH and (is_asked or has_grown):
            passes["hits"].request(awaited=is_asked)
        if state.view is View.COMPACTIONS and (has_turned or has_grown):
            passes["compactions"].request(awaited=has_turned)

    def _is_priced(self, state: State) -> bool:
        return state.cost is not None and state.cost.history == state.history

    def _recurring(self, name: str, job: Callable[[], object], setup: float = 0) -> Recurring[Any]:
        def unless_abandoned() -> object:
            try:
                return job()
            except _AbandonedError:
                return None

        return Recurring(
            self._page, name, unless_abandoned, partial(self._learn, name), partial(self._fail, name), setup
        )

    def _learn(self, name: str, found: object) -> None:
        state = self._store.state
        if found is not None:
            failures = {other: message for other, message in state.failures.items() if other != name}
            self._store.change(**{name: found}, failures=failures)

    def _fail(self, name: str, message: str) -> None:
        state = self._store.state
        if message not in state.failures.values() and not state.surroundings.trouble:
            self._page.complain(message)
        self._store.change(failures=state.failures | {name: message})

    def _insights(self) -> "Insights":
        from ctxvet.ledger.advice import advise
        from ctxvet.ledger.sources import across_layers, by_source
        from ctxvet.views.inspector.sources import Insights

        snapshot, by_agent = self._store.state.snapshot, self._opened.agent.remedy
        sources = by_source(snapshot.ledger)
        advice = advise(snapshot.ledger, snapshot.thresholds, self._opened.workspace.settings.micro, by_agent)
        return Insights(snapshot.ledger.total, sources, across_layers(sources), advice, by_agent)

    def _index(self) -> Index:
        from ctxvet.workflow.explain.cost import miss_costs

        history = self._opened.history(self._report_progress)
        state = self._store.state
        if state.index and (state.index.history, state.index.thresholds) == (history, state.live.thresholds):
            return state.index  # so that the timeline is not drawn again
        misses = {miss.call: miss for miss in miss_costs(history)}
        timeline = overview.timeline(history, (call - 1 for call in misses), state.live.thresholds, None)
        return Index(history, state.live.thresholds, misses, timeline)

    def _report_progress(self, share: float) -> None:
        if self._is_stopped:
            raise _AbandonedError
        if not self._store.state.index and share - self._reported >= _PROGRESS_STEP:
            self._reported = share
            self._page.call_later(self._store.change, indexed=share)

    def _outlook(self) -> Outlook:
        from ctxvet.store.prices import prices_for
        from ctxvet.workflow.compact.propose import estimates

        live = self._store.state.live
        freed = {key: live.ledger.total - after for key, after in estimates(self._opened, live).items()}
        return Outlook(freed, prices_for(live.session.model))

    def _cost(self) -> "SessionCost":
        from ctxvet.workflow.explain.cost import CostMeter

        self._meter = self._meter or CostMeter(self._opened)
        return self._meter.measure(self._report_progress)

    def _hits(self) -> Hits:
        from ctxvet.views.inspector.recall import search_outline
        from ctxvet.workflow.recall.record import SessionRecord

        query = self._store.state.query

        def go_on(share: float) -> None:
            if self._is_stopped or query != self._store.state.query:
                raise _AbandonedError

        return Hits(query, search_outline(SessionRecord(self._opened, go_on), query, go_on))

    def _compactions(self) -> Outline:
        from ctxvet.views.inspector.recall import compactions_outline
        from ctxvet.workflow.recall.record import SessionRecord

        return compactions_outline(SessionRecord(self._opened, self._report_progress))


def _is_quick_to_price(index: Index) -> bool:
    return len(index.history.calls) <= _MOST_CALLS_PRICED_UNASKED
