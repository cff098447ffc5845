"""Which entries the message list shows, and in what order."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from ctxvet.ledger.advice import duplicates
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Layer
from ctxvet.text import one_line


class Heading(Struct, frozen=True):
    text: str
    tokens: int


class Filter(Struct, frozen=True):
    field: str  # "layer", "tool", "mcp_server" or "file"
    value: str

    def admits(self, entry: Entry) -> bool:
        item = entry.item
        if self.field == "mcp_server":
            return item.tool.server == self.value
        return self.value == {"layer": item.layer, "tool": item.label, "file": item.path}[self.field]

    def __str__(self) -> str:
        return Layer(self.value).caption if self.field == "layer" else one_line(self.value, 40)


class Listing(Struct, frozen=True):
    by_size: bool = False
    by_round: bool = False
    duplicates: bool = False
    filter: Filter | None = None
    query: str = ""
    matches: frozenset[str] = frozenset()

    def rows(self, entries: Sequence[Entry]) -> Sequence[Entry | Heading]:
        if self.filter:
            entries = list(filter(self.filter.admits, entries))
        if self.query:
            entries = [entry for entry in entries if entry.item.id in self.matches]
        if self.duplicates:
            groups = [(f"{len(found.entries)} times", list(found.entries)) for found in duplicates(entries)]
        elif self.by_round:
            rounds = groupby(entries, key=lambda entry: entry.round)
            groups = [
                (f"round {number}" if number else "before the first call", list(group)) for number, group in rounds
            ]
        else:
            return sorted(entries, key=lambda entry: -entry.tokens) if self.by_size else entries
        headed = [(Heading(text, sum(entry.tokens for entry in group)), group) for text, group in groups]
        if self.by_size:
            headed.sort(key=lambda pair: -pair[0].tokens)
        rows: list[Entry | Heading] = []
        for heading, group in headed:
            rows += [heading, *group]
        return rows

    def notes(self) -> list[str]:
        flags = {"largest first": self.by_size, "by round": self.by_round, "duplicates": self.duplicates}
        flags |= {
            str(self.filter): self.filter is not None,
            f"“{one_line(self.query, 30)}”": bool(self.query),
        }
        return [note for note, applies in flags.items() if applies]
