"""A context at one moment, and the calls and compactions that led to it."""

from bisect import bisect_right
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from .items import Item, ItemPart

Count = Annotated[int, Meta(ge=0, le=10**10)]  # of tokens, where it comes from outside
REPEATED_ID = "#"  # joins a count to the id of a reply, where a gateway gives many the same


class Call(Struct, frozen=True, gc=False):
    """One API request with its recorded usage."""

    id: str
    model: str
    uncached: int
    cache_read: int
    cache_write: int
    output: int
    final: bool = True  # False where `output` is a placeholder from the start of the stream
    time: str = ""
    end: int = 0  # the position just past the reply's last record
    long_cache_write: int = 0  # the part of `cache_write` with a one-hour lifetime
    speed: str = ""  # "fast" and "flex" have prices of their own
    miss_reason: str = ""  # the API's own word for why the cache was missed
    web_searches: int = 0
    other_steps: "tuple[Call, ...]" = ()  # billed with it, but not its context: an advisor, an earlier pass
    us_only: bool = False  # inference that is kept in the US costs more
    recorded_cost: float | None = None  # dollars, where the client wrote them down

    @property
    def input(self) -> int:
        return self.uncached + self.cache_read + self.cache_write

    @property
    def key(self) -> tuple[str, int, int, int]:
        """The key is equal for the copies of one call that a fork or a resumed session holds."""
        return self.id.partition(REPEATED_ID)[0], self.uncached, self.cache_read, self.cache_write


class Compaction(Struct, frozen=True):
    """The point where a client replaced a context by a summary."""

    trigger: str  # "auto", "manual", or "" where the file does not say
    before_tokens: int
    position: int
    time: str = ""
    seconds: float = 0


class WindowClue(Struct, frozen=True):
    """Something in a transcript that gives the window away."""

    source: str
    window: int = 0
    compacted_at: int = 0


class Origin(Struct, frozen=True):
    """What ctxvet notes in a session that it writes."""

    version: int = 1
    event: str = ""
    lineage: str = ""
    prefix: Count = 0
    window: Count = 0
    model: str = ""  # whose window that is
    unexplained: Count = 0  # unlike the prefix, a later checkpoint frees this


class Problem(Struct, frozen=True):
    """Damage in a transcript."""

    message: str
    line: int = 0

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


class Unrecorded(StrEnum):
    """What a context's first call is known to hold, besides the fixed prefix and the recorded items."""

    NOTHING = "nothing"
    RESTORED_FILES = "restored_files"
    PARENT_CONTEXT = "parent_context"  # of a subagent that forked from its parent


class Provider(Struct, frozen=True):
    """What the API that serves a session demands of a history."""

    # Signed thinking is valid only while all before it is unchanged, so it goes after an edit. Plain reasoning must
    # instead come back with every call that it led to.
    binds_thinking: bool = True
    # Some chat templates demand that the user and the agent speak in turn, tool calls and results aside.
    alternates: bool = False
    # The client can edit a message and omit one, but not put a new one between two others.
    edits_only: bool = False


class Session(Struct, frozen=True, kw_only=True):
    """The items that the next request would hold, in order."""

    id: str = ""
    title: str = ""
    cwd: str = ""
    model: str = ""
    requested_model: str = ""  # the name that the client asked for, which may say more: claude-opus-4-6[1m]
    provider: Provider = Provider()
    agent: str = ""  # its key in the registry
    client_version: str = ""
    items: tuple[Item, ...] = ()
    calls: tuple[Call, ...] = ()  # only those whose usage describes this context
    compaction: Compaction | None = None  # the one that this context starts from
    earlier_call: Call | None = None  # the last in the file, where the context has none
    prefix_hint: int = 0  # the fixed prefix, where no call measures it alone
    prefix_parts: tuple[ItemPart, ...] = ()  # the client's own account of a prefix that is not recorded
    clues: tuple[WindowClue, ...] = ()
    peaks: tuple[int, ...] = ()  # the largest recent inputs, the same however much of the context was read
    unrecorded: Unrecorded = Unrecorded.NOTHING
    evicted: frozenset[str] = frozenset()  # tool results that the client says it cleared
    origin: Origin | None = None
    problems: tuple[Problem, ...] = ()
    partial: bool = False  # only the end has been read so far
    headless: bool = False  # the file starts in the middle of the conversation

    @property
    def lineage(self) -> str:
        """The lineage is the same for a session and for everything that continues it."""
        return self.origin.lineage if self.origin and self.origin.lineage else self.id

    @property
    def last_call(self) -> Call | None:
        return self.calls[-1] if self.calls else self.earlier_call


class SubagentCalls(Struct, frozen=True):
    """The calls that one subagent made."""

    id: str
    title: str
    tool_use_id: str  # of the call that started it, where that is known
    calls: tuple[Call, ...]


class History(Struct, frozen=True):
    """Every call of the main conversation in file order, across compactions and rewinds."""

    calls: tuple[Call, ...] = ()
    compactions: tuple[tuple[int, Compaction], ...] = ()  # each with the number of calls before it
    subagents: tuple[SubagentCalls, ...] = ()

    @property
    def every_call(self) -> list[Call]:
        """The subagents' calls come last."""
        return [*self.calls, *(call for subagent in self.subagents for call in subagent.calls)]

    def call_at(self, position: int) -> int:
        """Returns the number of the first call that had not ended there. Past the last one, it is the call to come."""
        return bisect_right(self.calls, position, key=lambda call: call.end) + 1

    def call_of(self, item: Item, last_reply: str = "") -> int:
        """Returns the number of the call that wrote a recorded item, or else of the first that was sent it.

        `last_reply` is the reply before it in its context: a result may be written while that one still streams.
        """
        number = self.call_at(item.position)
        is_early = not item.reply and number <= len(self.calls) and self.calls[number - 1].id == last_reply
        return number + is_early


def now() -> str:
    """Returns the time as the clients write it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def moment(time: str) -> float:
    """A timestamp as epoch seconds; 0 where there is none."""
    try:
        parsed = datetime.fromisoformat(time)
    except ValueError:
        return 0
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def seconds_between(earlier: str, later: str) -> float:
    start, end = moment(earlier), moment(later)
    return end - start if start and end else 0
