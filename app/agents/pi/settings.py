"""pi's own settings: its window for a model, and where it compacts."""

import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from ctxvet.ledger.thresholds import Window
from ctxvet.transcripts.fields import Fields, at, count, merged, read_settings, table, tables

_DEFAULTS = {"reserveTokens": 16_384, "keepRecentTokens": 20_000}
_UNSTATED_WINDOW = 128_000  # of a model in models.json
_CATALOGUE = "node_modules/@earendil-works/pi-ai/dist/providers/data"


class ModelSettings(Struct, frozen=True):
    """What pi's files say about one model."""

    windows: list[Window]  # one at most
    automatic: bool
    reserve: int
    kept: int


def settings_in(home: Path, project: Path | None) -> Fields:
    own = read_settings(home / "settings.json")
    return table(merged(own, read_settings(project / ".pi" / "settings.json"))) if project else own


def model_settings(home: Path, project: Path | None, qualified_model: str) -> ModelSettings:
    """The model is given as `provider/id`."""
    compaction = table(settings_in(home, project), "compaction")
    chosen = _DEFAULTS | compaction | table(compaction, "modelOverrides", qualified_model)
    provider, _, model = qualified_model.partition("/")
    window = next((found for found in _windows(home, provider, model) if found[0]), None)
    automatic = compaction.get("enabled") is not False
    reserve, kept = count(chosen, "reserveTokens"), count(chosen, "keepRecentTokens")
    return ModelSettings([window] if window else [], automatic, reserve, kept)


def _windows(home: Path, provider: str, model: str) -> Iterator[Window]:
    """They come in the order in which pi lets them count. A size of 0 is none."""
    own = at(read_settings(home / "models.json"), "providers", provider)
    yield count(own, "modelOverrides", model, "contextWindow"), "pi's models.json"
    yield _window_among(tables(own, "models"), model, _UNSTATED_WINDOW), "pi's models.json"
    refreshed = tables(read_settings(home / "models-store.json"), provider, "models")
    yield _window_among(refreshed, model), "pi's catalogue"
    yield _window_among(_shipped_models(provider), model), "pi's catalogue"


def _window_among(models: Iterable[object], model: str, default: int = 0) -> int:
    return max((count(one, "contextWindow") or default for one in models if at(one, "id") == model), default=0)


def _shipped_models(provider: str) -> list[object]:
    """They are read from the installed package, without running pi."""
    program = shutil.which("pi")
    if program and re.fullmatch(r"[\w-]{1,100}", provider):
        for folder in Path(program).resolve().parents:
            if by_api := read_settings(folder / _CATALOGUE / f"{provider}.json"):
                return [one for api in by_api for one in table(by_api, api).values()]
    return []
