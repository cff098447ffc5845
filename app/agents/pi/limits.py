"""pi's window for a model, and where it compacts."""

import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from ctxvet.ledger.models import api_window
from ctxvet.ledger.thresholds import (
    FROM_MODEL,
    Thresholds,
    Window,
    assumed_window,
    first_window_that_fits,
    recorded_windows,
    thresholds_of,
)
from ctxvet.session.context import Session
from ctxvet.settings import WindowSettings

from .config import count, read_object, read_settings, under

_RESERVE, _KEPT = 16_384, 20_000
_UNSTATED_WINDOW = 128_000  # of a model in models.json
_CATALOGUE = "node_modules/@earendil-works/pi-ai/dist/providers/data"


class Limits(Struct, frozen=True):
    """What pi's files say about one model."""

    window: Window | None
    automatic: bool
    reserve: int
    kept: int


def read_limits(home: Path, project: Path | None, qualified_model: str) -> Limits:
    """The model is given as `provider/id`."""
    compaction = read_settings(home, project).get("compaction")

    def setting(name: str, default: int) -> int:
        return count(under(compaction, "modelOverrides", qualified_model, name), under(compaction, name), default) or 0

    provider, _, model = qualified_model.partition("/")
    window = next(((size, source) for size, source in _windows(home, provider, model) if size), None)
    automatic = under(compaction, "enabled") is not False
    return Limits(window, automatic, setting("reserveTokens", _RESERVE), setting("keepRecentTokens", _KEPT))


def thresholds(session: Session, settings: WindowSettings, limits: Limits) -> Thresholds:
    by_model = api_window(session.model)
    guess = (by_model, FROM_MODEL) if by_model else assumed_window(settings)
    known = [limits.window] if limits.window else []
    window, source = first_window_that_fits(session, settings, [*known, *recorded_windows(session), guess])
    trigger = min(max(window - limits.reserve + 1, 1), window)
    return thresholds_of(window, source, settings, trigger=trigger, blocking=window, automatic=limits.automatic)


def _windows(home: Path, provider: str, model: str) -> Iterator[Window]:
    """In the order in which pi lets them count. A size of 0 is none."""
    own = under(read_object(home / "models.json", with_comments=True), "providers", provider)
    yield count(under(own, "modelOverrides", model, "contextWindow")) or 0, "pi's models.json"
    yield _window_among(under(own, "models"), model, _UNSTATED_WINDOW), "pi's models.json"
    refreshed = under(read_object(home / "models-store.json"), provider, "models")
    yield _window_among(refreshed, model), "pi's catalogue"
    yield _window_among(list(_shipped_models(provider)), model), "pi's catalogue"


def _window_among(models: Any, model: str, default: int = 0) -> int:
    listed: Iterable[Any] = models if isinstance(models, list) else ()
    sizes = (count(under(one, "contextWindow"), default) or 0 for one in listed if under(one, "id") == model)
    return max(sizes, default=0)


def _shipped_models(provider: str) -> Iterator[Any]:
    """From the installed package. pi is not run for it."""
    program = shutil.which("pi") if re.fullmatch(r"[\w-]{1,100}", provider) else None
    for folder in Path(program).resolve().parents if program else ():
        if by_api := read_object(folder / _CATALOGUE / f"{provider}.json"):
            yield from (one for models in by_api.values() if isinstance(models, dict) for one in models.values())
            return
