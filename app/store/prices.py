"""What a call costs: by the person's own prices, else the list prices in genai-prices, else what the client recorded.

The updater of that package is never started. Loading it takes a tenth of a second, so what it said of each
model is kept in a file that may be deleted.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.ledger.cache import USUAL_RATES, Cost, Prices, Rates
from ctxvet.session.context import Call
from ctxvet.settings import PriceSettings

from .config import load_settings
from .files import read_json, write_json
from .places import config_file, data_folder

_FIELDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_EARLIEST_DAY = "2000-01-01"
_VERSION = 2
# Surcharges that genai-prices lacks, as Claude Code's own cost has them.
_US_ONLY_FACTOR = 1.1
_UNLISTED_FAST_MODELS, _UNLISTED_FAST_FACTOR = ("claude-opus-4-6", "claude-opus-4-7"), 6

Schedule = list[tuple[str, Prices]]  # each from that day on; empty for a model without a list price


class _PriceCache(Struct):
    """The schedules that have been looked up, by model and speed."""

    version: int
    source: str  # which copy of genai-prices they came from
    schedules: dict[str, Schedule] = {}


def cost_of(call: Call) -> Cost | None:
    """Returns all that a call was billed, at the prices of its day, or None where a model in it has no price."""
    prices = prices_of(call)
    if prices is None:
        return None
    cost = prices.itemized(call)
    for step in call.other_steps:
        if (more := cost_of(step)) is None:
            return None
        cost += more
    return cost


def prices_of(call: Call) -> Prices | None:
    prices = prices_for(call.model, call.speed, call.time[:10], call.us_only)
    if prices or not call.recorded_cost:
        return prices
    # The total is the client's. Its split among input, cache and output follows the usual ratios.
    usual = Prices(((0, USUAL_RATES),))
    unit_cost = usual.cost(call)
    return usual.times(call.recorded_cost / unit_cost) if unit_cost else None


def forget_own() -> None:
    """Forgets the person's own prices, so that they are read from the config again."""
    _own_prices.cache_clear()
    prices_for.cache_clear()


@cache
def prices_for(model: str, speed: str = "", day: str = "", us_only: bool = False) -> Prices | None:
    """Returns None for a model without a price. `day` is an ISO date, by default today's."""
    if own := _own_prices().get(model):
        return own
    # Cloud providers wrap the id, as in global.anthropic.claude-fable-5-2-v1:0.
    name = re.sub(r"^.*(?=claude-)|\[1m\]$|-v\d+(?::\d+)?$|@.*$", "", model[:200])
    day = day if day >= _EARLIEST_DAY else datetime.now(UTC).date().isoformat()
    factor = _US_ONLY_FACTOR if us_only else 1
    if speed == "fast" and name.startswith(_UNLISTED_FAST_MODELS):
        speed, factor = "", factor * _UNLISTED_FAST_FACTOR
    return next((prices.times(factor) for start, prices in reversed(_schedule(name, speed)) if start <= day), None)


@cache
def _own_prices() -> dict[str, Prices | None]:
    return {model: _from_settings(own) for model, own in load_settings(config_file()).prices.items()}


def _from_settings(own: PriceSettings) -> Prices | None:
    if own.input is None or own.output is None:
        return None
    read = own.input if own.cache_read is None else own.cache_read
    write = own.input if own.cache_write is None else own.cache_write
    return Prices(((0, Rates(own.input, own.output, read, write, own.long_cache_write or write)),))


@cache
def _schedule(model: str, speed: str) -> Schedule:
    path, key = data_folder() / "prices.json", f"{model} {speed}".strip()
    kept = _PriceCache(_VERSION, package_stamp())
    with suppress(CtxvetError, OSError):
        found = read_json(path, _PriceCache)
        if found and (found.version, found.source) == (kept.version, kept.source):
            kept = found
    if key not in kept.schedules:
        kept.schedules[key] = _looked_up(model, speed)
        with suppress(OSError):
            write_json(path, kept)
    return kept.schedules[key]


def package_stamp() -> str:
    """Returns what tells this copy of genai-prices from any other."""
    package = find_spec("genai_prices")
    assert package and package.origin
    status = Path(package.origin).stat()
    return f"{status.st_ino}-{status.st_mtime_ns}"


def _looked_up(model: str, speed: str) -> Schedule:
    import genai_prices

    def listed(day: str) -> Any:
        return genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1),
            model,
            genai_request_timestamp=datetime.fromisoformat(f"{day}T12:00Z"),
            price_context={"speed": speed, "service_tier": speed} if speed else None,  # by provider
        )

    try:
        entry = listed(_EARLIEST_DAY).model
    except LookupError:
        return []
    variants = entry.price_variants or []
    conditional = [*entry.prices, *variants] if isinstance(entry.prices, list) else variants
    days = sorted({_EARLIEST_DAY, *map(_first_day, conditional)})
    # The data may begin long after a tier was first sold. Its earliest price is nearer the truth than the plain one.
    tier_days = [_first_day(variant) for variant in variants if speed in variant.when.values()]
    listed_from = min(tier_days, default=_EARLIEST_DAY)
    return [(day, _prices(listed(max(day, listed_from)).model_price)) for day in days]


def _first_day(price: Any) -> str:
    return str(getattr(price.constraint, "start_date", _EARLIEST_DAY))


def _prices(listed: Any) -> Prices:
    fields: list[Any] = [getattr(listed, field, None) for field in _FIELDS]
    # A provider with no price for cache reads or writes charges them as plain input.
    fields = [price if price is not None else fields[0] or 0 for price in fields]
    starts = sorted({0, *(tier.start for price in fields for tier in getattr(price, "tiers", ()))})
    tiers = tuple((start, Rates(*(_rate(price, start) for price in fields))) for start in starts)
    return Prices(tiers, _rate(getattr(listed, "web_searches_kcount", None) or 0, 0) / 1000)


def _rate(price: Any, start: int) -> float:
    tiers = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(tiers[-1] if tiers else getattr(price, "base", price))
