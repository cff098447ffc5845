"""Approval: the only way that a context changes."""

from enum import Enum, auto

from msgspec.structs import replace

from ctxvet.checkpoint.checks import SearchableText
from ctxvet.checkpoint.draft import Draft
from ctxvet.checkpoint.memory import rule_fingerprint
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.cut import check_fresh
from ctxvet.compaction.plan import Fate, Plan
from ctxvet.errors import CtxvetError
from ctxvet.session import marks
from ctxvet.store.events import Event
from ctxvet.text import one_line, plural
from ctxvet.workflow import holds
from ctxvet.workflow.sessions.erasing import erase_secrets
from ctxvet.workflow.sessions.open_session import OpenSession

from .deliver import Approved, Outcome, about_session, deliver
from .drafting import Drafter, Review
from .landing import record_landings
from .removals import Removals

FINGERPRINT = "fingerprint:"  # an event names a rule by this and a hash, so that only the session holds its words
_SECRET_IN_TAIL = (
    "a key that you removed also stands in a message that this checkpoint keeps, and a running client would go on "
    "sending it. Keep fewer rounds (`draft --keep-rounds 0`), or write a new session without it (`approve --out`)."
)


class Consent(Enum):
    """On whose word a context changes. Only a fold may do without the person's."""

    GIVEN = auto()
    STANDING = auto()  # they have approved every fold
    UNANSWERED = auto()  # the client was about to compact, and nobody was there


class MissingRulesError(CtxvetError):
    """A checkpoint lacks rules, and the person has not said that it may."""

    def __init__(self, rules: list[str]) -> None:
        super().__init__(
            f"the checkpoint lacks {plural(len(rules), 'rule')} that you gave, such as "
            f'"{one_line(rules[0], 100)}". Put back what is missing, or approve with --allow-missing.'
        )


def approve_plan(opened: OpenSession, plan: Plan, consent: Consent = Consent.GIVEN, trigger: str = "manual") -> Outcome:
    """Clears or folds exactly what `plan` names, whatever has arrived since it was made."""
    clears = not {Fate.ARCHIVE, Fate.DROP}.isdisjoint(plan.fates.values())
    if consent is not Consent.GIVEN and (clears or plan.checkpoint):
        raise CtxvetError("only a fold may be made without a review")
    with opened.lock:
        snapshot = opened.refresh()
        check_fresh(plan, snapshot.session.items)
        result = apply(snapshot.entries, plan, snapshot.family)
        if not result.changed:
            raise CtxvetError("nothing would be cleared, so nothing was written")
        event = Event(
            event_type="micro_compact",
            strategy="fold" if result.folded else "clear",
            trigger=trigger,
            standing=consent is Consent.STANDING,
            unreviewed=consent is Consent.UNANSWERED,
            constraints=tuple(plan.pins.values()),
        )
        needs = tuple(item.id for item in result.taken)
        return deliver(opened, about_session(opened, event), Approved(plan, result, needs))


def approve_draft(opened: OpenSession, draft: Draft, allow_missing: bool = False) -> Outcome:
    """Whatever arrived after drafting is kept."""
    if not draft.text.strip():
        raise CtxvetError("the checkpoint is empty")
    with opened.lock:
        through_gate = holds.takes_gate(opened)  # refuses a session that was cleared, before anything is stored
        record_landings(opened.workspace, opened.snapshot.session.lineage)
        drafter = Drafter.resuming(opened, draft)
        removals = Removals.of(drafter, draft)
        draft = Draft(draft.header, removals.blank(draft.text))
        review = drafter.review(draft)
        if review.missing_rules and not allow_missing:
            raise MissingRulesError(review.missing_rules)
        if through_gate and _still_holds_a_secret(opened, review.result, removals):
            raise CtxvetError(_SECRET_IN_TAIL)
        if removals.secrets:
            erase_secrets(opened, removals.secrets)
        event = about_session(opened, _checkpoint_event(opened, review, drafter.excerpts(draft)))
        event = replace(event, title=removals.title(event.title))
        return deliver(opened, event, Approved(review.plan, review.result, (draft.header.seen,), removals.secrets))


def _still_holds_a_secret(opened: OpenSession, result: Result, removals: Removals) -> bool:
    staying = (entry.item for entry in (*result.entries, *result.archived) if entry.item.recorded)
    texts = (opened.body(item).text for item in staying) if removals.secrets else ()
    return any(secret in text for text in texts for secret in removals.secrets)


def _checkpoint_event(opened: OpenSession, review: Review, excerpts: list[bytes]) -> Event:
    """It archives the checkpoint, and the long texts that the checkpoint points at."""
    archive, header = opened.workspace.archive, review.draft.header
    summary = next(text for text in review.result.texts.values() if text.startswith(marks.CHECKPOINT))
    approved = SearchableText(summary)
    rules = [check.text for check in review.checks if check.topic == "rule" and approved.holds(check.text)]
    artifacts = [archive.put("summary", summary.encode()), *(archive.put("excerpted", text) for text in excerpts)]
    return Event(
        event_type="checkpoint",
        strategy="checkpoint",
        trigger=header.trigger,
        summarizer=header.summarizer,
        constraints=(*rules, *review.plan.pins.values()),
        overridden=tuple(FINGERPRINT + rule_fingerprint(rule) for rule in review.missing_rules),
        retired=tuple(map(rule_fingerprint, review.dropped_rules)),
        summary_hash=opened.workspace.events.digest(summary.encode()),
        archived_artifacts=tuple(artifacts),
    )
