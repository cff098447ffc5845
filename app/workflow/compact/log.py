"""What became of each event, worked out from the sessions as they are now."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint.checks import SearchableText
from ctxvet.checkpoint.memory import rule_fingerprint
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Call
from ctxvet.store.events import Event
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow import holds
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


def read_log(workspace: Workspace, lineage: str | None = None) -> tuple[list[LogEntry], list[str]]:
    """Events, oldest first, and a message for each file of the log that cannot be read."""
    finish_interrupted(workspace)
    events, problems = workspace.events.read()
    verdicts = {event.about: event for event in events if event.about}
    finder = SessionFinder(workspace)
    entries = []
    for event in events:
        if lineage not in (None, event.lineage):
            continue
        target = finder.find(event.target, event.target_id) if event.target else None
        located = replace(event, target=str(target.ref)) if target else event
        call = _next_call(workspace, located, target) if target else None
        status = _status(workspace, located, verdicts.get(event.event_id), call, target)
        shown = replace(event, overridden=_overridden_rules(workspace, event))
        faults, summary = workspace.events.faults(event), checkpoint_text(workspace, event)
        entries.append(LogEntry(shown, status, call.input if call else None, faults, summary))
    return entries, problems


def trace_rule(entry: LogEntry, rule: str) -> str:
    """Why an agent may have forgotten `rule` after this event."""
    if not entry.summary:
        return "not affected: no summary replaced the history"
    if not _holds([*entry.event.constraints, entry.summary], rule):
        return "left out of the summary" + (", by your override" if _holds(entry.event.overridden, rule) else "")
    return "present in the context" if entry.recorded_tokens else "in the summary, but never injected: no call followed"


def _holds(texts: Iterable[str], rule: str) -> bool:
    return SearchableText("\n".join(texts).lower()).holds(rule.lower())


def _next_call(workspace: Workspace, event: Event, target: Transcript) -> Call | None:
    """The first call made from the context that the event produced."""
    with suppress(CtxvetError, OSError):
        landing = None if event.route == "file" else holds.landed(event)
        if event.route == "file" or landing:
            # Codex records its request for a summary as a call, between the event and its landing.
            after = landing.end if landing else event.target_end
            opened = OpenSession(workspace, target)
            opened.glance()
            return next((call for call in resumed_history(opened).calls if call.end > after), None)
    return None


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
    return "delivered, unreviewed" if status == "delivered" and event.unreviewed else status


def _overridden_rules(workspace: Workspace, event: Event) -> tuple[str, ...]:
    """In the person's words, read again from the event's source. One that is not found there stays a fingerprint."""
    words = {}
    if any(rule.startswith(FINGERPRINT) for rule in event.overridden):
        with suppress(CtxvetError, OSError):
            opened = OpenSession(workspace, source_of(workspace, event).until(event.source_end))
            rules = Drafter(opened, opened.snapshot).evidence.rules.values()
            words = {FINGERPRINT + rule_fingerprint(rule.text): rule.text for rule in rules}
    return tuple(workspace.mask(words[rule]).text if rule in words else rule for rule in event.overridden)
