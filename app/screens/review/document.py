"""The draft's text and its diffs, as rows for a pager."""

from collections.abc import Iterator
from typing import NamedTuple

from ctxvet.checkpoint import document as doc
from ctxvet.text import one_line, plural, printable
from ctxvet.widgets.highlight import plain_lines
from ctxvet.widgets.lines import Line, width_of
from ctxvet.widgets.markdown import markdown_lines
from ctxvet.widgets.rows import DrawRow

from .diffs import context_diff, text_diff
from .state import ReviewState, ReviewTab

SIDE_BY_SIDE_FROM = 90
_COPIED = (doc.MESSAGES, doc.RECENT, doc.RESTORED)
_QUOTED_ROWS = 4  # of a long quotation, while the text is collapsed


class PagerText(NamedTuple):
    """What the pager shows."""

    title: str
    rows: int
    draw_row: DrawRow


def document(state: ReviewState, width: int, expand_key: str) -> PagerText:
    """Slow for a long draft, so it belongs in a worker."""
    checked, text = state.checked, state.checked.review.draft.text
    side_by_side = width >= SIDE_BY_SIDE_FROM if state.side_by_side is None else state.side_by_side
    if state.view is ReviewTab.CONTEXT:
        diff = context_diff(checked.drafter.snapshot, checked.review.result, width, side_by_side)
        return PagerText("The context before and after", *diff)
    if state.view is ReviewTab.SINCE_LAST:
        lines = text_diff(checked.drafter.previous, text, width, side_by_side)
        return _of_lines("Against the last checkpoint or summary", lines)
    if state.view is ReviewTab.CHANGES:
        return _of_lines("Your changes to the draft", text_diff(state.earlier[0].text, text, width, side_by_side))
    lines = list(_text_lines(printable(text), width, "" if state.expanded else expand_key))
    return _of_lines(f"The checkpoint, {plural(len(text.split()), 'word')}", lines)


def _of_lines(title: str, lines: list[Line]) -> PagerText:
    return PagerText(title, len(lines), lambda row, width: lines[row])


def _text_lines(text: str, width: int, expand_key: str) -> Iterator[Line]:
    """With a key to name, what code merely copied is collapsed."""
    for heading, entries in doc.parse(text).items():
        if heading:
            yield [(one_line(heading), "bold accent")]
        if expand_key and heading in _COPIED:
            yield _handle(f"{len(entries):,} copied word for word", expand_key)
        else:
            yield from (row for entry in entries for row in _entry_lines(entry, width, expand_key))
        if heading or entries:
            yield []


def _entry_lines(entry: str, width: int, expand_key: str) -> Iterator[Line]:
    opening, fence, quoted = f"\n{entry}".partition("\n```")
    yield from markdown_lines(opening, width)
    if not fence:
        return
    gutter: Line = [("  ▏ " if opening else "▏ ", "faint")]
    rows = _quoted_lines(quoted, width - width_of(gutter))
    if expand_key and len(rows) > _QUOTED_ROWS + 1:
        rows = [*[row for row in rows if row][:_QUOTED_ROWS], _handle(f"{len(rows):,} lines in all", expand_key)]
    yield from (gutter + row for row in rows)


def _quoted_lines(block: str, width: int) -> list[Line]:
    """An agent writes Markdown. The person's words and a program's output are shown as they are."""
    kind, *lines = block.split("\n")
    closing = next((n for n in reversed(range(len(lines))) if lines[n].startswith("```")), len(lines))
    text = "\n".join(lines[:closing] + lines[closing + 1 :])
    return markdown_lines(text, width) if kind.lstrip("`") == "agent" else plain_lines(text, width)


def _handle(text: str, expand_key: str) -> Line:
    return [(f"▸ {text} · ", "muted"), (expand_key, "accent"), (" expands", "muted")]
