"""Writes a context as a new session that the client can resume."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from json import JSONDecodeError
from typing import Any

import msgspec

from ctxvet.errors import CtxvetError
from ctxvet.session.items import Kind
from ctxvet.text import printable
from ctxvet.transcripts.blocks import edited_blocks
from ctxvet.transcripts.lines import dump_line, load_exactly
from ctxvet.transcripts.transcript import Part, Rewrite

from .transcript import ClaudeCodeTranscript
from .tree import Node

Line = dict[str, Any]

_SHARED_FIELDS = ("userType", "entrypoint", "cwd", "version", "gitBranch")
_NO_USAGE = dict.fromkeys(
    ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"), 0
)


def session_lines(rewrite: Rewrite) -> Iterator[bytes]:
    """One linear chain. Kept records are copied with all their fields."""
    try:
        yield from _lines(rewrite)
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"a record cannot be copied as it is ({error}); nothing was written") from None


def _lines(rewrite: Rewrite) -> Iterator[bytes]:
    yield dump_line({"type": "custom-title", "customTitle": rewrite.title, "sessionId": rewrite.session_id})
    parent: str | None = None
    for source, parts in rewrite.runs:
        assert isinstance(source, ClaudeCodeTranscript)
        for line in _Run(source, parts, rewrite).lines(opens=parent is None):
            if parent is None:
                line["ctxvet"] = line.get("ctxvet", {}) | {"origin": msgspec.to_builtins(rewrite.origin)}
            line |= {"parentUuid": parent, "sessionId": rewrite.session_id, "isSidechain": False}
            if line.get("entrypoint") == "sdk-cli":  # the client's picker hides those
                line["entrypoint"] = "cli"
            line.pop("agentId", None)
            parent = line["uuid"] = line.get("uuid") or str(uuid.uuid4())
            yield dump_line(line)


class _Run:
    def __init__(self, source: ClaudeCodeTranscript, parts: Sequence[Part], rewrite: Rewrite) -> None:
        self.source, self.rewrite = source, rewrite
        self.parts = [part for part in parts if part.item.recorded or part.text is not None]
        self.nodes = source.request.nodes
        last = next((node for node in reversed(self.nodes) if node.is_message), None)
        newest = self._load(last) if last else {}
        self.shared = {field: newest[field] for field in _SHARED_FIELDS if field in newest}

    def lines(self, opens: bool) -> Iterator[Line]:
        kept: dict[str, list[Part]] = defaultdict(list)
        inserts: dict[str | None, list[Part]] = {}  # by the record that they come before
        waiting: list[Part] = []
        for part in self.parts:
            if not part.item.recorded:
                waiting.append(part)
                continue
            record_id = part.item.id.rpartition(":")[0]
            kept[record_id].append(part)
            if waiting:
                inserts[record_id], waiting = waiting, []
        messages = [part for part in self.parts if part.item.kind is not Kind.PREFIX]
        if opens and messages and not messages[0].item.recorded:
            yield self._boundary()
        for node in self.nodes:
            yield from map(self._inserted, inserts.get(node.uuid, ()))
            if node.uuid in kept:
                yield self._copied(node, kept[node.uuid])
        yield from map(self._inserted, waiting)

    def _load(self, node: Node) -> Line:
        offset = node.items[0].position if node.items else node.offset
        try:
            line = load_exactly(self.source.file.read(offset, node.length))
        except JSONDecodeError:
            line = None
        if not isinstance(line, dict) or printable(str(line.get("uuid") or node.uuid)) != printable(node.uuid):
            raise CtxvetError(f"{self.source.path} was rewritten while it was being read")
        return line

    def _copied(self, node: Node, parts: list[Part]) -> Line:
        line = self._load(node)
        if node.type in ("user", "assistant"):
            edits: dict[int, str | None] = dict.fromkeys(item.block for item in node.items)
            for part in parts:
                if part.text is None:
                    del edits[part.item.block]
                else:
                    edits[part.item.block] = part.text
            line["message"]["content"] = edited_blocks(line["message"]["content"], edits)
            if edits:
                line.pop("toolUseResult", None)  # the client's own copy of what was cleared
            if "usage" in line["message"]:  # old usage would make the client compact at once
                line["message"]["usage"] = _NO_USAGE
        elif node.type == "enqueue":
            line = self._user(parts[0].text or line["content"])
        elif parts[0].text is not None:
            line = self._user(parts[0].text) | {"isMeta": True, "uuid": node.uuid}
        tokens = [part.tokens for part in parts]
        if node.type == "attachment":  # copied whole, even if a later snapshot replaces a part of it
            booked = {part.item.id: part.tokens for part in parts}
            tokens = [booked.get(item.id, item.estimate) for item in node.items]
        return line | {"ctxvet": {"tokens": tokens}}

    def _inserted(self, part: Part) -> Line:
        summary = part.item.kind is Kind.SUMMARY
        flags = {"isCompactSummary": True, "isVisibleInTranscriptOnly": True} if summary else {"isMeta": True}
        return self._user(part.text or "") | flags | {"ctxvet": {"tokens": [part.tokens]}}

    def _user(self, text: str) -> Line:
        return self._new("user") | {"message": {"role": "user", "content": text}}

    def _boundary(self) -> Line:
        return self._new("system") | {
            "subtype": "compact_boundary",
            "content": "Conversation compacted",
            "level": "info",
            "compactMetadata": {"trigger": "manual", "preTokens": self.rewrite.before_tokens},
        }

    def _new(self, kind: str) -> Line:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return {"parentUuid": None, "type": kind, "uuid": str(uuid.uuid4()), "timestamp": now, **self.shared}
