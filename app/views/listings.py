"""Sessions and events as rows."""

import time
from datetime import datetime
from pathlib import PurePath
from typing import TYPE_CHECKING

from ctxvet.ledger.models import short_name
from ctxvet.session.context import moment
from ctxvet.text import duration, one_line, short
from ctxvet.widgets.lines import Line, bar, fit
from ctxvet.workflow.sessions.lookup import SessionSummary

from .overview import STATE_TONE, state_name

if TYPE_CHECKING:
    from ctxvet.workflow.compact.log import LogEntry


def session_row(session: SessionSummary, width: int) -> Line:
    tone, wide = STATE_TONE[session.state], width >= 110
    project = "this project" if session.this_project else one_line(PurePath(session.cwd).name, 40)
    filled = bar(session.context_tokens / session.window, 12 if wide else 6).replace(" ", "·")
    size = f"{'' if session.measured else '~'}{short(session.context_tokens)}/{short(session.window)}"
    right: Line = [
        (f" {fit(project, 18)}" if wide else "", "accent" if session.this_project else "muted"),
        (f" {fit(one_line(short_name(session.model)), 10)} ", "muted"),
        (filled, tone),
        (f"{size:>12}", ""),
        (f" {state_name(session.state):<12}" if wide else " !" if session.state != "ok" else "  ", tone),
        (f"{duration(time.time() - session.modified):>7}", "muted"),
    ]
    title_width = width - 11 - sum(len(text) for text, _ in right[1:]) - 19 * wide
    return [
        ("● " if session.live else "  ", "ok"),
        (f"{fit(one_line(session.id)[:8], 8)} ", "accent" if session.this_project else "muted"),
        (fit(session.title or "(untitled)", title_width), ""),
        *right,
    ]


EVENT_HEADINGS = f"{'event':<9}{'when':<13}{'what':<15}{'before':>7}{'predicted':>10}{'recorded':>9}  status"


def event_row(logged: "LogEntry") -> Line:
    event = logged.event
    recorded = short(logged.recorded_tokens) if logged.recorded_tokens else "–"
    sizes = f"{short(event.before_tokens):>7}{'~' + short(event.after_tokens):>10}" if event.target else " " * 17
    return [
        (f"{one_line(event.event_id)[:8]:<9}", "muted"),
        (f"{datetime.fromtimestamp(moment(event.time)):%b %d %H:%M} ", "muted"),
        (f"{event.event_type.replace('_', '-'):<15}", "bold"),
        (f"{sizes}{recorded:>9}  ", ""),
        ("✗ altered " if logged.faults else "✓ ", "bold danger" if logged.faults else "ok"),
        (one_line(logged.status), ""),
        (f"  {one_line(event.title)}", "muted"),
    ]
