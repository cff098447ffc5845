"""Settles what the items of a context cannot say by themselves."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ctxvet.session.items import Author, Item, ItemPart, Kind, Layer, Topic
from ctxvet.transcripts.jobs import Jobs
from ctxvet.transcripts.listings import part
from ctxvet.transcripts.pieces import answering

from .fields import Fields, compact_json, string, tables


def in_context(items: Iterable[Item], is_subagent: bool) -> Iterator[Item]:
    """Items are named by content, so that each keeps its id in a fork and in a session that ctxvet wrote."""
    calls: dict[str, Item] = {}
    seen: Counter[str] = Counter()
    jobs = Jobs()
    for item in items:
        name = f"{item.kind}-{zlib.crc32(item.tool_use_id.encode()) if item.tool_use_id else item.checksum:08x}"
        seen[name] += 1
        item = replace(item, id=f"{name}:{seen[name]}")
        if item.kind is Kind.TOOL_USE:
            calls[item.tool_use_id] = item
        elif item.kind is Kind.TOOL_RESULT:
            item = answering(item, calls[item.tool_use_id])
        elif item.kind is Kind.USER and is_subagent:
            item = replace(item, label="brief", author=Author.OTHER_AGENT, topic=Topic.BRIEF)
        yield jobs.note(item)


def prefix_parts(instructions: Fields) -> Iterator[ItemPart]:
    """OpenCode stores these blocks of its prompt, but neither the prompt itself nor its tools."""
    for file in tables(instructions, "core/instructions"):
        yield part(Layer.MEMORY, string(file, "path"), string(file, "content"), topic=Topic.MEMORY_FILE)
    for skill in tables(instructions, "core/skill-guidance"):
        yield part(Layer.SKILLS, string(skill, "name"), compact_json(skill))
    for namespace in tables(instructions, "core/codemode", "namespaces"):
        name = string(namespace, "name")
        for tool in tables(namespace, "entries"):
            yield part(Layer.TOOLS, string(tool, "path"), string(tool, "line"), "" if name == "opencode" else name)
