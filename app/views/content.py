"""An item's content, made ready to read."""

import json

from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Body, Item, Kind
from ctxvet.session.tools import Role
from ctxvet.text import figure, printable
from ctxvet.widgets.lines import Line

_NO_TEXT = {
    Kind.PREFIX: "The transcript does not record this text. Its size is what the first call sent, less the messages.",
    Kind.UNEXPLAINED: "The recorded usage holds these tokens, and no line of the transcript accounts for them.",
    Kind.THINKING: "The model's thinking is hidden, yet it stays in the context. Its size is the reply's "
    "recorded output, less what the reply shows.",
}


def readable(item: Item, body: Body) -> tuple[str, str]:
    """Printable text, and a file name whose extension tells its language."""
    text, name = body.text, ""
    if item.kind is Kind.TOOL_USE:
        text, name = _arguments(text), "sh" if '"command"' in text[:20] else item.path or "yaml"
    elif item.kind is Kind.TOOL_RESULT:
        name = item.path if item.tool.role is Role.READ else "diff" if text.startswith("diff --git") else ""
    elif item.kind is not Kind.REMINDER and text:
        name = "md"
    pictures = [f"[{media.media_type}, {len(media.base64) * 3 // 4:,} bytes]" for media in body.media]
    return printable("\n".join(filter(None, [text, *pictures])) or _NO_TEXT.get(item.kind, "(empty)")), name


def basis_line(entry: Entry) -> Line:
    return [(f"{figure(entry.tokens, entry.measured)} tokens", "bold"), (f": {entry.basis}", "muted")]


def _arguments(text: str) -> str:
    try:
        given = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if not isinstance(given, dict):
        return given if isinstance(given, str) else text
    values = {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False, indent=1) for key, v in given.items()}
    return "\n".join(f"{key}:{chr(10) if chr(10) in value else ' '}{value}" for key, value in values.items())
