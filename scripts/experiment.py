"""The figures for the replay. Run it from the repository's root:

python -m scripts.experiment saving FOLDER     what folding when it pays saves
python -m scripts.experiment tasks FOLDER      four strategies on three kinds of task
python -m scripts.experiment fidelity FOLDER   simulated against recorded auto-compactions
"""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click
from msgspec.structs import replace

from ctxvet.agents.registry import DEFAULT
from ctxvet.compaction.risks import test_failed
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Kind
from ctxvet.settings import Settings
from ctxvet.simulation.narration import EventKind
from ctxvet.simulation.policies import GATE
from ctxvet.simulation.scores import Score, totals
from ctxvet.store.prices import cost_of
from ctxvet.text import short
from ctxvet.views.simulation import dollars, rules_text
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator, transcripts_in
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder, filler

STRATEGIES = (DEFAULT, "free-summary", "controlled", GATE)
TASKS = ("research", "implementation", "debugging")
_COLUMNS = (
    "Task",
    "Strategy",
    "Summaries",
    "Input tokens",
    "Cost",
    "Cache hits",
    "Rules kept",
    "Recovery rounds",
)
_LONG = 200_000
folder_argument = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))


def simulator_of(path: Path) -> Simulator:
    """With the default settings, whatever the person's own config says."""
    nowhere = Path(tempfile.gettempdir(), "ctxvet-experiment")
    return Simulator(OpenSession.at_path(Workspace(Settings(), nowhere, agent_root=nowhere), path))


def simulators_in(folder: Path) -> Iterator[Simulator]:
    for path in transcripts_in(folder):
        with suppress(CtxvetError):
            yield simulator_of(path)


def task_of(simulator: Simulator) -> str:
    """Research hardly edits; debugging edits and has test runs that fail; the rest is implementation."""
    results = [item for item in simulator.recording.items() if item.kind is Kind.TOOL_RESULT]
    if sum(item.tool.changes_files for item in results) <= len(results) // 20:
        return "research"
    runs = (item for item in results if item.tool.runs_tests)
    return "debugging" if sum(test_failed(run, simulator.opened.body) for run in runs) >= 2 else "implementation"


def first_compactions(simulator: Simulator) -> tuple[int, int | None] | None:
    """The calls before the first automatic compaction: as recorded, and as simulated."""
    recorded = (before for before, found in simulator.history.compactions if found.trigger == "auto")
    if (real := next(recorded, None)) is None:
        return None
    events = simulator.run(DEFAULT, ReplayOptions()).events
    return real, next((event.call for event in events if event.kind is EventKind.AUTO), None)


def long_session(calls: int, model: str) -> Builder:
    """About 1,000 tokens a call, with thinking, prompts that hold rules, and a large output now and then."""
    session = Builder(model=model)
    for number in range(calls):
        if number % 25 == 0:
            session.user(f"Go on with part {number}. Never touch vendor/{number}.")
        output = filler(900 if number % 100 == 99 else 50, f"v{number}")
        session.tool("Read", output, thinking=80, say="Reading on.", file_path=f"/home/dev/app/m{number % 300}.py")
    return session


def print_table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(map(str, row))} |")


def print_experiment(tasks: dict[str, list[Simulator]], options: ReplayOptions) -> None:
    def row(task: str, score: Score) -> tuple[object, ...]:
        sizes = f"~{short(score.input_tokens)}", dollars(score.cost_usd), f"~{score.cache_hits:.0%}"
        rules = rules_text(score.rules, wide=True).replace("*", "")
        return task, f"`{score.policy}`", score.summaries, *sizes, rules, score.recovery_rounds

    rows = [
        row(task, score)
        for task, group in tasks.items()
        for score in totals([one.score(one.run(name, options)) for one in group for name in STRATEGIES])
    ]
    print_table(_COLUMNS, rows)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@folder_argument
@click.option("--window", default=150_000)
def tasks(folder: Path, window: int) -> None:
    """Only whole Claude Code sessions that would reach auto-compact."""
    options, groups = ReplayOptions(window), {task: list[Simulator]() for task in TASKS}
    for one in simulators_in(folder):
        whole = one.snapshot.session.agent == DEFAULT and not one.recording.missing
        if whole and one.run(DEFAULT, options).summary_calls:
            groups[task_of(one)].append(one)
    print_experiment({f"{task} ({len(group)})": group for task, group in groups.items()}, options)


@main.command()
@folder_argument
def fidelity(folder: Path) -> None:
    offsets: Counter[int | None] = Counter()
    for one in simulators_in(folder):
        if found := first_compactions(one):
            offsets[offset := None if found[1] is None else found[1] - found[0]] += 1
            if offset != 0:
                print(f"{one.opened.path.name}: recorded after call {found[0]}, simulated after {found[1]}")
    print_table(("Calls late", "Sessions"), offsets.most_common())


@main.command()
@folder_argument
def saving(folder: Path) -> None:
    """Whole sessions that pass 200,000 tokens: as they ran, or on a 1M window with auto-compactions undone."""
    groups: dict[str, list[list[float]]] = {"ran past 200k": [], "would have, on 1M": []}
    dearer = []
    for one in simulators_in(folder):
        if not one.history.calls or one.recording.missing or one.recorded_score().cost_usd is None:
            continue
        own = _bills(one, ReplayOptions())
        if (excess := own.folded - own.plain) > 0.005:
            dearer.append((excess, own.largest_write))
        ran_long = one.recorded_score().peak_tokens > _LONG
        bills = own if ran_long else _bills(one, ReplayOptions(1_000_000))
        if bills.peak > _LONG:
            figures = [bills.plain, bills.folded, bills.refetch, bills.folds, bills.summarised]
            groups["ran past 200k" if ran_long else "would have, on 1M"].append(figures)
    groups["both"] = [figures for group in groups.values() for figures in group]
    rows = []
    for name, group in groups.items():
        plain, folded, refetch, folds, summarised = map(sum, zip(*group, strict=True))
        saved = (f"{dollars(cost)} ({1 - cost / plain:.0%} less)" for cost in (folded, summarised))
        rows.append((f"{name} ({len(group)})", dollars(plain), *saved, folds, dollars(refetch)))
    print_table(("Sessions", "Without", "Folding", "Auto-compact at that size", "Folds", "Fetched again"), rows)
    print("Dearer on their own window, each with its largest cache write after a fold:")
    for excess, write in sorted(dearer, reverse=True):
        print(f"  {dollars(excess)} ({dollars(write)})")


class _Bills(NamedTuple):
    peak: int
    plain: float
    folded: float
    refetch: float
    folds: int
    largest_write: float
    summarised: float  # with the client's own summary at the mean size of those folds


def _bills(one: Simulator, options: ReplayOptions) -> _Bills:
    """A compaction that the person asked for stays in all three replays."""
    one.policies["plain"] = replace(one.policies[one.native_policy], repeats_manual=True)
    plain, run = one.score(one.run("plain", options)), one.run(GATE, options)
    folds = [frame for frame in run.frames if any(event.kind is EventKind.MICRO for event in frame.events)]
    sizes = [event.before_tokens for event in run.events if event.kind is EventKind.MICRO]
    costs = (cost_of(call) for frame, call in zip(run.frames, run.calls, strict=False) if frame in folds)
    write = max((cost.cache_write + cost.uncached for cost in costs if cost), default=0)
    early = one.score(one.run("plain", replace(options, threshold=int(mean(sizes or [0])))))
    folded = one.score(run)
    costs_usd = plain.cost_usd or 0, folded.cost_usd or 0, folded.refetch_usd or 0
    return _Bills(plain.peak_tokens, *costs_usd, len(folds), write, early.cost_usd or 0)


if __name__ == "__main__":
    main()
