"""Builds small synthetic sessions: rollouts of older versions of Codex, stream-json and plain message lists."""

import json
import uuid

from ctxvet.ledger.estimator import Family, estimate
from tests.support.builder import filler

RULE = "Never touch the migrations folder."
PROMPT = f"Fix the rounding of cart totals. {RULE}"
MODEL = "claude-sonnet-4-6"


def as_lines(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


class Log:
    def text(self):
        return as_lines(self.records)

    def write(self, path):
        """Write, or append what is new since the last write."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(self.text().encode()[file.tell() :])
        return path


def codex_message(role, *texts):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text} for text in texts]}


class Codex(Log):
    """`usage` is where a version writes it: "before" the reply, "between" it and its results, or "after"."""

    def __init__(self, cwd="/home/dev/app", id=7, usage="after", source="cli"):
        self.id, self.usage, self.cwd = str(uuid.UUID(int=id << 96, version=4)), usage, cwd
        self.records, self.size, self.sent, self.info = [], 6000, [], None
        instructions = {"text": "Help with code. " * 50}
        self.add("session_meta", id=self.id, cwd=cwd, source=source, base_instructions=instructions)
        self.standing()

    def add(self, kind, /, **payload):
        self.records.append({"timestamp": "2026-03-02T09:00:00.000Z", "type": kind, "payload": payload})

    def item(self, payload):
        tokens = estimate(str(payload.get("output") or payload.get("content") or ""), Family.OPENAI) + 20
        self.size += tokens
        self.add("response_item", **payload)

    def standing(self):
        self.item(codex_message("developer", "<permissions instructions>Never leave the sandbox."))
        notes = f"# AGENTS.md instructions for {self.cwd}\n\nAlways use tabs."
        self.item(codex_message("user", notes, "<environment_context>Never ask.</environment_context>"))

    def user(self, text):
        self.add("turn_context", cwd=self.cwd, model="gpt-5.4", summary="auto")
        self.item(codex_message("user", text))
        self.add("event_msg", type="user_message", message=text)
        self.add("event_msg", type="token_count", info=self.info)

    def count(self, sent, output):
        self.sent += [sent] if sent else []
        last = {"input_tokens": sent, "cached_input_tokens": sent // 2, "output_tokens": output}
        total = {"input_tokens": sum(self.sent), "output_tokens": len(self.sent)}
        self.info = {"total_token_usage": total, "last_token_usage": last, "model_context_window": 258_400}
        for _ in range(2):
            self.add("event_msg", type="token_count", info=self.info)

    def reply(self, payload, result=None):
        sent, output = self.size, 90
        if self.usage == "before":
            self.count(sent, output)
        self.item({"type": "reasoning", "summary": [], "encrypted_content": "AAAA"})
        self.item(payload)
        self.size = sent + output
        if self.usage == "between":
            self.count(sent, output)
        if result:
            self.item(result)
        if self.usage == "after":
            self.count(sent, output)

    def say(self, text):
        self.reply(codex_message("assistant", text))

    def tool(self, name, given, output):
        id = f"call_{len(self.records)}"
        kind = "custom_tool_call" if isinstance(given, str) else "function_call"
        fields = {"input": given} if isinstance(given, str) else {"arguments": json.dumps(given)}
        call = {"type": kind, "name": name, "call_id": id} | fields
        self.reply(call, {"type": f"{kind}_output", "call_id": id, "output": output})
        return id

    def run(self, command, output, code=0):
        return self.tool("exec_command", {"cmd": command}, f"Process exited with code {code}\nOutput:\n{output}")

    def reads(self, count, lines=40):
        return [self.run(f"cat part{len(self.records)}.py", filler(lines, f"v{n}")) for n in range(count)]

    def compact(self, *prompts, summary=""):
        kept = [codex_message("user", text) for text in (*prompts, *filter(None, [summary]))]
        hidden = [] if summary else [{"type": "compaction", "encrypted_content": "AAAA"}]
        self.add("compacted", message=summary, replacement_history=kept + hidden)
        self.size = 6500
        self.count(0, 0)
        self.standing()


class Stream(Log):
    def __init__(self, id=8):
        self.id, self.records, self.size = str(uuid.UUID(int=id << 96, version=4)), [], 20_000
        self.sent = []
        self.add("system", subtype="init", cwd="/home/dev/app", model=MODEL, claude_code_version="2.1.358")

    def add(self, type, **fields):
        self.records.append({"type": type, "session_id": self.id, "uuid": str(len(self.records))} | fields)

    def user(self, content, parent=None, **fields):
        self.size += 0 if parent else estimate(str(content), Family.CLAUDE_OLD)
        self.add("user", message={"role": "user", "content": content}, parent_tool_use_id=parent, **fields)

    def reply(self, *blocks, parent=None):
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": 500 if parent else self.size,
            "output_tokens": 1,
        }
        message = {"id": f"msg_{len(self.records)}", "role": "assistant", "model": MODEL, "usage": usage}
        self.sent += [] if parent else [self.size + 3]
        for block in blocks:
            self.size += 0 if parent else 55
            self.add("assistant", message=message | {"content": [block]}, parent_tool_use_id=parent)

    def say(self, text):
        self.reply({"type": "text", "text": text})

    def reads(self, count, lines=40):
        ids = [f"toolu_{len(self.records)}_{n}" for n in range(count)]
        for id in ids:
            self.reply({"type": "tool_use", "id": id, "name": "Read", "input": {"file_path": f"{id}.py"}})
            self.user([{"type": "tool_result", "tool_use_id": id, "content": filler(lines, id)}])
        return ids

    def compact(self, *prompts, summary="The cart was read."):
        self.add(
            "system",
            subtype="compact_boundary",
            compact_metadata={"trigger": "auto", "pre_tokens": self.size},
        )
        self.size = 20_000
        self.user([{"type": "text", "text": summary}], isSynthetic=True)


class Messages(Log):
    def __init__(self):
        self.records, self.sent = [], []

    def user(self, text):
        self.records.append({"role": "user", "content": text})

    def say(self, text):
        self.records.append({"role": "assistant", "content": [{"type": "text", "text": text}]})

    def reads(self, count, lines=40):
        ids = [f"toolu_{len(self.records)}_{n}" for n in range(count)]
        for id in ids:
            thinking = {"type": "thinking", "thinking": f"Next is {id}.", "signature": "c2ln"}
            call = {"type": "tool_use", "id": id, "name": "read_file", "input": {"path": f"{id}.py"}}
            result = {"type": "tool_result", "tool_use_id": id, "content": filler(lines, id), "note": "kept"}
            self.records.append({"role": "assistant", "content": [thinking, call]})
            self.records.append({"role": "user", "content": [result], "trace": id})
        return ids

    def compact(self, *prompts, summary="The cart was read."):
        blocks = [{"type": "compaction", "content": summary}, {"type": "text", "text": "Going on."}]
        self.records.append({"role": "assistant", "content": blocks})


def session(kind, compacted=False):
    """A prompt with a rule, and eight results. Returns the log and those results' ids."""
    log = kind()
    log.user(PROMPT)
    if compacted:
        log.reads(3)
        log.compact(summary="The cart was read.")
        log.user("Go on with the totals.")
    ids = log.reads(8)
    log.say("The totals are rounded twice.")
    return log, ids


def assert_valid_for_the_api(messages):
    assert [message["role"] for message in messages] == [("user", "assistant")[n % 2] for n in range(len(messages))]
    called = []
    for message in messages:
        assert message["content"]
        assert "usage" not in message
        blocks = message["content"] if isinstance(message["content"], list) else []
        assert all(isinstance(block, dict) and block.get("text", "x") for block in blocks)
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert blocks[: len(results)] == results
        assert sorted(block["tool_use_id"] for block in results) == sorted(called)
        called = [block["id"] for block in blocks if block["type"] == "tool_use"]
