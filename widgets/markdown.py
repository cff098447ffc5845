"""Markdown as wrapped lines. Tags and link targets stay visible, so that no text is lost."""

from collections import Counter

from markdown_it import MarkdownIt
from rich.markdown import Markdown
from rich.syntax import Syntax

from .highlight import highlighted_lines, rich_lines
from .lines import Line

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["reference", "entity"])


def markdown_lines(text: str, width: int) -> list[Line]:
    """Renders a text. Where that would drop words, as of a table's extra cells, it is shown as it was written."""
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _PARSER.parse(text)
    languages = ""
    for token in markdown.parsed:
        if token.type == "fence" and Syntax("", token.info).lexer:
            languages += token.info  # The colours stand for it.
        for child in token.children or ():
            child.type = child.type.replace("softbreak", "hardbreak")
    lines = rich_lines(markdown, width)
    lost = Counter(text) - Counter("".join(run for line in lines for run, _ in line) + languages)
    return highlighted_lines(text, "md", width) if any(map(str.isalnum, lost)) else lines
