"""The hits of a search."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ctxvet.text import one_line, printable
from ctxvet.workflow.recall.search import Hit

if TYPE_CHECKING:
    from ctxvet.widgets.lines import Line


def hit_lines(hits: Sequence[Hit]) -> "Iterator[Line]":
    """Each hit says which session it is from, where they are from several."""
    several = len({hit.session for hit in hits}) > 1
    for index, hit in enumerate(hits):
        if index:
            yield []
        yield [(hit.ref, "bold"), (f"  {_what(hit)}", ""), (f"  {_when(hit, several)}", "muted")]
        for line in hit.lines:
            yield [(f"{line.number:>7}  ", "muted"), (printable(line.text), "")]


def _what(hit: Hit) -> str:
    item = hit.item
    cwd = hit.found.context.source.session.cwd
    title = item.title.replace(f"{cwd}/", "") if len(cwd) > 1 else item.title
    return f"{item.label} {one_line(title, 60)}" if item.tool_use_id else item.label


def _when(hit: Hit, with_session: bool) -> str:
    came = f"{one_line(hit.session)[:8]} call {hit.call:,}" if with_session else f"call {hit.call:,}"
    return f"{came}, in the context" if hit.left_at is None else f"{came}, gone from call {hit.left_at:,}"
