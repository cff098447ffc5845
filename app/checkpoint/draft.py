"""A draft as a file: a header that names the session and the cut, then the checkpoint's text."""

import json
from typing import Literal

import msgspec
from msgspec import Struct

from ctxvet.compaction.plan import Fate
from ctxvet.errors import CtxvetError
from ctxvet.text import one_line

MAX_DRAFT_BYTES = 16 * 2**20
_RULE = "---"


class Header(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: Literal[1] = msgspec.field(name="ctxvet-draft")
    session: str
    path: str
    cut: str  # the last item that the text replaces
    seen: str  # the last item at the time of drafting
    first: str = ""
    summarizer: str = "local"
    trigger: str = "manual"
    restore: tuple[str, ...] = ()
    fates: dict[str, Fate] = {}


class Draft(Struct, frozen=True):
    header: Header
    text: str

    def render(self) -> str:
        fields = msgspec.to_builtins(self.header)
        lines = [f"{key}: {json.dumps(value)}" for key, value in fields.items() if value]
        return "\n".join([_RULE, *lines, _RULE, "", self.text.strip("\n"), ""])


def parse_draft(source: str) -> Draft:
    lines = source.removeprefix("\ufeff").replace("\r\n", "\n").lstrip().split("\n")
    rules = [number for number, line in enumerate(lines) if line.strip() == _RULE]
    if len(rules) < 2 or rules[0] != 0:
        raise CtxvetError("not a draft: it must start with the header that `ctxvet draft` wrote, between --- lines")
    fields = {}
    for line in filter(str.strip, lines[1 : rules[1]]):
        key, _, value = line.partition(":")
        if key.strip() in fields:
            raise CtxvetError(f"the draft's header has `{one_line(key, 60)}` twice")
        try:
            fields[key.strip()] = json.loads(value)
        except (ValueError, RecursionError):
            raise CtxvetError(f"the draft's header line `{one_line(line, 60)}` is not `key: JSON value`") from None
    try:
        # By way of JSON, which refuses half a character.
        header = msgspec.json.decode(json.dumps(fields), type=Header)
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"the draft's header is damaged: {one_line(str(error))}") from None
    if "\0" in header.path or not header.path:
        raise CtxvetError("the draft's header is damaged: `path` is not a path")
    return Draft(header, "\n".join(lines[rules[1] + 1 :]).strip("\n") + "\n")
