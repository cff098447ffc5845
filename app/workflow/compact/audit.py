"""What each past compaction kept and lost."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, takewhile

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint.checks import Check, Kept, Sources, Subject, Unsupported, retention, unsupported
from ctxvet.checkpoint.evidence import Excerpt
from ctxvet.checkpoint.gathering import gather
from ctxvet.ledger.estimator import estimate, family_of
from ctxvet.session.context import Compaction, Session
from ctxvet.session.items import Kind, Layer, ReadBody, Topic
from ctxvet.workflow.index.growth import cached, is_long, put_cached
from ctxvet.workflow.lineage import predecessors, reader
from ctxvet.workflow.sessions.open_session import OpenSession

_EARLIER_MESSAGES = 100  # from before the context that was replaced; all of them would make the audit quadratic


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
        return "The file starts mid-conversation, so a claim with no source may be true." if self.headless else ""

    def tally(self, topic: Subject) -> Counter[Kept]:
        return Counter(check.kept for check in self.checks if check.topic == topic)


class _Audited(Struct):
    """The audits so far, and what the next compaction still answers for."""

    audits: list[Audit] = []
    rules: dict[str, Excerpt] = {}
    prompts: dict[str, Excerpt] = {}
    headless: bool = False


def audit(opened: OpenSession) -> list[Audit]:
    """Returns an audit of each compaction, oldest first. Those of a long session are kept in the index."""
    live, done = opened.snapshot.session, _Audited()
    known: _Audited | None = cached(opened, "audits", _Audited) if is_long(opened) else None
    contexts = [(opened.transcript, live)]
    for transcript, session in predecessors(opened, live):
        contexts.insert(0, (transcript, session))
        done.headless = session.headless
        if known and transcript is opened.transcript and session.compaction == known.audits[-1].compaction:
            done = known
            break
    for (source, before), (target, after) in pairwise(contexts):
        # The live context is left out of what is kept, since its first call may be still to come.
        if after is live and done.audits and len(contexts) > 2 and is_long(opened):
            put_cached(opened, "audits", done)
        current = {item.id for item in before.items}
        is_summarised = any(item.kind is Kind.SUMMARY and item.id not in current for item in after.items)
        # Only the first is asked, since a later reply may repeat an earlier one.
        keeps_replies = next(_replies(after), "") in _replies(before)
        # With no summary and none of the replies, the client has sealed its summary. Anything else cleared or folded.
        if is_summarised or (source is target and not keeps_replies):
            _audit_next(done, opened, before, reader(opened, source), after, reader(opened, target))
    return done.audits


def _replies(context: Session) -> Iterator[str | int]:
    """Yields each by its content, since a kept one may have a new id. Hidden thinking has no content."""
    replies = (item for item in context.items if item.reply and item.kind is not Kind.THINKING)
    return (item.tool_use_id or item.checksum for item in replies)


def _audit_next(
    done: _Audited, opened: OpenSession, before: Session, read_before: ReadBody, after: Session, read: ReadBody
) -> None:
    """A compaction answers for all the rules before it, and for the latest of the earlier messages."""
    evidence = gather(before.items, read_before, after.cwd)
    # The person approved a checkpoint as all there is to keep.
    if not any(item.topic is Topic.CHECKPOINT for item in before.items):
        evidence.rules = done.rules | evidence.rules
        evidence.prompts = dict(list(done.prompts.items())[-_EARLIER_MESSAGES:]) | evidence.prompts
    done.rules, done.prompts = evidence.rules, evidence.prompts
    first_call = after.calls[0] if after.calls else None
    opening = list(takewhile(lambda item: not first_call or item.reply != first_call.id, after.items))
    summaries = [item for item in opening if item.kind is Kind.SUMMARY]
    summary = "\n".join(read(item).text for item in summaries)
    # Some agents keep the prompts themselves beside the summary.
    carriers = (item for item in opening if item.typed or item.kind is Kind.MEMORY or item.layer is Layer.SUMMARY)
    checks = retention(evidence, "\n".join(read(item).text for item in carriers), {item.id for item in opening})
    sources = Sources(before.items, read_before, after, "\n".join(evidence.prompts))
    sealed = not summary.strip()
    found = Audit(
        number=len(done.audits) + 1,
        compaction=after.compaction or Compaction("manual", 0, 0),
        ours=any(item.topic is Topic.CHECKPOINT for item in summaries),
        summary=summary,
        summary_tokens=estimate(summary, family_of(after.model)),
        after_tokens=first_call.input if first_call else None,
        checks=[replace(check, entry="") for check in checks if not (sealed and check.missing)],  # None is put back.
        unsupported=unsupported(summary, evidence, sources, str(opened.workspace.data)),
        headless=done.headless,
        sealed=sealed,
    )
    done.audits.append(found)
