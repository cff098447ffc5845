"""What every agent's reader must give."""

import pytest

from ctxvet.agents import registry
from ctxvet.session.items import Author, Kind
from ctxvet.session.tools import CallOutcome, Role
from tests.contract.story import PROMPT, READS, REPLY, go_on, tell


def test_it_is_found_by_list_latest_and_id(script, session, cli_json):
    (listed,) = cli_json("list")
    assert (listed["id"], listed["path"]) == (script.id, session)
    assert listed["title"]
    for name in ("latest", script.id, script.id[:-4], session):
        report = cli_json("report", name)
        assert report["session_id"] == script.id
        assert [report[key] for key in ("context_tokens", "window", "state")] == [
            listed[key] for key in ("context_tokens", "window", "state")
        ]


def test_two_sessions_stay_apart(script, session, new_script, cli_json):
    other = new_script(2)
    other.prompt("Something else.")
    other.say("Done.")
    other.save()
    assert {listed["id"] for listed in cli_json("list")} == {script.id, other.id}
    assert cli_json("report", other.id)["last_request_tokens"] == other.sent[-1]


def test_totals_are_the_recorded_ones_and_every_split_adds_up(script, cli_json):
    report = cli_json("report", go_on(script).save(), "--history")
    assert report["last_request_tokens"] == script.sent[-1]
    assert [call["input_tokens"] for call in report["history"]["calls"]] == script.sent
    assert len(report["history"]["compactions"]) == 1
    assert sum(item["tokens"] for item in report["items"]) == report["context_tokens"]
    assert sum(source["tokens"] for source in report["sources"]) == report["context_tokens"]
    assert sum(source["carried_tokens"] for source in report["sources"]) == sum(script.sent)
    assert sum(source["cost_usd"] for source in report["sources"]) == pytest.approx(report["history"]["cost_usd"])


def test_a_past_call_shows_what_it_sent(script, cli_json):
    session = go_on(script).save()
    for number in (1, 5, len(script.sent)):
        assert cli_json("report", session, "--at", number)["context_tokens"] == script.sent[number - 1]


def test_only_the_prompt_is_the_persons(session, open_path):
    opened = open_path(session)
    items = opened.snapshot.session.items
    assert [opened.body(item).words for item in items if item.author is Author.PERSON] == [PROMPT]
    assert [opened.body(item).text for item in items if item.kind is Kind.ASSISTANT] == [REPLY]


def test_tool_facts_are_typed(session, open_path):
    opened = open_path(session)
    items = opened.snapshot.session.items
    calls = [item for item in items if item.kind is Kind.TOOL_USE]
    results = [item for item in items if item.kind is Kind.TOOL_RESULT]
    assert [call.tool_use_id for call in calls] == [result.tool_use_id for result in results]
    assert [result.tool.outcome for result in results] == [CallOutcome.OK] * (READS + 1) + [CallOutcome.FAILED]
    edit, run = calls[-2:]
    assert edit.tool.role is Role.EDIT
    assert edit.path.endswith("cart.py")
    assert [change.new.strip() for change in opened.body(edit).details.edits] == ["round(total)"]
    assert (run.tool.role, run.tool.program, run.tool.runs_tests) == (Role.SHELL, "pytest", True)


def test_following_equals_a_fresh_read(new_script, open_path):
    script = new_script()
    script.prompt("Hello.")
    script.say("Hello.")
    followed = open_path(script.save())
    for step in (tell, go_on):
        before = followed.refresh()
        fresh = open_path(step(script).save())
        assert followed.refresh().entries == fresh.snapshot.entries != before.entries
        assert followed.history() == fresh.history()


def test_it_has_its_own_limits_and_native_policy(script, session, cli_json):
    report = cli_json("report", session)
    assert report["context_tokens"] < report["thresholds"]["auto_compact"] < report["window"]
    assert "may compact elsewhere" not in report["thresholds_note"]
    replay = cli_json("simulate", session)
    assert replay["policy"] == script.agent
    assert replay["curve"] == script.sent


def test_it_has_a_gate(script, home):
    assert registry.agent(script.agent).gate(home / "data", home / "config.toml")
