import csv
import json
import re
from pathlib import Path

import pytest

from ctxvet.session.items import Kind
from tests.support.codex_sessions import Script
from tests.support.foreign import PROMPT, RULE, Codex, codex_message, session

PATCH = "*** Begin Patch\n*** Update File: /home/dev/app/cart.py\n@@\n-a\n+b\n*** End Patch"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rollout.jsonl"


@pytest.mark.parametrize("usage", ["before", "between", "after"])
def test_usage_is_one_call_wherever_and_however_often_it_is_written(usage, path, open_path):
    log, _ = session(lambda: Codex(usage=usage), compacted=True)
    opened = open_path(log.write(path))
    calls = opened.history().calls
    assert [(call.input, call.cache_read) for call in calls] == [(sent, sent // 2) for sent in log.sent]
    snapshot = opened.snapshot
    assert snapshot.session.calls == calls[3:]
    assert (snapshot.ledger.total, snapshot.ledger.measured) == (log.size, True)
    assert (snapshot.thresholds.window, snapshot.thresholds.source) == (258_400, "recorded by Codex")


def test_the_clients_text_is_never_the_persons(path, open_path, cli):
    log = Codex()
    for tag in ("turn_aborted", "subagent_notification", "user_shell_command", "skill", "user_instructions"):
        log.item(codex_message("user", f"<{tag}>\n<name>deploy</name>\nNever do this.\n</{tag}>"))
    log.user(f"# Context from my IDE setup:\nNever mind the tabs.\n## My request for Codex:\n{PROMPT}")
    log.user("<task>Mine, in a tag of my own.</task>")
    log.reads(3)
    opened = open_path(log.write(path))
    words = [opened.body(item).words for item in opened.snapshot.session.items if item.typed]
    assert words == [PROMPT, "<task>Mine, in a tag of my own.</task>"]
    draft = cli("draft", path).stdout
    without_report = re.sub(r"- A report came in.*?\n```\n", "", draft.partition("## Restored")[0], flags=re.DOTALL)
    assert "Never" not in without_report.replace(RULE, "")
    assert "Always" not in draft


def test_a_draft_knows_codexs_tools(path, cli, cli_json):
    log = Codex()
    log.user(PROMPT)
    steps = [{"step": "Read the cart", "status": "completed"}, {"step": "Round once", "status": "pending"}]
    log.tool("update_plan", {"plan": steps}, "Plan updated")
    log.tool("apply_patch", PATCH, json.dumps({"output": "Success.", "metadata": {"exit_code": 0}}))
    log.tool("apply_patch", PATCH.replace("cart", "refused"), "apply_patch verification failed: no such lines")
    log.tool("shell", {"command": ["apply_patch", PATCH.replace("cart", "tax")]}, "Exit code: 0\nOutput:\nok")
    broken = json.dumps({"output": "fatal: no rule", "metadata": {"exit_code": 2}})
    log.tool("shell", {"command": ["bash", "-lc", "make docs"]}, broken)
    log.run("cat old.log", "Process exited with code 1\nerror: only quoted")
    log.tool("exec_command", {"cmd": "pytest -x"}, "Process running with session ID 41\nOutput:\ncollecting")
    failure = "Process exited with code 1\nOutput:\n" + ". " * 300 + "\nE   assert 1.01 == 1.0"
    poll = log.tool("write_stdin", {"session_id": 41}, failure)
    log.reads(2)
    draft = cli("draft", log.write(path)).stdout
    for expected in (
        "Changed `cart.py`",
        "Changed `tax.py`",
        "Round once",
        "make docs",
        "fatal: no rule",
        "pytest -x",
        "1.01 == 1.0",
    ):
        assert expected in draft
    for unexpected in ("Changed `refused.py`", "Read the cart", "only quoted"):
        assert unexpected not in draft.partition("## Recent Work")[0]
    assert poll not in cli_json("micro", path, "--keep", 0)["cleared"]


def test_a_compaction_keeps_prompts_and_is_an_estimate_until_the_next_call(path, open_path):
    log, _ = session(Codex)
    before = log.size
    log.compact(PROMPT)
    opened = open_path(log.write(path))
    snapshot = opened.snapshot
    assert not snapshot.ledger.measured
    assert 5500 < snapshot.ledger.total < 6500
    assert snapshot.session.compaction.before_tokens == before
    prompts = [[item.id for item in found.items if item.typed] for found in opened.contexts()]
    assert prompts[0] == prompts[1] != []
    assert [item.opaque for item in snapshot.session.items if item.kind is Kind.SUMMARY] == [True]


def test_every_compaction_is_audited_though_the_work_after_it_looks_the_same(home, cli_json):
    script = Script(home)
    script.prompt(PROMPT)
    for _ in range(3):
        script.run("make", "ok")
        script.say("It builds.")
        script.compact("The build was run.")
    assert len(cli_json("audit", script.save())["compactions"]) == 3


def test_facts_from_long_before_a_compaction_still_hold(path, open_path):
    log, _ = session(Codex)
    log.add("turn_context", model="gpt-5.5")
    log.say("Nearly done.")
    before = log.size
    log.add("event_msg", type="exec_command_end", stdout="x" * 400_000)
    log.add("event_msg", type="task_complete")
    log.compact(PROMPT)
    found = open_path(log.write(path)).snapshot.session
    assert (found.model, found.compaction.before_tokens, found.title) == ("gpt-5.5", before, PROMPT)


def test_a_rollback_takes_turns_out_of_the_context(path, open_path):
    log, _ = session(Codex)
    opened = open_path(log.write(path))
    before = opened.snapshot
    for prompt in ("A wrong turn.", "And another."):
        log.user(prompt)
        log.reads(1)
    log.add("event_msg", type="thread_rolled_back", num_turns=2)
    log.write(path)
    assert opened.refresh().entries == before.entries
    assert len(opened.history().calls) == len(log.sent)


def _recorded_inputs(path):
    """Read without ctxvet: the main conversation's calls, in order."""
    found = {}
    for record in map(json.loads, filter(bytes.strip, path.read_bytes().split(b"\n"))):
        if (info := record.get("payload", {}).get("info")) and info["last_token_usage"]["input_tokens"]:
            found.setdefault(str(info["total_token_usage"]), info["last_token_usage"]["input_tokens"])
        elif record["type"] == "assistant" and not record["parent_tool_use_id"]:
            usage = record["message"]["usage"]
            found[record["message"]["id"]] = sum(usage[key] for key in usage if key.endswith("input_tokens"))
    return list(found.values())


@pytest.mark.corpus
def test_every_real_rollout_and_stream_opens_with_its_recorded_totals(corpus, tmp_path, open_path, cli, cli_json):
    with (corpus / "manifest.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    rows = [row for row in rows if row["path"].startswith(("codex/", "claude-stream-json/"))]
    assert rows
    for row in rows:
        path = corpus / row["path"]
        opened, recorded = open_path(path), _recorded_inputs(path)
        assert open_path(path).glance().ledger.total == opened.snapshot.ledger.total or (
            not opened.snapshot.ledger.measured
        )
        assert opened.snapshot.ledger.last_request == recorded[-1], path
        assert not opened.snapshot.session.problems
        assert [opened.at(n + 1).ledger.total for n in range(len(recorded))[::-1]] == recorded[::-1], path
        assert len(opened.history().calls) == len(recorded)
        assert len(opened.history().compactions) == int(row["compactions"])
        for context in opened.contexts(sized=False):
            bodies = [opened.body(item) for item in context.items]
            assert not any(body.words.startswith(("<", "# AGENTS")) for body in bodies)
        assert len(cli_json("audit", path)["compactions"]) == len(list(opened.contexts(sized=False))) - 1, path
        for command in ("micro", "simulate"):
            cli(command, path)
        draft = tmp_path / "draft.md"
        draft.write_text(cli("draft", path).stdout, encoding="utf-8")
        assert Path(cli_json("approve", draft)["path"]).suffix == (
            ".jsonl" if row["path"].startswith("codex/") else ".md"
        )
