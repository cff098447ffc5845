"""`ctxvet simulate`."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from ctxvet.errors import CtxvetError, describe
from ctxvet.simulation import narration
from ctxvet.simulation.narration import EventKind
from ctxvet.simulation.scores import Score, totals
from ctxvet.summarizers.registry import summarizers
from ctxvet.text import one_line, plural
from ctxvet.views import simulation as view
from ctxvet.views.overview import identity
from ctxvet.widgets.curves import draw_playhead
from ctxvet.widgets.lines import Line, wrap
from ctxvet.workflow.replay.comparing import compare_all
from ctxvet.workflow.replay.simulator import (
    Comparison,
    PolicyResult,
    ReplayOptions,
    Simulator,
    policy_names,
    transcripts_in,
)
from ctxvet.workflow.replay.trial import TrialSummary
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .options import json_option, model_option, session_argument, window_option
from .output import page_width, print_json, print_lines, say

_CHART_ROWS, _MOST_CLEARINGS = 12, 12


@click.command("simulate")
@session_argument
@click.option(
    "--policy",
    metavar="NAME",
    help="ctxvet (fold when it pays), checkpoint, none, an agent's own (such as claude-code), free-summary, "
    "three-layer, minimal, controlled, api-editing, deep, or one from your config. By default, the agent's own.",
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
    workspace = Workspace.load(model=model)
    options = ReplayOptions(window or 0, threshold or 0, fail)
    if policy is not None and policy not in (known := policy_names(workspace)):
        raise click.BadParameter(one_line(f"choose from {', '.join(known)}", 1000), param_hint="--policy")
    is_folder = os.path.isdir(session)  # noqa: PTH112 (Path raises on a long name)
    if summarizer and (is_folder or not compare):
        raise click.UsageError("--summarizer needs --compare, and one session")
    if is_folder:
        _print_folder(workspace, Path(session), _scores_in(workspace, Path(session), policy, compare, options), as_json)
        return
    opened = open_session(workspace, session)
    if compare:
        comparison = _judged_by_model(opened, summarizer, options) if summarizer else compare_all(opened, options)
        page = _comparison_page(opened, comparison)
    else:
        simulator = Simulator(opened)
        name = policy or simulator.native_policy
        comparison = simulator.compare(options, [name] if as_json else [])
        page = _run_page(simulator, name, options, every_event)
    if as_json:
        print_json(_facts(opened, comparison, policy or comparison.native_policy, compare))
    elif not comparison.calls:
        click.echo(f"{one_line(str(opened.path), 1000)}: holds no calls to replay")
    else:
        print_lines(page)


def _judged_by_model(opened: OpenSession, route: str, options: ReplayOptions) -> Comparison:
    simulator = Simulator(opened)
    trial = TrialSummary(simulator, route)
    say(trial.quote())
    asyncio.run(trial.measure())
    return simulator.compare(options)


def _score_facts(score: Score) -> dict[str, Any]:
    facts = asdict(score) | {"mean_tokens": score.mean_tokens, "cache_hits": round(score.cache_hits, 4)}
    facts["basis"] = "measured" if facts.pop("measured") else "simulated"
    return facts


def _row_facts(row: PolicyResult) -> dict[str, object]:
    return {} if row.score.measured else {"events": row.events, "curve": row.curve}


def _facts(opened: OpenSession, comparison: Comparison, policy: str, compare: bool) -> dict[str, object]:
    row = next((row for row in comparison.rows if row.score.policy == policy), None)
    if row is None:
        raise CtxvetError(f"the policy {policy} is for that agent's own sessions")
    facts = {
        "path": str(opened.path),
        "window": comparison.thresholds.window,
        "thresholds": comparison.thresholds.by_name(),
        "assumed_summary_tokens": opened.workspace.settings.simulation.summary_tokens,
        "recorded_compactions": [{"call": call, "trigger": trigger} for call, trigger in comparison.compactions],
        "caveats": comparison.caveats,
        "policy": policy,
        "cost_usd": row.score.cost_usd,
        "refetch_usd": row.score.refetch_usd,
        **_row_facts(row),
    }
    if compare:
        facts["policies"] = [_score_facts(row.score) | _row_facts(row) for row in comparison.rows]
    return facts


def _muted(*texts: str) -> Iterator[Line]:
    for text in texts:
        yield from wrap([(text, "muted")], page_width())


def _table(scores: list[Score], workspace: Workspace) -> Iterator[Line]:
    width = page_width()
    yield view.score_heading(width)
    yield from (view.score_row(index, score, width) for index, score in enumerate(scores))
    yield from _muted(view.legend(scores, workspace.settings.simulation.summary_tokens, width))


def _title(opened: OpenSession, calls: int, window: int) -> Line:
    return [*identity(opened.snapshot), (f" · {plural(calls, 'call')} · window {window:,}", "muted")]


def _run_page(simulator: Simulator, policy: str, options: ReplayOptions, every_event: bool) -> Iterator[Line]:
    run, thresholds, width = simulator.run(policy, options), simulator.thresholds(options), page_width()
    yield _title(simulator.opened, simulator.recording.calls, thresholds.window)
    what = narration.describe(run.policy, thresholds, simulator.settings)
    yield from wrap([(f"{one_line(policy)}  ", "bold accent"), (what, "")], width)
    series = view.run_series(run, view.drawn_thresholds(run, thresholds), None)
    yield from draw_playhead(series, width, _CHART_ROWS // 2 + 2)
    edits = 0
    for event in run.events:
        edits += event.kind is EventKind.MICRO
        if every_event or edits <= _MOST_CLEARINGS or event.kind is not EventKind.MICRO:
            yield from view.event_lines(event, width)
    noun = "fold" if run.policy.rules.deep else "clearing"
    if not every_event and edits > _MOST_CLEARINGS:
        yield from _muted(f"{plural(edits - _MOST_CLEARINGS, f'more {noun}')}; --all lists them.")
    score = simulator.score(run)
    yield from _muted(
        f"Peak ~{score.peak_tokens:,}, mean ~{score.mean_tokens:,}; {plural(score.summaries, 'compaction')} and "
        f"{plural(edits, noun)}; {view.dollars(score.cost_usd)}. --compare sets it beside the session as it ran.",
        *simulator.caveats(),
    )


def _comparison_page(opened: OpenSession, comparison: Comparison) -> Iterator[Line]:
    yield _title(opened, comparison.calls, comparison.thresholds.window)
    yield from view.overlay(comparison, page_width(), _CHART_ROWS)
    yield []
    yield from _table(comparison.scores, opened.workspace)
    yield from _muted(*comparison.caveats)


def _scores_in(
    workspace: Workspace, folder: Path, policy: str | None, compare: bool, options: ReplayOptions
) -> dict[Path, list[Score]]:
    """A file that is no transcript is left out, with a word."""
    sessions = {}
    for path in transcripts_in(folder):
        try:
            simulator = Simulator(OpenSession.at_path(workspace, path))
            names = simulator.row_names if compare else [policy or simulator.native_policy]
            if simulator.recording.calls:
                sessions[path] = [simulator.row(name, options).score for name in names]
        except (CtxvetError, OSError) as error:
            say(f"Left out: {one_line(describe(error), 1000)}")
    if not sessions:
        raise CtxvetError(f"{folder}: holds no session with calls to replay")
    return sessions


def _print_folder(workspace: Workspace, folder: Path, sessions: dict[Path, list[Score]], as_json: bool) -> None:
    sums = totals([score for scores in sessions.values() for score in scores])
    unpriced = sum(scores[0].cost_usd is None for scores in sessions.values())
    if as_json:
        each = [{"path": str(path), "policies": list(map(_score_facts, scores))} for path, scores in sessions.items()]
        print_json({"sessions": each, "policies": list(map(_score_facts, sums)), "unpriced_sessions": unpriced})
        return
    calls = sum(scores[0].calls for scores in sessions.values())
    title = " · ".join([one_line(str(folder), 1000), plural(len(sessions), "session"), plural(calls, "call")])
    print_lines([[(title, "bold")], *_table(sums, workspace)])
    if unpriced:
        print_lines(_muted(f"The cost leaves out {plural(unpriced, 'session')} on models with no price."))
