"""One session's share of `ctxvet usage`, as the index keeps it."""

from array import array
from math import inf

from msgspec import Struct

from ctxvet.ledger.expenses import Expenses
from ctxvet.ledger.sources import Source, SourceKind
from ctxvet.session.items import Layer


class Counted(Struct, frozen=True):
    """Which calls of a session count. One without a time counts in any period that is still open."""

    since: float = 0
    until: float = inf
    copies: tuple[int, ...] = ()  # the keys of the calls that another session holds too

    def covers(self, seconds: float) -> bool:
        return self.since <= seconds < self.until if seconds else self.until == inf


class Tally(Struct, frozen=True, kw_only=True):
    """What the calls that count cost. The sources sum to that, and so do the projects, the days and the models."""

    id: str
    title: str
    cwd: str
    call_keys: bytes  # of every call, counted or not
    first_time: float  # 0 where the calls have no times
    last_time: float
    calls: int
    unpriced_calls: int
    lacks_output: bool
    compactions: int
    saved: float  # by the folds that were made
    first_prefix: tuple[str, int] | None  # the day of the first call, and the size of its prefix
    used: set[str]  # the names of skills and MCP servers
    sources: dict[str, tuple[float, float]]  # cost and carried tokens, by `key_of`
    expenses: Expenses

    @property
    def keys(self) -> set[int]:
        return set(array("q", self.call_keys))


def key_of(source: Source) -> str:
    """Returns a source as text, which is summed and stored several times as fast."""
    return f"{source.layer} {source.kind} {source.name}"


def source_named(key: str) -> Source:
    layer, kind, name = key.split(" ", 2)
    return Source(Layer(layer), SourceKind(kind), name)
