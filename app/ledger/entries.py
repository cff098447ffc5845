"""The ledger: every token of a context, booked to an item."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from ctxvet.session.context import Session
from ctxvet.session.items import Item, Kind, Layer


class Basis(StrEnum):
    """Why the ledger believes a figure. The values are those of `why` in a report's JSON, and must stay."""

    OUTPUT = "the reply's recorded output"
    GROWTH = "the growth between two recorded calls"
    SHARE = "its share of a measured step"
    REMAINDER = "what a measured step leaves over"
    ESTIMATE = "estimated from its text; no call has measured it"
    CARRIED = "taken from an earlier call; none has measured this context"
    SHRUNK = "reduced, because the recorded usage fell"


_MEASURED = (Basis.OUTPUT, Basis.GROWTH)


class Entry(Struct, frozen=True, gc=False):
    """An item with the tokens that are booked to it."""

    item: Item
    tokens: int
    basis: Basis
    round: int  # API rounds begun up to and including this item

    @property
    def measured(self) -> bool:
        return self.basis in _MEASURED


class Settled(Struct, frozen=True):
    """The part of a ledger that appended items cannot change."""

    items: tuple[Item, ...] = ()
    entries: tuple[Entry, ...] = ()
    layers: dict[Layer, int] = {}
    calls: int = 0
    total: int = 0  # the input of the call whose reply comes next
    premises: tuple[object, ...] = ()


class Ledger(Struct, frozen=True):
    """A context's entries, which sum to its total."""

    session: Session
    entries: tuple[Entry, ...]
    layers: dict[Layer, int]
    total: int  # the size of the next request
    measured: bool
    settled: Settled = Settled()

    @property
    def last_request(self) -> int:
        call = self.session.last_call
        return call.input if call else 0


def by_layer(entries: Iterable[Entry], start: dict[Layer, int] | None = None) -> dict[Layer, int]:
    sums = dict.fromkeys(Layer, 0) | (start or {})
    for entry in entries:
        sums[entry.item.layer] += entry.tokens
    return {layer: tokens for layer, tokens in sums.items() if tokens}


def result_breakdown(entries: Iterable[Entry]) -> dict[str, dict[str, int]]:
    """Returns the tokens of tool results by tool, by MCP server and by file, each largest first."""
    groups: dict[str, Counter[str]] = {"tool": Counter(), "mcp_server": Counter(), "file": Counter()}
    for entry in entries:
        item = entry.item
        if item.kind is Kind.TOOL_RESULT:
            for sums, key in zip(groups.values(), (item.tool.name, item.tool.server, item.path), strict=True):
                if key:
                    sums[key] += entry.tokens
    return {name: dict(sums.most_common()) for name, sums in groups.items()}
