"""Builds small synthetic Claude Code transcripts, with usage that follows from their content."""

import json
import uuid
from datetime import UTC, datetime, timedelta

from ctxvet.ledger.estimator import estimate, family_of

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


def filler(lines, word="value"):
    return "\n".join(f"{number}\t{word}_{number} = compute({number * 7919 % 1000})" for number in range(lines))


class Builder:
    def __init__(self, model="claude-sonnet-4-6", prefix=20_000, version="2.1.358", cwd="/home/dev/app", id=1):
        self.model, self.version, self.cwd = model, version, cwd
        self.id = str(uuid.UUID(int=id << 64, version=4))
        self.records, self.leaf, self.size, self.cached = [], None, prefix, 0
        self.count, self.clock = id << 32, START

    def _next(self):
        self.count += 1
        return self.count

    def _grow(self, text, framing):
        tokens = estimate(text, family_of(self.model)) + framing
        self.size += tokens
        return tokens

    def add(self, type, **fields):
        """Append a record to the chain, and return its uuid."""
        self.clock += timedelta(seconds=2)
        record = {
            "parentUuid": self.leaf,
            "isSidechain": False,
            "type": type,
            "uuid": str(uuid.UUID(int=self._next(), version=4)),
            "timestamp": self.clock.isoformat(),
            "sessionId": self.id,
            "cwd": self.cwd,
            "version": self.version,
        } | fields
        self.records.append(record)
        self.leaf = record["uuid"]
        return self.leaf

    def user(self, text, **fields):
        self._grow(text, 3)
        return self.add("user", message={"role": "user", "content": text}, **fields)

    def reply(self, *blocks, thinking=0):
        """One line for each block; a string is a text block. Returns the lines' uuids."""
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        sent = self.size
        output = thinking + sum(
            self._grow(block["text"], 3) if "text" in block else self._grow(json.dumps(block["input"]), 45)
            for block in blocks
        )
        self.size += thinking
        hidden = [{"type": "thinking", "thinking": "", "signature": "c2ln"}] if thinking else []
        cached, self.cached = min(self.cached, sent - 3), sent - 3
        message = {
            "id": f"msg_{self._next()}",
            "role": "assistant",
            "model": self.model,
            "stop_reason": "tool_use" if "input" in blocks[-1] else "end_turn",
            "usage": {
                "input_tokens": 3,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": sent - 3 - cached,
                "output_tokens": output,
            },
        }
        return [self.add("assistant", message=message | {"content": [block]}) for block in [*hidden, *blocks]]

    def call(self, name, /, **arguments):
        return {"type": "tool_use", "id": f"toolu_{self._next()}", "name": name, "input": arguments}

    def result(self, call, text, failed=False, **fields):
        self._grow(text, 12)
        block = {"type": "tool_result", "tool_use_id": call["id"], "content": text, "is_error": failed}
        return self.add("user", message={"role": "user", "content": [block]}, **fields)

    def tool(self, name, output, /, failed=False, thinking=0, say=None, **arguments):
        """One round: a call and its result. Returns the tool_use id."""
        call = self.call(name, **arguments)
        self.reply(*([say] if say else []), call, thinking=thinking)
        self.result(call, output, failed)
        return call["id"]

    def parallel(self, *outputs):
        """Each result hangs off its own call, as the client writes them."""
        calls = [self.call("Read", file_path=f"{self.cwd}/part{self._next()}.py") for _ in outputs]
        for call, line, output in zip(calls, self.reply(*calls), outputs, strict=True):
            self.result(call, output, parentUuid=line)
        return [call["id"] for call in calls]

    def reads(self, count, lines=60, thinking=0):
        paths = (f"{self.cwd}/module{self._next()}.py" for _ in range(count))
        return [self.tool("Read", filler(lines, f"v{self.count}"), thinking=thinking, file_path=path) for path in paths]

    def compact(self, summary, trigger="auto", prefix=20_000, **metadata):
        facts = {"trigger": trigger, "preTokens": self.size} | metadata
        self.add(
            "system",
            subtype="compact_boundary",
            parentUuid=None,
            logicalParentUuid=self.leaf,
            compactMetadata=facts,
        )
        self.size, self.cached = prefix, 0
        return self.user(summary, isCompactSummary=True)

    def text(self):
        return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in self.records)

    def write(self, folder):
        """Write, or append what is new since the last write."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.id}.jsonl"
        written = path.stat().st_size if path.exists() else 0
        with path.open("ab") as file:
            file.write(self.text().encode()[written:])
        return path
