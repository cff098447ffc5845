"""Where each token came from: a file, a command, a tool, a server, a hook, a kind of notice."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct

from ctxvet.session.context import Session
from ctxvet.session.items import Item, ItemPart, Kind, Layer, Topic
from ctxvet.session.tools import Role, ToolFacts

from .attribution import apportion
from .entries import Entry, Ledger

IDENTIFIER = re.compile(r"[\w-]{1,60}", re.ASCII)  # a name that holds no sentence, path or shell syntax


class SourceKind(StrEnum):
    FILE = "file"
    COMMAND = "command"
    TOOL = "tool"
    MCP_SERVER = "mcp_server"
    SKILL = "skill"
    HOOK = "hook"
    NOTICE = "notice"
    SUBAGENT = "subagent"
    MEMORY_FILE = "memory_file"
    OTHER = "other"  # named by ctxvet, mostly after the layer


class Source(Struct, frozen=True, gc=False):
    """One origin of tokens within one layer."""

    layer: Layer
    kind: SourceKind
    name: str


class SourceTotal(Struct):
    """What one source holds of a context."""

    source: Source
    tokens: int
    entries: list[Entry]  # an entry that was split stands under each of its sources


_KIND_OF_TOPIC = {
    Topic.RESTORED_FILE: SourceKind.FILE,
    Topic.ATTACHED_FILE: SourceKind.FILE,
    Topic.INVOKED_SKILL: SourceKind.SKILL,
    Topic.MEMORY_FILE: SourceKind.MEMORY_FILE,
    Topic.HOOK: SourceKind.HOOK,
    Topic.REPORT: SourceKind.SUBAGENT,
    Topic.NOTICE: SourceKind.NOTICE,
    Topic.INTERRUPT: SourceKind.NOTICE,
    Topic.LIVE_STATE: SourceKind.NOTICE,
}
_KIND_OF_LAYER = {Layer.TOOLS: SourceKind.TOOL, Layer.MEMORY: SourceKind.MEMORY_FILE, Layer.SKILLS: SourceKind.SKILL}
_OWN_TOPICS = (Topic.CHECKPOINT, Topic.NOTES, Topic.FOLD)
_WHOLE_LAYER = {layer: Source(layer, SourceKind.OTHER, layer.value) for layer in Layer}


def source_of(item: Item) -> Source:
    if item.tool.role is Role.SUBAGENT:
        return Source(item.layer, SourceKind.SUBAGENT, item.name or item.tool.name)
    if item.tool.role is not Role.NONE:
        return Source(item.layer, *_tool_source(item.tool))
    if item.topic in _OWN_TOPICS:
        return Source(item.layer, SourceKind.OTHER, item.topic.value)
    if item.topic in _KIND_OF_TOPIC:
        return Source(item.layer, _KIND_OF_TOPIC[item.topic], item.name or item.topic.value)
    if item.name and item.kind is Kind.REMINDER:
        return Source(item.layer, SourceKind.NOTICE, item.name)
    if item.name and item.kind is Kind.UNEXPLAINED:
        return Source(item.layer, SourceKind.OTHER, item.name)
    return _WHOLE_LAYER[item.layer]


def _tool_source(tool: ToolFacts) -> tuple[SourceKind, str]:
    if tool.server:
        return SourceKind.MCP_SERVER, tool.server
    if tool.program:
        return SourceKind.COMMAND, tool.program
    if len(tool.paths) == 1:
        return SourceKind.FILE, tool.paths[0]
    return SourceKind.TOOL, tool.name


def shares_of(entry: Entry, session: Session) -> list[tuple[Source, int]]:
    """Returns an entry's tokens by source. They sum to the entry's."""
    item = entry.item
    if item.parts:
        return _split(item.layer, item.parts, entry.tokens)
    if item.kind is Kind.PREFIX and not item.recorded and session.prefix_parts:
        known = min(sum(part.estimate for part in session.prefix_parts), entry.tokens)
        return [*_split(item.layer, session.prefix_parts, known), (source_of(item), entry.tokens - known)]
    return [(source_of(item), entry.tokens)]


def _split(layer: Layer, parts: Sequence[ItemPart], tokens: int) -> list[tuple[Source, int]]:
    shares: Counter[Source] = Counter()
    for part, share in zip(parts, apportion(tokens, [part.estimate for part in parts]), strict=True):
        shares[Source(layer, *_part_source(part))] += share
    return list(shares.items())


def _part_source(part: ItemPart) -> tuple[SourceKind, str]:
    if part.server:
        return SourceKind.MCP_SERVER, part.server
    if not part.name:
        return SourceKind.OTHER, part.layer.value
    return _KIND_OF_TOPIC.get(part.topic) or _KIND_OF_LAYER.get(part.layer, SourceKind.NOTICE), part.name


def by_source(ledger: Ledger) -> list[SourceTotal]:
    """Returns the sources, the largest first. They sum to the ledger's total."""
    totals: dict[Source, SourceTotal] = {}
    for entry in ledger.entries:
        for source, tokens in shares_of(entry, ledger.session):
            if (total := totals.get(source)) is None:
                total = totals[source] = SourceTotal(source, 0, [])
            total.tokens += tokens
            total.entries.append(entry)
    return sorted((total for total in totals.values() if total.tokens), key=lambda total: -total.tokens)


def across_layers(totals: Iterable[SourceTotal]) -> list[SourceTotal]:
    """Joins a source's layers, such as a file's calls and its results, under the layer that holds the most."""
    groups: dict[tuple[SourceKind, str], list[SourceTotal]] = defaultdict(list)
    for total in totals:
        groups[total.source.kind, total.source.name].append(total)
    merged = [
        SourceTotal(
            max(group, key=lambda total: total.tokens).source,
            sum(total.tokens for total in group),
            [entry for total in group for entry in total.entries],
        )
        for group in groups.values()
    ]
    return sorted(merged, key=lambda total: -total.tokens)


def source_name(source: Source, cwd: str = "") -> str:
    """Returns the name as a person would say it: a path from the project's folder, a notice's kind in words."""
    if source.kind in (SourceKind.FILE, SourceKind.MEMORY_FILE):
        is_inside = cwd and source.name.startswith(cwd) and source.name[len(cwd) :].startswith(("/", "\\"))
        return source.name[len(cwd) + 1 :] if is_inside else source.name
    if source.kind in (SourceKind.NOTICE, SourceKind.OTHER):
        return source.name.replace("_", " ")
    return source.name
