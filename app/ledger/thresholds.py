"""The window and its thresholds, worked out from the best evidence at hand."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from math import ceil

from msgspec import Struct

from ctxvet.session.context import Call, Origin, Session
from ctxvet.settings import WindowSettings

from .models import LARGE_WINDOW, STANDARD_WINDOW, api_window

_SMALLEST_UNSCALED_WINDOW = 100_000
FROM_MODEL = "the model and client version"

Window = tuple[int, str]  # a size, and how it is known


class Thresholds(Struct, frozen=True):
    """A window, and the sizes at which a context's state changes."""

    window: int
    model_window: int
    source: str
    effective: int
    soft: int  # from here on a fold pays, or else the soft limit is reached
    soft_limit: int  # a share of the window, from which it is time to make room whatever that costs
    warning: int
    error: int
    auto_compact: int  # the effective window where auto-compact is off
    blocking: int
    automatic: bool = True
    note: str = ""
    from_settings: bool = False  # the client's, which may be other ones tomorrow

    def by_name(self) -> dict[str, int]:
        early = {"soft": self.soft, "warning": self.warning, "error": self.error}
        automatic = {"auto_compact": self.auto_compact} if self.automatic else {}
        return early | automatic | {"blocking": self.blocking}

    def state(self, tokens: int) -> str:
        """Returns the gravest threshold reached, or "ok". Where warning and error coincide it is a warning."""
        reached = [name for name, threshold in self.by_name().items() if tokens >= threshold]
        if reached[-1:] == ["error"] and self.error == self.warning:
            return "warning"
        return reached[-1] if reached else "ok"


def configured_thresholds(session: Session, settings: WindowSettings) -> Thresholds:
    """Returns the thresholds for an agent whose own rule is not known."""
    by_model = api_window(session.model)
    fallback = (by_model, FROM_MODEL) if by_model else assumed_window(settings)
    window, source = first_window_that_fits(session, settings, [*recorded_windows(session), fallback])
    note = "The thresholds follow ctxvet's settings; this agent may compact elsewhere."
    return thresholds_of(window, source, settings, note=note)


def assumed_window(settings: WindowSettings) -> Window:
    return settings.assumed, "assumed: the model is unknown"


def recorded_windows(session: Session) -> Iterator[Window]:
    """Yields the windows that the session itself names, the latest first."""
    yield from ((clue.window, clue.source) for clue in reversed(session.clues) if clue.window)
    origin = session.origin
    if origin and origin.window and not _has_switched_model(session, origin):
        yield origin.window, "the session that this one continues"


def _has_switched_model(session: Session, origin: Origin) -> bool:
    is_another = bool(origin.model) and origin.model != session.model
    is_enlarged = "[1m]" in session.requested_model and origin.window == STANDARD_WINDOW
    return bool(session.calls) and (is_another or is_enlarged)


def first_window_that_fits(session: Session, settings: WindowSettings, candidates: Iterable[Window]) -> Window:
    """The person's own figure goes first. A window that a recorded call exceeded cannot be the one."""
    last = session.last_call
    peak = max((*session.peaks, last.input if last else 0))
    chosen = [(settings.size, "your flag or config")] if settings.size else []
    for size, source in chain(chosen, candidates):
        if size >= peak:
            return size, source
    return ceil(peak / LARGE_WINDOW) * LARGE_WINDOW, f"a recorded call of {peak:,} tokens"


def thresholds_of(
    window: int,
    source: str,
    settings: WindowSettings,
    *,
    model_window: int = 0,
    trigger: int = 0,
    blocking: int = 0,
    automatic: bool = True,
    note: str = "",
) -> Thresholds:
    """What the agent does not give, as 0, follows from the window and the settings."""

    def scaled(buffer: int) -> int:
        # The buffers are meant for 100k and more, and would swallow a window set small for teaching.
        return buffer * min(window, _SMALLEST_UNSCALED_WINDOW) // _SMALLEST_UNSCALED_WINDOW

    model_window = model_window or window
    effective = max(window - scaled(settings.output_reserve), trigger, 1)
    if not automatic:
        trigger = effective
    trigger = trigger or max(effective - scaled(settings.auto_compact_buffer), 1)
    soft = window * settings.soft_percent // 100
    if soft >= trigger:  # a trigger that was set low
        soft = trigger * settings.soft_percent // 100
    return Thresholds(
        window=window,
        model_window=model_window,
        source=source,
        effective=effective,
        soft=soft,
        soft_limit=soft,
        warning=max(trigger - scaled(settings.warning_buffer), 1),
        error=max(trigger - scaled(settings.error_buffer), 1),
        auto_compact=trigger,
        blocking=blocking or max(model_window - scaled(settings.output_reserve + settings.blocking_buffer), 1),
        automatic=automatic,
        note=note,
    )


def calls_left(calls: Sequence[Call], tokens_left: int) -> int | None:
    """Returns how many calls fit at the pace of the last twenty, or None without a pace."""
    steps = [later.input - earlier.input for earlier, later in pairwise(calls[-21:])]
    growth = [step for step in steps if step > 0]
    return max(tokens_left, 0) * len(growth) // sum(growth) if growth else None
