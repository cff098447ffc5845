"""Prints a table of ctxvet's local drafts beside the native summaries at each real compaction.

usage: python scripts/retention.py FOLDER    (a folder of Claude Code transcripts)
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint.checks import Check, Kept, Topic, retention
from ctxvet.ledger.estimator import estimate
from ctxvet.session.items import Kind
from ctxvet.workflow.compact.drafting import Drafter
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

TOPICS: dict[Topic, str] = {
    "prompt": "Prompts",
    "rule": "Rules",
    "file": "Changed files",
    "error": "Open errors",
    "to-do": "Open to-dos",
}


class Summary(Struct):
    checks: list[Check]
    tokens: int
    seconds: float

    def tally(self, topic: Topic) -> Counter[Kept]:
        return Counter(check.kept for check in self.checks if check.topic == topic)


def compare(opened: OpenSession) -> Iterator[tuple[Summary, Summary]]:
    """The native summary and ours, each graded by its text alone against the same evidence."""
    for _, after in pairwise(reversed(list(opened.contexts(sized=False)))):
        assert after.compaction
        before = OpenSession(opened.workspace, opened.transcript.until(after.compaction.position))
        drafter = Drafter(before, before.snapshot)
        start = time.perf_counter()
        ours = drafter.local().text
        seconds = time.perf_counter() - start
        native = "\n".join(opened.body(item).text for item in after.items if item.kind is Kind.SUMMARY)
        first, second = (
            Summary(retention(drafter.evidence, text), estimate(text, before.snapshot.family), took)
            for text, took in ((native, after.compaction.seconds), (ours, seconds))
        )
        yield first, second


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |")


def print_totals(pairs: list[tuple[Summary, Summary]]) -> None:
    sides = list(zip(*pairs, strict=True))
    row(f"At {len(pairs)} compactions", "In all", "Native summary", "ctxvet's local draft")
    row(*["---"] * 4)
    for topic, name in TOPICS.items():
        tallies = [sum((summary.tally(topic) for summary in side), Counter[Kept]()) for side in sides]
        row(name, tallies[0].total(), *(" / ".join(str(tally[kept]) for kept in Kept) for tally in tallies))
    sizes = [[summary.tokens for summary in side] for side in sides]
    row("Tokens, median (largest)", "", *(f"~{median(size):,.0f} (~{max(size):,})" for size in sizes))
    times = [[summary.seconds for summary in side if summary.seconds] for side in sides]
    row("Seconds, median", "", *(f"{median(took):.2f} (of {len(took)})" if took else "" for took in times))


def print_each(pairs: list[tuple[Summary, Summary]]) -> None:
    row("", *TOPICS.values(), "Tokens")
    row(*["---"] * (len(TOPICS) + 2))
    for number, (native, ours) in enumerate(pairs, 1):
        tallies = [(native.tally(topic), ours.tally(topic)) for topic in TOPICS]
        cells = [f"{a[Kept.VERBATIM]}, {b[Kept.VERBATIM]} of {a.total()}" if a else "" for a, b in tallies]
        row(number, *cells, f"~{native.tokens:,}, ~{ours.tokens:,}")


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as data:
        workspace = replace(Workspace.load(), data=Path(data))
        paths = sorted(folder.rglob("*.jsonl"))
        pairs = [pair for path in paths for pair in compare(OpenSession.at_path(workspace, path))]
    if not pairs:
        sys.exit(f"{folder}: no transcript there holds a compaction")
    print_totals(pairs)
    print()
    print_each(pairs)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
