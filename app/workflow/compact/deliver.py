"""Takes an approved change to its session: through the gate where one runs, or else as a new session."""

import uuid
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.agent import Destination, Written
from ctxvet.agents.registry import split_name
from ctxvet.compaction.apply import Result
from ctxvet.compaction.plan import Fate, Plan
from ctxvet.session import marks
from ctxvet.session.context import Origin
from ctxvet.session.items import Kind
from ctxvet.session.reference import SessionRef
from ctxvet.store.archive import Artifact
from ctxvet.store.events import Event
from ctxvet.store.files import remove
from ctxvet.store.places import same_path
from ctxvet.store.shell import command_line
from ctxvet.transcripts.transcript import Part, Rewrite, Transcript
from ctxvet.workflow import holds
from ctxvet.workflow.sessions.erasing import erase_items
from ctxvet.workflow.sessions.kept import keep_source
from ctxvet.workflow.sessions.open_session import OpenSession

from .landing import finish_interrupted, record_landing, with_target

Runs = Sequence[tuple[Transcript, Sequence[Part]]]

_SENT = "Sent through the gate: it lands in the running session as soon as that is idle."
_WRITTEN = {
    "session": "A new session was written. The original is untouched.",
    "messages": "A new message list was written. The original is untouched.",
    "handoff": "A hand-off file was written. It starts a new session, which is not a resumed one.",
}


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


class Approved(Struct, frozen=True):
    """A plan that may be carried out."""

    plan: Plan
    result: Result
    needs: tuple[str, ...]  # the items without which the approval is stale
    secrets: tuple[str, ...] = ()  # those that the person removed from a draft


def deliver(opened: OpenSession, event: Event, approved: Approved) -> Outcome:
    """Completes and records the event, and takes the change to the session by whichever route it has."""
    through_gate = holds.takes_gate(opened)
    if request := holds.pending_request(opened):
        event = replace(event, trigger=request.trigger)
    opened.notes.inherit()
    event = keep_source(opened, event)
    if dropped := [item for item in approved.result.taken if approved.plan.fates.get(item.id) is Fate.DROP]:
        erase_items(opened, dropped)
    parts, artifacts = archive_and_lay_out(opened, approved.result)
    event = with_result(event, approved.result, artifacts)
    if through_gate:
        return Outcome(holds.send(opened, event, approved.plan, approved.needs), "", _SENT)
    event = write_session(opened, event, [(opened.transcript, parts)], own_ref(opened), approved.secrets)
    record_landing(opened.workspace, event)
    return _written(opened, event)


def not_carried(opened: OpenSession, by_checkpoint: bool = True) -> list[str]:
    """Returns what of the session's state a new one would lack. Through the gate the session stays the same one."""
    if holds.is_gated(opened) and not opened.workspace.out:
        return []
    return opened.agent.not_carried(opened.transcript, by_checkpoint)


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
        cleared=tuple(item.tool_use_id for item in result.taken if item.kind is Kind.TOOL_RESULT),
        archived_artifacts=tuple(dict.fromkeys((*event.archived_artifacts, *artifacts))),
    )


def archive_and_lay_out(opened: OpenSession, result: Result) -> tuple[list[Part], list[Artifact]]:
    """Archives what the result clears. Returns the new context with each placeholder's path filled in."""
    archive, blank = opened.workspace.archive, opened.workspace.removed.blank
    texts = {id: blank(text) for id, text in result.texts.items()}
    artifacts: list[Artifact] = []
    for item in (entry.item for entry in result.archived):
        body, whole_output = opened.body(item), opened.transcript.whole_output(item)
        artifacts += archive.put_body(item.kind.value, body, whole_output)
        if item.id in texts:
            texts[item.id] += marks.ARCHIVED + artifacts[-1].path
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
        folders=tuple(dict.fromkeys(filter(None, (session.cwd, str(Path.cwd()))))),
        source=str(opened.ref),
        source_end=opened.transcript.end,
    )


def write_session(
    opened: OpenSession, event: Event, runs: Runs, beside: SessionRef | None, withheld: tuple[str, ...] = ()
) -> Event:
    """Writes the new session and records the event: both, or neither.

    `beside` is the session in the person's own store that it continues, and `withheld` the secrets to leave out.
    """
    workspace = opened.workspace
    rewrite = Rewrite(
        str(uuid.uuid4()), _title(event), _origin(opened, event, runs), event.before_tokens, runs, withheld
    )
    destination = Destination(workspace.out, workspace.data / "sessions", beside)
    folder = destination.chosen or (beside.location.parent if beside else destination.fallback)
    finish_interrupted(workspace)
    with workspace.events.pending(replace(event, target=str(folder), session_id=rewrite.session_id)):
        written = opened.agent.write(opened.transcript, rewrite, destination)
        try:
            return workspace.events.record(_completed(opened, event, written))
        except BaseException:
            for path in written.files:
                remove(path)
            raise


def own_ref(opened: OpenSession) -> SessionRef | None:
    return opened.ref if opened.is_own else None


def resume_command(opened: OpenSession, path: Path) -> str:
    """Returns a shell command that continues from `path`, or "" where its format has none."""
    target = SessionRef(opened.agent.key, *split_name(path))
    words = opened.agent.resume_command(opened.transcript, target)
    if not words:
        return ""
    if opened.project and not same_path(opened.project, Path.cwd()):
        return f"{command_line(['cd', str(opened.project)])} && {command_line(words)}"
    return command_line(words)


def _title(event: Event) -> str:
    base = event.title.partition(" · ctxvet ")[0]  # so that marks do not pile up
    return f"{base or 'session'} · ctxvet {event.name} {datetime.now():%b %d %H:%M}"


def _origin(opened: OpenSession, event: Event, runs: Runs) -> Origin:
    thresholds = opened.snapshot.thresholds
    unwritten = [part for _, parts in runs for part in parts if not part.item.recorded and part.text is None]
    return Origin(
        event=event.event_id,
        lineage=event.lineage,
        prefix=sum(part.tokens for part in unwritten if part.item.kind is not Kind.UNEXPLAINED),
        window=0 if thresholds.from_settings else thresholds.window,
        model=opened.snapshot.session.model,
        unexplained=sum(part.tokens for part in unwritten if part.item.kind is Kind.UNEXPLAINED),
    )


def _completed(opened: OpenSession, event: Event, written: Written) -> Event:
    event = replace(event, target=str(written.ref), session_id=written.session_id, target_end=written.end)
    if opened.transcript.writes == "handoff":  # which is no transcript
        return event
    target = OpenSession.at_path(opened.workspace, event.target).transcript
    return with_target(event, target, written.end)
