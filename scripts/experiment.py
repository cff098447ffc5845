"""The figures for the replay. Run it from the repository's root:

python -m scripts.experiment samples           four strategies on three kinds of task
python -m scripts.experiment corpus FOLDER     the same on real transcripts
python -m scripts.experiment fidelity FOLDER   simulated against recorded auto-compactions
python -m scripts.experiment benchmark         a 1,000-call session under each policy
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click

from ctxvet.agents.registry import DEFAULT
from ctxvet.compaction.risks import test_failed
from ctxvet.errors import CtxvetError
from ctxvet.sample_sessions import FOLDER
from ctxvet.session.items import Kind
from ctxvet.settings import Settings
from ctxvet.simulation.narration import EventKind
from ctxvet.simulation.scores import Score, totals
from ctxvet.text import short
from ctxvet.views.simulation import dollars, rules_text
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator, transcripts_in
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder, filler

STRATEGIES = (DEFAULT, "free-summary", "controlled", "deep")
SAMPLES = {"research": "queues", "implementation": "ratelimit", "debugging": "checkout"}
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
_REPEATS = 5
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
@click.option("--window", default=150_000, help="Small enough for every sample to reach auto-compact.")
def samples(window: int) -> None:
    print_experiment(
        {task: [simulator_of(FOLDER / f"{name}.jsonl")] for task, name in SAMPLES.items()}, ReplayOptions(window)
    )


@main.command()
@folder_argument
@click.option("--window", default=150_000)
def corpus(folder: Path, window: int) -> None:
    """Only whole Claude Code sessions that would reach auto-compact."""
    options, tasks = ReplayOptions(window), {task: list[Simulator]() for task in SAMPLES}
    for one in simulators_in(folder):
        whole = one.snapshot.session.agent == DEFAULT and not one.recording.missing
        if whole and one.run(DEFAULT, options).summary_calls:
            tasks[task_of(one)].append(one)
    print_experiment({f"{task} ({len(group)})": group for task, group in tasks.items()}, options)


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


def _milliseconds(job: Callable[..., object], *arguments: object) -> str:
    times = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        job(*arguments)
        times.append(time.perf_counter() - start)
    return f"{min(times) * 1000:.0f} ms"


@main.command()
def benchmark() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = long_session(1000, "claude-opus-4-7").write(Path(folder))
        one, windows = simulator_of(path), (200_000, 1_000_000)
        rows = [
            (f"`{name}`", *(_milliseconds(one.run, name, ReplayOptions(size)) for size in windows))
            for name in one.policies
        ]
        print_table(("Policy", *(f"{short(size)} window" for size in windows)), rows)
        print(f"Reading {path.stat().st_size / 1e6:.1f} MB: {_milliseconds(simulator_of, path)}")
        command = [sys.executable, "-m", "ctxvet", "simulate", str(path), "--policy", "three-layer", "--json"]
        print(f"The whole command: {_milliseconds(subprocess.check_output, command)}")


if __name__ == "__main__":
    main()
