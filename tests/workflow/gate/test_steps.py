"""Single steps of an exchange with a shim: orders, the agent's tools, and what the person is told."""

import json
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from ctxvet.store.mailbox import Order
from ctxvet.workflow import holds
from ctxvet.workflow.gate import waiting
from tests.support.tmux import wait_until
from tests.workflow.gate.test_gate import grow


def test_the_agent_recalls_and_files_a_request_with_its_focus(gated):
    assert "Never change the public API" in gated.ask("recall", arguments={"query": "public API"})["text"]
    answer = gated.ask("request", arguments={"focus": "the parser"})
    assert answer["status"] == "the agent asks for a compaction · /ctxvet to decide"
    assert "Focus: the parser" in gated.ask("menu", trigger="menu")["dialog"]["lines"]


def test_only_a_compaction_that_the_client_began_notifies(gated):
    assert "waits for you" in gated.ask(trigger="auto")["dialog"]["notification"]
    assert gated.choose("back")["dialog"]["notification"] == gated.ask()["dialog"]["notification"] == ""


@pytest.mark.parametrize("fields", [{"trigger": "manual"}, {"can_defer": False}])
def test_not_now_puts_nothing_off_where_the_client_will_not_ask_again_by_itself(gated, fields):
    detail = gated.ask(**{"trigger": "auto"} | fields)["dialog"]["choices"][-1]["detail"]
    assert ("the task stops" in detail) == ("can_defer" in fields)
    assert gated.choose("later", **fields)["action"] == "skip" and not holds.mailbox_of(gated.opened).last_hold()


@pytest.mark.parametrize(("order", "action"), [(Order(later=True), "skip"), (Order(resume="/resume 1"), "switch")])
def test_an_answer_to_an_earlier_question_does_not_settle_a_new_one(gated, order, action):
    mailbox = holds.mailbox_of(gated.opened)
    mailbox.put_order(order)
    assert gated.ask(trigger="auto")["action"] == "ask"
    mailbox.put_order(order)
    assert gated.choose("order")["action"] == action


def test_the_clients_own_summary_that_is_chosen_in_the_menu_waits_for_a_compaction(gated):
    assert gated.choose("native", trigger="menu")["action"] == "fetch"
    assert gated.ask(fetched=True)["action"] == "native"


def test_an_unreviewed_summary_is_told_when_it_lands_and_to_whoever_comes_back(gated):
    assert gated.ask(attended=False)["action"] == "native"
    gated.builder.compact("A summary.")
    assert "nobody has reviewed it" in gated.ask("landed")["text"] and gated.ask("landed")["text"] == ""
    assert "nobody has reviewed it" in gated.ask("start")["text"]


def test_a_landing_that_is_written_late_is_waited_for_and_a_pin_follows_its_message(gated):
    last = gated.opened.snapshot.session.items[-1]
    gated.opened.notes.pin({last.id: "All read."})
    answer, question = gated.choose("fold"), gated.question("landed")
    client = threading.Timer(0.3, gated.land, [answer])
    client.start()
    assert gated.send(question)["text"].startswith("Fold, ")
    client.join()
    assert list(gated.opened.notes.pins()) == [gated.opened.snapshot.session.items[-1].id] != [last.id]


@pytest.mark.parametrize(
    ("tokens", "trigger", "has_replied", "goes_on"),
    [
        (180_000, "manual", False, True),
        (180_000, "auto", False, False),
        (180_000, "manual", True, False),
        (90_000, "manual", False, False),
    ],
)
def test_an_approval_restarts_only_a_task_that_the_hard_limit_stopped(gated, tokens, trigger, has_replied, goes_on):
    grow(gated, tokens)
    if not has_replied:
        gated.builder.reads(1)
    gated.report()
    gated.micro()
    assert bool(gated.ask(fetched=True, trigger=trigger)["prompt"]) == goes_on


def test_no_fold_is_made_unasked_under_an_open_review_or_for_a_silent_client(gated, home):
    (home / "config.toml").write_text('[gate]\nfold = "always"\n')
    gated.builder.reads(20, lines=200)
    holds.mark_reviewed(gated.opened)
    assert [gated.ask("step", trigger="early")["action"], gated.ask(trigger="auto")["action"]] == ["say", "ask"]
    holds.mailbox_of(gated.opened).file("review").unlink()
    gated.presence.unlink()
    assert gated.ask("step", trigger="early")["action"] == "say" and not gated.statuses()


def test_a_waiting_hook_keeps_showing_that_its_client_runs(session, monkeypatch):
    monkeypatch.setattr(waiting, "_REPORT_SECONDS", 0.2)
    opened, ages = session.opened, []

    def watch():
        wait_until(lambda: holds.pending_request(opened))
        first = session.presence.stat().st_mtime
        time.sleep(1)
        ages.append(session.presence.stat().st_mtime - first)
        holds.reject(opened)

    person = threading.Thread(target=watch)
    person.start()
    session.hook(trigger="manual")
    person.join()
    assert ages[0] >= 0.2


@pytest.mark.parametrize("options", [(), ("--hook-only",)])
def test_status_fails_where_the_shims_command_does(cli, cli_json, home, monkeypatch, options):
    cli("gate", "install", *options)
    assert cli_json("gate", "status")["agents"][0]["round_trip"] == "the shim's command answers"
    broken = home / "bin" / "python"
    broken.write_text("#!/bin/sh\necho No module named ctxvet >&2; exit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(broken))
    cli("gate", "install", *options)
    (problem,) = json.loads(cli("gate", "status", "--json", code=1).stdout)["problems"]
    assert "No module named ctxvet" in problem


def test_install_takes_the_agents_that_are_there(cli, home):
    (home / ".pi" / "agent").mkdir(parents=True)
    assert "Added to pi" in cli("gate", "install").stdout and not (home / ".claude").exists()


def test_a_time_out_in_the_menu_changes_nothing(gated):
    gated.builder.reads(20, lines=200)
    assert gated.choose("timeout", trigger="menu")["action"] == "say" and not gated.statuses()


def test_not_now_at_the_hard_limit_says_that_the_task_stops_and_any_compaction_ends_the_hold(gated):
    grow(gated, 180_000)
    assert "the task stops" in gated.ask(trigger="auto")["dialog"]["choices"][-1]["detail"]
    gated.ask("notes")
    assert not holds.mailbox_of(gated.opened).last_hold()


def test_the_cold_question_says_how_long_ago_and_how_much_and_an_earlier_no_still_keeps_the_offer_away(gated):
    gated.builder.reads(20, lines=200)
    for record in gated.builder.records:
        record["timestamp"] = (datetime.now(UTC) - timedelta(hours=5, minutes=1)).isoformat()
    gated.choose("no", trigger="early")
    assert not gated.ask("step", trigger="early")["offer"]
    pause, saving = gated.ask("prompt", trigger="early")["dialog"]["lines"]
    assert "5 h ago" in pause and "saves about $0.2" in saving
