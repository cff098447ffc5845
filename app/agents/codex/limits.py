"""Codex's window, and where it compacts."""

from typing import Any

from ctxvet.ledger.thresholds import Thresholds, first_window_that_fits, recorded_windows, thresholds_of
from ctxvet.session.context import Session
from ctxvet.settings import WindowSettings

from .config import count

_USUAL_MODEL_WINDOW = 272_000
_USABLE_PERCENT = 95  # of the model's window; this is the window that Codex records
_TRIGGER_PERCENT = 90


def thresholds(session: Session, settings: WindowSettings, config: dict[str, Any]) -> Thresholds:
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
