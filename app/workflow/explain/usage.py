"""A history with its cache misses and costs."""

from msgspec import Struct

from ctxvet.ledger.cache import Miss, misses
from ctxvet.session.context import History
from ctxvet.store.prices import prices_for


class Usage(Struct, frozen=True):
    history: History
    misses: dict[int, Miss]
    costs: list[float | None]  # at list prices; None for a model that has none

    @property
    def cost(self) -> float:
        return sum(filter(None, self.costs))


def usage_of(history: History) -> Usage:
    return Usage(history, misses_in(history), costs_of(history))


def misses_in(history: History) -> dict[int, Miss]:
    return misses(history.calls, {before for before, _ in history.compactions})


def costs_of(history: History) -> list[float | None]:
    return [prices.cost(call) if (prices := prices_for(call.model)) else None for call in history.calls]
