"""What the lesson says about its sample, worked out from the sample."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.screens.replay.screen import Scene
from ctxvet.screens.replay.state import Replay, replay
from ctxvet.session.context import Call, History
from ctxvet.session.items import Item, Kind, Layer
from ctxvet.simulation.narration import Event, EventKind
from ctxvet.store.prices import cost_of
from ctxvet.text import plural, short
from ctxvet.views.simulation import dollars
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator
from ctxvet.workflow.sessions.open_session import OpenSession

SAMPLE = "ratelimit"
LOST_RULE = "Never rate-limit the /v1/webhook-events routes"
_CALLS_SHOWN = 5
_EARLY = ReplayOptions(threshold=120_000)  # so that the policy summarises before it has cleared anything


class Facts(Struct, frozen=True):
    """The sample, the places in it that the steps show, and the figures that their texts name."""

    opened: OpenSession
    simulator: Simulator
    first_prompt: Item
    complaint: Item
    fullest_call: int
    filling: Scene
    clearing: Scene
    summarising: Scene
    remembering: Scene
    figures: dict[str, str]


def facts_of(opened: OpenSession) -> Facts:
    simulator = Simulator(opened)
    native = simulator.native_policy
    clearing = Scene("three-layer", EventKind.MICRO, calls=_CALLS_SHOWN)
    summarising = Scene(native, EventKind.AUTO, calls=_CALLS_SHOWN)
    remembering = Scene("three-layer", EventKind.AUTO, calls=_CALLS_SHOWN, options=_EARLY)
    fullest_call = simulator.history.compactions[0][0]
    first_prompt = next(item for item in opened.at(1).session.items if item.typed)
    figures = {
        **_opening_figures(opened, first_prompt),
        **_cache_figures(simulator.history),
        **_filling_figures(opened, fullest_call),
        **_event_figures("clearing", simulator, clearing),
        **_event_figures("summary", simulator, summarising),
        **_memory_figures(simulator, remembering),
    }
    complaint = next(item for item in simulator.snapshot.session.items if item.typed)
    filling = Scene(native, EventKind.AUTO, before=1)
    scenes = filling, clearing, summarising, remembering
    return Facts(opened, simulator, first_prompt, complaint, fullest_call, *scenes, figures)


def _opening_figures(opened: OpenSession, prompt: Item) -> dict[str, str]:
    first = opened.at(1)
    tokens = next(entry.tokens for entry in first.entries if entry.item.id == prompt.id)
    return {
        "prompt_words": str(len(opened.body(prompt).text.split())),
        "prompt_tokens": f"~{tokens:,}",
        "first_call": f"{first.ledger.total:,}",
        "window": f"{first.thresholds.window:,}",
        "auto_compact": short(first.thresholds.auto_compact),
    }


def _cache_figures(history: History) -> dict[str, str]:
    calls = history.calls
    sent = sum(call.input for call in calls)
    uncached = [replace(call, uncached=call.input, cache_read=0, cache_write=0, long_cache_write=0) for call in calls]
    return {
        "calls": plural(len(calls), "call"),
        "sent": short(sent),
        "cached": f"{sum(call.cache_read for call in calls) / sent:.0%}",
        "saved": f"~${_cost(uncached) - _cost(calls):,.0f}",
    }


def _cost(calls: Iterable[Call]) -> float:
    return sum(cost.total for cost in map(cost_of, calls) if cost)


def _filling_figures(opened: OpenSession, call: int) -> dict[str, str]:
    ledger = opened.at(call).ledger
    return {
        "fullest": short(ledger.total),
        "results_share": f"{ledger.layers[Layer.TOOL_RESULTS] / ledger.total:.0%}",
        "typed": f"~{ledger.layers[Layer.USER]:,}",
    }


def _first_event(simulator: Simulator, scene: Scene) -> tuple[Replay, int, Event]:
    played = replay(simulator, scene.policy, scene.options)
    index = played.first(scene.until) or 0
    return played, index, next(event for event in played.run.frames[index].events if event.kind is scene.until)


def _event_figures(name: str, simulator: Simulator, scene: Scene) -> dict[str, str]:
    played, index, event = _first_event(simulator, scene)
    assert played.costs
    figures = {
        "frees": f"~{short(event.before_tokens - played.run.frames[index].tokens)}",
        "size": f"~{short(event.summary_tokens)}",
        "cost": dollars(played.costs.summaries.get(index, 0)),
        "cache": dollars(played.costs.calls[index].cache_write),
    }
    return {f"{name}_{figure}": text for figure, text in figures.items()}


def _memory_figures(simulator: Simulator, scene: Scene) -> dict[str, str]:
    played, index, _ = _first_event(simulator, scene)
    notes = (entry for entry in played.run.context(index) if entry.item.kind is Kind.MEMORY and not entry.item.recorded)
    return {"memory_size": f"~{sum(entry.tokens for entry in notes):,}"}
