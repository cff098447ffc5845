"""Every token by its source, to drill into: a layer, a kind of source, one source, its messages."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.advice import Advice, Signal, SourceText, remedy_for
from ctxvet.ledger.entries import Entry
from ctxvet.ledger.sources import Source, SourceKind, SourceTotal, source_name
from ctxvet.session.items import Layer
from ctxvet.text import one_line, plural, short
from ctxvet.views.items import title_of, tool_name
from ctxvet.views.overview import LAYER_LOOK, layer_hue, layer_name
from ctxvet.widgets.flame import Block
from ctxvet.widgets.lines import Line

from .messages import MessageRows
from .outline import (
    Action,
    LazyRows,
    Outline,
    Place,
    Row,
    RowList,
    View,
    Weight,
    first_few,
    percent,
    ranked_line,
    section,
)

Key = TypeVar("Key")

# One, and many.
KIND_NAMES = {
    SourceKind.FILE: ("file", "files"),
    SourceKind.COMMAND: ("command", "commands"),
    SourceKind.TOOL: ("tool", "other tools"),
    SourceKind.MCP_SERVER: ("MCP server", "MCP servers"),
    SourceKind.SKILL: ("skill", "skills"),
    SourceKind.HOOK: ("hook", "hooks"),
    SourceKind.NOTICE: ("notice", "from the client"),
    SourceKind.SUBAGENT: ("subagent", "subagents"),
    SourceKind.MEMORY_FILE: ("memory file", "memory files"),
    SourceKind.OTHER: ("", "the rest"),
}
LAYER_MEANINGS = {
    Layer.SYSTEM: "The agent's own instructions, sent with every call.",
    Layer.TOOLS: "The description of every tool that the agent may call, sent with every call.",
    Layer.PREFIX: "The system prompt and the tool definitions, sent with every call. The transcript gives their sum.",
    Layer.MEMORY: "Instruction files that the client loads.",
    Layer.SKILLS: "The list of skills, and the text of those that were used.",
    Layer.SUMMARY: "What the last compaction left in place of the conversation before it.",
    Layer.USER: "What you typed and pasted.",
    Layer.ASSISTANT: "What the agent wrote to you.",
    Layer.THINKING: "The model's reasoning. It stays in the context even where it is hidden.",
    Layer.TOOL_CALLS: "What the agent wrote to its tools: commands, edits and whole files.",
    Layer.TOOL_RESULTS: "What tools returned: files, logs, search results.",
    Layer.IMAGES: "Pictures and documents.",
    Layer.REMINDERS: "Text that the client adds by itself: reminders, hook output, reports, restored files.",
    Layer.UNEXPLAINED: "Tokens that the recorded usage holds, and that no line of the transcript accounts for.",
}
_LARGEST_SHOWN = 10


class Insights(Struct, frozen=True):
    """What takes a pass over a whole context, and so arrives a moment after the rest."""

    total: int
    sources: list[SourceTotal]
    largest: list[SourceTotal]  # each source's layers as one
    advice: list[Advice]
    by_agent: SourceText


def name_of(source: Source, cwd: str) -> str:
    if source.kind is SourceKind.OTHER and source.name in tuple(Layer):
        return layer_name(Layer(source.name))
    name = source_name(source, cwd)
    return one_line(tool_name(name) if source.kind is SourceKind.TOOL else name)


def shortest_name(source: Source, cwd: str) -> str:
    is_path = source.kind in (SourceKind.FILE, SourceKind.MEMORY_FILE)
    return name_of(source, cwd).replace("\\", "/").rpartition("/")[2] if is_path else name_of(source, cwd)


def source_label(source: Source, cwd: str, width: int) -> Line:
    """Its name, and its kind where that fits. A long path loses its start."""
    name, kind = name_of(source, cwd), KIND_NAMES[source.kind][0]
    if len(name) > width and name != shortest_name(source, cwd):
        name = "…" + name[-max(width - 1, 1) :]
    return [(name, ""), (f"  {kind}" if len(name) + len(kind) + 2 <= width else "", "muted")]


def key_of(source: Source) -> str:
    return f"{source.kind}:{source.name}"


def place_of(source: Source) -> Place:
    """Where a source's messages are listed."""
    return Place(view=View.SOURCES, trail=(key_of(source),))


def advice_row(advice: Advice, draw: Callable[[int], Line]) -> Row:
    about = [[(one_line(advice.cause), "bold")], [("Fix: ", "muted"), (one_line(advice.remedy, 600), "warn")]]
    return Row(draw, f"advice:{advice.signal}:{advice.source}", "Advice", about, target=_target_of(advice))


def _target_of(advice: Advice) -> Place | Action:
    if advice.action == "show":
        return Place(item=advice.item)
    return Action("deep" if advice.signal is Signal.TOOL_INPUTS else advice.action)


class SourceOutline:
    """Makes the levels of the view from one context's insights."""

    def __init__(self, insights: Insights, messages: MessageRows) -> None:
        self._insights, self._messages = insights, messages
        self._cwd = messages.snapshot.session.cwd

    def outline(self, trail: Sequence[str] = ()) -> Outline:
        """A `trail` that starts at one of the smaller sources finds it among the rows."""
        layers = _grouped(self._insights.sources, lambda total: total.source.layer)
        largest = [replace(self._source(total, self._insights.largest), weight=None) for total in self._shown(trail)]
        rows = [
            *(self._layer(layer, totals, _size(layers[0][1])) for layer, totals in layers),
            *section("Advice", [self._advice(advice) for advice in self._insights.advice]),
            *section("Largest sources: the same tokens, calls and results together", largest),
        ]
        if len(self._insights.largest) > len(largest):
            rows += first_few(self._all_sources(), 0, "all", "sources")
        return Outline("Sources", rows, "No messages yet.")

    def _shown(self, trail: Sequence[str]) -> list[SourceTotal]:
        largest = self._insights.largest
        return largest[:_LARGEST_SHOWN] + [t for t in largest[_LARGEST_SHOWN:] if key_of(t.source) in trail[:1]]

    def _all_sources(self) -> list[Row]:
        return [self._source(total, self._insights.largest) for total in self._insights.largest]

    def _advice(self, advice: Advice) -> Row:
        line = [("› ", "warn"), (f"{one_line(advice.cause)}: ", ""), (one_line(advice.remedy), "warn")]
        return advice_row(advice, lambda width: line)

    def _layer(self, layer: Layer, totals: list[SourceTotal], largest: int) -> Row:
        kinds = _grouped(totals, lambda total: total.source.kind)

        def children() -> RowList:
            if len(totals) == 1 and totals[0].source.kind is SourceKind.OTHER:
                return self._entries(totals[0].entries)
            if len(kinds) == 1:
                return [self._source(total, totals) for total in totals]
            return [self._kind(kind, members, _size(kinds[0][1])) for kind, members in kinds]

        about = [[(LAYER_MEANINGS.get(layer, ""), "")]]
        return self._row(layer.value, layer_name(layer), totals, largest, about, children)

    def _kind(self, kind: SourceKind, totals: list[SourceTotal], largest: int) -> Row:
        def children() -> RowList:
            return [self._source(total, totals) for total in totals]

        about = [[(f"{plural(len(totals), 'source')} in {layer_name(totals[0].source.layer)}.", "")]]
        return self._row(kind.value, KIND_NAMES[kind][1], totals, largest, about, children)

    def _source(self, total: SourceTotal, siblings: Sequence[SourceTotal]) -> Row:
        source = total.source
        remedy = remedy_for(source, self._insights.by_agent)
        about = [[("To spend less on it: ", "muted"), (one_line(remedy, 600), "")]] if remedy else []
        name = name_of(source, self._cwd)
        return self._row(
            key_of(source), name, [total], siblings[0].tokens, about, lambda: self._entries(total.entries), source
        )

    def _row(
        self,
        key: str,
        name: str,
        totals: Sequence[SourceTotal],
        largest: int,
        about: list[Line],
        children: Callable[[], RowList],
        source: Source | None = None,
    ) -> Row:
        tokens, layer = _size(totals), totals[0].source.layer
        count, share = sum(len(total.entries) for total in totals), percent(tokens, self._insights.total)
        size, hue = f"~{short(tokens)}", layer_hue(layer)

        def draw(width: int) -> Line:
            figures = [(f"{plural(count, 'message'):>15}" if width >= 90 else "", "muted")]
            figures += [(f"{size:>8}", ""), (f"{share:>5}", "muted"), (" ›", "faint")]
            label = source_label(source, self._cwd, width // 2) if source else [(name, "")]
            return ranked_line([LAYER_LOOK[layer], (" ", ""), *label], tokens / largest, hue, figures, width)

        summary = [(f"~{tokens:,} tokens", "bold"), (f", {share} of the context, in {plural(count, 'message')}", "")]
        brief = shortest_name(source, self._cwd) if source else name
        weight = Weight(tokens, (f" {brief} {size}", f" {brief}", brief), hue)
        return Row(draw, key, name, [summary, *about], children=cache(children), weight=weight)

    def _entries(self, entries: Iterable[Entry]) -> RowList:
        ranked = sorted(entries, key=lambda entry: -entry.tokens)

        def make(entry: Entry) -> Row:
            weight = Weight(entry.tokens, (f" {title_of(entry.item, self._cwd)}",), layer_hue(entry.item.layer))
            return replace(self._messages.row(entry, ranked[0].tokens), weight=weight)

        return LazyRows(ranked, make, lambda entry: entry.item.id)


def blocks_of(rows: RowList) -> Iterator[Block]:
    """The rows that have a place on the map."""
    for row in rows:
        if weight := row.weight:
            yield Block(row.key, weight.size, weight.labels, weight.hue, _blocks_under(row))


def _blocks_under(row: Row) -> Callable[[], Iterable[Block]]:
    return lambda: blocks_of(row.children() if row.children else ())


def _size(totals: Iterable[SourceTotal]) -> int:
    return sum(total.tokens for total in totals)


def _grouped(totals: Iterable[SourceTotal], key: Callable[[SourceTotal], Key]) -> list[tuple[Key, list[SourceTotal]]]:
    """Largest first."""
    groups: dict[Key, list[SourceTotal]] = defaultdict(list)
    for total in totals:
        groups[key(total)].append(total)
    return sorted(groups.items(), key=lambda group: -_size(group[1]))
