"""Approval: the only way that a context changes."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint.checks import SearchableText
from ctxvet.checkpoint.draft import Draft
from ctxvet.checkpoint.memory import rule_fingerprint
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.plan import Plan
from ctxvet.errors import CtxvetError
from ctxvet.session import marks
from ctxvet.session.items import Kind
from ctxvet.store.archive import Artifact
from ctxvet.store.events import Event
from ctxvet.text import one_line, plural
from ctxvet.transcripts.transcript import Part
from ctxvet.workflow import holds
from ctxvet.workflow.sessions.kept import keep_source
from ctxvet.workflow.sessions.open_session import OpenSession

from .delivery import deliver, own_ref, resume_command
from .drafting import Drafter, Review
from .landing import record_landing, record_landings
from .overrides import without_words
from .removals import Removals
from .steps import check_fresh, cleared_items, lay_out

_NOTHING_REMOVED = Removals()
_SENT = "Sent through the gate: it lands in the running session as soon as that is idle."
_SECRET_IN_TAIL = (
    "a key that you removed also stands in a message that this checkpoint keeps, and a running client would go on "
    "sending it. Keep fewer rounds (`draft --keep-rounds 0`), or write a new session without it (`approve --out`)."
)
_WRITTEN = {
    "session": "A new session was written. The original is untouched.",
    "messages": "A new message list was written. The original is untouched.",
    "handoff": "A hand-off file was written. It starts a new session, which is not a resumed one.",
}


class MissingRulesError(CtxvetError):
    """A checkpoint lacks rules, and the person has not said that it may."""

    def __init__(self, rules: list[str]) -> None:
        super().__init__(
            f"the checkpoint lacks {plural(len(rules), 'rule')} that you gave, such as "
            f'"{one_line(rules[0], 100)}". Put back what is missing, or approve with --allow-missing.'
        )


class Outcome(Struct, frozen=True):
    """What an approval or an undo did, and how to go on from it."""

    event: Event
    command: str  # what continues from the result; "" where nothing needs to be run
    message: str
    shell_command: str = ""  # where `command` is one to type into the running client

    @property
    def path(self) -> Path:
        return Path(self.event.target)

    @property
    def session_id(self) -> str:
        """What the agent's own client resumes."""
        return self.event.session_id


class _Change(Struct, frozen=True):
    """An approved plan, ready to be carried out."""

    plan: Plan
    result: Result
    needs: tuple[str, ...]  # the items without which the approval is stale
    removals: Removals = _NOTHING_REMOVED


def approve_micro(opened: OpenSession, plan: Plan) -> Outcome:
    """Clears exactly what `plan` names, whatever has arrived since it was made."""
    with opened.lock:
        snapshot = opened.refresh()
        check_fresh(plan, snapshot.session.items)
        result = apply(snapshot.entries, plan, snapshot.family)
        if not result.changed:
            raise CtxvetError("nothing would be cleared, so nothing was written")
        event = Event(event_type="micro_compact", constraints=tuple(plan.pins.values()))
        return _carry_out(opened, event, _Change(plan, result, tuple(item.id for item in cleared_items(result))))


def approve_draft(opened: OpenSession, draft: Draft, allow_missing: bool = False) -> Outcome:
    """Whatever arrived after drafting is kept."""
    if not draft.text.strip():
        raise CtxvetError("the checkpoint is empty")
    with opened.lock:
        through_gate = holds.takes_gate(opened)  # refuses a session that was cleared, before anything is stored
        record_landings(opened.workspace, opened.snapshot.session.lineage)
        drafter = Drafter.resuming(opened, draft)
        removals = Removals.of(drafter, draft)
        draft, excerpts = _without_removed_secrets(drafter, draft, removals)
        review = drafter.review(draft)
        if review.missing_rules and not allow_missing:
            raise MissingRulesError(review.missing_rules)
        if through_gate and _still_holds_a_secret(opened, review.result, removals):
            raise CtxvetError(_SECRET_IN_TAIL)
        if removals.secrets:
            _forget_indexed(opened)
        event = _checkpoint_event(opened, review, excerpts)
        return _carry_out(opened, event, _Change(review.plan, review.result, (draft.header.seen,), removals))


def _forget_indexed(opened: OpenSession) -> None:
    from ctxvet.store.index import Index, path_of

    if path_of(opened.workspace.data).exists():
        with Index(opened.workspace.data) as index:
            index.forget([str(opened.ref)])


def _still_holds_a_secret(opened: OpenSession, result: Result, removals: Removals) -> bool:
    staying = (entry.item for entry in (*result.entries, *result.archived) if entry.item.recorded)
    texts = (opened.body(item).text for item in staying) if removals.secrets else ()
    return any(secret in text for text in texts for secret in removals.secrets)


def _without_removed_secrets(drafter: Drafter, draft: Draft, removals: Removals) -> tuple[Draft, list[bytes]]:
    """The draft and the long texts that it points at. A text that changes gets a new path in the archive."""
    archive, text = drafter.opened.workspace.archive, removals.blank(draft.text)
    excerpts = []
    for whole in drafter.excerpts(draft):
        excerpts.append(removals.blank(whole.decode()).encode())
        text = text.replace(archive.path_for(whole), archive.path_for(excerpts[-1]))
    return Draft(draft.header, text), excerpts


def _checkpoint_event(opened: OpenSession, review: Review, excerpts: list[bytes]) -> Event:
    """It archives the checkpoint, and the long texts that the checkpoint points at."""
    archive, header = opened.workspace.archive, review.draft.header
    summary = next(text for text in review.result.texts.values() if text.startswith(marks.CHECKPOINT))
    approved = SearchableText(summary)
    rules = [check.text for check in review.checks if check.topic == "rule" and approved.holds(check.text)]
    artifacts = [archive.put("summary", summary.encode()), *(archive.put("excerpted", text) for text in excerpts)]
    return Event(
        event_type="checkpoint",
        trigger=header.trigger,
        summarizer=header.summarizer,
        constraints=(*rules, *review.plan.pins.values()),
        overridden=tuple(map(without_words, review.missing_rules)),
        retired=tuple(map(rule_fingerprint, review.dropped_rules)),
        summary_hash=opened.workspace.events.digest(summary.encode()),
        archived_artifacts=tuple(artifacts),
    )


def _carry_out(opened: OpenSession, event: Event, change: _Change) -> Outcome:
    through_gate = holds.takes_gate(opened)
    parts, artifacts = archive_and_lay_out(opened, change.result, change.removals)
    if request := holds.pending_request(opened):
        event = replace(event, trigger=request.trigger)
    event = with_result(about_session(opened, event), change.result, artifacts)
    event = replace(event, title=change.removals.title(event.title))
    opened.notes.inherit()
    event = keep_source(opened, event, change.removals.secrets)
    if through_gate:
        return Outcome(holds.send(opened, event, change.plan, change.needs), "", _SENT)
    runs = [(opened.transcript, parts)]
    event = deliver(opened, event, runs, own_ref(opened), change.removals.secrets)
    record_landing(opened.workspace, event)
    return _written(opened, event)


def _written(opened: OpenSession, event: Event) -> Outcome:
    message = _WRITTEN[opened.transcript.writes]
    command = resume_command(opened, Path(event.target))
    if holds.is_held_by_hook(opened) and opened.is_own and not opened.workspace.out:
        message += " In the held session, press Esc if it still waits, and type the /resume line;"
        message += f" from a shell it is `{command}`."
        typed = f"/resume {event.session_id}"
        holds.send_resume(opened, typed)
        return Outcome(event, typed, message, command)
    return Outcome(event, command, message)


def with_result(event: Event, result: Result, artifacts: list[Artifact]) -> Event:
    return replace(
        event,
        before_tokens=result.before,
        after_tokens=result.after,
        cleared=tuple(item.tool_use_id for item in cleared_items(result) if item.kind is Kind.TOOL_RESULT),
        archived_artifacts=tuple(dict.fromkeys((*event.archived_artifacts, *artifacts))),
    )


def archive_and_lay_out(
    opened: OpenSession, result: Result, removals: Removals = _NOTHING_REMOVED
) -> tuple[list[Part], list[Artifact]]:
    """Archive what the result clears. Returns the new context with each placeholder's path filled in."""
    texts, archive = dict(result.texts), opened.workspace.archive
    artifacts: list[Artifact] = []
    for item in (entry.item for entry in result.archived):
        body, whole_output = opened.body(item), opened.agent.whole_output(opened.transcript, item)
        body = replace(body, text=removals.blank(body.text))
        artifacts += archive.put_body(item.kind.value, body, whole_output and removals.blank(whole_output))
        if item.id in texts:
            texts[item.id] += marks.ARCHIVED + artifacts[-1].path
    return lay_out(result, texts), list(dict.fromkeys(artifacts))


def about_session(opened: OpenSession, event: Event) -> Event:
    session = opened.snapshot.session
    return replace(
        event,
        model=session.model,
        session=session.id,
        session_id=session.id,
        lineage=session.lineage,
        title=session.title,
        source=str(opened.ref),
        source_end=opened.transcript.end,
    )
