"""`ctxvet simulate`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctxvet.errors import CtxvetError, describe
from ctxvet.summarizers.registry import summarizers
from ctxvet.text import one_line, plural

from .options import json_option, model_option, session_argument, window_option
from .output import page_width, print_json, print_lines, say

if TYPE_CHECKING:
    from ctxvet.simulation.scores import Score
    from ctxvet.widgets.lines import Line
    from ctxvet.workflow.replay.simulator import ReplayOptions, Row, Simulator
    from ctxvet.workflow.workspace import Workspace

_CHART_ROWS, _MOST_CLEARINGS = 12, 12


@click.command("simulate")
@session_argument
@click.option(
    "--policy",
    metavar="NAME",
    help="none, an agent's own (such as claude-code), free-summary, three-layer, minimal, controlled, api-editing, "
    "deep, or one from your config. By default, that of the session's own agent.",
)
@click.option("--compare", is_flag=True, help="Run every policy, and print a table.")
@click.option("--threshold", type=click.IntRange(1, 10**9), metavar="TOKENS", help="Summarise at this size instead.")
@click.option("--fail", type=click.IntRange(0), default=0, metavar="N", help="Make the first N summaries fail.")
@click.option(
    "--summarizer",
    type=click.Choice([name for name, summarizer in summarizers().items() if summarizer.sends]),
    help="With --compare: send the session to a model once, to measure which rules a free summary keeps.",
)
@click.option("--all", "every_event", is_flag=True, help="List every clearing, not only the first ones.")
@window_option
@model_option
@json_option
def simulate_command(
    session: str,
    policy: str | None,
    compare: bool,
    threshold: int | None,
    fail: int,
    summarizer: str | None,
    every_event: bool,
    window: int | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Replay a session, or a folder of them, under a compaction policy. Nothing is changed."""
    from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator, policy_names
    from ctxvet.workflow.sessions.lookup import open_session
    from ctxvet.workflow.workspace import Workspace

    workspace, options = Workspace.load(model=model), ReplayOptions(window or 0, threshold or 0, fail)
    if policy is not None and policy not in (known := policy_names(workspace)):
        raise click.BadParameter(one_line(f"choose from {', '.join(known)}", 1000), param_hint="--policy")
    folder = os.path.isdir(session)  # noqa: PTH112 (Path raises on a long name)
    if summarizer and (folder or not compare):
        raise click.UsageError("--summarizer needs --compare, and one session")
    if folder:
        _folder(workspace, Path(session), policy, compare, options, as_json)
        return
    simulator = Simulator(open_session(workspace, session))
    policy = policy or simulator.native_policy
    if summarizer:
        _measure_with_model(simulator, summarizer)
    if as_json:
        print_json(_facts(simulator, policy, options, compare))
    elif not simulator.recording.calls:
        click.echo(f"{one_line(str(simulator.opened.path), 1000)}: holds no calls to replay")
    else:
        print_lines(
            _comparison_page(simulator, options) if compare else _run_page(simulator, policy, options, every_event)
        )


def _measure_with_model(simulator: "Simulator", route: str) -> None:
    import asyncio

    from ctxvet.workflow.replay.trial import TrialSummary

    trial = TrialSummary(simulator, route)
    say(trial.quote())
    asyncio.run(trial.measure())


def _score_facts(score: "Score") -> dict[str, Any]:
    from msgspec.structs import asdict

    facts = asdict(score) | {"mean_tokens": score.mean_tokens, "cache_hits": round(score.cache_hits, 4)}
    facts["basis"] = "measured" if facts.pop("measured") else "simulated"
    return facts


def _row_facts(row: "Row") -> dict[str, object]:
    return {} if row.score.measured else {"events": row.events, "curve": row.curve}


def _facts(simulator: "Simulator", policy: str, options: "ReplayOptions", compare: bool) -> dict[str, object]:
    thresholds = simulator.thresholds(options)
    comparison = simulator.compare(options) if compare else None
    done = {row.score.policy: row for row in comparison.rows} if comparison else {}
    row = done.get(policy) or simulator.row(policy, options)
    facts = {
        "path": str(simulator.opened.path),
        "window": thresholds.window,
        "thresholds": thresholds.by_name(),
        "assumed_summary_tokens": simulator.settings.simulation.summary_tokens,
        "recorded_compactions": [
            {"call": before, "trigger": found.trigger} for before, found in simulator.history.compactions
        ],
        "caveats": simulator.caveats(),
        "policy": policy,
        "cost_usd": row.score.cost_usd,
        "refetch_usd": row.score.refetch_usd,
        **_row_facts(row),
    }
    if comparison:
        facts["policies"] = [_score_facts(row.score) | _row_facts(row) for row in comparison.rows]
    return facts


def _muted(*texts: str) -> "Iterator[Line]":
    from ctxvet.widgets.lines import wrap

    return (row for text in texts for row in wrap([(text, "muted")], page_width()))


def _table(scores: "list[Score]", workspace: "Workspace") -> "Iterator[Line]":
    from ctxvet.views.simulation import legend, score_heading, score_row

    width = page_width()
    yield score_heading(width)
    yield from (score_row(index, score, width) for index, score in enumerate(scores))
    yield from _muted(legend(scores, workspace.settings.simulation.summary_tokens, width))


def _title(simulator: "Simulator", options: "ReplayOptions") -> "Line":
    from ctxvet.views.overview import identity

    about = f" · {plural(simulator.recording.calls, 'call')} · window {simulator.thresholds(options).window:,}"
    return [*identity(simulator.snapshot), (about, "muted")]


def _run_page(simulator: "Simulator", policy: str, options: "ReplayOptions", every_event: bool) -> "Iterator[Line]":
    from ctxvet.simulation import narration
    from ctxvet.views.simulation import drawn_thresholds, event_lines, run_series
    from ctxvet.widgets.curves import draw_playhead
    from ctxvet.widgets.lines import wrap

    run, thresholds, width = simulator.run(policy, options), simulator.thresholds(options), page_width()
    yield _title(simulator, options)
    what = narration.describe(run.policy, thresholds, simulator.settings)
    yield from wrap([(f"{one_line(policy)}  ", "bold accent"), (what, "")], width)
    yield from draw_playhead(run_series(run, drawn_thresholds(run, thresholds), None), width, _CHART_ROWS // 2 + 2)
    clearings = 0
    for event in run.events:
        clearings += event.kind is narration.EventKind.MICRO
        if every_event or clearings <= _MOST_CLEARINGS or event.kind is not narration.EventKind.MICRO:
            yield from event_lines(event, width)
    if not every_event and clearings > _MOST_CLEARINGS:
        yield from _muted(f"{plural(clearings - _MOST_CLEARINGS, 'more clearing')}; --all lists them.")
    sizes = [call.input for call in run.calls]
    summaries = len(run.summary_calls)
    yield from _muted(
        f"Peak ~{max(sizes):,}, mean ~{sum(sizes) // len(sizes):,}; {plural(summaries, 'compaction')} and "
        f"{plural(clearings, 'clearing')}. --compare adds cost, cache hits and the rules kept.",
        *simulator.caveats(),
    )


def _comparison_page(simulator: "Simulator", options: "ReplayOptions") -> "Iterator[Line]":
    from ctxvet.views.simulation import overlay

    comparison = simulator.compare(options)
    yield _title(simulator, options)
    yield from overlay(comparison, page_width(), _CHART_ROWS)
    yield []
    yield from _table(comparison.scores, simulator.opened.workspace)
    yield from _muted(*simulator.caveats())


def _folder(
    workspace: "Workspace", folder: Path, policy: str | None, compare: bool, options: "ReplayOptions", as_json: bool
) -> None:
    """A file that is no transcript is left out, with a word."""
    from ctxvet.simulation.scores import totals
    from ctxvet.workflow.replay.simulator import Simulator, transcripts_in
    from ctxvet.workflow.sessions.open_session import OpenSession

    sessions: dict[Path, list[Score]] = {}
    for path in transcripts_in(folder):
        try:
            simulator = Simulator(OpenSession.at_path(workspace, path))
            if simulator.recording.calls and compare:
                sessions[path] = simulator.compare(options).scores
            elif simulator.recording.calls:
                sessions[path] = [simulator.score(simulator.run(policy or simulator.native_policy, options))]
        except (CtxvetError, OSError) as error:
            say(f"Left out: {one_line(describe(error), 1000)}")
    if not sessions:
        raise CtxvetError(f"{folder}: holds no session with calls to replay")
    sums = totals([score for scores in sessions.values() for score in scores])
    unpriced = sum(scores[0].cost_usd is None for scores in sessions.values())
    if as_json:
        each = [{"path": str(path), "policies": list(map(_score_facts, scores))} for path, scores in sessions.items()]
        print_json({"sessions": each, "policies": list(map(_score_facts, sums)), "unpriced_sessions": unpriced})
        return
    calls = sum(scores[0].calls for scores in sessions.values())
    title = " · ".join([one_line(str(folder), 1000), plural(len(sessions), "session"), plural(calls, "call")])
    notes = [f"The cost leaves out {plural(unpriced, 'session')} on models with no price."] * bool(unpriced)
    print_lines([[(title, "bold")], *_table(sums, workspace), *_muted(*notes)])
