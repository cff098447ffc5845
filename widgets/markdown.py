"""Markdown as wrapped lines. Tags and link targets stay visible, so that no text is lost."""

from collections import Counter
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from ctxvet.text import printable

from .highlight import highlighted_lines
from .lines import Line, clip, joined, width_of, wrap

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["reference", "entity"])
_INLINE_TONES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline", "image": "underline"}
_NARROWEST = 8


def markdown_lines(text: str, width: int) -> list[Line]:
    """Where the parser would drop words, as of a table's extra cells, the text is shown as it was written."""
    lines = _blocks(SyntaxTreeNode(_PARSER.parse(text)), width)
    lost = Counter(text) - Counter("".join(run for line in lines for run, _ in line))
    return highlighted_lines(text, "md", width) if any(map(str.isalnum, lost)) else lines


def _blocks(parent: SyntaxTreeNode, width: int) -> list[Line]:
    lines: list[Line] = []
    for node in parent.children:
        if lines and parent.type != "list_item":
            lines.append([])
        lines += _block(node, max(width, _NARROWEST))
    return lines


def _block(node: SyntaxTreeNode, width: int) -> list[Line]:
    match node.type:
        case "heading":
            return _paragraph(node, "bold accent", width)
        case "fence" | "code_block":
            code = highlighted_lines(node.content.removesuffix("\n"), node.info.strip(), width - 2)
            language = wrap([(node.info.strip(), "faint")], width - 2) if node.info.strip() else []
            return [[("▏ ", "faint"), *line] for line in (*language, *code)]
        case "blockquote":
            return [[("▎ ", "muted"), *line] for line in _blocks(node, width - 2)]
        case "bullet_list" | "ordered_list":
            return [line for item in node.children for line in _list_item(item, width)]
        case "table":
            return _table(node, width)
        case "hr":
            return [[("─" * width, "faint")]]
    return _paragraph(node, "", width)


def _paragraph(node: SyntaxTreeNode, tone: str, width: int) -> list[Line]:
    lines: list[Line] = [[]]
    for span in _spans(node, tone):
        if span[0] == "\n":
            lines.append([])
        else:
            lines[-1].append(span)
    return [row for line in lines for row in wrap(line, width)]


def _spans(node: SyntaxTreeNode, tone: str) -> Iterator[tuple[str, str]]:
    for child in node.children:
        if child.type in ("softbreak", "hardbreak"):
            yield "\n", ""
        elif child.children:
            yield from _spans(child, f"{tone} {_INLINE_TONES.get(child.type, '')}")
        elif child.token:
            # An autolink's text is percent-decoded, which could bring a control back.
            yield printable(child.content).expandtabs(4), f"{tone} sand" if child.type == "code_inline" else tone
        if child.type in ("link", "image") and child.markup != "autolink":
            yield f" ({child.attrs.get('href') or child.attrs.get('src', '')})", "muted"


def _list_item(item: SyntaxTreeNode, width: int) -> list[Line]:
    marker = f"{item.info}. " if item.info else "• "
    lines = _blocks(item, width - len(marker)) or [[]]
    return [[(" " * len(marker) if number else marker, "accent"), *line] for number, line in enumerate(lines)]


def _table(table: SyntaxTreeNode, width: int) -> list[Line]:
    rows = [
        [list(_spans(cell, "bold" if cell.type == "th" else "")) for cell in row.children]
        for section in table.children
        for row in section.children
    ]
    widths = _column_widths([max(map(width_of, column)) for column in zip(*rows, strict=True)], width)
    if min(widths) < 2:  # too many columns to stand side by side
        return [line for row in rows for line in wrap(joined(row, " │ "), width)]
    head, *body = (_table_row(row, widths) for row in rows)
    rule: Line = [("─┼─".join("─" * size for size in widths), "muted")]
    return [*head, rule, *(line for row in body for line in row)]


def _column_widths(wanted: list[int], width: int) -> list[int]:
    """The widest columns give way first."""
    room = width - 3 * (len(wanted) - 1)
    widths = [max(size, 2) for size in wanted]
    cap = next((cap for cap in range(width, 0, -1) if sum(min(size, cap) for size in widths) <= room), 0)
    return [min(size, cap) for size in widths]


def _table_row(cells: list[Line], widths: list[int]) -> list[Line]:
    wrapped = [wrap(cell, size) for cell, size in zip(cells, widths, strict=True)]
    return [
        joined(
            (clip(cell[row] if row < len(cell) else [], size) for cell, size in zip(wrapped, widths, strict=True)),
            " │ ",
        )
        for row in range(max(map(len, wrapped)))
    ]
