"""What a written rollout holds besides its items."""

import json
import shlex
from pathlib import Path

import pytest

from ctxvet.session.items import Kind
from tests.contract.story import NEEDLE, go_on, tell
from tests.support.codex_sessions import Script, message

KINDS = pytest.mark.parametrize("kind", ["micro", "deep", "checkpoint"])


def records_of(outcome):
    return [json.loads(line) for line in Path(outcome["path"]).read_bytes().splitlines()]


@KINDS
def test_state_is_carried_under_the_new_id(kind, script, approve):
    script.event("thread_settings_applied", thread_id=script.id, thread_settings={"mode": "plan"})
    script.add("future_state", {"thread_id": script.id, "level": 3}, extra="kept")
    tell(go_on(tell(script)))
    outcome = approve(kind, script.save())
    records, new = records_of(outcome), outcome["session_id"]
    assert Path(outcome["path"]).name.endswith(f"-{new}.jsonl")
    assert [record["ordinal"] for record in records] == list(range(len(records)))
    (unknown,) = [record for record in records if record["type"] == "future_state"]
    assert (unknown["payload"], unknown["extra"]) == ({"thread_id": new, "level": 3}, "kept")
    assert {"type": "thread_settings_applied", "thread_id": new, "thread_settings": {"mode": "plan"}} in [
        record["payload"] for record in records
    ]
    assert script.id not in json.dumps(records[1:])
    assert records[-1]["payload"]["info"]["last_token_usage"]["total_tokens"] == outcome["after_tokens"]
    assert "token_usage_record" not in [record["type"] for record in records]


@KINDS
def test_no_copy_of_what_left_stays_behind(kind, script, approve):
    assert NEEDLE not in json.dumps(records_of(approve(kind, tell(script).save())))


def test_a_call_whose_reasoning_left_loses_its_id(script, approve):
    payloads = [record["payload"] for record in records_of(approve("micro", tell(script).save()))]
    named = [
        payload["id"]
        for payload in payloads
        if payload.get("type") in ("reasoning", "custom_tool_call") and "id" in payload
    ]
    assert [name.partition("_")[0] for name in named] == ["rs", "ctc"]


def test_a_cleared_result_is_still_a_failure(script, approve, open_path):
    script.prompt("Build it.")
    script.run("make", "no rule\n" * 500, exit_code=2)
    items = open_path(approve("micro", tell(script).save())["path"]).snapshot.session.items
    first = next(item for item in items if item.kind is Kind.TOOL_RESULT)
    assert (first.cleared, first.tool.exit_code, first.failed) == (True, 2, True)


def test_codex_is_not_told_that_it_sent_a_notice_which_left(script, approve):
    script.prompt("Wait.")
    script.item(message("developer", "<current_time>noon</current_time>", kinds=["current_time.reminder"]))
    script.add("world_state", {"full": False, "state": {"time": "noon"}})
    script.item(message("developer", "<collaboration_mode>Plan", kinds=["collaboration_mode.instructions"]))
    script.add("world_state", {"full": False, "state": {"mode": "plan"}})
    records = records_of(approve("checkpoint", tell(script).save()))
    states = [list(record["payload"]["state"]) for record in records if record["type"] == "world_state"]
    assert states == [["agents_md"], ["mode"]]


def test_approving_twice_keeps_the_size_and_the_summary(script, approve, open_path):
    first = approve("micro", tell(go_on(tell(script))).save())
    second = approve("deep", first["path"])
    snapshot = open_path(second["path"]).snapshot
    assert second["before_tokens"] == pytest.approx(first["after_tokens"], abs=5)
    assert snapshot.ledger.total == second["after_tokens"]
    assert [item.kind for item in snapshot.session.items].count(Kind.SUMMARY) == 1
    assert snapshot.session.lineage == script.id


def test_undo_keeps_a_mode_that_was_chosen_since(script, approve, cli_json):
    outcome = approve("deep", tell(script).save())
    later = Script(script.home, number=2)
    later.size, later.records = 9000, []
    later.event("thread_settings_applied", thread_id=outcome["session_id"], thread_settings={"mode": "plan"})
    later.prompt("Only plan it.")
    with Path(outcome["path"]).open("ab") as file:
        file.write(Path(later.save()).read_bytes())
    back = cli_json("undo")
    settings = [record["payload"] for record in records_of(back) if "thread_settings" in record["payload"]]
    assert [(one["thread_id"], one["thread_settings"]) for one in settings] == [(back["session_id"], {"mode": "plan"})]


def test_a_rollout_from_elsewhere_enters_codexs_folder_only_by_the_printed_command(home, tmp_path, approve):
    foreign = tell(Script(tmp_path, cwd="/tmp/$(touch x)", id="--dangerous; id"))
    outcome = approve("micro", foreign.save())
    assert not (home / ".codex").exists()
    shell, _, steps = shlex.split(outcome["resume_command"])
    assert (shell, shlex.split(steps)[-3:]) == ("sh", ["codex", "resume", outcome["session_id"]])
    assert "touch" not in steps
    assert "dangerous" not in steps


def test_an_open_goal_is_named_before_approval(script, open_path):
    tell(script).event("thread_goal_updated", goal={"objective": "Count every crate.", "status": "active"})
    opened = open_path(script.save())
    opened.refresh()
    (sentence,) = opened.agent.not_carried(opened.transcript)
    assert "/goal" in sentence
    assert "Count every crate." in sentence
