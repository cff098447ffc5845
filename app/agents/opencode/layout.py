"""Settles what the items of a context cannot say by themselves."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ctxvet.session.items import Author, Item, ItemPart, Kind, Layer, Topic
from ctxvet.transcripts.fields import Fields, as_json, string, tables
from ctxvet.transcripts.linking import Linker
from ctxvet.transcripts.toolset import part


def in_context(items: Iterable[Item], is_subagent: bool) -> Iterator[Item]:
    linker = Linker()
    for item in items:
        if item.kind is Kind.USER and is_subagent:
            item = replace(item, label="brief", author=Author.OTHER_AGENT, topic=Topic.BRIEF)
        yield linker.link(item)


def prefix_parts(instructions: Fields) -> Iterator[ItemPart]:
    """OpenCode stores these blocks of its prompt, but neither the prompt itself nor its tools."""
    for file in tables(instructions, "core/instructions"):
        yield part(Layer.MEMORY, string(file, "path"), string(file, "content"), topic=Topic.MEMORY_FILE)
    for skill in tables(instructions, "core/skill-guidance"):
        yield part(Layer.SKILLS, string(skill, "name"), as_json(skill))
    for namespace in tables(instructions, "core/codemode", "namespaces"):
        name = string(namespace, "name")
        for tool in tables(namespace, "entries"):
            yield part(Layer.TOOLS, string(tool, "path"), string(tool, "line"), "" if name == "opencode" else name)
