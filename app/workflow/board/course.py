"""How a session has grown, and what it has cost, in a few figures."""

from functools import lru_cache
from itertools import chain

from msgspec import Struct

from ctxvet.session.context import Call, History
from ctxvet.store.prices import cost_of
from ctxvet.workflow.index.gather import Study
from ctxvet.workflow.index.growth import is_long, resumed_history
from ctxvet.workflow.sessions.open_session import OpenSession

_POINTS = 24


class Course(Struct, frozen=True):
    """A session's calls, summed up."""

    calls: int
    compactions: int
    sizes: tuple[int, ...]  # the input of calls at even steps from the first to the last
    cost: float | None  # subagents included; None where no call has a list price


def course_of(history: History) -> Course:
    calls = history.calls
    points = min(len(calls), _POINTS)
    sizes = tuple(calls[(len(calls) - 1) * point // max(points - 1, 1)].input for point in range(points))
    every_call = chain(calls, *(subagent.calls for subagent in history.subagents))
    costs = [cost for cost in map(_dollars, every_call) if cost is not None]
    return Course(len(calls), len(history.compactions), sizes, sum(costs) if costs else None)


@lru_cache(maxsize=2**16)  # a live session is priced again after each call
def _dollars(call: Call) -> float | None:
    cost = cost_of(call)
    return cost.total if cost else None


def _read_course(opened: OpenSession) -> Course:
    if is_long(opened):
        opened.glance()
    return course_of(resumed_history(opened))


COURSE = Study("course", Course, _read_course)
