"""An item is one block of a context: a prompt, a reply, a tool call, its result."""

from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct

ALL_LINES = range(1, 2**31)


class Layer(StrEnum):
    SYSTEM = "system_prompt"
    TOOLS = "tool_definitions"
    PREFIX = "prefix"
    MEMORY = "memory_files"
    SKILLS = "skills"
    SUMMARY = "summary"
    USER = "user"
    ASSISTANT = "assistant"
    THINKING = "thinking"
    TOOL_CALLS = "tool_calls"
    TOOL_RESULTS = "tool_results"
    IMAGES = "images"
    REMINDERS = "reminders"
    UNEXPLAINED = "unexplained"

    @property
    def caption(self) -> str:
        return self.replace("_", " ")


class Kind(StrEnum):
    PREFIX = "prefix"
    MEMORY = "memory"
    SKILL = "skill"
    SUMMARY = "summary"
    USER = "user"
    ASSISTANT = "assistant"
    THINKING = "thinking"
    TOOL_USE = "tool_use"
    TOOL_RESULT = "tool_result"
    IMAGE = "image"
    REMINDER = "reminder"
    UNEXPLAINED = "unexplained"


LAYER_OF = {
    Kind.PREFIX: Layer.PREFIX,
    Kind.MEMORY: Layer.MEMORY,
    Kind.SKILL: Layer.SKILLS,
    Kind.SUMMARY: Layer.SUMMARY,
    Kind.USER: Layer.USER,
    Kind.ASSISTANT: Layer.ASSISTANT,
    Kind.THINKING: Layer.THINKING,
    Kind.TOOL_USE: Layer.TOOL_CALLS,
    Kind.TOOL_RESULT: Layer.TOOL_RESULTS,
    Kind.IMAGE: Layer.IMAGES,
    Kind.REMINDER: Layer.REMINDERS,
    Kind.UNEXPLAINED: Layer.UNEXPLAINED,
}


class Item(Struct, frozen=True, gc=False):
    """Knows where its body is, and never holds it."""

    id: str
    kind: Kind
    layer: Layer
    label: str  # the tool's name, "you", the kind of reminder
    title: str  # one printable line
    estimate: int  # tokens, framing included
    offset: int = -1  # of its record in the file; -1 where nothing was recorded
    length: int = 0
    block: int = 0
    time: str = ""
    reply: str = ""  # the API response that it is part of
    tool_use_id: str = ""
    path: str = ""  # the file that a tool call or its result is about
    lines: range = ALL_LINES  # of that file, which a call asks for
    checksum: int = 0  # equal for equal text
    failed: bool = False
    typed: bool = False  # holds words that the person typed
    opaque: bool = False  # its text does not show its size: hidden thinking, a PDF
    standing: bool = False  # the client sends it again after any compaction
    cleared: bool = False  # a placeholder already

    @property
    def recorded(self) -> bool:
        return self.offset >= 0


class Media(Struct, frozen=True):
    media_type: str
    base64: str


class Body(Struct, frozen=True):
    """An item's content. A tool call's text is its input as JSON."""

    text: str
    words: str = ""  # the part that the person typed
    media: tuple[Media, ...] = ()


ReadBody = Callable[[Item], Body]


def unrecorded(id: str, kind: Kind, label: str, title: str, tokens: int) -> Item:
    """An item that stands on no line of the transcript."""
    return Item(id, kind, LAYER_OF[kind], label, title, tokens)
