"""What became of each event, worked out from the sessions as they are now."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint.checks import SearchableText
from ctxvet.checkpoint.memory import rule_fingerprint
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Call
from ctxvet.store.events import Event
from ctxvet.store.prices import prices_of
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow import holds
from ctxvet.workflow.compact.saved import saved_by_each_fold
from ctxvet.workflow.index.growth import resumed_history
from ctxvet.workflow.sessions.kept import SessionFinder, source_of
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .approve import FINGERPRINT
from .drafting import Drafter
from .landing import checkpoint_text, finish_interrupted


class LogEntry(Struct, frozen=True):
    """An event, and what became of it."""

    event: Event  # with its overridden rules in words
    status: str
    recorded_tokens: int | None  # the input of the next real call, which includes the next prompt
    faults: list[str]
    summary: str = ""
    saved_usd: float | None = None  # what a fold has saved so far: an estimate, at list prices


class _Target:
    """A session that events led to. Its calls are read once, however many events there are."""

    def __init__(self, workspace: Workspace, transcript: Transcript) -> None:
        self.calls: Sequence[Call] = ()
        self.saved: dict[str, float] = {}
        with suppress(CtxvetError, OSError):
            opened = OpenSession(workspace, transcript)
            session = opened.glance().session
            self.calls = resumed_history(opened).calls
            if any(map(prices_of, self.calls)):
                self.saved = saved_by_each_fold(opened, session, self.calls)

    def next_call(self, event: Event) -> Call | None:
        """Returns the first call made from the context that the event produced."""
        after = event.target_end
        if event.route == "gate":
            if not (landing := holds.landed(event)):
                return None
            after = landing.end  # Codex records its request for a summary as a call, before the landing
        return next((call for call in self.calls if call.end > after), None)


def read_log(workspace: Workspace, lineage: str | None = None) -> tuple[list[LogEntry], list[str]]:
    """Returns the events, oldest first, and a message for each file of the log that cannot be read."""
    finish_interrupted(workspace)
    events, problems = workspace.events.read()
    verdicts = {event.about: event for event in events if event.about}
    finder = SessionFinder(workspace)
    targets: dict[str, _Target] = {}
    entries = []
    for event in events:
        if lineage not in (None, event.lineage):
            continue
        located, call, saved = event, None, None
        found = finder.find(event.target, event.target_id) if event.target else None
        if found:
            located = replace(event, target=str(found.ref))
            if located.target not in targets:
                targets[located.target] = _Target(workspace, found)
            call = targets[located.target].next_call(located)
            saved = targets[located.target].saved.get(event.event_id)
        entries.append(
            LogEntry(
                event=replace(event, overridden=_overridden_rules(workspace, event)),
                status=_status(workspace, located, verdicts.get(event.event_id), call, found),
                recorded_tokens=call.input if call else None,
                faults=workspace.events.faults(event),
                summary=checkpoint_text(workspace, event),
                saved_usd=saved,
            )
        )
    return entries, problems


def trace_rule(entry: LogEntry, rule: str) -> str:
    """Returns why an agent may have forgotten `rule` after this event."""
    if not entry.summary:
        return "not affected: no summary replaced the history"
    if not _holds([*entry.event.constraints, entry.summary], rule):
        return "left out of the summary" + (", by your override" if _holds(entry.event.overridden, rule) else "")
    return "present in the context" if entry.recorded_tokens else "in the summary, but never injected: no call followed"


def _holds(texts: Iterable[str], rule: str) -> bool:
    return SearchableText("\n".join(texts).lower()).holds(rule.lower())


def _status(
    workspace: Workspace, event: Event, verdict: Event | None, call: Call | None, target: Transcript | None
) -> str:
    if event.event_type in ("summary_failed", "refused") or (event.event_type == "undo" and event.reason):
        return event.reason
    if verdict:
        return "undone" if verdict.event_type == "undo" else f"refused: {verdict.reason}"
    if not target and not Path(event.target).exists():  # a hand-off note is there, but is no session
        return "file is gone"
    if event.route == "file":
        return "delivered" if call else "written"
    status = holds.gate_status(workspace, event)
    if status == "delivered" and event.unreviewed:
        return "delivered, unreviewed"
    if status == "delivered" and event.standing:
        return "delivered, standing approval"
    return status


def _overridden_rules(workspace: Workspace, event: Event) -> tuple[str, ...]:
    """Returns the rules in words, read again from the event's source. One that is not there stays a fingerprint."""
    words = {}
    if any(rule.startswith(FINGERPRINT) for rule in event.overridden):
        with suppress(CtxvetError, OSError):
            opened = OpenSession(workspace, source_of(workspace, event).until(event.source_end))
            rules = Drafter(opened, opened.snapshot).evidence.rules.values()
            words = {FINGERPRINT + rule_fingerprint(rule.text): rule.text for rule in rules}
    return tuple(workspace.mask(words[rule]).text if rule in words else rule for rule in event.overridden)
