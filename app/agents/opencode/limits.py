"""OpenCode's window, and where it compacts."""

import re
from contextlib import suppress
from pathlib import Path

from ctxvet.errors import CtxvetError
from ctxvet.ledger.models import api_window, version_of
from ctxvet.ledger.thresholds import (
    Thresholds,
    Window,
    assumed_window,
    first_window_that_fits,
    recorded_windows,
    thresholds_of,
)
from ctxvet.session.context import Session
from ctxvet.settings import WindowSettings
from ctxvet.transcripts.fields import Fields, at, count, parse, string, table

from .database import Database

_BUFFER_PERCENT = 15
_LEAST_BUFFER = 16_000
_LARGEST_OUTPUT, _LARGEST_RESERVE = 32_000, 20_000
_PERCENT = re.compile(r"(\d{1,2}(?:\.\d{1,9})?)%")


def read_catalogue(database: Database, cache: Path) -> Fields:
    """Returns the models that the client knows, by provider. OpenCode 1 keeps them in its `cache` folder."""
    query = "select cast(value as blob) from kv where key like 'models-dev:v2:catalog%' order by time_updated desc"
    with suppress(CtxvetError):
        for (stored,) in database.rows(query):
            if body := string(parse(stored), "body"):
                return table(parse(body))
    with suppress(OSError):
        return table(parse((cache / "models.json").read_bytes()))
    return {}


def configured_limit(config: Fields, model: str) -> Fields:
    provider, _, name = model.partition("/")
    older, newer = (table(config, key, provider, "models", name, "limit") for key in ("provider", "providers"))
    return older | newer


def listed_limit(catalogue: Fields, model: str) -> Fields:
    """A mode, such as `-fast`, has the limits of its model."""
    provider, _, name = model.partition("/")
    models = table(catalogue, provider, "models")
    return table(models, name, "limit") or table(models, name.rpartition("-")[0], "limit")


def thresholds(session: Session, settings: WindowSettings, config: Fields, listed: Fields) -> Thresholds:
    configured = configured_limit(config, session.requested_model)
    sizes = [size for key in ("context", "input") if (size := count(listed | configured, key))]
    known: list[Window] = [(min(sizes), f"OpenCode's {'config' if configured else 'list of models'}")] if sizes else []
    by_model = api_window(session.model)
    fallback = (by_model, "assumed: the model's own") if by_model else assumed_window(settings)
    window, source = first_window_that_fits(session, settings, [*known, *recorded_windows(session), fallback])
    if version_of(session.client_version) < (2,):
        trigger = window - _reserve(listed | configured, table(config, "compaction"))
    else:
        trigger = window - _buffer(window, table(config, "compaction"))
    automatic = at(config, "compaction", "auto") is not False
    return thresholds_of(window, source, settings, trigger=max(trigger, 1), blocking=window, automatic=automatic)


def _reserve(limit: Fields, compaction: Fields) -> int:
    """OpenCode 1 leaves room for a whole reply, unless the model has a limit of its own for input."""
    output = min(count(limit, "output") or _LARGEST_OUTPUT, _LARGEST_OUTPUT)
    if not count(limit, "input"):
        return output
    return count(compaction, "reserved") if "reserved" in compaction else min(output, _LARGEST_RESERVE)


def _buffer(window: int, compaction: Fields) -> int:
    for key in ("buffer", "reserved"):  # the second is its name in OpenCode 1
        share = _PERCENT.fullmatch(string(compaction, key))
        size = round(window * float(share[1]) / 100) if share else count(compaction, key)
        if (size or compaction.get(key) == 0) and size < window:
            return size
    return max(window * _BUFFER_PERCENT // 100, _LEAST_BUFFER if window >= 2 * _LEAST_BUFFER else 0)
