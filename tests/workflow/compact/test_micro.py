"""Micro-compact: what each rule selects, what it spares, and what approval leaves behind."""

import math
from datetime import timedelta
from pathlib import Path

import pytest

from ctxvet.compaction.plan import Fate
from ctxvet.compaction.risks import Flag, refetched
from ctxvet.compaction.strategies import clear
from ctxvet.compaction.strategies.strategy import Reason, Selector
from ctxvet.session.context import History as CallHistory
from ctxvet.simulation.recording import record
from ctxvet.workflow.compact.propose import preview, set_pinned
from tests.support.builder import Builder, filler
from tests.support.histories import IMAGE, blocks_in, records_in

DIGEST = "The module computes one value for each line, and nothing in it touches the cart or the schema at all."


@pytest.fixture
def session():
    built = Builder()
    built.user("Look around.")
    return built


@pytest.fixture
def micro(session, projects, cli_json):
    return lambda *options: cli_json("micro", session.write(projects), *options)


def by_id(found, key):
    return {result["tool_use_id"]: result[key] for result in found["results"]}


@pytest.mark.parametrize(
    ("options", "cleared"),
    [((), 3), (("--keep", 0), 8), (("--keep", 20), 0), (("--rounds", 3), 5), (("--budget", 0), 8)],
)
def test_rules_clear_the_oldest(options, cleared, session, micro):
    ids = session.reads(8)
    assert micro(*options)["cleared"] == ids[:cleared]


def test_rounds_count_replies_and_not_results(session, micro):
    old = session.parallel(filler(60), filler(61))
    session.parallel(filler(62), filler(63), filler(64))
    assert micro("--rounds", 1)["cleared"] == old


def test_budgets(session, micro):
    ids = [*session.reads(2), *session.reads(1, lines=600), *session.reads(2)]
    sizes = by_id(micro(), "tokens")
    assert micro("--budget", sizes[ids[3]] + sizes[ids[4]])["cleared"] == ids[:3]
    assert micro("--over", sizes[ids[2]] - 1)["cleared"] == [ids[2]]


def test_an_idle_gap_clears_what_came_before_it(session, micro):
    old = session.reads(3)
    session.clock += timedelta(minutes=61)
    session.user("Back again.")
    session.reads(6)
    assert micro("--idle", 60, "--at", 9)["cleared"] == old
    assert set(by_id(micro("--idle", 62, "--at", 9), "reason").values()) == {Reason.NO_GAP}


def test_why_a_result_is_kept(session, micro, projects, open_path):
    rejection = "The user doesn't want to proceed. To tell you how to proceed, the user said:\n" + filler(30)
    expected = {
        session.tool("Read", filler(60), file_path="/a"): Reason.PINNED,
        session.tool("mcp__db__query", filler(60)): Reason.INELIGIBLE,
        session.tool("Bash", "ok", command="true"): Reason.NO_SAVING,
        session.tool("Bash", filler(60) + "\n1 failed", command="pytest | tail"): Reason.FAILING_TEST,
        session.tool("Edit", rejection, failed=True, file_path="/b"): Reason.YOUR_WORDS,
        session.reads(1)[0]: Reason.SELECTED,
        session.reads(1)[0]: Reason.RECENT,
    }
    opened = open_path(session.write(projects))
    set_pinned(opened, [opened.snapshot.session.items[2]], True)
    assert by_id(micro("--keep", 1), "reason") == expected


def test_a_choice_wins_over_the_rule(session, projects, open_path):
    ids = session.reads(3)
    opened = open_path(session.write(projects))
    first, _, last = opened.snapshot.session.items[2::2]
    shown = preview(opened, opened.snapshot, Selector(clear.LAST, 1), {first.id: Fate.VERBATIM, last.id: Fate.DROP})
    assert [item.tool_use_id for item in shown.cleared] == ids[1:]
    assert [entry.item.tool_use_id for entry in shown.result.archived] == [ids[1]]


def test_flags(session, micro):
    expected = {
        session.tool("Bash", filler(40), failed=True, command="pytest"): Flag.SUPERSEDED,
        session.tool("Bash", filler(40), command="pytest"): None,
        session.tool("Read", filler(60), file_path="/a"): Flag.SUPERSEDED,
        session.tool("Read", filler(60), say=DIGEST, file_path="/a"): Flag.NEWEST_VIEW,
        session.tool("Edit", "Done.", file_path="/a"): None,
        session.tool("Grep", filler(60), pattern="x"): Flag.UNDIGESTED,
    }
    assert by_id(micro(), "flag") == expected


def test_a_past_call_shows_what_was_fetched_again_even_after_a_compaction(session, micro):
    again, once = (session.tool("Read", filler(60), say=DIGEST, file_path=path) for path in ("/a", "/b"))
    session.reply(DIGEST)
    session.compact("Summary.")
    session.tool("Read", filler(9), file_path="/a", limit=9)
    flags = by_id(micro("--keep", 0, "--at", 3), "flag")
    assert flags[again] == Flag.REFETCHED != flags[once]


def test_totals_count_placeholders_thinking_and_the_cache(session, micro, projects, cli_json):
    session.reads(3, lines=300, thinking=1000)
    found = micro("--keep", 1)
    items = cli_json("report", session.write(projects))["items"]
    thinking = [item["tokens"] for item in items if item["kind"] == "thinking"]
    assert found["thinking_tokens_dropped"] == sum(thinking[1:])
    gross = sum(result["tokens"] for result in found["results"][:2]) + sum(thinking[1:])
    freed = found["before_tokens"] - found["after_tokens"]
    assert gross - 200 < freed < gross - 40
    first = [item["kind"] for item in items].index("tool_result")
    rewritten = found["after_tokens"] - sum(item["tokens"] for item in items[:first])
    savings = found["savings"]
    assert savings["rewritten"] == rewritten
    assert savings["rewrite_dollars"] == pytest.approx(rewritten * (3.75 - 0.3) / 1e6)
    fetched_again = 5 * found["after_tokens"] * 0.3e-6 + 8000 * 3.75e-6
    assert savings["cache_expired"]  # so the first call saves a cache write, and each later one a read
    assert savings["payback_calls"] == 1 + math.ceil((fetched_again - freed * 3.75e-6) / (freed * 0.3e-6))


def test_the_apis_rules_are_previewed_and_exported(session, micro, home):
    ids = session.reads(2, thinking=500)
    session.user("More.")
    ids += [session.tool("mcp__db__query", filler(60), thinking=500), *session.reads(1)]
    assert micro("--clear-tool-uses", 1)["cleared"] == []
    (home / "config.toml").write_text('[editing]\ntrigger = 3\ntrigger_unit = "tool_uses"\n')
    found = micro("--clear-tool-uses", 1)
    assert found["cleared"] == ids[:3]
    assert found["context_management"]["edits"] == [
        {
            "type": "clear_tool_uses_20250919",
            "trigger": {"type": "tool_uses", "value": 3},
            "keep": {"type": "tool_uses", "value": 1},
        }
    ]
    found = micro("--clear-thinking", 1)
    assert found["before_tokens"] - found["after_tokens"] == pytest.approx(1000, abs=40)


def test_a_preview_writes_nothing(session, micro, home):
    session.reads(8)
    assert micro()["cleared"]
    assert len([path for path in home.rglob("*") if path.is_file()]) == 1


def test_what_was_cleared_can_be_read_back(session, micro, projects, cli, cli_json):
    output = filler(60) + " 中文"
    session.tool("Read", output, file_path="/a")
    session.reply(call := session.call("Read", file_path="/shot.png"))
    session.result(call, "", toolUseResult={"base64": "the client's copy"})
    session.records[-1]["message"]["content"][0]["content"] = [IMAGE]
    written = Path(micro("--keep", 0, "--approve")["path"])
    assert written.parent == projects
    assert "the client's copy" not in written.read_text()
    results = blocks_in([record.get("message", {}) for record in records_in(written)], "tool_result")
    text, picture = (Path(result["content"].partition("Archived at ")[2]) for result in results)
    assert text.read_text(encoding="utf-8") == cli("show", text).stdout.rstrip("\n") == output
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert set(by_id(cli_json("micro", written, "--keep", 0), "reason").values()) == {Reason.CLEARED}


def test_wrong_usage(session, projects, cli):
    path = session.write(projects)
    assert "one rule at a time" in cli("micro", path, "--keep", 1, "--over", 1, code=2).stderr
    assert "only be previewed" in cli("micro", path, "--at", 1, "--approve", code=2).stderr


@pytest.mark.parametrize(
    ("later", "again"),
    [({"offset": 101, "limit": 100}, False), ({"offset": 101}, False), ({"offset": 90, "limit": 20}, True), ({}, True)],
)
def test_only_a_read_of_the_same_lines_fetches_a_result_again(later, again, tmp_path, open_path):
    session = Builder()
    session.user("Go.")
    session.tool("Read", filler(100), file_path="/app/a.py", limit=100)
    session.reads(7)
    session.tool("Read", filler(100), file_path="/app/a.py", **later)
    items = open_path(session.write(tmp_path)).snapshot.session.items
    assert refetched(items[:3], items[3:]) == ({items[2].id} if again else set())
    steps = record([open_path(session.write(tmp_path)).snapshot.ledger], CallHistory()).steps
    assert any(step.refetched for step in steps) is again


def test_a_fold_that_would_grow_the_context_is_not_offered(tmp_path, cli_json):
    session = Builder()
    session.user("Go.")
    for number in range(4):
        session.tool("Bash", "ok", command=f"true {number}")
    found = cli_json("micro", session.write(tmp_path), "--deep", "--approve")
    assert (found["cleared"], found["after_tokens"]) == ([], found["before_tokens"])


def test_a_result_does_not_keep_a_window_that_the_clients_settings_gave(projects, cli_json, monkeypatch):
    session = Builder()
    session.user("Go.")
    session.reads(9)
    monkeypatch.setenv("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "150000")
    result = cli_json("micro", session.write(projects), "--approve")["path"]
    assert cli_json("report", result)["window"] == 150_000
    monkeypatch.delenv("CLAUDE_CODE_AUTO_COMPACT_WINDOW")
    assert cli_json("report", result)["window"] == 200_000
