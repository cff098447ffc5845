"""What an edit gains, and what it costs in prompt cache."""

from math import ceil

from msgspec import Struct

from ctxvet.ledger.cache import Prices, lifetime
from ctxvet.ledger.thresholds import calls_left
from ctxvet.session.context import Session, moment

from .apply import Result


class Savings(Struct, frozen=True):
    """Estimates, at list prices."""

    calls_gained: int | None
    rewritten: int  # tokens that the next call must write to the cache again
    cache_expired: bool  # in which case they would have been rewritten anyway
    rewrite_dollars: float | None
    payback_calls: int | None


def savings(result: Result, session: Session, prices: Prices | None, now: float) -> Savings:
    last = session.last_call
    rewritten = result.after - result.untouched if result.changed else 0
    then = moment(last.time) if last else 0
    expired = bool(last and then and now - then > lifetime(last))
    dollars = payback = None
    if prices:
        rates = prices.at(result.after)
        write = rates.long_cache_write if last and last.long_cache_write else rates.cache_write
        dollars = rewritten * (write - rates.cache_read) / 1e6
        saved_per_call = result.freed * rates.cache_read / 1e6
        payback = ceil(dollars / saved_per_call) if saved_per_call > 0 else None
    return Savings(calls_left(session.calls, result.freed), rewritten, expired, dollars, payback)
