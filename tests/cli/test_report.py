"""`ctxvet report` and `ctxvet count`."""

import pytest

from ctxvet.sample_sessions import FOLDER, NAMES
from tests.support.builder import Builder, filler


@pytest.mark.parametrize("name", NAMES)
def test_the_samples_add_up_with_nothing_unexplained(name, cli_json):
    found = cli_json("report", FOLDER / f"{name}.jsonl")
    assert sum(item["tokens"] for item in found["items"]) == found["context_tokens"]
    assert sum(found["layers"].values()) == found["context_tokens"]
    assert sum(found["tool_results"]["tool"].values()) >= found["layers"]["tool_results"]
    assert "unexplained" not in found["layers"]
    assert not found["problems"]
    for item in found["items"]:
        assert item["basis"] in ("measured", "estimated")
        assert ("tool_use_id" in item) == (item["kind"] in ("tool_use", "tool_result"))


def test_history_and_past_calls_reach_across_a_compaction(cli, cli_json):
    path = FOLDER / "ratelimit.jsonl"
    history = cli_json("report", path, "--history")["history"]
    (compaction,) = history["compactions"]
    before, after = history["calls"][compaction["call"] - 1 :][:2]
    assert after["cache_miss"]["cause"] == "compaction"
    assert history["cost_usd"] == pytest.approx(sum(one["cost_usd"] for one in history["calls"] + history["subagents"]))
    for call in (before, after):
        found = cli_json("report", path, "--at", call["call"])
        assert found["context_tokens"] == found["last_request_tokens"] == call["input_tokens"]
        assert ("summary" in found["layers"]) == (call is after)
    assert "there is no call 999" in cli("report", path, "--at", 999, code=1).stderr


def test_duplicates(tmp_path, cli, cli_json):
    session = Builder()
    session.user("Go.")
    for _ in range(5):
        session.tool("Read", filler(1000), file_path="/home/dev/app/cart.py")
    session.tool("Bash", "[main 1a2b3c4] Fix", command="git commit -m Fix")
    path = session.write(tmp_path)
    found = cli_json("report", path)
    assert [len(group) for group in found["duplicates"]] == [5]
    page = cli("report", path).stdout
    assert "5× Read cart.py" in page
    assert f"~{found['context_tokens']:,} of 200,000" in page


def test_a_rewind_to_the_start_keeps_the_prefix(tmp_path, cli_json):
    session = Builder()
    session.user("Go.")
    session.reads(3)
    session.user("Start again.", parentUuid=None)
    found = cli_json("report", session.write(tmp_path))
    assert [item["kind"] for item in found["items"]] == ["prefix", "user"]
    assert found["context_tokens"] == pytest.approx(20_000, abs=20)
    assert found["context_basis"] == "estimated"


def test_count(tmp_path, cli, cli_json):
    clean, windows, binary = (tmp_path / name for name in ("clean.txt", "windows.txt", "binary"))
    clean.write_bytes(filler(50).encode())
    windows.write_bytes(filler(50).replace("\n", "\r\n").encode("utf-8-sig"))
    binary.write_bytes(b"\xff\xfe")
    counts = cli_json("count", clean, windows)
    assert counts[str(clean)] == counts[str(windows)] > 200
    assert cli("count", "-", stdin=filler(50)).stdout.split() == [f"~{counts[str(clean)]}", "-"]
    assert "not UTF-8" in cli("count", binary, code=1).stderr
