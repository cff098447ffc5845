"""Builds synthetic rollouts in the format of Codex 0.177, in code mode."""

import json
import uuid

from ctxvet.ledger.estimator import Family, estimate

PASSTHROUGH = "internal_chat_message_metadata_passthrough"
MODEL = "gpt-5.5"
_REPLY_TOKENS = 40


def message(role, *texts, kinds=()):
    part = "output_text" if role == "assistant" else "input_text"
    item = {"type": "message", "role": role, "content": [{"type": part, "text": text} for text in texts]}
    return item | ({PASSTHROUGH: {"content_item_kinds": list(kinds)}} if kinds else {})


def standing_items(cwd):
    tools = [{"type": "namespace", "name": "functions", "tools": [{"name": "exec", "description": "Run it. " * 300}]}]
    notes = f"# AGENTS.md instructions for {cwd}\n\n<INSTRUCTIONS>\nAlways use tabs.\n</INSTRUCTIONS>"
    place = f"<environment_context>\n<cwd>{cwd}</cwd>\n</environment_context>"
    return [
        {"type": "additional_tools", "role": "developer", "tools": tools},
        message("developer", "Help with code. " * 200, kinds=["model.base_instructions"]),
        message("developer", "<permissions instructions>Never leave.", kinds=["permissions.instructions"]),
        message("user", notes, place, kinds=["agents_md.instructions", "environments.environment_context"]),
    ]


def _tokens(item):
    texts = [part["text"] for part in item.get("content", item.get("output", []))]
    return estimate("\n".join(texts) or json.dumps(item.get("tools", "")), Family.OPENAI) + 10


class Script:
    """One thread in the store under `home`."""

    agent = "codex"

    def __init__(self, home, cwd="/home/dev/app", number=1, **meta):
        self.home, self.cwd = home, cwd
        self.id = str(uuid.UUID(int=number << 96 | number, version=4))
        self.folder = home / ".codex" / "sessions" / "2026" / "11" / "03"
        self.path = self.folder / f"rollout-2026-11-03T09-00-{number:02}-{self.id}.jsonl"
        self.records, self.sent, self.prompts = [], [], []
        self.size = self.ordinal = 0
        self.meta = {"id": self.id, "session_id": self.id, "cwd": cwd, "cli_version": "0.177.4", "source": "cli"}
        self.meta |= {"base_instructions": {"text": "Help with code. " * 200}, "history_mode": "paginated"} | meta
        self.add("session_meta", self.meta)

    def add(self, kind, payload, **fields):
        time = f"2026-11-03T09:{self.ordinal // 60 % 60:02}:{self.ordinal % 60:02}.000Z"
        self.records.append({"timestamp": time, "ordinal": self.ordinal, "type": kind, "payload": payload} | fields)
        self.ordinal += 1

    def event(self, kind, **payload):
        self.add("event_msg", {"type": kind} | payload)

    def show(self, kind, **item):
        self.event("item_completed", thread_id=self.id, item={"type": kind} | item)

    def item(self, payload):
        self.size += _tokens(payload)
        self.add("response_item", payload)

    def prompt(self, text, kind="user.text"):
        self.event("task_started", turn_id=f"turn-{self.ordinal}", model_context_window=258_400)
        if not self.size:
            for item in standing_items(self.cwd):
                self.item(item)
            self.add("world_state", {"full": True, "state": {"agents_md": {"text": "Always use tabs."}}})
        self.add("turn_context", {"cwd": self.cwd, "model": MODEL, "approval_policy": "on-request"})
        self.prompts.append(message("user", text, kinds=[kind]))
        self.item(self.prompts[-1])
        self.show("UserMessage", content=[{"type": "text", "text": text}])

    def reply(self, *items):
        """Returns the usage, which a `token_count` repeats after the reply's results."""
        for item in items:
            self.add("response_item", item)
        self.sent.append(self.size)
        usage = {"input_tokens": self.size, "cached_input_tokens": self.size // 2, "output_tokens": _REPLY_TOKENS}
        self.add("token_usage_record", {"response_id": f"resp_{self.id}_{self.ordinal}", "usage": usage})
        self.size += _REPLY_TOKENS
        return usage

    def count(self, usage):
        total = {"input_tokens": sum(self.sent), "output_tokens": _REPLY_TOKENS * len(self.sent)}
        info = {"total_token_usage": total, "last_token_usage": usage, "model_context_window": 258_400}
        self.event("token_count", info=info)

    def say(self, text):
        self.show("AgentMessage", content=[{"type": "Text", "text": text}])
        self.count(self.reply(message("assistant", text)))
        self.event("task_complete")

    def execute(self, source, output, exit_code=None, status="Script completed"):
        """One script. With `exit_code`, the client displays a command that ended so."""
        call_id = f"call_{self.ordinal}"
        thought = {"type": "reasoning", "id": f"rs_{self.ordinal}", "summary": [], "encrypted_content": call_id}
        call = {"type": "custom_tool_call", "id": f"ctc_{self.ordinal}", "call_id": call_id, "name": "exec"}
        usage = self.reply(thought, call | {"input": source})
        if exit_code is not None:
            self.show("CommandExecution", process_id=str(self.ordinal), aggregated_output=output, exit_code=exit_code)
        parts = [
            {"type": "input_text", "text": text} for text in (f"{status}\nWall time 0.1 seconds\nOutput:\n", output)
        ]
        self.item({"type": "custom_tool_call_output", "call_id": call_id, "output": parts})
        self.count(usage)
        return call_id

    def run(self, command, output, exit_code=0):
        source = f"const r = await tools.exec_command({{cmd: {json.dumps(command)}}});\ntext(r.output);"
        return self.execute(source, output, exit_code)

    def read(self, path, text):
        return self.run(f"cat {path}", text)

    def edit(self, path, old, new):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return self.execute(f"const patch = {json.dumps(patch)};\ntext(await tools.apply_patch(patch));", "{}")

    def compact(self, summary):
        standing = standing_items(self.cwd)
        history = [*standing[:2], *self.prompts, *standing[2:], message("user", summary, kinds=["compaction.summary"])]
        self.add("compacted", {"message": summary, "replacement_history": history, "window_number": 1})
        self.add("world_state", {"full": True, "state": {"agents_md": {"text": "Always use tabs."}}})
        self.add("turn_context", {"cwd": self.cwd, "model": MODEL, "approval_policy": "on-request"})
        self.size = sum(map(_tokens, history))
        self.count({"input_tokens": 0, "total_tokens": self.size})

    def branch(self, number=None):
        """A thread that points to this one as it stands: a fork with a `number`, or else a revert to here."""
        self.save()
        base = {"thread_id": self.path.stem[-36:], "end_ordinal_exclusive": self.ordinal}
        base["end_byte_offset"] = self.path.stat().st_size
        other = Script(self.home, self.cwd, number or 59)
        if not number:
            other.path = other.path.with_name(other.path.name.replace(other.id, f"{self.id}_{other.id}"))
            other.id = self.id
        other.records, other.ordinal, other.size = [], self.ordinal, self.size
        other.sent, other.prompts = list(self.sent), list(self.prompts)
        parent = {"forked_from_id": self.id} if number else {}
        other.add("session_meta", self.meta | {"id": other.id, "history_base": base} | parent)
        return other

    def save(self):
        text = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in self.records)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(text.encode()[file.tell() :])
        return str(self.path)

    def delete(self):
        self.path.unlink()
