"""What became of each event, worked out from the files as they are now."""

from pathlib import Path

from msgspec import Struct

from ctxvet.agents.registry import open_transcript
from ctxvet.checkpoint.checks import SearchableText
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Call
from ctxvet.store.events import Event
from ctxvet.workflow.gate.holds import landed, undelivered_status
from ctxvet.workflow.workspace import Workspace


class LogEntry(Struct, frozen=True):
    event: Event
    status: str
    recorded_tokens: int | None  # the input of the next real call, which includes the next prompt
    faults: list[str]


def read_log(workspace: Workspace, lineage: str | None = None) -> tuple[list[LogEntry], list[str]]:
    """Events, oldest first, and a message for each file of the log that cannot be read."""
    log = workspace.events
    events, problems = log.read()
    verdicts = {event.about: event for event in events if event.about}
    logged = []
    for event in events:
        if lineage in (None, event.lineage):
            call = next_call(event)
            status = _status(event, verdicts.get(event.event_id), call)
            logged.append(LogEntry(event, status, call.input if call else None, log.faults(event)))
    return logged, problems


def next_call(event: Event) -> Call | None:
    """The first call made from the context that the event produced."""
    try:
        if event.route == "gate" and not landed(event):
            return None
        calls = open_transcript(Path(event.target)).history().calls if event.target else ()
    except (CtxvetError, OSError):
        return None
    return next((call for call in calls if call.end > event.target_end), None)


def _status(event: Event, verdict: Event | None, call: Call | None) -> str:
    if event.event_type in ("summary_failed", "refused"):
        return event.reason
    if event.event_type == "undo" and event.reason:
        return event.reason
    if verdict:
        return "undone" if verdict.event_type == "undo" else f"refused: {verdict.reason}"
    if not Path(event.target).exists():
        return "file is gone"
    if event.route == "gate":
        return "delivered" if landed(event) else undelivered_status(event)
    return "delivered" if call else "written"


def trace_rule(logged: LogEntry, rule: str) -> str:
    """Why an agent may have forgotten `rule` after this event."""
    event = logged.event
    summaries = [
        Path(found.path) for found in event.archived_artifacts if found.type == "summary" and found.is_intact()
    ]
    kept = SearchableText(
        "\n".join([*event.constraints, *(path.read_text(encoding="utf-8") for path in summaries)]).lower()
    )
    if not summaries:
        return "not affected: no summary replaced the history"
    if not kept.holds(rule.lower()):
        overridden = SearchableText("\n".join(event.overridden).lower()).holds(rule.lower())
        return "left out of the summary" + (", by your override" if overridden else "")
    return (
        "present in the context" if logged.recorded_tokens else "in the summary, but never injected: no call followed"
    )
