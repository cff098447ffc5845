"""A piece is an item with its body still attached: what a reader makes of one block."""

import zlib
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..ledger.estimator import Family, estimate, estimate_image
from ..ledger.framing import framing
from ..session.items import ALL_LINES, LAYER_OF, Body, Item, Kind, Layer, Media
from ..session.marks import is_placeholder
from ..text import one_line
from .images import pixel_size

CLEARED_INPUT = "cleared"  # the only argument of a call whose input was cleared
_UNKNOWN_IMAGE = (1000, 1000)
_PATH_KEYS = ("file_path", "notebook_path", "path")
_TITLE_KEYS = ("command", "cmd", "pattern", "query", "url", "skill", "description", "subject", *_PATH_KEYS)


class Piece(Struct, gc=False):
    kind: Kind
    label: str
    text: str
    title: str = ""
    words: str = ""
    media: tuple[Media, ...] = ()
    tool_use_id: str = ""
    path: str = ""
    layer: Layer | None = None
    failed: bool = False
    opaque: bool = False
    standing: bool = False
    block: int = 0
    arguments: dict[str, Any] | None = None  # of a tool call

    def body(self) -> Body:
        return Body(self.text, self.words, self.media)

    def size(self, family: Family | None) -> int:
        """Without a family the size is only rough, for readers that want the text and not the count."""
        if family is None:
            return len(self.text) // 3
        tokens = estimate(self._as_the_model_sees_it(family), family)
        for media in self.media:
            tokens += estimate_image(*pixel_size(media.base64) or _UNKNOWN_IMAGE, family)
        return tokens + framing(self.kind, family, len(self.arguments or ()))

    def _as_the_model_sees_it(self, family: Family) -> str:
        """Claude reads a call's string arguments raw, without JSON's escapes."""
        if self.kind is not Kind.TOOL_USE:
            return self.text
        if self.arguments is None or family is Family.OPENAI:
            return f"{self.label}\n{self.text}"
        fields = (
            f"{key}\n{value if isinstance(value, str) else as_json(value)}" for key, value in self.arguments.items()
        )
        return "\n".join([self.label, *fields])

    def item(self, record_id: str, size: int, offset: int, length: int, time: str = "", reply: str = "") -> Item:
        cleared = is_placeholder(self.text) or list(self.arguments or ()) == [CLEARED_INPUT]
        return Item(
            id=f"{record_id}:{self.block}",
            kind=self.kind,
            layer=self.layer or LAYER_OF[self.kind],
            label=_label(self.label),
            title=one_line(self.title or self.words or self.text),
            estimate=size,
            offset=offset,
            length=length,
            block=self.block,
            time=time,
            reply=reply,
            tool_use_id=self.tool_use_id,
            path=self.path,
            lines=_lines_asked(self.arguments) if self.path and self.arguments else ALL_LINES,
            checksum=zlib.crc32("".join([self.text, *(media.base64 for media in self.media)]).encode()),
            failed=self.failed,
            typed=bool(self.words) and not cleared,
            opaque=self.opaque,
            standing=self.standing,
            cleared=cleared,
        )


@lru_cache(maxsize=256)
def _label(name: str) -> str:
    return one_line(name, 80)


def tool_call(name: str, call_id: str, arguments: Any) -> Piece:
    fields = arguments if isinstance(arguments, dict) else {}
    title, path = (_first_text(fields, keys) for keys in (_TITLE_KEYS, _PATH_KEYS))
    if isinstance(todos := fields.get("todos"), list):
        done = sum(isinstance(todo, dict) and todo.get("status") == "completed" for todo in todos)
        title = f"{done} of {len(todos)} done"
    elif "taskId" in fields:
        title = f"#{fields['taskId']} {fields.get('status', '')}"
    piece = Piece(Kind.TOOL_USE, name, as_json(arguments), title, tool_use_id=call_id)
    piece.path, piece.arguments = path if title == path else "", fields or None
    return piece


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def answering(result: Item, call: Item) -> Item:
    """A result says only which call it answers; this names it after that call."""
    return replace(result, label=call.label, title=call.title, path=call.path)


def _lines_asked(arguments: dict[str, Any]) -> range:
    offset, limit = arguments.get("offset"), arguments.get("limit")
    first = offset if isinstance(offset, int) and offset > 1 else 1
    return range(first, first + limit if isinstance(limit, int) and limit > 0 else ALL_LINES.stop)


def _first_text(fields: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((value for key in keys if (value := fields.get(key)) and isinstance(value, str)), "")
