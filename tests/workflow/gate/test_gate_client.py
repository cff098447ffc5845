"""Approvals that reach the real client from elsewhere, and what the gate does around a compaction."""

import base64
import json
import shlex
import sys
import time

import pytest

from ctxvet.compaction.plan import Fate
from ctxvet.session.items import Kind
from ctxvet.workflow import holds
from ctxvet.workflow.compact.approve import approve_plan
from ctxvet.workflow.compact.propose import base_plan
from ctxvet.workflow.workspace import Workspace
from tests.support.gated import PAST_TRIGGER, requests
from tests.support.rig import reply, text, thinking, tool
from tests.support.tmux import wait_until

pytestmark = pytest.mark.client

PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_live_micro_compact_keeps_skills_pictures_and_queued_words(start, rig, cli, cli_json):
    skill = rig.cwd / ".claude" / "skills" / "tidy"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies.\n---\nSKILL-BODY")
    (rig.cwd / "shot.png").write_bytes(base64.b64decode(PICTURE))
    client = start("--plugin-dir", cli("gate", "path").stdout.strip(), install=None)
    look = tool("Read", file_path=str(rig.cwd / "shot.png"))
    client.turn("first", reply(thinking("early"), client.read("alpha"), look, client.read("beta"), tokens=22_000))
    client.turn("second", reply(tool("Skill", skill="tidy"), tokens=32_000), tokens=32_200)
    wait = tool("Bash", command="touch begun; until [ -e go ]; do sleep 0.2; done; seq 7000 7900")
    rig.script(reply(wait, tokens=32_300), reply(client.read("gamma"), tokens=35_000))
    rig.script(reply(text("ALL-DONE"), tokens=40_000))
    client.type("third")
    wait_until((rig.cwd / "begun").exists)
    client.type("QUEUED-WORDS")
    wait_until(lambda: "QUEUED-WORDS" in client.path.read_text())
    (rig.cwd / "go").touch()
    wait_until(lambda: "ALL-DONE" in client.path.read_text())

    # Clear each result that something rides on, and the input of one of three parallel calls.
    opened = client.opened
    items = opened.snapshot.session.items
    results = [item for item in items if item.kind is Kind.TOOL_RESULT and item.tool_use_id != look["id"]]
    first_call = next(item for item in items if item.kind is Kind.TOOL_USE)
    fates = dict.fromkeys((item.id for item in (first_call, *results[:-1])), Fate.ARCHIVE)
    opened.notes.pin({items[-1].id: "ALL-DONE"})
    outcome = approve_plan(opened, base_plan(opened, fates))
    assert client.outcome(outcome.event.event_id) == "delivered"
    landed = client.opened.snapshot
    assert landed.session.calls == ()
    (pinned,) = (item.id for item in landed.session.items if item.title == "ALL-DONE")
    wait_until(lambda: pinned in opened.notes.pins())
    assert landed.ledger.total == pytest.approx(outcome.event.after_tokens, rel=0.15)

    sent = client.turn("fourth")
    assert not any(mark in sent for mark in ("alpha_399", "beta_399", "7899", "pondering", "interrupted"))
    assert [sent.count(mark) for mark in ("gamma_399 ", "SKILL-BODY", "QUEUED-WORDS", PICTURE)] == [
        1,
        1,
        1,
        1,
    ]
    assert sent.count("[Old tool result content cleared] Archived at") == len(fates)
    client.assert_ledger_is_the_request()
    assert client.typed() == ["first", "second", "third", "QUEUED-WORDS", "fourth"]
    assert "tidy" in [item.name for item in client.opened.snapshot.session.items if item.kind is Kind.SKILL]

    resumed = client.resumed(client.path)
    assert "alpha_399" not in resumed and "7899" not in resumed and "interrupted" not in resumed
    assert [resumed.count(mark) for mark in ("gamma_399 ", "SKILL-BODY", '"first')] == [1, 1, 1]

    # A second one works on the copies that the first left.
    again = cli_json("micro", client.path, "--keep", "0", "--approve")
    assert client.outcome(again["event_id"]) == "delivered"
    sent = client.turn("fifth")
    assert "gamma_399" not in sent and sent.count("SKILL-BODY") == sent.count("QUEUED-WORDS") == 1
    client.assert_ledger_is_the_request()
    assert not requests(rig, "summary")


def test_an_approval_given_mid_turn_lands_once_and_the_turn_goes_on(start, rig):
    client = start()
    client.work()
    draft = client.draft("MID-TURN")
    wait = tool("Bash", command="touch begun; until [ -e go ]; do sleep 0.2; done; seq 7000 7009")
    rig.script(reply(thinking("pondering"), wait, tokens=PAST_TRIGGER), reply(text("ALL-DONE")))
    client.type("a long job")
    wait_until((rig.cwd / "begun").exists)
    approved = client.approve(draft)
    time.sleep(1)
    assert holds.delivery_status(client.opened, Workspace.load().events.get(approved["event_id"])) == "waiting"
    (rig.cwd / "go").touch()
    client.see("ALL-DONE")
    assert client.outcome(approved["event_id"]) == "delivered"
    sent = json.dumps(client.last_request())
    assert "MID-TURN" in sent and "7009" in sent and "alpha_399" not in client.results and "pondering" not in sent
    client.turn("next")
    client.assert_ledger_is_the_request()
    assert client.path.read_text().count('"compact_boundary"') == 1
    assert holds.pending_request(client.opened) is None and not requests(rig, "summary")


def test_an_approval_outlives_its_client_and_lands_on_resuming(start, rig, cli, cli_json, home):
    (rig.cfg / "settings.json").write_bytes(b"\xef\xbb\xbf{}")
    first = start()
    first.work()
    presence = home / "data" / "gate" / f"{first.id}.presence"
    last_report = presence.read_bytes()
    first.type("/exit")
    wait_until(first.terminal.has_ended)
    assert not holds.is_gated(first.opened)
    presence.write_bytes(last_report)  # as after a crash
    approved = cli_json("micro", first.path, "--keep", "1", "--approve")
    assert approved["route"] == "gate"

    second = start(resume=first.id)
    assert second.outcome(approved["event_id"]) == "delivered"
    sent = second.turn("next")
    assert "alpha_399" not in sent and "alphamore_399" in sent
    second.assert_ledger_is_the_request()


def test_an_approval_is_refused_after_a_rewind_and_after_clear(start, rig, cli):
    client = start()
    client.work()
    client.turn("REWOUND-TURN")
    draft = client.draft("STALE-LINE")
    client.type("/rewind")
    client.see("Restore the code and/or conversation")
    client.press("Up")
    client.see(r"❯\s+REWOUND-TURN[\s\S]*\(current\)")
    time.sleep(0.5)
    client.press("Enter")
    client.see("Restore conversation")
    time.sleep(0.5)
    client.press("Enter")
    client.see(r"─\n❯\sREWOUND-TURN")
    client.press("C-u")

    assert "a rewind" in client.outcome(client.approve(draft)["event_id"])
    client.see("did not apply")
    sent = client.turn("another way")
    assert "alpha_399" in sent and "STALE-LINE" not in sent

    draft = client.draft("STALE-LINE")
    client.type("/clear")
    wait_until(lambda: not holds.is_gated(client.opened))
    assert "/clear" in cli("approve", draft, code=1).stderr
    assert "STALE-LINE" not in client.turn("afresh")
    assert not requests(rig, "summary")


def test_two_sessions_at_once_never_cross(start, rig):
    one, two = start(), start()
    one.work("alpha")
    two.work("beta")
    one.type("/compact keep the parser")
    one.see(r"Focus: keep the parser[\s\S]*1\. Checkpoint")
    assert (one.request().trigger, one.request().focus) == ("manual", "keep the parser")
    assert holds.pending_request(two.opened) is None
    drafts = one.draft("FOR-ONE"), two.draft("FOR-TWO")

    assert one.outcome(one.approve(drafts[0])["event_id"]) == "delivered"
    sent = two.turn("untouched")
    assert "beta_399" in sent and "FOR-" not in sent
    assert two.outcome(two.approve(drafts[1])["event_id"]) == "delivered"
    first, second = one.turn("next"), two.turn("next")
    assert "FOR-ONE" in first and "FOR-TWO" not in first and "beta.py" not in first
    assert "FOR-TWO" in second and "FOR-ONE" not in second and "alpha.py" not in second
    assert not requests(rig, "summary")


def test_a_subagent_compacts_without_being_held(start, rig):
    client = start()
    task = tool("Agent", description="dig", prompt="SUBAGENT-TASK", subagent_type="general-purpose")
    steps = [reply(client.read("one"), tokens=20_000), reply(client.read("two"), tokens=PAST_TRIGGER)]
    respond = rig.respond

    def route(kind, body):
        is_subagent = kind == "main" and "SUBAGENT-TASK" in json.dumps(body["messages"][0])
        return steps.pop(0) if is_subagent and steps else respond(kind, body)

    rig.respond = route
    rig.script(reply(task))
    client.type("delegate")
    wait_until(lambda: requests(rig, "summary"))
    assert holds.pending_request(client.opened) is None


def test_uninstall_leaves_the_settings_as_they_were_and_the_client_ungated(start, rig, cli):
    command = f"{sys.executable} -m ctxvet statusline"
    original = json.dumps({"statusLine": {"type": "command", "command": command}, "env": {"A": "b"}}).encode()
    (rig.cfg / "settings.json").write_bytes(original)
    cli("gate", "install")
    cli("gate", "uninstall")
    assert (rig.cfg / "settings.json").read_bytes() == original

    client = start(install=None)
    client.work(tokens=150_000)
    client.see("150k/200k warning · 17k to auto-compact")
    assert not holds.is_gated(client.opened)
    client.type("/compact")
    wait_until(lambda: requests(rig, "summary"))


def test_the_agent_can_ask_and_the_clients_own_summary_runs_once_allowed(start, rig, cli):
    client = start()
    client.work()
    cli("memory", client.path, "--pin", "PINNED-TEXT")
    ask = tool("mcp__ctxvet__compact", focus="the parser is done")
    assert "filed for the user" in client.turn("finish", reply(ask, tokens=40_100), tokens=40_300)
    assert (client.request().trigger, client.request().focus) == ("agent", "the parser is done")
    client.see("the agent asks for a compaction")
    assert not requests(rig, "summary")

    cli("gate", "allow", client.path)
    wait_until(lambda: "MOCK-SUMMARY" in client.path.read_text())
    assert "the parser is done" in json.dumps(requests(rig, "summary")[0]["messages"][-1])
    sent = client.turn("next")
    assert [sent.count(mark) for mark in ("MOCK-SUMMARY", "PINNED-TEXT")] == [1, 1]
    assert "the agent asks" not in client.screen
    client.assert_ledger_is_the_request()

    # The first message that is kept now is the client's summary, which must not pass for a new one.
    client.work("beta")
    approved = json.loads(cli("micro", client.path, "--keep", 0, "--approve", "--json").stdout)
    assert client.outcome(approved["event_id"]) == "delivered"
    assert "betamore_399" not in client.turn("again")
    assert "betamore_399" in client.resumed(json.loads(cli("undo", "--json").stdout)["path"])


def test_pins_and_rules_come_back_after_the_summary_that_rewind_writes(start, rig, cli):
    client = start()
    client.turn("Never change the public API.")
    client.work()
    cli("memory", client.path, "--pin", "PINNED-TEXT")
    client.type("/rewind")
    client.see("Restore the code and/or conversation")
    client.answer("Up")
    client.see(r"❯\s+more on alpha[\s\S]*\(current\)")
    client.answer("Enter")
    client.choose("Summarize up to here")
    client.answer("Enter")
    client.see("Conversation summarized")
    sent = client.turn("next")
    assert [mark in sent for mark in ("MOCK-SUMMARY", "PINNED-TEXT", "Never change the public API")] == [True] * 3


def test_the_window_and_the_trigger_are_the_clients_own(start, rig, cli_json, home, monkeypatch):
    """The person's own plugin folders still load, and a data folder may have a colon in its name."""
    monkeypatch.setenv("CTXVET_HOME", str(home / "da:ta"))
    theirs = rig.root / "theirs"
    (theirs / "commands").mkdir(parents=True)
    (theirs / "commands" / "hello.md").write_text("THEIR-COMMAND")
    client = start("--autocompact", "120k", env={"CLAUDE_CODE_PLUGIN_DIRS": str(theirs)})
    assert "THEIR-COMMAND" in client.turn("/theirs:hello")
    report = cli_json("report", client.path)
    assert (report["window"], report["thresholds"]["auto_compact"]) == (120_000, 87_000)
    client.type("/ctxvet")
    client.see("30k/120k ok · 57k to auto-compact")


def test_a_removed_ctxvet_is_silent_until_it_matters_and_strands_nothing(start, rig, cli, monkeypatch):
    with monkeypatch.context() as moved:
        moved.setattr(sys, "executable", str(rig.root / "gone" / "python"))
        client = start()
    client.work(tokens=PAST_TRIGGER)
    assert "ctxvet" not in client.screen and "error" not in client.screen
    assert "MOCK-SUMMARY" in client.turn("go on")
    client.press("C-o")
    client.see("ctxvet: failed")
    assert "has moved" in cli("gate", "status", code=1).stdout


def test_nothing_of_one_task_reaches_the_next_after_clear(start, rig, cli, cli_json):
    client = start()
    client.turn("Never edit src/ in this task.")
    client.work()
    cli("memory", client.path, "--pin", "PINNED-TEXT")
    assert client.outcome(client.approve(client.draft("FIRST-TASK"))["event_id"]) == "delivered"
    client.type("/clear")
    wait_until(lambda: not holds.is_gated(client.opened))
    client.work("beta")
    client.work("gamma")
    (client.path,) = (path for path in rig.sessions.glob("*.jsonl") if "study beta" in path.read_text())
    fold = ("micro", client.path, "--deep", "--approve")
    for approve in (lambda: cli_json(*fold), lambda: client.approve(client.draft(""))):
        assert client.outcome(approve()["event_id"]) == "delivered"
        sent = client.turn("next")
        assert [mark for mark in ("Never edit", "PINNED-TEXT", "FIRST-TASK", "alpha") if mark in sent] == []


def test_the_window_says_so_when_another_plugin_changes_what_lands(start, rig, cli):
    spoil = '(m) => (m.handle ? m : { ...m, text: m.text.replace("LOST-LINE", "") })'
    rewrite = f"async ($, e, next) => ({{ messages: (await next(e)).messages.map({spoil}) }})"
    rig.add_plugin("other", f'on("session.compact", {rewrite})')
    client = start()
    client.work()
    assert client.outcome(client.approve(client.draft("LOST-LINE"))["event_id"]) == "differs: it lacks 1 approved line"
    client.see("What you approved is not what Claude Code now holds")
    assert client.opened.notes.memory() == ""


def test_status_has_the_client_load_the_plugin(rig, cli, cli_json, home):
    (home / "bin" / "claude").write_text(
        f'#!/bin/sh\nexec {shlex.join(rig.command(env={"CTXVET_PROBE": "@"}))} "$@"\n'.replace(
            "CTXVET_PROBE=@", 'CTXVET_PROBE="$CTXVET_PROBE"'
        )
    )
    (home / "bin" / "claude").chmod(0o755)
    cli("gate", "install")
    (agent,) = cli_json("gate", "status")["agents"]
    assert agent["version"].startswith("2.") and agent["round_trip"].startswith("the client loaded the plugin")
    assert not rig.requests and not list(rig.cfg.glob("projects/*/*.jsonl"))
