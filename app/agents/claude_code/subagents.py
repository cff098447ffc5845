"""Finds the transcript of the subagent that a tool call started."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ctxvet.session.items import Item, Kind
from ctxvet.session.tools import Role
from ctxvet.text import one_line

if TYPE_CHECKING:
    from .transcript import ClaudeCodeTranscript

# The pattern keeps an id from naming a path outside the session's folder.
_AGENT_ID = re.compile(rb'agentId"?: ?"?([A-Za-z0-9_-]{1,80})')


def find_subagent(parent: "ClaudeCodeTranscript", item: Item) -> tuple[Path, str | None] | None:
    """Its file, and its leaf where it shares the parent's file."""
    if item.tool.role is not Role.SUBAGENT:
        return None
    folders = [
        parent.path.with_suffix("") / "subagents",
        parent.path.parent / "subagents",
        parent.path.parent,
    ]
    for meta in (meta for folder in folders for meta in folder.glob("agent-*.meta.json")):
        path = meta.with_name(meta.name.removesuffix(".meta.json") + ".jsonl")
        if msgspec.json.encode(item.tool_use_id) in meta.read_bytes() and path.is_file():
            return path, None
    tree = parent.request.tree
    for result in tree.results.get(item.tool_use_id, ()):
        for agent in _AGENT_ID.findall(parent.file.read(result.offset, result.length)):
            for path in (folder / f"agent-{agent.decode()}.jsonl" for folder in folders):
                if path.is_file():
                    return path, None
    # The first clients kept sidechains inline, known only by their opening prompt.
    for call in parent.request.items:
        if call.kind is Kind.TOOL_USE and call.tool_use_id == item.tool_use_id:
            arguments = msgspec.json.decode(parent.body(call).text)
            prompt = one_line(str(arguments.get("prompt"))) if isinstance(arguments, dict) else ""
            for node in list(tree.nodes.values()):
                if node.sidechain and not node.parent and node.items and node.items[0].title == prompt:
                    return parent.path, parent.request.branch.tip(node).uuid
    return None
