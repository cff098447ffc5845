"""What the native summary and a local draft keep, at each real compaction."""

from collections import Counter
from pathlib import Path
from statistics import median

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.checks import Kept, Subject, retention
from ctxvet.ledger.estimator import estimate
from ctxvet.workflow.compact.drafting import Drafter

from .sessions import compactions

_TOPICS: dict[Subject, str] = {"rule": "Rules", "file": "Changed files", "error": "Open errors", "to-do": "Open to-dos"}


def report(corpus: Path) -> None:
    """Both are graded by their text alone, without excerpts. Cells are verbatim / paraphrased / absent."""
    tallies = [Counter[tuple[Subject, Kept]]() for _ in range(2)]
    sizes: list[list[int]] = [[], []]
    for found in compactions(corpus):
        drafter = Drafter(found.before, found.before.snapshot)
        ours = doc.with_section(drafter.local().text, doc.EXCERPTS, [])
        for tally, size, text in zip(tallies, sizes, (found.summary, ours), strict=True):
            tally.update((check.topic, check.kept) for check in retention(drafter.evidence, text))
            size.append(estimate(text, drafter.snapshot.family))
    print(f"| At {len(sizes[0])} compactions | Native summary | Local draft |\n|---|---|---|")
    for topic, name in _TOPICS.items():
        cells = [" / ".join(str(tally[topic, kept]) for kept in Kept) for tally in tallies]
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"| Median tokens | ~{median(sizes[0]):,.0f} | ~{median(sizes[1]):,.0f} |")
