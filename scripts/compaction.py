"""The figures for the deep micro-compact and for recall. Run it from the repository's root:

python -m scripts.compaction freed FOLDER      what each rule frees of every context over 100,000 tokens
python -m scripts.compaction recall FOLDER     whether search finds the needed names that a checkpoint lost
python -m scripts.compaction speed FILE WORD…  the CPU time of a search, beside that of `report`
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

import click
from msgspec import Struct

from ctxvet.compaction.strategies import clear, fold
from ctxvet.errors import CtxvetError
from ctxvet.ledger.entries import by_layer
from ctxvet.settings import Settings
from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.compact.drafting import Drafter
from ctxvet.workflow.compact.propose import preview
from ctxvet.workflow.recall.record import SessionRecord
from ctxvet.workflow.recall.search import search
from ctxvet.workflow.replay.simulator import transcripts_in
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot
from ctxvet.workflow.workspace import Workspace

from .needed_names import cuts, events_of, names, rendered

LARGE = 100_000
_REPEATS = 7
folder_argument = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))


class Freed(Struct):
    """The shares of one context that the two rules free."""

    name: str
    tokens: int
    default: float
    deep: float
    whole: bool  # the file holds all of the context's messages
    left: dict[str, float]  # by layer, after the deep rule


def large_contexts(folder: Path, workspace: Workspace) -> Iterator[tuple[OpenSession, Snapshot]]:
    """Each context as it ended, also before a compaction. A session that was published twice counts once."""
    seen: set[str] = set()
    for path in transcripts_in(folder):
        with suppress(CtxvetError):
            opened = OpenSession.at_path(workspace, path)
            if max((call.input for call in opened.history().calls), default=0) < LARGE * 0.8:
                continue
            for snapshot in map(opened.measure, opened.contexts()):
                calls = snapshot.session.calls
                if snapshot.ledger.total > LARGE and calls and calls[-1].id not in seen:
                    seen.add(calls[-1].id)
                    yield opened, snapshot


def freed_shares(folder: Path) -> list[Freed]:
    nowhere = Path(tempfile.gettempdir(), "ctxvet-experiment")
    workspace = Workspace(Settings(), nowhere, agent_root=nowhere)
    found = []
    for opened, snapshot in large_contexts(folder, workspace):
        default, deep = (
            preview(opened, snapshot, rule.default(workspace.settings)).result
            for rule in (clear.LAST, fold.WORKING_SET)
        )
        total = snapshot.ledger.total
        whole = all(entry.item.id != "missing" for entry in snapshot.entries)
        left = {layer.value: tokens / total for layer, tokens in by_layer(deep.entries).items()}
        found.append(Freed(opened.path.name, total, default.freed / total, deep.freed / total, whole, left))
    return found


def recall_rate(paths: Iterable[Path]) -> tuple[int, list[str]]:
    """How many needed names the default checkpoints lacked, and those of them that five hits do not show."""
    missing, unfound, seen = 0, [], set()
    for path in paths:
        lines = path.read_bytes().split(b"\n")
        events = events_of(lines)
        for index, wanted in cuts(events):
            line = events[index].line
            if (record_id := json.loads(lines[line]).get("uuid")) in seen:
                continue
            seen.add(record_id)
            for name, is_found in _searches(lines[:line], wanted):
                missing += 1
                unfound += [] if is_found else [f"{path.name}:{line} {name}"]
    return missing, unfound


def _searches(lines: list[bytes], wanted: set[str]) -> Iterator[tuple[str, bool]]:
    """Approve a checkpoint, delete the original, and search for each wanted name that the new session lacks."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Settings(), Path(folder, "data"), agent_root=Path(folder))
        source = Path(folder, "cut.jsonl")
        source.write_bytes(b"\n".join(lines) + b"\n")
        opened = OpenSession.at_path(workspace, source)
        written = approve_draft(opened, Drafter(opened, opened.snapshot).local()).path
        source.unlink()
        record = SessionRecord(OpenSession.at_path(workspace, written))
        for name in sorted(wanted - names(rendered(events_of(written.read_bytes().split(b"\n"))))):
            yield name, any(name in hit.text for hit in search(record, name, limit=5))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@folder_argument
@click.option("--each", is_flag=True, help="List every context.")
def freed(folder: Path, each: bool) -> None:
    found = freed_shares(folder)
    for one in sorted(found, key=lambda one: one.deep) if each else ():
        largest = " ".join(f"{layer} {share:.0%}" for layer, share in Counter(one.left).most_common(4))
        print(f"{one.name[-30:]:<31}{one.tokens:>8,}{one.default:>5.0%}{one.deep:>5.0%}  left: {largest}")
    for name, group in (("all", found), ("whole in the file", [one for one in found if one.whole])):
        default, deep = median(one.default for one in group), median(one.deep for one in group)
        print(f"{name}: {len(group)} contexts; median freed: default {default:.1%}, deep {deep:.1%}")


@main.command()
@folder_argument
def recall(folder: Path) -> None:
    missing, unfound = recall_rate(transcripts_in(folder))
    print(*unfound, sep="\n")
    print(f"{missing - len(unfound)} of {missing} names ({1 - len(unfound) / missing:.1%}) are in the first five hits")


def cpu_seconds(*arguments: str) -> float:
    """The least of several runs."""
    times = []
    for _ in range(_REPEATS):
        child = subprocess.Popen([sys.executable, "-m", "ctxvet", *arguments], stdout=subprocess.DEVNULL)
        usage = os.wait4(child.pid, 0)[2]
        times.append(usage.ru_utime + usage.ru_stime)
    return min(times)


@main.command()
@click.argument("file")
@click.argument("queries", nargs=-1)
def speed(file: str, queries: tuple[str, ...]) -> None:
    report = cpu_seconds("report", file)
    print(f"report: {report:.2f} s")
    for query in queries:
        seconds = cpu_seconds("search", query, file, "--json")
        print(f"search {query}: {seconds:.2f} s, {seconds / report:.1f} times as long")


if __name__ == "__main__":
    main()
