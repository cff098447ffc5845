"""In the real OpenCode, a fold that pays is offered, or made under a standing approval."""

import base64
import json
import sqlite3
from contextlib import closing

import pytest

from ctxvet.store.mailbox import folder_of
from ctxvet.store.places import config_file, data_folder
from tests.support.agent_rig import Terminal, reply, shell, text
from tests.support.opencode_rig import PIXEL, TASK, sent_texts
from tests.support.tmux import wait_until

pytestmark = pytest.mark.agents

OFFER = r"ctxvet: Fold \d+k → [\d.]+k: .*\n.*\[alt\+1\] fold"


@pytest.fixture
def long_task(gated):
    """The task grows by about 9,000 tokens a call, in a window that it never fills."""
    return lambda: gated(reads=22, window=1_000_000, lines=900)


def sizes(rig):
    return [request["tokens"] for request in rig.requests if request["kind"] == "main"]


def count_processes(rig, counter):
    """Makes each Python process that the client starts leave a line in `counter`."""
    (counter.parent / "sitecustomize.py").write_text(f"with open({str(counter)!r}, 'a') as file: print(file=file)")
    rig.env["PYTHONPATH"] = str(counter.parent)


def test_an_offer_blocks_nothing_and_one_key_folds_in_mid_turn(long_task, texts_of, cli_json):
    rig = long_task()
    rig.queue.insert(-1, reply(shell("while [ ! -e go ]; do sleep 0.2; done")))
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for(OFFER)
        wait_until(lambda: len(rig.queue) == 1, terminal.screen)
        terminal.press("-l", "1. Then the plums")
        terminal.wait_for(r"1\. Then the plums")
        assert cli_json("log") == []
        terminal.press("M-1")
        wait_until(lambda: rig.rows("select 1 from session_inbox"), terminal.screen)
        (rig.cwd / "go").touch()
        terminal.wait_for("All parts read")
        assert "1. Then the plums" in terminal.screen()
        assert "alt+1" not in terminal.screen()
    assert sizes(rig)[-1] < sizes(rig)[-2] / 2
    assert sent_texts(rig.last()["body"]) == texts_of(f"{rig.store}#{rig.latest()}")[:-2]
    assert [event["status"] for event in cli_json("log")] == ["delivered"]


def test_an_offer_that_was_declined_stays_away_and_always_is_saved(long_task, cli_json):
    rig = long_task()
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for("All parts read")
        terminal.wait_for(OFFER)
        terminal.say("/ctxvet no")
        wait_until(lambda: "alt+1" not in terminal.screen())
        rig.script(reply(text("Nothing new.")))
        terminal.say("Anything else?")
        terminal.wait_for("Nothing new")
        assert "alt+1" not in terminal.screen()
        rig.script_reads(24, lines=900, name="crate")
        terminal.say("Now the crates.")
        terminal.wait_for("All crates read")
        terminal.wait_for(OFFER)
        terminal.press("M-2")
        terminal.wait_for("ctxvet: Fold")
        wait_until(lambda: [event["status"] for event in cli_json("log")] == ["delivered"])
    assert 'fold = "always"' in config_file().read_text()


def test_a_prompt_into_a_cold_context_is_held_folded_and_sent_with_its_picture(long_task):
    rig = long_task()
    rig.ask(TASK)
    with closing(sqlite3.connect(rig.store)) as database, database:
        database.execute("update session_message set data = json_set(data, '$.time.created', time_created - 9000000)")
    (rig.cwd / "dot.png").write_bytes(base64.b64decode(PIXEL))
    rig.script(reply(text("Good morning.")))
    before = sizes(rig)
    with Terminal(rig, "--standalone", "--session", rig.latest()) as terminal:
        terminal.wait_for("All parts read")
        terminal.tmux("set-buffer", str(rig.cwd / "dot.png"), ";", "paste-buffer", "-p")
        terminal.wait_for(r"\[Image 1\]")
        terminal.say("What is this?")
        terminal.wait_for("The cache has expired")
        assert sizes(rig) == before
        terminal.press("Enter")
        terminal.wait_for("Good morning")
    assert sizes(rig)[len(before) :] == [rig.last()["tokens"]]
    assert rig.last()["tokens"] < before[-1] / 2
    prompt = json.dumps(rig.last()["body"]["input"][-1])
    assert "What is this?" in prompt
    assert "data:image/png" in prompt


def test_a_standing_approval_folds_in_one_long_turn_with_few_processes(gated, cli_json, tmp_path):
    rig = gated(config='fold = "always"', reads=70, window=1_000_000)
    count_processes(rig, tmp_path / "processes")
    rig.ask(TASK)
    events = cli_json("log")
    assert rig.kinds() == ["main"] * 71
    assert {event["status"] for event in events} == {"delivered, standing approval"}
    assert max(sizes(rig)) < 120_000
    # One starts the plugin, and each context has one for its lines. A fold takes three: to decide, apply and check.
    assert 3 * len(events) < len((tmp_path / "processes").read_text()) <= 2 + 5 * len(events) < 20


def test_a_fold_that_cannot_be_made_does_not_end_the_task(gated):
    rig = gated(config='fold = "always"', reads=14, window=1_000_000, lines=900)
    respond = rig.respond

    def break_ctxvet_once_it_has_decided(kind, body):
        if any(folder_of(data_folder()).glob("*.order")):
            config_file().write_text("not = [toml")
        return respond(kind, body)

    rig.respond = break_ctxvet_once_it_has_decided
    rig.ask(TASK)
    assert "not = " in config_file().read_text()
    assert (rig.queue, set(rig.kinds())) == ([], {"main"})
