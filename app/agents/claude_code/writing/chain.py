"""The conversation of a new session: one linear chain, in which kept records have all their fields."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from json import JSONDecodeError
from typing import TYPE_CHECKING

import msgspec

from ctxvet.agents.claude_code.records import NO_MODEL
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Kind
from ctxvet.text import printable
from ctxvet.transcripts.blocks import edited_blocks
from ctxvet.transcripts.lines import load_exactly
from ctxvet.transcripts.transcript import Part, Rewrite

from . import state
from .state import Line

if TYPE_CHECKING:
    from ctxvet.agents.claude_code.transcript import ClaudeCodeTranscript
    from ctxvet.agents.claude_code.tree import Node

Runs = Sequence[tuple["ClaudeCodeTranscript", Sequence[Part]]]

# `slug` names the session's plan file.
_SHARED_FIELDS = ("userType", "entrypoint", "cwd", "version", "gitBranch", "slug", "teamName", "agentName")
_NO_USAGE = dict.fromkeys(
    ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"), 0
)


def chain_lines(runs: Runs, rewrite: Rewrite) -> Iterator[Line]:
    parent: str | None = None
    written: set[str] = set()
    for source, parts in runs:
        for line in _SourceLines(source, parts, rewrite).lines(opens=parent is None):
            line["uuid"] = line.get("uuid") or str(uuid.uuid4())
            if line["uuid"] in written:  # state that two runs of an undo share
                continue
            if parent is None:
                line["ctxvet"] = line.get("ctxvet", {}) | {"origin": msgspec.to_builtins(rewrite.origin)}
            line |= {"parentUuid": parent, "sessionId": rewrite.session_id, "isSidechain": False}
            if "session_id" in line:
                line["session_id"] = rewrite.session_id
            if line.get("entrypoint") == "sdk-cli":  # the client's picker hides those
                line["entrypoint"] = "cli"
            line.pop("agentId", None)
            parent = line["uuid"]
            written.add(line["uuid"])
            yield line


class _SourceLines:
    """The lines for the parts that come from one source."""

    def __init__(self, source: "ClaudeCodeTranscript", parts: Sequence[Part], rewrite: Rewrite) -> None:
        self.source, self.rewrite = source, rewrite
        self.nodes = source.request.nodes
        self.parts = [part for part in parts if part.item.recorded or part.text is not None]
        self.kept: dict[str, list[Part]] = defaultdict(list)  # by record
        self.inserts: dict[str | None, list[Part]] = {}  # by the record that they come before; None for the end
        self._group_parts()
        last = next((node for node in reversed(self.nodes) if node.is_message), None)
        newest = self._load(last) if last else {}
        self.shared = {field: newest[field] for field in _SHARED_FIELDS if field in newest}
        if folder := state.first_folder(source.file, source.end):  # by which the client knows the session's project
            self.shared["cwd"] = folder

    def lines(self, opens: bool) -> Iterator[Line]:
        if opens:
            yield from self._opening()
        attachments = {node.uuid: self._load(node) for node in self.nodes if node.type == "attachment"}
        carried = state.silent_attachments(attachments) | state.model_attachment(attachments)
        names_model = self._lost_model_reply()
        follows_kept = False
        for node in self.nodes:
            yield from map(self._inserted, self.inserts.get(node.uuid, ()))
            if node.uuid in self.kept:
                yield self._copied(node, self.kept[node.uuid])
                follows_kept = True
            elif node.uuid in carried or (not node.items and node.length and not node.is_message):
                yield from self._unsent(node, follows_kept)
            elif node.is_message:
                if node is names_model:
                    yield self._model_marker(node)
                follows_kept = False
        yield from map(self._inserted, self.inserts[None])

    def _group_parts(self) -> None:
        waiting: list[Part] = []
        for part in self.parts:
            if not part.item.recorded:
                waiting.append(part)
                continue
            record = part.item.id.rpartition(":")[0]
            # Nothing may come between a call and its result, which a record that has begun may hold.
            if waiting and record not in self.kept and part.item.kind is not Kind.TOOL_RESULT:
                self.inserts[record], waiting = waiting, []
            self.kept[record].append(part)
        self.inserts[None] = waiting

    def _lost_model_reply(self) -> "Node | None":
        """The client resumes with the model of the last reply. This is that reply, if no kept one will do."""
        replies = [node for node in reversed(self.nodes) if node.type == "assistant"]
        last = next(filter(self._model_of, replies), None)
        if last is None or last.uuid in self.kept:
            return None
        kept_models = (self._model_of(node) for node in replies if node.uuid in self.kept)
        return None if next(filter(None, kept_models), "") == self._model_of(last) else last

    def _model_of(self, reply: "Node") -> str:
        line = self._load(reply)
        model = str(line["message"].get("model") or "") if isinstance(line.get("message"), dict) else ""
        return "" if model == NO_MODEL else str(line.get("requestedModel") or model)

    def _model_marker(self, reply: "Node") -> Line:
        """A reply with nothing in it but its model, which the client neither shows nor sends."""
        line = self._load(reply)
        message = {"id": str(uuid.uuid4()), "role": "assistant", "model": line["message"].get("model")}
        message |= {"content": [], "stop_reason": "end_turn", "usage": _NO_USAGE}
        requested = {"requestedModel": line["requestedModel"]} if "requestedModel" in line else {}
        return self._new("assistant") | {"isVirtual": True, "message": message} | requested

    def _opening(self) -> Iterator[Line]:
        """A boundary, where a summary opens the context or the client must be told which tools were loaded."""
        first = next((part.item for part in self.parts if part.item.kind is not Kind.PREFIX), None)
        tools = state.loaded_tools(map(self._load, filter(self._may_lose_tools, self.nodes)))
        if tools or (first and not first.recorded and first.kind is Kind.SUMMARY):
            facts = {"trigger": "manual", "preTokens": self.rewrite.before_tokens}
            yield self._new("system") | {
                "subtype": "compact_boundary",
                "content": "Conversation compacted",
                "level": "info",
                "compactMetadata": facts | ({state.LOADED_TOOLS: tools} if tools else {}),
            }

    def _may_lose_tools(self, node: "Node") -> bool:
        unchanged = node.uuid in self.kept and all(part.text is None for part in self.kept[node.uuid])
        searched = any(item.kind is Kind.TOOL_RESULT and item.tool.name == "ToolSearch" for item in node.items)
        return node.compaction is not None or (searched and not unchanged)

    def _unsent(self, node: "Node", follows_kept: bool) -> Iterator[Line]:
        """A record that is no part of the approved messages. It is carried unless it is known to be of no more use."""
        line = self._load(node)
        if state.is_carried(line, follows_kept):
            yield line | ({"ctxvet": {"tokens": [0] * len(node.items)}} if node.items else {})

    def _load(self, node: "Node") -> Line:
        offset = node.items[0].position if node.items else node.offset
        try:
            line = load_exactly(self.source.file.read(offset, node.length))
        except JSONDecodeError:
            line = None
        if not isinstance(line, dict) or printable(str(line.get("uuid") or node.uuid)) != printable(node.uuid):
            raise CtxvetError(f"{self.source.path} was rewritten while it was being read")
        return line

    def _copied(self, node: "Node", parts: list[Part]) -> Line:
        line = self._load(node)
        if node.type in ("user", "assistant"):
            _edit_message(line, node, parts)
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

    def _new(self, kind: str) -> Line:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return {"parentUuid": None, "type": kind, "uuid": str(uuid.uuid4()), "timestamp": now, **self.shared}


def _edit_message(line: Line, node: "Node", parts: list[Part]) -> None:
    """Leave in `line` only the blocks of `parts`, with their new texts."""
    edits: dict[int, str | None] = dict.fromkeys(item.block for item in node.items)
    for part in parts:
        if part.text is None:
            del edits[part.item.block]
        else:
            edits[part.item.block] = part.text
    message = line["message"]
    message["content"] = edited_blocks(message["content"], edits)
    if edits:  # the client's own copies of what was cleared
        line.pop("toolUseResult", None)
        line.pop("toolResultForClaude", None)
    if "usage" in message:  # old usage would make the client compact at once
        message["usage"] = _NO_USAGE
