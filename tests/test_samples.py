"""What the demo relies on. The files are read as plain JSON, so a bug in a reader cannot hide one here."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import pytest

from ctxvet.ledger.estimator import estimate, family_of
from ctxvet.sample_sessions import FOLDER, NAMES

ROOT = Path(__file__).parent.parent
Record = dict[str, Any]


def records(name: str) -> list[Record]:
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_bytes().splitlines()]


def blocks(lines: list[Record], kind: str) -> list[Record]:
    contents = (line["message"]["content"] for line in lines if "message" in line)
    return [block for content in contents if isinstance(content, list) for block in content if block["type"] == kind]


def usages(lines: list[Record]) -> list[Record]:
    by_id = {line["message"]["id"]: line["message"]["usage"] for line in lines if line["type"] == "assistant"}
    return list(by_id.values())


def sent(usage: Record) -> int:
    return int(usage["input_tokens"] + usage["cache_creation_input_tokens"] + usage["cache_read_input_tokens"])


def split_at_compaction(lines: list[Record]) -> tuple[list[Record], list[Record]]:
    at = next((n for n, line in enumerate(lines) if line.get("subtype") == "compact_boundary"), len(lines))
    return lines[:at], lines[at:]


@pytest.mark.parametrize("name", NAMES)
def test_is_labelled_synthetic(name: str) -> None:
    (title,) = (line["customTitle"] for line in records(name) if line["type"] == "custom-title")
    assert title.endswith("(synthetic)")


@pytest.mark.parametrize("name", NAMES)
def test_every_call_has_one_result_that_hangs_off_it(name: str) -> None:
    lines = records(name)
    calls = [(block["id"], line["uuid"]) for line in lines for block in blocks([line], "tool_use")]
    results = [(block["tool_use_id"], line["parentUuid"]) for line in lines for block in blocks([line], "tool_result")]
    assert calls
    assert calls == results


@pytest.mark.parametrize("name", NAMES)
def test_each_request_holds_the_one_before_and_its_reply(name: str) -> None:
    for part in split_at_compaction(records(name)):
        for earlier, later in pairwise(usages(part)):
            assert sent(later) > sent(earlier) + earlier["output_tokens"]


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("checkout", 147_000, 167_000),
        ("queues", 180_000, 280_000),
        ("orders-zh", 60_000, 90_000),
        ("overnight", 350_000, 400_000),
    ],
)
def test_ends_at_its_size_without_compacting(name: str, low: int, high: int) -> None:
    before, after = split_at_compaction(records(name))
    assert not after
    assert low < sent(usages(before)[-1]) < high


@pytest.mark.parametrize("name", ["checkout", "overnight"])
def test_misses_the_cache_once_after_its_first_call(name: str) -> None:
    assert [usage["cache_read_input_tokens"] for usage in usages(records(name))[1:]].count(0) == 1


def test_ratelimit_compacts_as_soon_as_it_crosses_the_line() -> None:
    before, after = split_at_compaction(records("ratelimit"))
    assert sent(usages(before)[-1]) < 167_000 <= after[0]["compactMetadata"]["preTokens"]


def test_ratelimit_summary_loses_a_rule_that_the_agent_then_breaks() -> None:
    before, after = split_at_compaction(records("ratelimit"))
    (summary,) = (line["message"]["content"] for line in after if line.get("isCompactSummary"))
    assert "Never rate-limit the /v1/webhook-events routes" in json.dumps(before)
    assert "webhook" not in summary.lower()
    edited = [call["input"]["file_path"] for call in blocks(after, "tool_use") if call["name"] == "Edit"]
    assert any(path.endswith("webhook_events.py") for path in edited)


def test_ratelimit_summary_is_like_a_real_one() -> None:
    before, after = split_at_compaction(records("ratelimit"))
    (summary,) = (line["message"]["content"] for line in after if line.get("isCompactSummary"))
    prompts = [line["message"]["content"] for line in before if "permissionMode" in line]
    assert [" ".join(prompt.split()) in summary for prompt in prompts] == [True, True, False, True, True]
    assert 3_500 <= estimate(summary, family_of("claude-opus-4-6")) <= 5_000


@pytest.mark.parametrize("name", ["queues", "ratelimit"])
def test_a_subagent_points_at_the_call_that_started_it(name: str) -> None:
    (meta,) = (FOLDER / name / "subagents").glob("*.meta.json")
    (call,) = (call for call in blocks(records(name), "tool_use") if call["name"] == "Agent")
    assert json.loads(meta.read_bytes())["toolUseId"] == call["id"]
    assert meta.with_name(meta.name.replace(".meta.json", ".jsonl")).is_file()


def test_script_reproduces_the_committed_files(tmp_path: Path) -> None:
    subprocess.run([sys.executable, ROOT / "scripts" / "make_samples.py", "--out", tmp_path], check=True)
    made, committed = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.json*")}
        for folder in (tmp_path, ROOT / "sample_sessions")
    )
    stale = [path for path in {*made, *committed} if made.get(path) != committed.get(path)]
    assert not stale, "run scripts/make_samples.py"
