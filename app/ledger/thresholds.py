"""The window and its lines, worked out from the best evidence at hand."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from ..session.context import Call, Session
from ..settings import WindowSettings
from .models import LARGE_WINDOW, STANDARD_WINDOW, known_window, release, version_of

# Up to this version the client held back its whole output limit, and so compacted at 155,000.
_SMALLER_RESERVE_FROM, _OLD_RESERVE = (2, 1, 20), 32_000
# The newest client seen to fill a 1M window without the default of 400k.
_LAST_WITHOUT_AUTO_WINDOW = (2, 1, 235)
# From here on a plugin can hold compaction back, so calls past the line prove nothing.
_PLUGINS_FROM = (2, 1, 287)
_OPTIONAL_LARGE_FROM = (2, 1, 75)
_SMALLEST_CLIENT_WINDOW = 100_000
_NEVER_BY_COUNT = (("haiku", (4, 5)), ("sonnet", (4, 5)))
_PEAK_CALLS = 200  # a context only grows, so its peak is among the latest calls
_FROM_MODEL = "the model and client version"


class ClientKnobs(Struct, frozen=True):
    """The client's own settings and variables. 0 is unset."""

    window: int = 0
    percent: int = 0
    max_output: int = 0
    blocking: int = 0
    auto_compact: bool = True
    large_window: bool = True


NO_KNOBS = ClientKnobs()


class Thresholds(Struct, frozen=True):
    window: int
    model_window: int
    source: str
    effective: int
    soft: int
    warning: int
    error: int
    auto_compact: int  # the effective window where auto-compact is off
    blocking: int
    automatic: bool = True
    note: str = ""

    def lines(self) -> dict[str, int]:
        lines = {"soft": self.soft, "warning": self.warning, "error": self.error}
        return lines | ({"auto_compact": self.auto_compact} if self.automatic else {}) | {"blocking": self.blocking}

    def state(self, tokens: int) -> str:
        """The gravest line reached, or "ok". Where warning and error coincide it is a warning."""
        reached = [name for name, line in self.lines().items() if tokens >= line]
        if reached[-1:] == ["error"] and self.error == self.warning:
            return "warning"
        return reached[-1] if reached else "ok"


def thresholds(session: Session, settings: WindowSettings, knobs: ClientKnobs = NO_KNOBS) -> Thresholds:
    if session.client != "claude-code":
        knobs = NO_KNOBS
    version = version_of(session.client_version if session.client == "claude-code" else "")
    reserve = _OLD_RESERVE if version < _SMALLER_RESERVE_FROM else settings.output_reserve
    reserve = min(knobs.max_output or reserve, reserve)
    recent = session.calls[-_PEAK_CALLS:]
    peak = max((call.input for call in recent), default=session.last_call.input if session.last_call else 0)
    model_window = known_window(session.model) if knobs.large_window else STANDARD_WINDOW
    candidates = _candidates(session, settings, knobs, model_window, reserve + settings.auto_compact_buffer)
    window, source = next(
        (found for found in candidates if found[0] >= peak),
        (-(-peak // LARGE_WINDOW) * LARGE_WINDOW, f"a recorded call of {peak:,} tokens"),
    )
    if session.client != "claude-code" or not model_window:
        model_window = window
    elif window > model_window:
        model_window = max(window, LARGE_WINDOW)
    return _lines(window, model_window, source, reserve, settings, knobs, _note(session, version, source))


def _candidates(
    session: Session, settings: WindowSettings, knobs: ClientKnobs, model_window: int, margin: int
) -> Iterator[tuple[int, str]]:
    """Windows with their sources, the most trusted first."""
    version = version_of(session.client_version)
    if settings.size:
        yield settings.size, "your flag or config"
    if knobs.window:
        window = max(knobs.window, _SMALLEST_CLIENT_WINDOW)
        yield min(window, model_window or window), "the client's settings"
    if not knobs.large_window:
        yield STANDARD_WINDOW, "the client's settings"
    yield from ((clue.window, clue.source) for clue in reversed(session.clues) if clue.window)
    if session.origin and session.origin.window:
        yield session.origin.window, "the session that this one continues"
    for clue in reversed(session.clues):
        # The trigger is overshot by at most the last step. A compaction far from any line says nothing.
        for window in (STANDARD_WINDOW, settings.large_model_window, LARGE_WINDOW):
            if window - margin <= clue.compacted_at < window + margin:
                yield window, clue.source
    if model_window == LARGE_WINDOW:
        if session.client == "claude-code" and version > _LAST_WITHOUT_AUTO_WINDOW:
            yield settings.large_model_window, _FROM_MODEL
        yield LARGE_WINDOW, _FROM_MODEL
    elif model_window:
        optional = _OPTIONAL_LARGE_FROM <= version < _PLUGINS_FROM
        if optional and _calls_past(session.calls[-_PEAK_CALLS:], model_window - margin) >= 2:
            yield LARGE_WINDOW, "calls that went on past the 200k window's trigger"
        yield model_window, _FROM_MODEL
    else:
        yield settings.assumed, "assumed: the model is unknown"


def _calls_past(calls: Sequence[Call], line: int) -> int:
    return sum(before.input >= line and after.input > before.input for before, after in pairwise(calls))


def _note(session: Session, version: tuple[int, ...], source: str) -> str:
    if session.client != "claude-code":
        return "The lines follow ctxvet's settings; this agent may compact elsewhere."
    if source == _FROM_MODEL and version > _PLUGINS_FROM and release(session.model) in _NEVER_BY_COUNT:
        return "On this model the client compacts only once the API refuses a request."
    return ""


def _lines(
    window: int,
    model_window: int,
    source: str,
    reserve: int,
    settings: WindowSettings,
    knobs: ClientKnobs,
    note: str,
) -> Thresholds:
    def scaled(buffer: int) -> int:
        # The buffers are meant for 100k and more, and would swallow a window set small for teaching.
        return buffer * min(window, _SMALLEST_CLIENT_WINDOW) // _SMALLEST_CLIENT_WINDOW

    effective = max(window - scaled(reserve), 1)
    trigger = max(effective - scaled(settings.auto_compact_buffer), 1) if knobs.auto_compact else effective
    if knobs.percent and knobs.auto_compact:
        # The percentage is of the model's window, so it can fire later than the default.
        whole = effective if knobs.window else model_window - reserve
        trigger = min(whole * knobs.percent // 100, whole - settings.auto_compact_buffer)
        if trigger > effective:
            window, effective, source = model_window, whole, "the client's settings"
    return Thresholds(
        window=window,
        model_window=model_window,
        source=source,
        effective=effective,
        soft=window * settings.soft_percent // 100,
        warning=max(trigger - scaled(settings.warning_buffer), 1),
        error=max(trigger - scaled(settings.error_buffer), 1),
        auto_compact=trigger,
        blocking=knobs.blocking or max(model_window - scaled(reserve + settings.blocking_buffer), 1),
        automatic=knobs.auto_compact,
        note=note,
    )


def calls_left(calls: Sequence[Call], tokens_left: int) -> int | None:
    """How many calls fit at the pace of the last twenty; None without a pace."""
    steps = [later.input - earlier.input for earlier, later in pairwise(calls[-21:])]
    growth = [step for step in steps if step > 0]
    return max(tokens_left, 0) * len(growth) // sum(growth) if growth else None
