"""Codex's own settings: its window, and where it compacts."""

import tomllib
from pathlib import Path

from ctxvet.errors import CtxvetError
from ctxvet.ledger.thresholds import Thresholds, first_window_that_fits, recorded_windows, thresholds_of
from ctxvet.session.context import Session
from ctxvet.settings import WindowSettings
from ctxvet.store.files import read_text
from ctxvet.transcripts.fields import Fields, at, count, merged, table

_USUAL_MODEL_WINDOW = 272_000
_USABLE_PERCENT = 95  # of the model's window; this is the window that Codex records
_TRIGGER_PERCENT = 90


def read_config(home: Path, project: Path | None) -> Fields:
    """Returns the person's settings, under those of their profile and of a project that they trust."""
    own = _read_toml(home / "config.toml")
    config: Fields = merged(own, table(own, "profiles", str(own.get("profile"))))
    trust = None
    for folder in [*reversed(project.parents), project] if project else []:
        trust = at(own, "projects", str(folder), "trust_level") or trust
        if trust == "trusted" and folder / ".codex" != home:
            config = merged(config, _read_toml(folder / ".codex" / "config.toml"))
    return config


def thresholds(session: Session, settings: WindowSettings, config: Fields) -> Thresholds:
    configured = count(config, "model_context_window")
    unrecorded = (configured or _USUAL_MODEL_WINDOW) * _USABLE_PERCENT // 100
    fallback = (unrecorded, "Codex's config" if configured else "assumed: Codex's usual window")
    window, source = first_window_that_fits(session, settings, [*recorded_windows(session), fallback])
    model_window = -(-window * 100 // _USABLE_PERCENT)
    trigger = model_window * _TRIGGER_PERCENT // 100
    limit = count(config, "model_auto_compact_token_limit")
    note = ""
    if limit and config.get("model_auto_compact_token_limit_scope") == "body_after_prefix":
        note = "Your limit leaves out the prefix as Codex sizes it, so the auto-compact line is an estimate."
        trigger = min(limit + (session.calls[0].input if session.calls else 0), window)
    elif limit:
        trigger = min(limit, trigger)
    return thresholds_of(window, source, settings, trigger=max(trigger, 1), blocking=window, note=note)


def _read_toml(path: Path) -> Fields:
    """Codex reports its own broken settings."""
    try:
        return tomllib.loads(read_text(path))
    except (OSError, CtxvetError, ValueError, RecursionError):
        return {}
