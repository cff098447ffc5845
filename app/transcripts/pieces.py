"""A piece is an item with its body still attached: what a reader makes of one block."""

import zlib
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.estimator import Family, estimate, estimate_image, framing
from ctxvet.session.items import LAYER_OF, Author, Body, Item, ItemPart, Kind, Layer, Media, Topic
from ctxvet.session.marks import is_placeholder
from ctxvet.session.tools import NO_DETAILS, NO_TOOL, CallDetails, Outcome, Role, ToolFacts
from ctxvet.text import one_line

from .images import pixel_size

CLEARED_INPUT = "cleared"  # the only argument of a call whose input was cleared
_UNKNOWN_IMAGE = (1000, 1000)
_PDF_PAGE = 2300  # tokens, for its text and its picture
_AUTHORS = {
    **dict.fromkeys((Kind.ASSISTANT, Kind.THINKING, Kind.TOOL_USE, Kind.SUMMARY), Author.AGENT),
    Kind.TOOL_RESULT: Author.TOOL,
}


class Piece(Struct, gc=False):
    """One block of a record, with its text."""

    kind: Kind
    label: str
    text: str
    title: str = ""
    words: str = ""
    media: tuple[Media, ...] = ()
    tool_use_id: str = ""
    tool: ToolFacts = NO_TOOL
    details: CallDetails = NO_DETAILS
    author: Author | None = None  # where its kind and words do not say
    topic: Topic = Topic.NONE
    name: str = ""
    series: str = ""
    layer: Layer | None = None
    opaque: bool = False
    standing: bool = False
    block: int = 0
    arguments: dict[str, Any] | None = None  # of a tool call
    known_size: int | None = None  # where the file says, as one that ctxvet wrote does
    parts: tuple[ItemPart, ...] = ()
    pasted: str = ""

    def body(self, typed: bool = True) -> Body:
        """Unless its item is `typed`, what reads like the person's words is not."""
        return Body(self.text, self.words if typed else "", self.media, self.details, self.pasted)

    def size(self, family: Family | None) -> int:
        """Without a family the size is only rough, for readers that want the text and not the count."""
        if self.known_size is not None:
            return self.known_size
        if family is None:
            return len(self.text) // 3
        tokens = estimate(self._as_the_model_sees_it(family), family)
        for media in self.media:
            tokens += _media_size(media, family)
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
        content = "".join([self.text, *(media.base64 for media in self.media)]) if self.media else self.text
        author = Author.PERSON if self.words else self.author or _AUTHORS.get(self.kind, Author.CLIENT)
        # Python passes more than 15 names through a dictionary, which would double the time of this.
        return Item(
            f"{record_id}:{self.block}",
            self.kind,
            self.layer or LAYER_OF[self.kind],
            _label(self.label),
            one_line(self.title or self.words or self.text),
            size,
            offset,
            length,
            self.block,
            time,
            reply,
            self.tool_use_id,
            self.tool,
            author,
            topic=self.topic,
            name=self.name,
            series=self.series,
            checksum=zlib.crc32(content.encode()),
            opaque=self.opaque,
            standing=self.standing,
            cleared=self._is_cleared(),
            parts=self.parts,
        )

    def _is_cleared(self) -> bool:
        if self.arguments:
            return len(self.arguments) == 1 and CLEARED_INPUT in self.arguments
        return not self.words and is_placeholder(self.text, self.kind)


def _media_size(media: Media, family: Family) -> int:
    if media.media_type == "application/pdf":
        from .documents import page_count

        return page_count(media.base64) * _PDF_PAGE
    return estimate_image(*pixel_size(media.base64) or _UNKNOWN_IMAGE, family)


@lru_cache(maxsize=256)
def _label(name: str) -> str:
    return one_line(name, 80)


def expanded_command(text: str, name: str, typed: str) -> Piece:
    """A prompt in which the client has spelled out a command or a skill. A checkpoint restores it as a skill."""
    return Piece(Kind.USER, "you", text, words=typed.strip(), name=name, layer=Layer.SKILLS, topic=Topic.INVOKED_SKILL)


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def answering(result: Item, call: Item) -> Item:
    """A result says only which call it answers; this gives it that call's name and facts."""
    facts, ending = call.tool, result.tool
    if ending is not NO_TOOL:
        handle = ending.handle or facts.handle
        facts = replace(facts, outcome=ending.outcome, exit_code=ending.exit_code, handle=handle)
    result = replace(result, label=call.label, title=call.title, tool=facts, name=result.name or call.name)
    if facts.role is Role.SUBAGENT and facts.outcome is Outcome.OK and not result.cleared:
        return replace(result, author=Author.OTHER_AGENT, topic=Topic.REPORT)
    return result
