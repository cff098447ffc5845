"""The board's rows, and the hits of its search."""

import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ctxvet.ledger.models import STANDARD_WINDOW, short_name
from ctxvet.text import duration, one_line, plural, short, without_colours
from ctxvet.widgets.lines import Line, Span, joined
from ctxvet.widgets.table import Column, table_heading, table_row
from ctxvet.workflow.board.rows import BoardRow

from .items import label_of, title_of
from .listings import fill_gauge, project_name, size_of
from .overview import STATE_TONE, clock, dollars

if TYPE_CHECKING:
    from ctxvet.workflow.recall.search import Hit

_BEFORE_MATCH = 30
_HEIGHTS = "▁▂▃▄▅▆"  # short of the top, so that neighbouring rows stay apart
_PICTURE_WIDTH = 8
_ID_LENGTH = 18  # Some agents' ids begin with the time.
_COLUMNS = (
    Column("  session"),
    Column("project", 13, shown_from=90),
    Column("model", 14, shown_from=140),
    Column("growth", _PICTURE_WIDTH, right=True, shown_from=110),
    Column("window", _PICTURE_WIDTH, shown_from=70),
    Column("context", 11, right=True),
    Column("cost", 7, right=True),
    Column("activity", 15, right=True),
)


def board_heading(order: str, width: int) -> Line:
    """Marks the column that the rows are sorted by."""
    columns = [one._replace(heading=f"▾ {order}") if one.heading == order else one for one in _COLUMNS]
    return table_heading(columns, width)


def board_line(row: BoardRow, width: int, is_live: bool) -> Line:
    summary = row.summary
    mark = ("● " if is_live else "  ", "ok")
    if row.hold:
        mark = ("◆ ", "bold danger")
    past_line = ("" if summary.state == "ok" else "!", f"bold {STATE_TONE[summary.state]}")
    sizes = row.history.sizes if row.history else ()
    cells: list[Line] = [
        [mark, (summary.title, "bold" if is_live else "")],
        [(project_name(summary), "accent" if summary.this_project else "muted")],
        [(one_line(short_name(summary.model)), "muted")],
        [(_sparkline(sizes, min(summary.window, STANDARD_WINDOW)), "slate")],
        [fill_gauge(summary, _PICTURE_WIDTH)],
        [past_line, (size_of(summary), ""), (f"/{short(summary.window)}", "muted")],
        [_cost(row)],
        [_activity(row) if is_live else (f"{duration(time.time() - summary.modified)} ago", "muted")],
    ]
    return table_row(_COLUMNS, cells, width)


def about_line(row: BoardRow) -> Line:
    """Returns what the row has no room for."""
    summary, history = row.summary, row.history
    facts = [one_line(short_name(summary.model), 30)]
    if history:
        facts.append(plural(history.calls, "call"))
    if history and history.compactions:
        facts.append(plural(history.compactions, "compaction"))
    facts += [summary.agent, one_line(summary.cwd)]
    return joined([[(one_line(summary.id)[:_ID_LENGTH], "accent")], *([(fact, "muted")] for fact in facts if fact)])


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
    """Returns the line from a little before the first of the query's words, each of which stands out."""
    words = sorted(query.replace('"', " ").split(), key=len, reverse=True) or [query]
    before, *runs = re.split(f"({'|'.join(map(re.escape, words))})", one_line(without_colours(line), 300), flags=re.I)
    before = f"…{before[-_BEFORE_MATCH:]}" if runs and len(before) > _BEFORE_MATCH else before
    return [(before, ""), *((run, "" if number % 2 else "bold warn") for number, run in enumerate(runs))]


def _sparkline(sizes: Sequence[int], least_top: int) -> str:
    top = max([*sizes, least_top])
    return "".join(_HEIGHTS[min(size * len(_HEIGHTS) // top, len(_HEIGHTS) - 1)] for size in sizes)


def _cost(row: BoardRow) -> Span:
    if row.history is None:
        return "…", "faint"
    if row.history.cost is None:
        return "–", ""
    return f"${row.cost:,.0f}" if row.cost >= 1000 else dollars(row.cost), ""


def _activity(row: BoardRow) -> Span:
    if row.hold:
        waited = time.time() - row.hold.since
        return f"held for {duration(waited)}" if waited >= 60 else "held", "bold danger"
    if row.calls_left is None:
        return "running" if row.history and row.history.calls else "no call yet", "muted"
    calls = "999+ calls" if row.calls_left > 999 else f"~{plural(row.calls_left, 'call')}"
    return f"{calls} left", "muted" if row.summary.state == "ok" else STATE_TONE[row.summary.state]
