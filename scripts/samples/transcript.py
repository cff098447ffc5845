"""Writes a story as Claude Code records, with usage that adds up."""

import base64
import json
import random
import string
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from ctxvet.agents.claude_code.tools import TOOLS
from ctxvet.ledger.estimator import estimate, estimate_image, family_of, framing
from ctxvet.session.items import Kind

Record = dict[str, Any]

VERSION = "2.1.358"
UNCACHED = 3
CACHE_LIFE = timedelta(hours=1)


def dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


@dataclass
class Call:
    """A tool call and what came of it."""

    name: str
    input: Record
    result: str | list[Record]
    details: object = None
    error: bool = False
    seconds: float = 0.1
    companion: str = ""  # A skill's body follows its result as a line of its own.
    image_size: tuple[int, int] = (0, 0)
    id: str = ""


@dataclass
class Transcript:
    name: str
    model: str
    cwd: str
    branch: str
    now: datetime
    prefix: int
    thinking_scale: float = 1.0
    agent_id: str = ""

    def __post_init__(self) -> None:
        self.random = random.Random(self.name + self.agent_id)
        self.session_id = str(uuid.UUID(bytes=random.Random(self.name).randbytes(16), version=4))
        self.records: list[Record] = []
        self.side_files: dict[str, str] = {}
        self.leaf: str | None = None
        self.tokens = self.prefix
        self.thinking = self.cached = self.calls = 0
        self.last_call = self.now
        self.last_prompt = ""
        self.tail: list[str] = []
        self.tail_tokens = 0
        self.marked: tuple[int, int] | None = None

    def size(self, text: str, kind: Kind = Kind.USER) -> int:
        return estimate(text, family_of(self.model)) + framing(kind, family_of(self.model))

    def new_id(self, kind: str) -> str:
        return f"{kind}_01" + "".join(self.random.choices(string.ascii_letters + string.digits, k=22))

    def new_uuid(self) -> str:
        return str(uuid.UUID(bytes=self.random.randbytes(16), version=4))

    def wait(self, seconds: float) -> None:
        self.now += timedelta(seconds=seconds * self.random.uniform(1, 1.1))

    def add(self, kind: str, tokens: int = 0, **fields: object) -> str:
        """Append a record to the tree; `fields` may name another parent or fix the uuid."""
        record: Record = {
            "parentUuid": self.leaf,
            "isSidechain": bool(self.agent_id),
            **({"agentId": self.agent_id} if self.agent_id else {}),
            "type": kind,
            "uuid": self.new_uuid(),
            **fields,
            "timestamp": self.now.isoformat(timespec="milliseconds") + "Z",
            "userType": "external",
            "entrypoint": "cli",
            "cwd": self.cwd,
            "sessionId": self.session_id,
            "version": VERSION,
            "gitBranch": self.branch,
        }
        self.records.append(record)
        self.leaf = leaf = str(record["uuid"])
        self.tokens += tokens
        self.tail.append(leaf)
        self.tail_tokens += tokens
        return leaf

    def note(self, kind: str, **fields: object) -> None:
        """Append a record that stands outside the tree."""
        self.records.append({"type": kind, **fields, "sessionId": self.session_id})

    def user(self, text: str, **fields: object) -> None:
        self.add("user", self.size(text), message={"role": "user", "content": text}, **fields)

    def say(self, text: str, after: float = 50) -> None:
        self.wait(after)
        self.last_prompt = text
        self.user(text, permissionMode="default")

    def attach(self, kind: str, text: str = "", role: str = "user", **payload: object) -> None:
        attachment = {"type": kind, **payload}
        if not text:
            self.add("attachment", attachment=attachment)
            return
        text = f"<system-reminder>\n{text}\n</system-reminder>"
        tokens = self.size(text)
        self.add("attachment", tokens, attachment=attachment, rendered=[{"content": text}], renderedRole=role)

    def queue(self, text: str) -> None:
        """A prompt typed while the agent was busy."""
        rendered = f"The user added this during the turn:\n{text}"
        self.attach("queued_command", rendered, prompt=text, commandMode="prompt")

    def instructions(self, text: str) -> None:
        path = f"{self.cwd}/CLAUDE.md"
        files = [{"path": path, "type": "Project", "content": text}]
        self.attach("instructions", f"Contents of {path}:\n\n{text}", files=files)

    def hook(self, name: str, text: str) -> None:
        """What one of the person's hooks adds to the context."""
        event = name.partition(":")[0]
        rendered = f"{name} hook: {text}"
        self.attach("hook_additional_context", rendered, "system", content=[text], hookName=name, hookEvent=event)

    def subagent(self, agent_id: str, launch: Call) -> "Transcript":
        helper = Transcript(self.name, self.model, self.cwd, self.branch, self.now, 9_400, agent_id=agent_id)
        helper.user(launch.input["prompt"])
        return helper

    def keep(self, helper: "Transcript", launch: Call) -> None:
        """Put a subagent's finished transcript beside this one."""
        meta = {"agentType": "Explore", "description": launch.input["description"], "toolUseId": launch.id}
        stem = f"{self.name}/subagents/agent-{helper.agent_id}"
        self.side_files |= {f"{stem}.jsonl": helper.dump(), f"{stem}.meta.json": dumps(meta) + "\n"}

    def lose_cache(self) -> None:
        self.cached = 0

    def mark(self) -> None:
        """Name this point, rather than the end, as the one whose size the story aims at."""
        self.marked = (self.tokens, self.thinking)

    def reply(self, text: str, *calls: Call, think: int = 0) -> None:
        """One API response, then the results of its calls."""
        blocks, output = self._blocks(text, calls, round(think * self.thinking_scale))
        message = {
            "id": self.new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": self._usage(output),
        }
        request = self.new_id("req")
        self.calls += 1
        self.tokens += output
        self.tail, self.tail_tokens = [], output
        lines = []
        for index, block in enumerate(blocks):
            self.wait((2 + output / 60) / len(blocks))
            line = {**message, "content": [block]}
            lines.append(self.add("assistant", message=line, apiBlockIndex=index, requestId=request))
        for call, line_id in zip(calls, lines[len(lines) - len(calls) :], strict=True):
            self._result(call, line_id)
        if not calls and not self.agent_id:
            self.note("last-prompt", lastPrompt=self.last_prompt[:200], leafUuid=self.leaf)

    def compact(self, summary: str, files: list[str]) -> None:
        """The client's own auto-compaction, which keeps the last round behind the summary."""
        kept, before, anchor = list(self.tail), self.tokens, self.new_uuid()
        after = self.tail_tokens + self.size(summary)
        self.tokens, self.cached = self.prefix + self.tail_tokens, self.prefix
        self.wait(80)
        metadata = {
            "trigger": "auto",
            "preTokens": before,
            "postTokens": after,
            "durationMs": 81_407,
            "preservedSegment": {"headUuid": kept[0], "anchorUuid": anchor, "tailUuid": kept[-1]},
            "preservedMessages": {"anchorUuid": anchor, "uuids": kept, "allUuids": kept},
        }
        self.add(
            "system",
            parentUuid=None,
            logicalParentUuid=self.leaf,
            subtype="compact_boundary",
            content="Conversation compacted",
            level="info",
            compactMetadata=metadata,
        )
        self.user(summary, uuid=anchor, isVisibleInTranscriptOnly=True, isCompactSummary=True)
        for path in files:
            full = f"{self.cwd}/{path}"
            text = f"{full} was in use before the summary. Read it again if you need it."
            self.attach("compact_file_reference", text, filename=full, displayPath=path, pathOnly=True)

    def dump(self) -> str:
        return "".join(dumps(record) + "\n" for record in self.records)

    def _blocks(self, text: str, calls: tuple[Call, ...], thinking: int) -> tuple[list[Record], int]:
        blocks: list[Record] = []
        output = thinking
        self.thinking += thinking
        if thinking:
            signature = base64.b64encode(self.random.randbytes(120)).decode()
            blocks.append({"type": "thinking", "thinking": "", "signature": signature})
        if text:
            blocks.append({"type": "text", "text": text})
            output += self.size(text)
        for call in calls:
            call.id = call.id or self.new_id("toolu")
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input})
            # The model writes string arguments raw, not as escaped JSON.
            output += TOOLS.call(call.name, call.id, call.input).size(family_of(self.model))
        return blocks, output

    def _usage(self, output: int) -> Record:
        read = self.cached if self.now - self.last_call < CACHE_LIFE else 0
        self.cached, self.last_call = self.tokens - UNCACHED, self.now
        written = self.cached - read
        return {
            "input_tokens": UNCACHED,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
            "output_tokens": output,
            "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": written, "ephemeral_5m_input_tokens": 0},
        }

    def _result(self, call: Call, line_id: str) -> None:
        self.wait(call.seconds)
        text = call.result if isinstance(call.result, str) else "".join(b.get("text", "") for b in call.result)
        block = {"tool_use_id": call.id, "type": "tool_result", "content": call.result}
        self.add(
            "user",
            self.size(text, Kind.TOOL_RESULT) + estimate_image(*call.image_size, family_of(self.model)),
            parentUuid=line_id,
            message={"role": "user", "content": [{**block, "is_error": True} if call.error else block]},
            toolUseResult=f"Error: {text}" if call.error else call.details or call.result,
            sourceToolAssistantUUID=line_id,
        )
        if call.companion:
            message = {"role": "user", "content": [{"type": "text", "text": call.companion}]}
            tokens = self.size(call.companion)
            self.add("user", tokens, message=message, isMeta=True, sourceToolUseID=call.id)
