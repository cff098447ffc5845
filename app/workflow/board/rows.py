"""What the board knows of one session."""

from functools import lru_cache

from msgspec import Struct

from ctxvet.session.context import Call, History
from ctxvet.store.mailbox import Hold
from ctxvet.store.prices import cost_of
from ctxvet.workflow.index.gather import Analysis
from ctxvet.workflow.index.growth import is_long, resumed_history
from ctxvet.workflow.sessions.open_session import OpenSession

from .listing import SessionSummary

_POINTS = 8


class HistorySummary(Struct, frozen=True):
    """A session's calls, summed up."""

    calls: int
    compactions: int
    sizes: tuple[int, ...]  # the input of calls at even steps from the first to the last
    cost: float | None  # subagents included; None where no call has a price


class BoardRow(Struct, frozen=True):
    """One session. The last three fields are known only of one that is followed."""

    summary: SessionSummary
    history: HistorySummary | None = None  # None until the whole session has been read
    calls_left: int | None = None
    hold: Hold | None = None
    lines_passed: int = 0

    @property
    def cost(self) -> float:
        return (self.history and self.history.cost) or 0


def summarise(history: History) -> HistorySummary:
    calls = history.calls
    points = min(len(calls), _POINTS)
    sizes = tuple(calls[(len(calls) - 1) * point // max(points - 1, 1)].input for point in range(points))
    costs = [cost for cost in map(_dollars, history.every_call) if cost is not None]
    return HistorySummary(len(calls), len(history.compactions), sizes, sum(costs) if costs else None)


@lru_cache(maxsize=2**16)  # a live session is priced again after each call
def _dollars(call: Call) -> float | None:
    cost = cost_of(call)
    return cost.total if cost else None


def _read_summary(opened: OpenSession) -> HistorySummary:
    if is_long(opened):
        opened.glance()
    return summarise(resumed_history(opened))


HISTORY_SUMMARY = Analysis("history summary", HistorySummary, _read_summary)
