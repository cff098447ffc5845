"""The board's rows, and the hits of its search."""

import re
import time
from typing import TYPE_CHECKING

from ctxvet.ledger.models import STANDARD_WINDOW, short_name
from ctxvet.store.mailbox import Hold
from ctxvet.text import duration, one_line, plural, short, without_colours
from ctxvet.widgets.lines import Line, Span, fit, joined, spread
from ctxvet.workflow.board.rows import BoardRow

from .items import label_of, title_of
from .listings import fill_gauge, project_name, size_of
from .overview import STATE_TONE, clock, dollars, state_name
from .sparkline import sparkline

if TYPE_CHECKING:
    from ctxvet.workflow.recall.search import Hit

_BEFORE_MATCH = 30
ONE_LINE_FROM = 100  # in fewer columns, a running session takes two lines
_PROJECT_FROM, _EVERYTHING_FROM = 72, 150


def board_line(row: BoardRow, width: int, is_live: bool) -> Line:
    """A whole session on one line."""
    summary = row.summary
    figures: Line = [_project(row)] if width >= _PROJECT_FROM else []
    if width >= _EVERYTHING_FROM:
        figures.append((f" {fit(one_line(short_name(summary.model)), 14)}", "muted"))
    if width >= ONE_LINE_FROM:
        figures += _course(row, 16 if width >= _EVERYTHING_FROM else 8)
    else:
        figures += [(" ", ""), fill_gauge(summary, 5), (f"{size_of(row.summary):>7}", "")]
    if width >= _EVERYTHING_FROM:
        figures.append((f"  {'' if summary.state == 'ok' else state_name(summary.state):<12}", _tone(row)))
    else:
        figures.append(("!" if summary.state != "ok" else " ", f"bold {_tone(row)}"))
    text, tone = _outlook(row) if is_live else (duration(time.time() - summary.modified), "muted")
    figures += [_cost(row), (f"{text:>{16 if width >= ONE_LINE_FROM else 7}}", tone)]
    return spread(_title(row, is_live), figures, width)


def live_title_line(row: BoardRow, width: int) -> Line:
    return spread(_title(row, is_live=True), [(f" {project_name(row.summary)[:20]}", _project(row)[1])], width)


def live_figures_line(row: BoardRow, width: int) -> Line:
    text, tone = _outlook(row)
    room = min(max((width - 42) // 2, 4), 16)
    return spread([(" ", ""), *_course(row, room)], [(f" {text}", tone), _cost(row)], width)


def about_line(row: BoardRow, id_length: int) -> Line:
    """What the row has no room for."""
    summary, course = row.summary, row.course
    facts = [one_line(short_name(summary.model), 30)]
    if course:
        facts += [plural(course.calls, "call"), plural(course.compactions, "compaction") if course.compactions else ""]
    facts += [summary.agent, one_line(summary.cwd)]
    return joined([[(one_line(summary.id)[:id_length], "accent")], *([(fact, "muted")] for fact in facts if fact)])


def heading_line(title: str, count: int, width: int) -> Line:
    label = f"{title} {count:,} "
    return [(f"{title} ", "bold muted"), (f"{count:,} ", "muted"), ("─" * (width - len(label)), "faint")]


def hit_heading(hit: "Hit") -> Line:
    item = hit.item
    left = [] if hit.left_at is None else [(f"left at {hit.left_at:,}", "pink")]
    what = [(label_of(item), "accent"), (f" {title_of(item, hit.found.context.source.session.cwd)}", "")]
    when = [(clock(item.time, "%b %d"), "muted")] if item.time else []
    return joined([when, [(f"call {hit.call:,}", "muted")], left, what if item.tool_use_id else what[:1]])


def marked_line(line: str, query: str) -> Line:
    """From a little before the first of the query's words, each of which stands out."""
    words = sorted(query.replace('"', " ").split(), key=len, reverse=True) or [query]
    before, *runs = re.split(f"({'|'.join(map(re.escape, words))})", one_line(without_colours(line), 300), flags=re.I)
    before = f"…{before[-_BEFORE_MATCH:]}" if runs and len(before) > _BEFORE_MATCH else before
    return [(before, ""), *((run, "" if number % 2 else "bold warn") for number, run in enumerate(runs))]


def _title(row: BoardRow, is_live: bool) -> Line:
    mark = ("◆ ", "bold danger") if row.hold else ("● " if is_live else "  ", "ok")
    return [mark, (row.summary.title, "bold" if is_live else "")]


def _project(row: BoardRow) -> Span:
    return f"  {fit(project_name(row.summary), 13)}", "accent" if row.summary.this_project else "muted"


def _course(row: BoardRow, width: int) -> Line:
    summary, sizes = row.summary, row.course.sizes if row.course else ()
    curve = sparkline(sizes, min(len(sizes), width), min(summary.window, STANDARD_WINDOW)).rjust(width)
    size = f"{size_of(summary):>7}"
    return [(f" {curve} ", "slate"), fill_gauge(summary, width), (size, ""), (f"/{short(summary.window):<4}", "muted")]


def _cost(row: BoardRow) -> Span:
    if row.course is None:
        return f"{'…':>8}", "faint"
    cost = row.course.cost
    text = "–" if cost is None else f"${cost:,.0f}" if cost >= 1000 else dollars(cost)
    return f"{text:>8}", ""


def _outlook(row: BoardRow) -> Span:
    if row.hold:
        return _waiting(row.hold), "bold danger"
    if row.calls_left is None:
        return "running" if row.course and row.course.calls else "no call yet", "muted"
    calls = "999+ calls" if row.calls_left > 999 else f"~{plural(row.calls_left, 'call')}"
    return f"{calls} left", "muted" if row.summary.state == "ok" else _tone(row)


def _waiting(hold: Hold) -> str:
    waited = time.time() - hold.since
    return f"held for {duration(waited)}" if waited >= 60 else "held"


def _tone(row: BoardRow) -> str:
    return STATE_TONE[row.summary.state]
