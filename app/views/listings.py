"""Sessions and events as rows."""

import time
from datetime import datetime
from pathlib import PurePath
from typing import TYPE_CHECKING

from ctxvet.ledger.models import short_name
from ctxvet.session.context import moment
from ctxvet.text import duration, one_line, short
from ctxvet.widgets.lines import Line, Span, bar, fit

from .overview import STATE_TONE, state_name

if TYPE_CHECKING:
    from ctxvet.workflow.board.listing import SessionSummary
    from ctxvet.workflow.compact.log import LogEntry


def project_name(session: "SessionSummary") -> str:
    return "this project" if session.this_project else one_line(PurePath(session.cwd).name, 40)


def fill_gauge(session: "SessionSummary", width: int) -> Span:
    return bar(session.context_tokens / session.window, width).replace(" ", "·"), STATE_TONE[session.state]


def size_of(session: "SessionSummary") -> str:
    return f"{'' if session.measured else '~'}{short(session.context_tokens)}"


def session_row(session: "SessionSummary", width: int, id_length: int, id_width: int) -> Line:
    tone, wide = STATE_TONE[session.state], width >= 110
    size = f"{size_of(session)}/{short(session.window)}"
    state = "held" if session.held else state_name(session.state)
    right: Line = [
        (f" {fit(project_name(session), 18)}" if wide else "", "accent" if session.this_project else "muted"),
        (f" {fit(one_line(short_name(session.model)), 10)} ", "muted"),
        fill_gauge(session, 12 if wide else 6),
        (f"{size:>12}", ""),
        (f" {state:<12}" if wide else " !" if session.state != "ok" else "  ", tone),
        (f"{duration(time.time() - session.modified):>7}", "muted"),
    ]
    title_width = width - 3 - id_width - sum(len(text) for text, _ in right[1:]) - 19 * wide
    return [
        ("◆ ", "bold danger") if session.held else ("● " if session.live else "  ", "ok"),
        (f"{fit(one_line(session.id)[:id_length], id_width)} ", "accent" if session.this_project else "muted"),
        (fit(session.title, title_width), ""),
        *right,
    ]


EVENT_HEADINGS = f"{'event':<9}{'when':<13}{'what':<15}{'before':>7}{'predicted':>10}{'recorded':>9}  status"


def event_row(logged: "LogEntry") -> Line:
    event = logged.event
    recorded = short(logged.recorded_tokens) if logged.recorded_tokens else "–"
    predicted = f"~{short(event.after_tokens)}" if event.after_tokens else "?"  # the client's own summary is unknown
    sizes = f"{short(event.before_tokens):>7}{predicted:>10}" if event.target else " " * 17
    return [
        (f"{one_line(event.event_id)[:8]:<9}", "muted"),
        (f"{datetime.fromtimestamp(moment(event.time)):%b %d %H:%M} ", "muted"),
        (f"{event.name:<15}", "bold"),
        (f"{sizes}{recorded:>9}  ", ""),
        ("✗ altered " if logged.faults else "✓ ", "bold danger" if logged.faults else "ok"),
        (one_line(logged.status), ""),
        (f"  {one_line(event.title)}", "muted"),
    ]
