"""Sessions and events as rows."""

import time
from pathlib import PurePath
from typing import TYPE_CHECKING

from ctxvet.ledger.models import short_name
from ctxvet.text import duration, one_line, short
from ctxvet.widgets.lines import Line, Span, bar, fit
from ctxvet.widgets.table import Column, table_row

from .overview import STATE_TONE, clock, state_name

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


EVENT_COLUMNS = (
    Column("event", 8),
    Column("when", 12),
    Column("what", 14),
    Column("before", 6, right=True),
    Column("predicted", 9, right=True),
    Column("recorded", 8, right=True),
    Column("saved", 8, right=True),
    Column("status"),
)


def event_row(logged: "LogEntry", width: int) -> Line:
    event = logged.event
    figures = (
        event.before_tokens and short(event.before_tokens),
        event.after_tokens and f"~{short(event.after_tokens)}",
        logged.recorded_tokens and short(logged.recorded_tokens),
        logged.saved_usd and f"~${logged.saved_usd:.2f}",
    )
    check = ("✗ altered ", "bold danger") if logged.faults else ("✓ ", "ok")
    cells = [
        [(one_line(event.event_id)[:8], "muted")],
        [(clock(event.time, "%b %d %H:%M"), "muted")],
        [(one_line(event.name), "bold")],
        *([(figure or "–", "")] for figure in figures),
    ]
    # The status and the title are never cut, as a refusal's reason may be long.
    status = [(" ", ""), check, (one_line(logged.status), ""), (f"  {one_line(event.title)}", "muted")]
    return [*table_row(EVENT_COLUMNS[:-1], cells, width), *status]
