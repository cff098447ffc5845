"""What each past compaction kept and lost."""

from collections import Counter
from functools import lru_cache
from itertools import islice, pairwise

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint.checks import Check, Kept, Sources, Subject, Unsupported, retention, unsupported
from ctxvet.checkpoint.evidence import Evidence, Finding, gather
from ctxvet.ledger.estimator import estimate, family_of
from ctxvet.session.context import Compaction, Session
from ctxvet.session.items import Item, Kind, Layer, ReadBody, Topic
from ctxvet.workflow.lineage import predecessors
from ctxvet.workflow.sessions.open_session import OpenSession

_EARLIER_MESSAGES = 100  # from before the context that was replaced; all of them would make the audit quadratic
_BODIES_KEPT = 4096


class Audit(Struct, frozen=True):
    """One compaction, checked."""

    number: int
    compaction: Compaction
    ours: bool
    summary: str
    summary_tokens: int
    after_tokens: int | None  # the input of the first call after it
    checks: list[Check]
    unsupported: list[Unsupported]
    headless: bool = False  # the file lacks the start of what was summarised, and so some sources
    sealed: bool = False  # as with an encrypted summary: only what stands beside it can be checked

    @property
    def caveat(self) -> str:
        if self.sealed:
            return "The file holds no readable summary. Only what was kept beside it is listed."
        return "The file starts mid-conversation, so a claim with no source may be true." * self.headless

    def tally(self, topic: Subject) -> Counter[Kept]:
        return Counter(check.kept for check in self.checks if check.topic == topic)


def audit(opened: OpenSession) -> list[Audit]:
    """Oldest first. A compaction answers for all the rules before it, and for the latest of the earlier messages."""
    live = opened.snapshot.session
    contexts = [(opened.transcript, live), *predecessors(opened, live)][::-1]
    # By item and not by id, since its copy in a later file has the same id and another place.
    homes = {item: transcript for transcript, session in contexts for item in session.items}
    read = lru_cache(maxsize=_BODIES_KEPT)(lambda item: homes[item].body(item))
    audits: list[Audit] = []
    messages: dict[str, Item] = {}
    rules: dict[str, Finding] = {}
    for (source, before), (target, after) in pairwise(contexts):
        current = {item.id for item in before.items}
        summaries = [item for item in after.items if item.kind is Kind.SUMMARY and item.id not in current]
        keeps_replies = any(item.reply and item.id in current for item in after.items)
        if not summaries and (source is not target or keeps_replies):
            continue  # a micro-compact
        if any(item.topic is Topic.CHECKPOINT for item in before.items):
            messages, rules = {}, {}  # the person approved that checkpoint as all there is to keep
        earlier = [item for item in islice(reversed(messages.values()), _EARLIER_MESSAGES) if item.id not in current]
        items = [*reversed(earlier), *before.items]
        evidence = gather(items, read, after.cwd)
        rules = evidence.rules = rules | evidence.rules
        found = _audit(opened, len(audits) + 1, items, evidence, after, read)
        audits.append(replace(found, headless=contexts[0][1].headless))
        messages |= {item.id: item for item in before.items if item.typed}
    return audits


def _audit(
    opened: OpenSession, number: int, items: list[Item], evidence: Evidence, after: Session, read: ReadBody
) -> Audit:
    data_folder = str(opened.workspace.data)
    first_call = after.calls[0] if after.calls else None
    opening = after.items[
        : next((i for i, item in enumerate(after.items) if first_call and item.reply == first_call.id), None)
    ]
    summaries = [item for item in opening if item.kind is Kind.SUMMARY]
    summary = "\n".join(read(item).text for item in summaries)
    # Some agents keep the prompts themselves beside the summary.
    beside = (item for item in opening if item.kind is not Kind.SUMMARY)
    carried = [
        read(item).text for item in beside if item.typed or item.kind is Kind.MEMORY or item.layer is Layer.SUMMARY
    ]
    checks = retention(evidence, "\n".join([summary, *carried]), {item.id for item in opening})
    if sealed := not summary.strip():
        checks = [check for check in checks if check.kept is Kept.VERBATIM]
    claims = [] if sealed else unsupported(summary, evidence, Sources(items, read, after), data_folder)
    return Audit(
        number,
        after.compaction or Compaction("manual", 0, 0),
        any(item.topic is Topic.CHECKPOINT for item in summaries),
        summary,
        estimate(summary, family_of(after.model)),
        first_call.input if first_call else None,
        checks,
        claims,
        sealed=sealed,
    )
