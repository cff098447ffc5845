"""An item is one block of a context: a prompt, a reply, a tool call, its result."""

from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct

from .tools import NO_DETAILS, NO_TOOL, CallDetails, CallOutcome, ToolFacts


class Layer(StrEnum):
    """A share of the context, as reports total it."""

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


class Kind(StrEnum):
    """What an item is in the request."""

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


class Author(StrEnum):
    """Who wrote a text."""

    PERSON = "person"  # also for a tool result that holds their answer or feedback
    AGENT = "agent"
    TOOL = "tool"
    CLIENT = "client"
    OTHER_AGENT = "other_agent"  # a subagent, a teammate, or a thread that a program started
    CTXVET = "ctxvet"


class Topic(StrEnum):
    """What a text is, where its kind does not say. An item's `name` says which one."""

    NONE = "none"
    CHECKPOINT = "checkpoint"
    NOTES = "notes"  # ctxvet's session memory
    FOLD = "fold"  # old tool calls, a line each
    RESTORED_FILE = "restored_file"
    ATTACHED_FILE = "attached_file"  # the person named it in a prompt
    INVOKED_SKILL = "invoked_skill"
    MEMORY_FILE = "memory_file"
    HOOK = "hook"
    REPORT = "report"  # of a subagent or a background job
    LIVE_STATE = "live_state"  # running jobs, the plan, loaded tools: what must outlast a checkpoint
    NOTICE = "notice"
    FOCUS = "focus"  # what the person asked a summary to dwell on: their words, but no request to the agent
    PLAN = "plan"  # a reply that proposes a plan, or the prompt with which the person approves or sends it on
    INTERRUPT = "interrupt"  # the client's notice that the person stopped a turn
    SERVER_TOOL = "server_tool"  # part of a reply, but no prose: a call that the API ran itself, or its result
    BRIEF = "brief"  # what a subagent was told by the agent that started it


class ItemPart(Struct, frozen=True, gc=False):
    """A named share of an item that lists many things: a tool's definition, a skill, a memory file."""

    layer: Layer
    name: str
    estimate: int  # rough tokens; what counts is its share of the sum
    server: str = ""  # the MCP server that it comes from
    topic: Topic = Topic.NONE


class Item(Struct, frozen=True, gc=False):
    """Knows where its body is, and never holds it."""

    id: str
    kind: Kind
    layer: Layer
    # These two describe it to a reader. They may be shown or quoted, and nothing is decided by them.
    label: str  # the tool's name, "you", the kind of reminder
    title: str  # one printable line; of a call and its result, the file or the purpose
    estimate: int  # tokens, framing included
    position: int = -1  # of its record; it grows with the session, and is opaque outside its agent. -1: not recorded
    length: int = 0
    block: int = 0
    time: str = ""
    reply: str = ""  # the API response that it is part of
    tool_use_id: str = ""
    tool: ToolFacts = NO_TOOL
    author: Author = Author.CLIENT
    topic: Topic = Topic.NONE
    name: str = ""  # of the skill, file, hook, subagent or kind of notice
    series: str = ""  # a later notice of the same series replaces this one
    checksum: int = 0  # equal for equal text
    opaque: bool = False  # its text does not show its size: hidden thinking, a PDF
    standing: bool = False  # the client sends it again after any compaction
    cleared: bool = False  # a placeholder already
    parts: tuple[ItemPart, ...] = ()  # they cover the whole item

    @property
    def recorded(self) -> bool:
        return self.position >= 0

    @property
    def typed(self) -> bool:
        """Tells whether it holds words that the person typed."""
        return self.author is Author.PERSON

    @property
    def failed(self) -> bool:
        """Tells whether the call ended in any way but well. `tool.outcome` says in which."""
        return self.tool.outcome not in (CallOutcome.OK, CallOutcome.RUNNING)

    @property
    def path(self) -> str:
        """The file that a tool call or its result is about, if that is just one."""
        return self.tool.paths[0] if len(self.tool.paths) == 1 else ""


class Media(Struct, frozen=True):
    """An image or a document."""

    media_type: str
    base64: str


class Body(Struct, frozen=True):
    """An item's content. A tool call's text is its input as JSON."""

    text: str
    words: str = ""  # the part that the person typed
    media: tuple[Media, ...] = ()
    details: CallDetails = NO_DETAILS
    pasted: str = ""  # the part of `words` that they passed on: a marked paste, or the agent's plan

    @property
    def content(self) -> str:
        """Returns the text without the client's frame, where the reader knows it."""
        return self.details.content or self.text


ReadBody = Callable[[Item], Body]


def unrecorded(id: str, kind: Kind, label: str, title: str, tokens: int, topic: Topic = Topic.NONE) -> Item:
    """Returns an item that stands on no line of the transcript."""
    return Item(id, kind, LAYER_OF[kind], label, title, tokens, topic=topic)
