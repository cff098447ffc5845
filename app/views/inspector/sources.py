"""Every token by its source, to drill into: a layer, one source, its messages."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.advice import Advice, Signal, SourceText, remedy_for
from ctxvet.ledger.entries import Entry, by_layer
from ctxvet.ledger.sources import Source, SourceKind, SourceTotal, source_name
from ctxvet.session.items import Layer
from ctxvet.text import one_line, plural, short
from ctxvet.views.items import label_of, title_of, tool_name
from ctxvet.views.overview import LAYER_LOOK, layer_hue, layer_name
from ctxvet.widgets.flame import Block
from ctxvet.widgets.lines import Line, cut_at_start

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
    name_width,
    opener,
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
    Layer.PREFIX: "What every call starts with and the transcript does not record: system prompt and tool definitions.",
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
_WIDTH_FOR_COUNTS = 90


class Insights(Struct, frozen=True):
    """What takes a pass over a whole context, and so arrives a moment after the rest."""

    total: int
    sources: list[SourceTotal]
    largest: list[SourceTotal]  # each source's layers as one
    advice: list[Advice]
    by_agent: SourceText

    def largest_named(self, count: int) -> list[SourceTotal]:
        """Without those that only repeat a layer."""
        return list(islice((total for total in self.largest if total.source.kind is not SourceKind.OTHER), count))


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
    if name != shortest_name(source, cwd):
        name = cut_at_start(name, width)
    return [(name, ""), (f"  {kind}" if len(name) + len(kind) + 2 <= width else "", "muted")]


def key_of(source: Source) -> str:
    return f"{source.kind}:{source.name}"


def place_of(source: Source) -> Place:
    """Where the messages of one of the largest sources are listed."""
    return Place(view=View.SOURCES, trail=(key_of(source),))


def advice_row(advice: Advice, draw: Callable[[int], Line]) -> Row:
    about = [[(one_line(advice.cause), "bold")], [("Fix: ", "muted"), (one_line(advice.remedy, 600), "warn")]]
    return Row(draw, advice_key(advice), "Advice", about, target=_target_of(advice))


def advice_key(advice: Advice) -> str:
    return f"advice:{advice.signal}:{advice.source}"


def _target_of(advice: Advice) -> Place | Action:
    if advice.action == "show":
        return Place(item=advice.item)
    if advice.action == "micro":
        return Action("preview('deep')" if advice.signal is Signal.TOOL_INPUTS else "preview('last')")
    return Action(advice.action)


class SourceOutline:
    """Makes the levels of the view from one context's insights."""

    def __init__(self, insights: Insights, messages: MessageRows) -> None:
        self._insights, self._messages = insights, messages
        self._cwd = messages.snapshot.session.cwd

    def outline(self) -> Outline:
        insights = self._insights
        layers = _grouped(insights.sources, lambda total: total.source.layer)
        largest = [
            replace(self._source(total, insights.largest), weight=None)
            for total in insights.largest_named(_LARGEST_SHOWN)
        ]
        if largest:
            largest.append(
                opener("all", f"all {len(insights.largest):,} sources", lambda: self._sources(insights.largest))
            )
        rows = [
            *(self._layer(layer, totals, _size(layers[0][1])) for layer, totals in layers),
            *section("Advice", [self._advice(advice) for advice in insights.advice]),
            *section("Largest sources", largest, "of the layers above"),
        ]
        return Outline("Sources", rows, "No messages yet.")

    def _advice(self, advice: Advice) -> Row:
        line = [("› ", "warn"), (one_line(advice.cause), ""), (f": {one_line(advice.remedy)}", "muted")]
        return advice_row(advice, lambda width: line)

    def _layer(self, layer: Layer, totals: list[SourceTotal], largest: int) -> Row:
        def children() -> RowList:
            is_all_that_is_known = len(totals) == 1 and totals[0].source.kind is SourceKind.OTHER
            return self._entries(totals[0].entries) if is_all_that_is_known else self._sources(totals)

        kinds = _grouped(totals, lambda total: total.source.kind)
        by_kind = [_part(KIND_NAMES[kind][1], _size(members)) for kind, members in kinds if len(kinds) > 1]
        about = [[(LAYER_MEANINGS.get(layer, ""), "")], *by_kind]
        return self._row(layer.value, layer_name(layer), totals, largest, about, children)

    def _sources(self, totals: Sequence[SourceTotal]) -> RowList:
        return LazyRows(totals, lambda total: self._source(total, totals), lambda total: key_of(total.source))

    def _source(self, total: SourceTotal, siblings: Sequence[SourceTotal]) -> Row:
        source = total.source
        remedy = remedy_for(source, self._insights.by_agent)
        about = [[("To spend less on it: ", "muted"), (one_line(remedy, 600), "")]] if remedy else []
        layers = by_layer(total.entries)
        if sum(layers.values()) != total.tokens:
            about.append([("It is only a part of its messages, which are listed with their whole size.", "muted")])
        elif len(layers) > 1:
            about += [_part(layer_name(layer), tokens) for layer, tokens in layers.items()]
        name, largest = name_of(source, self._cwd), siblings[0].tokens
        return self._row(key_of(source), name, [total], largest, about, lambda: self._entries(total.entries), source)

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
        share = percent(tokens, self._insights.total)
        count = plural(len(totals), "source") if len(totals) > 1 else plural(len(totals[0].entries), "message")

        def draw(width: int) -> Line:
            figures = [(f"{count:>14}" if width >= _WIDTH_FOR_COUNTS else "", "muted")]
            figures += [(f"{'~' + short(tokens):>8}", ""), (f"{share:>5}", "muted"), (" ›", "faint")]
            label = source_label(source, self._cwd, name_width(figures, width) - 2) if source else [(name, "")]
            line = [LAYER_LOOK[layer], (" ", ""), *label]
            return ranked_line(line, tokens / largest, layer_hue(layer), figures, width)

        summary = [(f"~{tokens:,} tokens", "bold"), (f", {share} of the context, in {count}", "")]
        weight = Weight(tokens, shortest_name(source, self._cwd) if source else name, layer_hue(layer))
        return Row(draw, key, name, [summary, *about], children=cache(children), weight=weight)

    def _entries(self, entries: Iterable[Entry]) -> RowList:
        ranked = sorted(entries, key=lambda entry: -entry.tokens)

        def make(entry: Entry) -> Row:
            item = entry.item
            name = label_of(item) if item.tool.paths else title_of(item, self._cwd)
            weight = Weight(entry.tokens, name, layer_hue(item.layer))
            return replace(self._messages.row(entry, ranked[0].tokens), weight=weight)

        return LazyRows(ranked, make, lambda entry: entry.item.id)


def blocks_of(rows: RowList) -> Iterator[Block]:
    """The rows that have a place on the map."""
    for row in rows:
        if weight := row.weight:
            yield Block(row.key, weight.size, weight.name, f"~{short(weight.size)}", weight.hue, _blocks_under(row))


def _blocks_under(row: Row) -> Callable[[], Iterable[Block]]:
    return lambda: blocks_of(row.children() if row.children else ())


def _part(name: str, tokens: int) -> Line:
    return [(f"{'~' + short(tokens):>8}  ", ""), (name, "muted")]


def _size(totals: Iterable[SourceTotal]) -> int:
    return sum(total.tokens for total in totals)


def _grouped(totals: Iterable[SourceTotal], key: Callable[[SourceTotal], Key]) -> list[tuple[Key, list[SourceTotal]]]:
    """Largest first."""
    groups: dict[Key, list[SourceTotal]] = defaultdict(list)
    for total in totals:
        groups[key(total)].append(total)
    return sorted(groups.items(), key=lambda group: -_size(group[1]))
