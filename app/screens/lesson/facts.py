"""What the lesson says about its samples, worked out from them."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.screens.replay.screen import Scene
from ctxvet.screens.replay.state import replay
from ctxvet.session.context import Call, History
from ctxvet.session.items import Item, Layer
from ctxvet.simulation.narration import EventKind
from ctxvet.store.prices import cost_of
from ctxvet.text import plural, short
from ctxvet.views.simulation import dollars
from ctxvet.workflow.compact.approve import approve_plan
from ctxvet.workflow.compact.propose import preview
from ctxvet.workflow.explain.cost import miss_costs
from ctxvet.workflow.recall.answer import answer_call
from ctxvet.workflow.replay.simulator import Simulator
from ctxvet.workflow.sessions.demo import Demo
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

SAMPLE, LONG_SAMPLE = "ratelimit", "overnight"
NOTE = "Staging shares its Redis with the billing team, so never flush it.\n"
QUERY = "lock timeout"
_CALLS_SHOWN = 5
_CALLS_AVERAGED = 8


class LessonFacts(Struct, frozen=True, kw_only=True):
    """The two samples, the places in them that the steps show, and the figures that their texts name."""

    opened: OpenSession
    first_prompt: Item
    complaint: Item
    fullest_call: int
    filling: Scene
    clearing: Scene
    summarising: Scene
    long: OpenSession
    pause_call: int
    recalled: str
    figures: dict[str, str]


def facts_of(demo: Demo) -> LessonFacts:
    opened, long = demo.open(SAMPLE), demo.open(LONG_SAMPLE)
    simulator = Simulator(opened)
    clearing = Scene("three-layer", EventKind.MICRO, calls=_CALLS_SHOWN)
    summarising = Scene(simulator.native_policy, EventKind.AUTO, calls=_CALLS_SHOWN)
    fullest_call = simulator.history.compactions[0][0]
    first_prompt = next(item for item in opened.at(1).session.items if item.typed)
    pause_call = miss_costs(long.history())[0].call
    folded = _folded_copy(long, demo.folder / "lesson")
    figures = {
        **_opening_figures(opened, first_prompt),
        **_cache_figures(simulator.history),
        **_filling_figures(opened, fullest_call),
        **_event_figures("clearing", simulator, clearing),
        **_event_figures("summary", simulator, summarising),
        **_long_figures(long, folded, pause_call),
    }
    return LessonFacts(
        opened=opened,
        first_prompt=first_prompt,
        complaint=next(item for item in simulator.snapshot.session.items if item.typed),
        fullest_call=fullest_call,
        filling=Scene(simulator.native_policy, EventKind.AUTO, before=1),
        clearing=clearing,
        summarising=summarising,
        long=long,
        pause_call=pause_call,
        recalled=answer_call(folded, {"query": QUERY}),
        figures=figures,
    )


def _folded_copy(long: OpenSession, folder: Path) -> OpenSession:
    """Folds the sample in a workspace of its own, so that the learner finds no approval that is not theirs."""
    workspace = Workspace(long.workspace.settings, folder, folder, folder)
    opened = OpenSession.at_path(workspace, long.path)
    outcome = approve_plan(opened, preview(opened, opened.refresh()).plan)
    return OpenSession.at_path(workspace, outcome.path)


def _long_figures(long: OpenSession, folded: OpenSession, pause_call: int) -> dict[str, str]:
    calls = long.history().calls
    pause = calls[pause_call - 1]
    return {
        "early_call": f"about ${_cost(calls[1 : _CALLS_AVERAGED + 1]) / _CALLS_AVERAGED:.2f}",
        "late_call": f"about ${_cost(calls[-_CALLS_AVERAGED:]) / _CALLS_AVERAGED:.2f}",
        "pause_tokens": short(pause.input),
        "pause_cost": f"${_cost([pause]):.2f}",
        "long_tokens": short(long.refresh().ledger.total),
        "folded_tokens": f"~{short(folded.snapshot.ledger.total)}",
    }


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


def _event_figures(name: str, simulator: Simulator, scene: Scene) -> dict[str, str]:
    played = replay(simulator, scene.policy, scene.options)
    index = played.first(scene.until) or 0
    frame = played.run.frames[index]
    event = next(event for event in frame.events if event.kind is scene.until)
    assert played.costs
    return {
        f"{name}_frees": f"~{short(event.before_tokens - frame.tokens)}",
        f"{name}_size": f"~{short(event.summary_tokens)}",
        f"{name}_cost": dollars(played.costs.summaries.get(index, 0)),
        f"{name}_cache": dollars(played.costs.calls[index].cache_write),
    }
