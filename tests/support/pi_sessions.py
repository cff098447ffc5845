"""Builds synthetic sessions in pi's format 3."""

import json
from datetime import UTC, datetime, timedelta

from ctxvet.ledger.estimator import Family, estimate

MODEL = "claude-sonnet-4-5"
SECTIONS = {
    "preamble": "You help with code. " * 60,
    "project_context": '<project_instructions path="/home/dev/app/AGENTS.md">\nUse tabs.\n</project_instructions>',
}
TOOLS = [{"name": name, "description": f"The {name} tool.", "parameters": {}} for name in ("read", "edit", "bash")]
_UNRECORDED = 300  # tokens that the provider adds to the prefix


def text(words):
    return {"type": "text", "text": words}


def thinking(words):
    return {"type": "thinking", "thinking": words, "thinkingSignature": "c2lnbmVk"}


def _size(words):
    return estimate(words, Family.CLAUDE_OLD) + 8


class Script:
    agent = "pi"

    def __init__(self, home, cwd="/home/dev/app", number=1):
        self.id = f"{number:08x}-0000-7000-8000-00000000abcd"
        folder = home / ".pi/agent/sessions" / f"--{cwd[1:].replace('/', '-')}--"
        self.path = folder / f"2026-03-01T10-00-00-000Z_{self.id}.jsonl"
        self.sent, self.leaf, self.model = [], None, MODEL
        self.entries = [{"type": "session", "version": 3, "id": self.id, "timestamp": self._time(0), "cwd": cwd}]
        self._saved, self._cached = 0, 0
        self._prefix = self.tokens = _size("".join(SECTIONS.values())) + _size(json.dumps(TOOLS)) + _UNRECORDED
        self._system = {"role": "system", "content": "", "sections": SECTIONS, "toolsAdded": TOOLS}
        self.add("model_change", provider="anthropic", modelId=MODEL)
        self.add("message", message=self._system)

    @staticmethod
    def _time(step):
        moment = datetime(2026, 3, 1, 10, tzinfo=UTC) + timedelta(seconds=5 * step)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def add(self, type, /, **fields):
        """Appends an entry to the leaf, and returns its id."""
        id = f"{0xA0000000 + len(self.entries):08x}"
        place = {"type": type, "id": id, "parentId": self.leaf, "timestamp": self._time(len(self.entries))}
        self.entries.append(place | fields)
        self.leaf = id
        return id

    def prompt(self, words):
        self.tokens += _size(words)
        return self.add("message", message={"role": "user", "content": [text(words)]})

    def reply(self, *blocks, stop="stop"):
        spoken = (block.get("text") or block.get("thinking") or json.dumps(block["arguments"]) for block in blocks)
        output = sum(map(_size, spoken)) + 25 * sum(block["type"] == "toolCall" for block in blocks)
        usage = {"input": 3, "output": output, "cacheRead": self._cached, "cacheWrite": self.tokens - self._cached - 3}
        self.sent.append(self.tokens)
        self._cached = self.tokens - 3
        self.tokens += output if stop != "aborted" else 0
        about = {"provider": "anthropic", "model": self.model, "usage": usage, "stopReason": stop}
        return self.add("message", message={"role": "assistant", "content": list(blocks), **about})

    def say(self, words):
        return self.reply(text(words))

    def call(self, name, arguments, output, failed=False, before=(), **fields):
        id = f"toolu_{len(self.entries):04d}"
        self.reply(*before, {"type": "toolCall", "id": id, "name": name, "arguments": arguments}, stop="toolUse")
        self.tokens += _size(output)
        result = {"role": "toolResult", "toolCallId": id, "toolName": name, "content": [text(output)]}
        return self.add("message", message=result | {"isError": failed} | fields)

    def read(self, path, content):
        return self.call("read", {"path": path}, content)

    def edit(self, path, old, new):
        return self.call("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}, "Replaced 1 block.")

    def run(self, command, output, exit_code=0):
        ending = f"\n\nCommand exited with code {exit_code}" if exit_code else ""
        return self.call("bash", {"command": command}, output + ending, failed=bool(exit_code))

    def shell(self, command, output, **fields):
        """A `!` command."""
        self.tokens += 0 if fields.get("excludeFromContext") else _size(command + output)
        message = {"role": "bashExecution", "command": command, "output": output, "exitCode": 0}
        return self.add("message", message=message | fields)

    def compact(self, summary, first_kept=None, kept_tokens=0):
        id = self.add("compaction", summary=summary, tokensBefore=self.tokens, systemMessage=self._system)
        self.entries[-1]["firstKeptEntryId"] = first_kept or id
        self.tokens, self._cached = self._prefix + _size(summary) + kept_tokens, 0
        return id

    def go_back(self, id, tokens):
        """As `/tree` does."""
        self.leaf, self.tokens, self._cached = id, tokens, 0

    def save(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(entry, separators=(",", ":")) + "\n" for entry in self.entries[self._saved :])
        self._saved = len(self.entries)
        return str(self.path)

    def delete(self):
        self.path.unlink()
