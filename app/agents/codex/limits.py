"""Codex's window, and where it compacts."""

import tomllib
from pathlib import Path
from typing import Any

from ctxvet.errors import CtxvetError
from ctxvet.ledger.thresholds import Thresholds, first_window_that_fits, recorded_windows, thresholds_of
from ctxvet.session.context import Session
from ctxvet.settings import WindowSettings
from ctxvet.store.files import read_text

_USUAL_MODEL_WINDOW = 272_000
_USABLE_PERCENT = 95  # of the model's window; this is the window that Codex records
_TRIGGER_PERCENT = 90


def read_config(home: Path, project: Path | None) -> dict[str, Any]:
    """The person's settings, under those of their profile and of a project that they trust."""
    config = _read_toml(home / "config.toml")
    layers = [config, _table(_table(config, "profiles"), str(config.get("profile")))]
    folders = [*reversed(project.parents), project] if project else []
    is_trusted = False
    for folder in folders:
        level = _table(_table(config, "projects"), str(folder)).get("trust_level")
        is_trusted = level == "trusted" if level else is_trusted
        if is_trusted and folder / ".codex" != home:
            layers.append(_read_toml(folder / ".codex" / "config.toml"))
    return {key: value for layer in layers for key, value in layer.items()}


def thresholds(session: Session, settings: WindowSettings, config: dict[str, Any]) -> Thresholds:
    configured = _count(config, "model_context_window")
    unrecorded = (configured or _USUAL_MODEL_WINDOW) * _USABLE_PERCENT // 100
    fallback = (unrecorded, "Codex's config" if configured else "assumed: Codex's usual window")
    window, source = first_window_that_fits(session, settings, [*recorded_windows(session), fallback])
    model_window = -(-window * 100 // _USABLE_PERCENT)
    trigger = model_window * _TRIGGER_PERCENT // 100
    limit = _count(config, "model_auto_compact_token_limit")
    if limit and config.get("model_auto_compact_token_limit_scope") == "body_after_prefix":
        trigger = min(limit + (session.calls[0].input if session.calls else 0), window)
    elif limit:
        trigger = min(limit, trigger)
    return thresholds_of(window, source, settings, trigger=max(trigger, 1), blocking=window)


def _read_toml(path: Path) -> dict[str, Any]:
    """Codex reports its own broken settings."""
    try:
        return tomllib.loads(read_text(path))
    except (OSError, CtxvetError, ValueError, RecursionError):
        return {}


def _table(fields: dict[str, Any], key: str) -> dict[str, Any]:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def _count(fields: dict[str, Any], key: str) -> int:
    value = fields.get(key)
    return max(value, 0) if isinstance(value, int) else 0
