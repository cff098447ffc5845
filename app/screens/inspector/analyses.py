"""The passes over a session that run in the background, and when each is due."""

import math
import time
from collections.abc import Callable
from operator import is_

from textual.timer import Timer

from ctxvet.compaction.strategies.registry import OFFERED
from ctxvet.compaction.strategies.strategy import Strategy
from ctxvet.ledger.sources import SourceTotal, across_layers, by_source
from ctxvet.screens.base import Page
from ctxvet.views.inspector.outline import Listing, View
from ctxvet.workflow.compact.propose import estimates
from ctxvet.workflow.explain.cost import CostMeter, SessionCost, miss_costs
from ctxvet.workflow.explain.findings import Verdict
from ctxvet.workflow.explain.verdict import verdict_of
from ctxvet.workflow.sessions.open_session import OpenSession

from .state import IndexedCalls, InspectorState, Store

_LEAST_REST = 0.25
_PAINT_SECONDS = 0.025  # What has just arrived is painted before a pass competes with it.
_REST_FACTOR = 80  # However large the session, a pass takes an eightieth of the time.
_PROGRESS_STEP = 0.05
# Pricing reads every context that the session has had. Past this many calls, it waits to be asked for.
_MOST_CALLS_PRICED_UNASKED = 5000
# After a compaction or a rewind the old figures are not merely late: they promise more than the context holds.
_SHRUNK_SHARE = 0.9


class _AbandonedError(Exception):
    """Ends a pass whose result nobody wants any more."""


class _Pass:
    """Fills one field of the state. It rests between runs, so that it never crowds out the screen."""

    def __init__(self, page: Page, store: Store, field: str, job: Callable[[], object], setup: float = 0) -> None:
        """`setup` is how many seconds of the first run may go to work that later ones do not repeat."""
        self._page, self._store, self._field, self._job, self._setup = page, store, field, job, setup
        self._inputs: tuple[object, ...] = (self,)
        self._not_before = 0.0
        self._timer: Timer | None = None
        self._is_running = self._is_stale = self._is_urgent = False

    @property
    def is_busy(self) -> bool:
        return self._is_running or self._is_stale

    def update(self, *inputs: object, urgent: bool) -> None:
        """Runs again if the inputs are other objects than last time. An urgent run skips the rest."""
        if not all(map(is_, inputs, self._inputs)):
            self._inputs, self._is_stale = inputs, True
        self._is_urgent |= urgent and self._is_stale
        self._schedule()

    def _schedule(self) -> None:
        if self._is_running or not self._is_stale:
            return
        rest = self._not_before - time.monotonic()
        if self._is_urgent:
            self._start()
        elif not self._timer:
            self._timer = self._page.set_timer(max(rest, _PAINT_SECONDS), self._start)

    def _start(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = None
        if self._is_stale and not self._is_running:
            self._is_running, self._is_stale, self._is_urgent = True, False, False
            self._page.background(self._field, self._run, self._deliver, lambda why: self._deliver(None, why))

    def _run(self) -> object:
        started = time.thread_time()
        try:
            return self._job()
        except _AbandonedError:
            return None
        finally:
            spent, self._setup = time.thread_time() - started - self._setup, 0
            self._not_before = time.monotonic() + max(_LEAST_REST, _REST_FACTOR * spent)

    def _deliver(self, found: object, failure: str = "") -> None:
        self._is_running = False
        state = self._store.state
        others = {field: why for field, why in state.failures.items() if field != self._field}
        if failure and failure not in state.failures.values() and not state.status.trouble:
            self._page.complain(failure)
        if failure:
            self._store.change(failures=others | {self._field: failure})
        elif found is not None:
            self._store.change(**{self._field: found}, failures=others)
        self._schedule()


class Analyses:
    """Keeps up to date what the state's view needs."""

    def __init__(self, page: Page, opened: OpenSession, store: Store) -> None:
        self._page, self._opened, self._store = page, opened, store
        self._meter = CostMeter(opened)
        self._reported = 0.0
        self.is_stopped = False
        self._passes = {
            "index": _Pass(page, store, "index", self._index, setup=math.inf),
            "frees": _Pass(page, store, "frees", self._frees, setup=1.5),
            "cost": _Pass(page, store, "cost", self._cost, setup=math.inf),
            "verdict": _Pass(page, store, "verdict", self._verdict),
            "sources": _Pass(page, store, "sources", self._sources),
            "search": _Pass(page, store, "search", self._search),
            "compactions": _Pass(page, store, "compactions", self._compactions),
        }

    @property
    def is_busy(self) -> bool:
        return any(each.is_busy for each in self._passes.values())

    def catch_up(self, earlier: InspectorState, state: InspectorState) -> None:
        if not state.is_read:
            return
        passes, live, trouble = self._passes, state.live, state.status.trouble
        has_shrunk = live.ledger.total < _SHRUNK_SHARE * earlier.live.ledger.total
        is_asked = state.view is not earlier.view or state.query != earlier.query or state.past is not earlier.past
        passes["index"].update(live, trouble, urgent=False)
        if state.index:
            passes["frees"].update(live, urgent=has_shrunk)
            is_quick = len(state.index.history.calls) <= _MOST_CALLS_PRICED_UNASKED
            if is_quick or state.cost or state.view is View.COST:
                passes["cost"].update(live, state.index, urgent=is_asked and state.view is View.COST)
            if state.cost or not is_quick:
                is_first = not state.verdict or (state.cost is not None and earlier.cost is None)
                passes["verdict"].update(live, state.cost, urgent=is_first or has_shrunk)
        if state.view is View.SOURCES:
            passes["sources"].update(state.snapshot, urgent=is_asked or has_shrunk)
        elif state.view is View.SEARCH:
            passes["search"].update(live, state.query, urgent=is_asked)
        elif state.view is View.COMPACTIONS:
            is_asked |= state.approvals != earlier.approvals
            passes["compactions"].update(live, state.approvals, urgent=is_asked)

    def _report_progress(self, share: float) -> None:
        if self.is_stopped:
            raise _AbandonedError
        if not self._store.state.index and share - self._reported >= _PROGRESS_STEP:
            self._reported = share
            self._page.call_later(self._store.change, indexed=share)

    def _index(self) -> IndexedCalls:
        history, known = self._opened.history(self._report_progress), self._store.state.index
        if known and known.history == history:
            return known  # The timeline need not be drawn again.
        return IndexedCalls(history, {miss.call: miss for miss in miss_costs(history)})

    def _frees(self) -> dict[Strategy, int]:
        live = self._store.state.live
        left = estimates(self._opened, live)
        return {strategy: max(live.ledger.total - left[strategy.key], 0) for strategy in OFFERED}

    def _cost(self) -> SessionCost:
        return self._meter.measure(self._report_progress)

    def _verdict(self) -> Verdict:
        return verdict_of(self._opened, self._store.state.cost)

    def _sources(self) -> list[SourceTotal]:
        return across_layers(by_source(self._store.state.snapshot.ledger))

    def _search(self) -> tuple[str, Listing]:
        from ctxvet.views.inspector.search import search_listing

        query = self._store.state.query

        def go_on(share: float) -> None:
            if self.is_stopped or query is not self._store.state.query:
                raise _AbandonedError

        return query, search_listing(self._opened, query, go_on)

    def _compactions(self) -> Listing:
        from ctxvet.views.inspector.compactions import compactions_listing

        return compactions_listing(self._opened, self._report_progress)
