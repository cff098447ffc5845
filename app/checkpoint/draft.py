"""A draft as a file: a header that names the session and the cut, then the checkpoint's text."""

import json
import re
from collections import Counter
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from ctxvet.compaction.plan import Fate
from ctxvet.errors import CtxvetError
from ctxvet.text import one_line

MAX_DRAFT_BYTES = 16 * 2**20
_RULE = "---"
_KEY = re.compile(r"^([\w-]+):", re.MULTILINE)

_Name = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]


class Header(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which session a draft is for, and what goes with its text."""

    version: Literal[1] = msgspec.field(name="ctxvet-draft")
    session: _Name
    path: _Name
    cut: _Name  # the last item that the text replaces
    seen: _Name  # the last item at the time of drafting
    first: str = ""
    summarizer: str = "local"
    trigger: str = "manual"
    restore: tuple[str, ...] = ()
    fates: dict[str, Fate] = {}
    drafted: str = ""  # fingerprints of the entries that the person did not write
    dropped: str = ""  # and of the rules that they chose to drop


class Draft(Struct, frozen=True):
    """A checkpoint that is not approved yet."""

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
    header = _parse_header("\n".join(lines[1 : rules[1]]))
    return Draft(header, "\n".join(lines[rules[1] + 1 :]).strip("\n") + "\n")


def _parse_header(source: str) -> Header:
    """It is written as JSON values, and read as YAML, since that is how a Markdown formatter saves it."""
    import yaml

    for key, count in Counter(_KEY.findall(source)).items():
        if count > 1:
            raise CtxvetError(f"the draft's header has `{one_line(key, 60)}` twice")
    try:
        fields = yaml.load(source, yaml.BaseLoader)  # every value stays text
        # By way of JSON, which refuses half a character.
        return msgspec.json.decode(json.dumps(fields), type=Header, strict=False)
    except (yaml.YAMLError, msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise CtxvetError(f"the draft's header is damaged: {one_line(str(error))}") from None
