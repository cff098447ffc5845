"""A piece is an item with its body still attached: what a reader makes of one block."""

import re
import zlib
from functools import lru_cache
from typing import Any

from msgspec import Struct

from ctxvet.ledger.estimator import Family, estimate, estimate_image, framing
from ctxvet.session.items import LAYER_OF, Author, Body, Item, ItemPart, Kind, Layer, Media, Topic
from ctxvet.session.marks import FOLD, is_placeholder
from ctxvet.session.tools import NO_DETAILS, NO_TOOL, CallDetails, ToolFacts
from ctxvet.text import one_line

from .fields import as_json
from .media import page_count, pixel_size

CLEARED_INPUT = "cleared"  # the only argument of a call whose input was cleared
_UNKNOWN_IMAGE = (1000, 1000)
_PDF_PAGE = 2300  # tokens, for its text and its picture
# People use these tags too, so only Conductor's own opening gives them away.
_CONDUCTOR = re.compile(
    r"(?=\s*<system_instruction>\s*You are working inside Conductor\b)(?:\s*<(system[_-]instruction)>.*?</\1>)*",
    re.DOTALL,
)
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

    @property
    def checksum(self) -> int:
        checksum = zlib.crc32(self.text.encode())
        for media in self.media:
            checksum = zlib.crc32(media.base64.encode(), checksum)
        return checksum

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
            return f"{self.tool.name}\n{self.text}"
        fields = (
            f"{key}\n{value if isinstance(value, str) else as_json(value)}" for key, value in self.arguments.items()
        )
        return "\n".join([self.tool.name, *fields])

    def item(self, record_id: str, size: int, offset: int, length: int, time: str = "", reply: str = "") -> Item:
        author = Author.PERSON if self.words else self.author or _AUTHORS.get(self.kind, Author.CLIENT)
        holds_fold = self.kind is Kind.TOOL_RESULT and self.text.startswith(FOLD)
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
            topic=Topic.FOLD if holds_fold else self.topic,
            name=self.name,
            series=self.series,
            checksum=self.checksum,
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
        return page_count(media.base64) * _PDF_PAGE
    return estimate_image(*pixel_size(media.base64) or _UNKNOWN_IMAGE, family)


@lru_cache(maxsize=256)
def _label(name: str) -> str:
    return one_line(name, 80)


def expanded_command(text: str, name: str, typed: str) -> Piece:
    """A prompt in which the client has spelled out a command or a skill. A checkpoint restores it as a skill."""
    return Piece(Kind.USER, "you", text, words=typed.strip(), name=name, layer=Layer.SKILLS, topic=Topic.INVOKED_SKILL)


def without_host_instructions(prompt: str) -> str:
    """Removes what an app that runs the agent for the person puts before their prompt."""
    instructions = _CONDUCTOR.match(prompt)
    return prompt[instructions.end() :] if instructions else prompt
