"""Makes large sessions to measure on."""

import itertools
import json
import re
import uuid
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

Record = dict[str, Any]
SESSION_ID = "00000000-0000-4000-8000-000000000001"
RARE_WORD = "legacy_rounding_mode"
_ROUNDS_PER_CONTEXT, _ROUNDS_PER_PROMPT = 75, 15
_INPUT_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Chain:
    """Appends records as one line of descent."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.file = path.open("wb")
        self.count, self.tokens = 0, 20_000

    def add(self, record: Record) -> None:
        parent = "logicalParentUuid" if record.get("subtype") == "compact_boundary" else "parentUuid"
        if "uuid" in record:
            record |= {
                "parentUuid": None,
                parent: self._uuid() if self.count else None,
                "sessionId": SESSION_ID,
            }
            self.count += 1
            record["uuid"] = self._uuid()
        text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
        self.file.write(text.encode("utf-8", "backslashreplace") + b"\n")

    def say(self, role: str, content: object, **fields: object) -> None:
        message: Record = {"role": role, "content": content}
        if role == "assistant":
            self.tokens += 18
            usage = {"input_tokens": self.tokens, "output_tokens": 9}
            message |= {
                "id": f"msg_{self.count}",
                "model": "claude-opus-5-6",
                "stop_reason": "end_turn",
                "usage": usage,
            }
        self.add({"type": role, "uuid": "", "message": message, "timestamp": "2026-01-01T00:00:00Z"} | fields)

    def _uuid(self) -> str:
        return str(uuid.UUID(int=self.count, version=4))


def _copies(sources: list[Path]) -> Iterator[list[Record]]:
    for copy, source in enumerate(itertools.cycle(sources)):
        text = re.sub(r'"(msg|req|toolu)_', rf'"\1_{copy}x', source.read_text(encoding="utf-8"))
        records = [json.loads(line) for line in text.split("\n") if line]
        records = [r for r in records if not r.get("isSidechain") and r.get("type") not in ("summary", "last-prompt")]
        if any(record["type"] == "assistant" for record in records):
            yield records


def grown(path: Path, sources: list[Path], megabytes: int) -> None:
    """The sources one after another, with a compaction at each join."""
    chain = Chain(path)
    with chain.file:
        for records in _copies(sources):
            if chain.count:
                facts = {"trigger": "manual", "preTokens": 100_000}
                chain.add({"type": "system", "subtype": "compact_boundary", "uuid": "", "compactMetadata": facts})
                chain.say("user", "The work so far was summarised.\n" * 80, isCompactSummary=True)
            for record in records:
                chain.add(record)
                if chain.file.tell() >= megabytes * 1e6 and record["type"] == "user":
                    return


def uncompacted(path: Path, sources: list[Path], tokens: int) -> None:
    """The sources one after another, with usage that goes on growing."""
    chain, total = Chain(path), 0
    with chain.file:
        for records in _copies(sources):
            previous = 0
            for record in (
                r for r in records if r.get("subtype") != "compact_boundary" and not r.get("isCompactSummary")
            ):
                usage = record["message"].get("usage", {}) if record["type"] == "assistant" else {}
                if size := sum(usage.get(key) or 0 for key in _INPUT_KEYS):
                    total += max(size - previous, 0) if previous else 2000
                    if total > tokens:
                        return
                    previous, record["message"]["model"] = size, record["message"]["model"] + "[1m]"
                    usage |= dict(zip(_INPUT_KEYS, (20_000, 0, total), strict=True))
                chain.add(record)


def many_rows(path: Path, rows: int) -> Chain:
    """Left open, for appending."""
    chain = Chain(path)
    for number in range(rows // 2):
        chain.say("user", f"question {number}")
        chain.say("assistant", [{"type": "text", "text": f"answer {number}"}])
    chain.file.flush()
    return chain


def synthetic(agent: str, home: Path, rounds: int) -> str:
    """A session in the agent's own format and store, by the builder of its contract tests."""
    script = import_module(f"tests.support.{agent.replace('-', '_')}_sessions").Script(home)
    if install_importer := getattr(script, "install_importer", None):
        (home / "bin").mkdir(exist_ok=True)
        install_importer(home / "bin")
    for number in range(rounds):
        if number and number % _ROUNDS_PER_CONTEXT == 0:
            script.compact("The work so far was summarised.\n" * 80)
        if number % _ROUNDS_PER_PROMPT == 0:
            script.prompt(f"Look through the modules from number {number} on.")
        lines = [f"value_{number}_{line} = compute({line * 7919 % 1000})" for line in range(120)]
        script.read(f"/home/dev/app/module{number}.py", "\n".join([*lines, RARE_WORD] if number == 1 else lines))
    script.say("All of them were read.")
    return str(script.save())
