"""What each past compaction kept and lost."""

from collections import Counter
from itertools import pairwise

from msgspec import Struct

from ..compaction.checks import Check, Haystack, Kept, Topic, Unsupported, retention, unsupported
from ..compaction.evidence import gather
from ..ledger.estimator import estimate, family_of
from ..session.context import Compaction, Session
from ..session.items import Item, Kind
from .opened import Opened


class Audit(Struct, frozen=True):
    number: int
    compaction: Compaction
    ours: bool
    summary: str
    summary_tokens: int
    after_tokens: int | None  # the input of the first call after it
    checks: list[Check]
    unsupported: list[Unsupported]

    def tally(self, topic: Topic) -> Counter[Kept]:
        return Counter(check.kept for check in self.checks if check.topic == topic)


def audit(opened: Opened) -> list[Audit]:
    """Oldest first. A compaction answers for all the words before it, not only those since the last one."""
    contexts = list(opened.contexts(sized=False))[::-1]
    audits: list[Audit] = []
    words: dict[str, Item] = {}
    for number, (before, after) in enumerate(pairwise(contexts), 1):
        current = {item.id for item in before.items}
        items = [*(item for id, item in words.items() if id not in current), *before.items]
        audits.append(_audit(opened, number, items, after))
        words |= {item.id: item for item in before.items if item.typed}
    return audits


def _audit(opened: Opened, number: int, items: list[Item], after: Session) -> Audit:
    assert after.compaction
    evidence = gather(items, opened.body, after.cwd)
    first_call = after.calls[0] if after.calls else None
    opening = after.items[
        : next((i for i, item in enumerate(after.items) if first_call and item.reply == first_call.id), None)
    ]
    summaries = [item for item in opening if item.kind is Kind.SUMMARY]
    summary = "\n".join(opened.body(item).text for item in summaries)
    # Some agents keep the prompts themselves beside the summary.
    carried = [opened.body(item).text for item in opening if item.typed or item.label == "memory"]
    checks = retention(evidence, "\n".join([summary, *carried]), {item.id for item in opening})
    everything = Haystack("\n".join(f"{item.title}\n{opened.body(item).text}" for item in items))
    return Audit(
        number,
        after.compaction,
        any(item.label == "checkpoint" for item in summaries),
        summary,
        estimate(summary, family_of(after.model)),
        first_call.input if first_call else None,
        checks,
        unsupported(summary, evidence, everything, str(opened.workspace.data)),
    )
