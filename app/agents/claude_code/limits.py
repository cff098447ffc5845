"""Claude Code's window and where it compacts, worked out from the best evidence at hand."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.models import LARGE_WINDOW, STANDARD_WINDOW, known_window, release, version_of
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

_FROM_SETTINGS = "the client's settings"
# Up to this version the client held back its whole output limit, and so compacted at 155,000.
_SMALLER_RESERVE_FROM, _OLD_RESERVE = (2, 1, 20), 32_000
# The newest client seen to fill a 1M window without the default of 400k.
_LAST_WITHOUT_AUTO_WINDOW = (2, 1, 235)
# From here on a plugin can hold compaction back, so calls past the line prove nothing.
_PLUGINS_FROM = (2, 1, 287)
_OPTIONAL_LARGE_FROM = (2, 1, 75)
SMALLEST_WINDOW = 100_000
_CALLS_PAST_TRIGGER = 3  # one or two may overshoot it
_NEVER_BY_COUNT = (("haiku", (4, 5)), ("sonnet", (4, 5)))


class CompactionSettings(Struct, frozen=True):
    """The client's own settings and variables. 0 is unset."""

    window: int = 0
    model_window: int = 0
    percent: float = 0
    max_output: int = 0
    blocking: int = 0
    auto_compact: bool = True
    large_window: bool = True


_UNSET = CompactionSettings()


def thresholds(session: Session, settings: WindowSettings, client: CompactionSettings = _UNSET) -> Thresholds:
    version = version_of(session.client_version)
    reserve = _OLD_RESERVE if version < _SMALLER_RESERVE_FROM else settings.output_reserve
    reserve = min(client.max_output or reserve, reserve)
    settings = replace(settings, output_reserve=reserve)
    by_name = _window_by_name(session) if client.large_window else STANDARD_WINDOW
    model_window = client.model_window or by_name
    window, source = first_window_that_fits(session, settings, _candidates(session, settings, client, model_window))
    if not model_window:
        model_window = window
    elif window > model_window:
        model_window = max(window, LARGE_WINDOW)
    note = _note(session, version, source)
    trigger = 0
    if client.percent and client.auto_compact:
        # The percentage is of the model's window, so it can fire later than the default.
        whole = (window if client.window else model_window) - reserve
        trigger = min(int(whole * client.percent / 100), whole - settings.auto_compact_buffer)
        if trigger > window - reserve:
            window, source = model_window, _FROM_SETTINGS
    found = thresholds_of(
        window,
        source,
        settings,
        model_window=model_window,
        trigger=trigger,
        blocking=client.blocking,
        automatic=client.auto_compact,
        note=note,
    )
    return replace(found, from_settings=source == _FROM_SETTINGS)


def _candidates(
    session: Session, settings: WindowSettings, client: CompactionSettings, model_window: int
) -> Iterator[Window]:
    """Yields the possible windows, the most trusted first."""
    if client.window:
        window = max(client.window, SMALLEST_WINDOW)
        yield min(window, model_window or window), _FROM_SETTINGS
    if client.model_window or not client.large_window:
        yield model_window, _FROM_SETTINGS
    yield from recorded_windows(session)
    margin = settings.output_reserve + settings.auto_compact_buffer
    for clue in reversed(session.clues):
        # The trigger is overshot by at most the last step. A compaction far from any line says nothing.
        for window in (STANDARD_WINDOW, settings.large_model_window, LARGE_WINDOW):
            if window - margin <= clue.compacted_at < window + margin:
                yield window, clue.source
    yield from _by_model(session, settings, model_window, margin)


def _by_model(session: Session, settings: WindowSettings, model_window: int, margin: int) -> Iterator[Window]:
    version = version_of(session.client_version)
    if model_window == LARGE_WINDOW:
        if version > _LAST_WITHOUT_AUTO_WINDOW and not _asked_for_large(session):
            yield settings.large_model_window, FROM_MODEL
        yield LARGE_WINDOW, FROM_MODEL
    elif model_window:
        optional = _OPTIONAL_LARGE_FROM <= version < _PLUGINS_FROM
        if optional and sum(peak >= model_window - margin for peak in session.peaks) >= _CALLS_PAST_TRIGGER:
            yield LARGE_WINDOW, "calls that went on past the 200k window's trigger"
        yield model_window, FROM_MODEL
    else:
        yield assumed_window(settings)


def _window_by_name(session: Session) -> int:
    """The client takes the suffix at its word, whether or not it knows the model."""
    model = session.requested_model or session.model
    return LARGE_WINDOW if "[1m]" in model.lower() else known_window(model)


def _asked_for_large(session: Session) -> bool:
    """Tells whether it has 1M on a model whose default is less."""
    model = session.requested_model or session.model
    return _window_by_name(session) > known_window(model.lower().removesuffix("[1m]"))


def _note(session: Session, version: tuple[int, ...], source: str) -> str:
    never_by_count = release(session.model) in _NEVER_BY_COUNT or _asked_for_large(session)
    if source == FROM_MODEL and version > _PLUGINS_FROM and never_by_count:
        return "On this model the client compacts only once the API refuses a request."
    return ""
