"""Approval: the only way that a context changes."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint.draft import Draft
from ctxvet.checkpoint.memory import remember, rule_fingerprint
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.cut import StaleCutError
from ctxvet.compaction.plan import Plan
from ctxvet.errors import CtxvetError
from ctxvet.session import marks
from ctxvet.session.items import Kind
from ctxvet.store.archive import Artifact
from ctxvet.store.events import Event
from ctxvet.text import one_line, plural
from ctxvet.transcripts.transcript import Part
from ctxvet.workflow.gate import holds as gate
from ctxvet.workflow.sessions.open_session import OpenSession

from .delivery import deliver, resume_command
from .drafting import Drafter, saved_draft_file
from .landing import record_landing


class MissingRulesError(CtxvetError):
    def __init__(self, rules: list[str]) -> None:
        super().__init__(
            f"the checkpoint lacks {plural(len(rules), 'rule')} that you gave, such as "
            f'"{one_line(rules[0], 100)}". Put back what is missing, or approve with --allow-missing.'
        )


class Outcome(Struct, frozen=True):
    event: Event
    command: str  # what continues from the result; "" where nothing needs to be run
    message: str

    @property
    def path(self) -> Path:
        return Path(self.event.target)

    @property
    def session_id(self) -> str:
        """What the agent's own client resumes."""
        return self.event.session_id


def approve_micro(opened: OpenSession, plan: Plan) -> Outcome:
    """Clears exactly what `plan` names, whatever has arrived since it was made."""
    with opened.lock:
        snapshot = opened.refresh()
        if plan.fates.keys() - plan.pins.keys() - {item.id for item in snapshot.session.items}:
            raise StaleCutError
        result = apply(snapshot.entries, plan, snapshot.family)
        if not result.changed:
            raise CtxvetError("nothing would be cleared, so nothing was written")
        event = Event(event_type="micro_compact", constraints=tuple(plan.pins.values()))
        return _carry_out(opened, plan, result, event, tuple(entry.item.id for entry in result.replaced))


def approve_draft(opened: OpenSession, draft: Draft, allow_missing: bool = False) -> Outcome:
    """Whatever arrived after drafting is kept."""
    if not draft.text.strip():
        raise CtxvetError("the checkpoint is empty")
    with opened.lock:
        gate.takes_gate(opened)  # refuses a session that was cleared, before any note is changed
        drafter = Drafter.resuming(opened, draft)
        review = drafter.review(draft)
        if review.missing_rules and not allow_missing:
            raise MissingRulesError(review.missing_rules)
        notes, plan, result = opened.notes, review.plan, review.result
        if review.missing_rules:  # or memory would put back what the person took out
            notes.save_memory(
                remember(notes.memory(), "", retired=[rule_fingerprint(rule) for rule in review.missing_rules])
            )
            review = drafter.review(draft)
            plan, result = review.plan, review.result
        summary = next(text for text in result.texts.values() if text.startswith(marks.CHECKPOINT)).encode()
        drafter.local()  # archives again whatever a draft's excerpts point at
        kept = [check.text for check in review.checks if check.topic == "rule" and not check.missing]
        event = Event(
            event_type="checkpoint",
            trigger=draft.header.trigger,
            summarizer=draft.header.summarizer,
            constraints=(*kept, *plan.pins.values()),
            overridden=tuple(review.missing_rules),
            retired=tuple(map(rule_fingerprint, review.missing_rules)),
            summary_hash=opened.workspace.events.digest(summary),
            archived_artifacts=(
                opened.workspace.archive.put("summary", summary),
                *(artifact for path, artifact in drafter.artifacts.items() if path in draft.text),
            ),
        )
        outcome = _carry_out(opened, plan, result, event, (draft.header.seen,))
        if outcome.event.route == "file":  # the gate may yet refuse it
            record_landing(opened.workspace, outcome.event)
        return outcome


def settle_draft(opened: OpenSession, text: str) -> None:
    """A checkpoint that took effect feeds the memory, and is no longer a draft."""
    opened.notes.save_memory(remember(opened.notes.memory(), text))
    saved_draft_file(opened).unlink(missing_ok=True)


def _carry_out(opened: OpenSession, plan: Plan, result: Result, event: Event, needs: tuple[str, ...]) -> Outcome:
    """`needs` names the items without which the approval is stale."""
    live = gate.takes_gate(opened)
    parts, artifacts = archive_and_lay_out(opened, result)
    if request := gate.pending_request(opened):
        event = replace(event, trigger=request.trigger)
    event = with_result(about_session(opened, event), result, artifacts)
    if live:
        return Outcome(gate.send(opened, event, plan, needs), "", _SENT)
    event = deliver(opened, event, [(opened.transcript, parts)])
    path, message = Path(event.target), _WRITTEN[opened.transcript.writes]
    command = resume_command(opened, path)
    if gate.is_held_by_hook(opened) and opened.is_own and not opened.workspace.out:
        message += f" Type the /resume line in the held session; from a shell it is `{command}`."
        command = f"/resume {path.stem}"
    gate.close_request(opened)
    return Outcome(event, command, message)


def with_result(event: Event, result: Result, artifacts: list[Artifact]) -> Event:
    return replace(
        event,
        before_tokens=result.before,
        after_tokens=result.after,
        cleared=tuple(entry.item.tool_use_id for entry in result.replaced if entry.item.kind is Kind.TOOL_RESULT),
        archived_artifacts=tuple(dict.fromkeys((*event.archived_artifacts, *artifacts))),
    )


_SENT = "Sent through the gate: it lands in the running session as soon as that is idle."
_WRITTEN = {
    "session": "A new session was written. The original is untouched.",
    "messages": "A new message list was written. The original is untouched.",
    "handoff": "A hand-off file was written. It starts a new session, which is not a resumed one.",
}


def archive_and_lay_out(opened: OpenSession, result: Result) -> tuple[list[Part], list[Artifact]]:
    """Archive what the result clears. Returns the new context with each placeholder's path filled in."""
    texts, archive = dict(result.texts), opened.workspace.archive
    artifacts: list[Artifact] = []
    for entry in result.archived:
        artifacts += archive.put_body(entry.item.kind.value, opened.body(entry.item))
        if entry.item.id in texts:
            texts[entry.item.id] += marks.ARCHIVED + artifacts[-1].path
    parts = [Part(entry.item, entry.tokens, texts.get(entry.item.id)) for entry in result.entries]
    return parts, list(dict.fromkeys(artifacts))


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
