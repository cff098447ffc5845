"""The hits of a search."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ctxvet.text import one_line, printable
from ctxvet.workflow.board.listing import id_lengths
from ctxvet.workflow.recall.search import Hit
from ctxvet.workflow.sessions.kept import is_copy

if TYPE_CHECKING:
    from ctxvet.widgets.lines import Line


def hit_lines(hits: Sequence[Hit], names_sessions: bool = False) -> "Iterator[Line]":
    """Each hit says which session it is from, where they are from several."""
    several = names_sessions or len({hit.session for hit in hits}) > 1
    lengths = id_lengths(hit.session for hit in hits)
    for index, hit in enumerate(hits):
        if index:
            yield []
        yield [
            (hit.ref, "bold"),
            (f"  {_what(hit)}", ""),
            (f"  {_when(hit, lengths[hit.session] if several else 0)}", "muted"),
        ]
        for line in hit.lines:
            yield [(f"{line.number:>7}  ", "muted"), (printable(_unnumbered(line.text, line.number)), "")]


def _unnumbered(text: str, number: int) -> str:
    """A file that was read from its start carries the same line numbers itself."""
    return re.sub(rf"^ *{number}[\t→]", "", text)


def _what(hit: Hit) -> str:
    item = hit.item
    cwd = hit.found.context.source.session.cwd
    title = hit.title.replace(f"{cwd}/", "") if len(cwd) > 1 else hit.title
    return f"{item.label} {one_line(title, 60)}" if item.tool_use_id else item.label


def _when(hit: Hit, id_length: int) -> str:
    came = f"{one_line(hit.session)[:id_length]} call {hit.call:,}".lstrip()
    if hit.in_subagent:
        return f"{came} of a subagent"
    if hit.left_at is not None:
        return f"{came}, gone from call {hit.left_at:,}"
    is_deleted = is_copy(hit.found.last_context().source.transcript)
    return f"{came}, in a deleted session" if is_deleted else f"{came}, in the context"
