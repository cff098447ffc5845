"""Reads an item back by its reference, whole or in part."""

import re

from ctxvet.errors import CtxvetError
from ctxvet.session.items import Body

from .record import Found, SessionRecord

_LINE_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:([-:])\s*(\d{1,9})?)?\s*")


def recalled_text(record: SessionRecord, found: Found) -> str:
    """A picture is put into the archive, and named by its path."""
    text = record.whole_text(found)
    if media := found.body().media:
        pictures = record.opened.workspace.archive.put_body("image", Body("", media=media))
        paths = [f"[attached: {picture.path}]" for picture in pictures[: len(media)]]
        return "\n".join(filter(None, [text, *paths]))
    return text


def line_range(given: str, text: str) -> range:
    """The numbers of the lines of `text` that `A-B`, `A-` or `A` names, counted from 1. "" names all."""
    count = len(lines_of(text))
    if not given:
        return range(1, count + 1)
    parts = _LINE_RANGE.fullmatch(given)
    if not parts or int(parts[1]) < 1 or (parts[3] and int(parts[3]) < int(parts[1])):
        raise CtxvetError(f"{given}: give lines as A-B, counted from 1, such as 20-60")
    first = int(parts[1])
    if first > count:
        raise CtxvetError(f"there is no line {first:,}: the text has {count:,}")
    last = int(parts[3] or count) if parts[2] else first
    return range(first, min(last, count) + 1)


def lines_of(text: str) -> list[str]:
    """Only a line feed ends a line, as in the hits of a search."""
    return text.removesuffix("\n").split("\n")
