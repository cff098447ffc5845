"""List prices, from the data that ships inside genai-prices. Its updater is never started."""

import re
from functools import cache
from typing import Any

from ctxvet.ledger.cache import Prices, Rates

_FIELDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")


@cache
def prices_for(model: str) -> Prices | None:
    """None for a model without a list price. The first call takes a few tenths of a second."""
    import genai_prices

    # Cloud providers wrap the id, as in global.anthropic.claude-fable-5-2-v1:0.
    name = re.sub(r"^.*(?=claude-)|\[1m\]$|-v\d+(?::\d+)?$|@.*$", "", model)
    try:
        listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), name).model_price
    except LookupError:
        return None
    fields: list[Any] = [getattr(listed, field, None) for field in _FIELDS]
    # A provider with no price for cache reads or writes charges them as plain input.
    fields = [price if price is not None else fields[0] or 0 for price in fields]
    starts = sorted({0, *(tier.start for price in fields for tier in getattr(price, "tiers", ()))})
    return Prices(tuple((start, Rates(*(_rate(price, start) for price in fields))) for start in starts))


def _rate(price: Any, start: int) -> float:
    tiers = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(tiers[-1] if tiers else getattr(price, "base", price))
