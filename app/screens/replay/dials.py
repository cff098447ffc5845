"""What a person can turn in a replay or a comparison: the window, the threshold and failures."""

from msgspec.structs import replace

from ctxvet.text import plural, short
from ctxvet.widgets.keybar import bind
from ctxvet.widgets.lines import Line, joined
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator

WINDOWS = (30_000, 50_000, 75_000, 100_000, 150_000, 200_000, 300_000, 400_000, 1_000_000)
_THRESHOLD_STEPS = 20  # to a window

DIAL_BINDINGS = [
    bind("replay.smaller", "w", "A smaller window", "window", action="turn('window', -1)"),
    bind("replay.larger", "W", "A larger window", "window", action="turn('window', 1)"),
    bind("replay.earlier", "t", "Summarise earlier", "threshold", action="turn('threshold', -1)"),
    bind("replay.later", "T", "Summarise later", "threshold", action="turn('threshold', 1)"),
    bind("replay.fail", "f", "Make the summariser fail once more", "fail", action="turn('failures', 1)"),
    bind("replay.reset", "0", "The session's own window and lines, and no failures", "reset", action="turn('', 0)"),
]


def turned(simulator: Simulator, policy: str, options: ReplayOptions, dial: str, direction: int) -> ReplayOptions:
    """Without a dial, all go back."""
    thresholds = simulator.thresholds(options)
    if dial == "window":
        further = (window for window in WINDOWS[::direction] if (window - thresholds.window) * direction > 0)
        # A threshold set for the old window would mean something else in the new one.
        return ReplayOptions(next(further, thresholds.window), 0, options.failures)
    if dial == "threshold":
        now = options.threshold or simulator.policies[policy].threshold(thresholds) or thresholds.auto_compact
        step = max(thresholds.window // _THRESHOLD_STEPS, 1)
        steps = now // step + 1 if direction > 0 else (now - 1) // step
        return replace(options, threshold=min(max(steps, 1), _THRESHOLD_STEPS) * step)
    if dial == "failures":
        limit = simulator.settings.summarizer.breaker_failures
        return replace(options, failures=(options.failures + 1) % (limit + 1))
    return ReplayOptions()


def dials_line(options: ReplayOptions) -> Line:
    """Those that were turned."""
    dials = {
        f"window {short(options.window)}": options.window,
        f"threshold {short(options.threshold)}": options.threshold,
        plural(options.failures, "failure"): options.failures,
    }
    return joined([(text, "bold warn")] for text, value in dials.items() if value)
