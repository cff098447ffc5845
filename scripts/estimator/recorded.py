"""Finds tool results in transcripts whose token count the API's recorded usage gives away.

A call's input is the previous call's input, plus that call's output, plus what was added since.
So when exactly one thing was added, the usage measures it.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from ctxvet.ledger.estimator import Family, family_of

Record = dict[str, Any]


@dataclass(frozen=True)
class Measurement:
    model: str
    text: str
    tokens: int  # framing included

    @property
    def family(self) -> Family:
        return family_of(self.model)


@dataclass
class _Call:
    model: str = ""
    input: int = 0
    output: int = 0  # 0 when the transcript lacks the final figure
    after: list[Record] = field(default_factory=list)


def measurements(folders: list[Path]) -> list[Measurement]:
    """Each distinct measurement in the Claude Code and Codex transcripts below the folders."""
    found: dict[tuple[Family, str], Measurement] = {}
    for path in sorted(path for folder in folders for path in folder.rglob("*.jsonl")):
        records = list(_records(path))
        calls = _codex_calls(records) if records and "payload" in records[0] else _claude_calls(records)
        for call, following in pairwise(calls):
            for one in _measure(call, following):
                found.setdefault((one.family, one.text), one)
    return list(found.values())


def _records(path: Path) -> Iterator[Record]:
    for line in path.read_bytes().splitlines():
        try:
            yield json.loads(line)
        except ValueError:
            continue


def _blocks(content: str | list[Record]) -> list[Record]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _claude_calls(records: list[Record]) -> list[_Call]:
    calls: dict[str, _Call] = {}
    call = _Call()
    for record in records:
        kind, message = record.get("type"), record.get("message")
        if kind == "assistant" and message and "usage" in message:
            usage = message["usage"]
            call = calls.setdefault(message.get("id", ""), _Call(message.get("model", "")))
            parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
            call.input = sum(usage.get(part) or 0 for part in parts)
            call.output = usage.get("output_tokens", 0) if message.get("stop_reason") else 0
        elif kind == "user" and message:
            call.after += _blocks(message["content"])
        elif kind == "attachment" or record.get("subtype", "").endswith(("boundary", "local_command")):
            call.after.append({"type": "other"})
    return list(calls.values())


def _codex_calls(records: list[Record]) -> list[_Call]:
    """Codex writes a call's usage after its reply, and before or after the results of its tools."""
    calls = [_Call()]
    for record in records:
        payload = record.get("payload", {})
        kind = payload.get("type", "")
        if kind == "token_count" and payload.get("info") and not calls[-1].input:
            usage = payload["info"]["last_token_usage"]
            if len(calls) < 2 or usage["input_tokens"] != calls[-2].input:  # else a repeated report
                calls[-1].model = "gpt"
                calls[-1].input, calls[-1].output = usage["input_tokens"], usage["output_tokens"]
        elif record["type"] == "compacted":
            calls[-1].after.append({"type": "other"})
        elif record["type"] != "response_item":
            continue
        elif kind.endswith("_output"):
            calls[-1].after.append({"type": "tool_result", "content": payload.get("output", [{}])})
        elif payload.get("role") in {"user", "developer"}:
            calls[-1].after += [{"type": "text", "text": part.get("text", "")} for part in payload["content"]]
        elif calls[-1].input:
            calls.append(_Call())
    return calls


def _measure(call: _Call, following: _Call) -> Iterator[Measurement]:
    if not (call.input and call.output and following.input) or call.model != following.model:
        return
    if len(call.after) != 1:
        return
    (added,) = call.after
    growth = following.input - call.input - call.output
    if added["type"] == "tool_result":
        parts = _blocks(added.get("content", ""))
        if growth > 0 and all("text" in part for part in parts):
            yield Measurement(call.model, "".join(part["text"] for part in parts), growth)
