"""The gate in the real pi."""

import json

import pytest

from ctxvet.session.items import Topic
from ctxvet.workflow import holds
from tests.support.agent_rig import SUMMARY, Terminal, error, reply, shell, text, thinking, tool
from tests.support.pi_rig import assert_sends, sent_texts
from tests.support.tmux import wait_until

pytestmark = pytest.mark.agents

RULE = "Never touch the tests."
PROMPT = f"Count the rows. {RULE}"
PIN = "The staging port is 8443."
ASKING = "The context is full"


@pytest.fixture
def rig(start_pi, cli):
    rig = start_pi({"compaction": {"keepRecentTokens": 4000}}, window=64_000)
    cli("gate", "install", "--agent", "pi")
    return rig


def rounds(count, first=0):
    return [reply(thinking(f"Step {n}."), shell(f"seq -f ROW-{n}-%g 900")) for n in range(first, first + count)]


def long_task(rig):
    """It reaches the trigger once."""
    rig.script(*rounds(22), reply(text("Finished.")))


def last_request(rig):
    return "\n".join(sent_texts(rig.last()["body"]))


def assert_ledger_is_right(rig, open_path, texts_of):
    requests = [request for request in rig.requests if request["kind"] == "main" and request["tokens"]]
    calls = open_path(rig.newest()).history().calls
    assert [call.input for call in calls] == [request["tokens"] for request in requests]
    for number, request in enumerate(requests, 1):
        assert_sends(request["body"], texts_of(rig.newest(), number))


def test_one_enter_lands_in_mid_turn_and_can_be_undone(rig, open_path, texts_of, cli, cli_json):
    long_task(rig)
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for(f"{ASKING}(?s:.*)→ Deep micro-compact")
        assert "Count the rows" in cli("gate", "status").output
        assert open_path(rig.newest()).snapshot.thresholds.source == "the running client"
        terminal.press("Enter")
        terminal.wait_for("Finished.")
    assert "summary" not in rig.kinds()
    assert RULE in last_request(rig)
    assert "ROW-0-450" not in last_request(rig)
    assert_ledger_is_right(rig, open_path, texts_of)
    outputs = [one for one in texts_of(cli_json("undo")["path"]) if one.startswith("ROW-")]
    assert [one.split()[0] for one in outputs] == [f"ROW-{n}-1" for n in range(22)]


def test_a_checkpoint_is_written_by_the_sessions_model_and_approved_in_pi(rig, open_path, texts_of, cli):
    long_task(rig)
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for(ASKING)
        cli("memory", "latest", "--pin", PIN)
        held = rig.last()["body"]
        rig.queue.insert(
            0, reply(text("## Goal\n- Count every row of the ledger.\n\n## Next steps\n- Go on counting."))
        )
        terminal.press("Down", "Enter")
        terminal.wait_for("Approve this checkpoint")
        asked = rig.requests.pop()["body"]
        assert (asked["input"][: len(held["input"])], asked["tools"]) == (held["input"], held["tools"])
        terminal.press("Enter")
        terminal.wait_for("Finished.")
    assert "summary" not in rig.kinds()
    assert all(words in last_request(rig) for words in (RULE, PIN, "Count every row of the ledger"))
    assert_ledger_is_right(rig, open_path, texts_of)


def test_three_approvals_from_a_shell_land_while_held_and_while_idle(rig, open_path, texts_of, approve, cli_json):
    long_task(rig)
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for(ASKING)
        approve("micro", "latest")
        terminal.wait_for("Finished.")
        for number, kind in enumerate(("checkpoint", "deep"), 1):
            rig.script(*rounds(8, 100 * number), reply(text(f"Did {number}.")))
            terminal.say(f"Count some more, part {number}.")
            terminal.wait_for(f"Did {number}.")
            outcome = approve(kind, "latest")
            terminal.wait_for(f"(?i)ctxvet: {kind}.* tokens")
            assert cli_json("report", "latest")["context_tokens"] == pytest.approx(outcome["after_tokens"], rel=0.01)
        rig.script(reply(tool("ctxvet_recall", query="ROW-0-450")), reply(text("Recalled.")))
        terminal.say("Look it up.")
        terminal.wait_for("Recalled.")
    assert "summary" not in rig.kinds()
    assert "ROW-0-450" in sent_texts(rig.last()["body"])[-1]
    assert len(list(rig.store.iterdir())) == 1
    assert_ledger_is_right(rig, open_path, texts_of)
    assert len(cli_json("audit", "latest")["compactions"]) >= 1


def test_not_now_goes_on_and_the_menu_makes_room_later(rig, open_path):
    rig.script(*rounds(18), reply(text("Finished.")))
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for(ASKING)
        rig.queue[:] = [reply(text("Finished."), tokens=53_000), reply(text("Still here."), tokens=53_100)]
        terminal.press("Escape")
        terminal.wait_for("Finished.(?s:.*)put off")
        terminal.say("One more thing.")
        terminal.wait_for("Still here.(?s:.*)cancelled")
        terminal.say("/ctxvet")
        terminal.wait_for("How should ctxvet make room")
        terminal.press("Enter")
        terminal.wait_for("ctxvet: Deep micro-compact")
    assert Topic.FOLD in {item.topic for item in open_path(rig.newest()).snapshot.session.items}
    assert "summary" not in rig.kinds()


def test_an_overflow_is_retried_after_a_micro_compact(rig):
    overflow = error(400, "Your input exceeds the context window of this model.", "context_length_exceeded")
    rig.script(*rounds(12), overflow, reply(text("Finished.")))
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for(f"{ASKING}(?s:.*)→ Deep micro-compact")
        terminal.press("Enter")
        terminal.wait_for("Finished.")
    assert "summary" not in rig.kinds()


@pytest.mark.parametrize("attended", [True, False], ids=["countdown", "print"])
def test_with_no_answer_pi_summarises_and_the_words_stay(attended, rig, home, cli, cli_json, texts_of):
    long_task(rig)
    if attended:
        (home / "config.toml").write_text("[gate]\nwait = 1\n")
        with Terminal(rig) as terminal:
            terminal.say(PROMPT)
            terminal.wait_for("Finished.(?s:.*)unreviewed")
    else:
        rig.ask(PROMPT)
    assert all(words in last_request(rig) for words in (SUMMARY, RULE))
    assert sum(one.startswith("ROW-") for one in texts_of(cli_json("undo")["path"])) == 22


def test_the_person_can_let_an_idle_pi_summarise(rig, open_path):
    rig.script(*rounds(6), reply(text("Finished.")))
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for("Finished.")
        holds.allow_native(open_path(rig.newest()))
        wait_until(lambda: "Carried through" in rig.newest().read_text(), terminal.screen)
    assert "summary" in rig.kinds()


def test_without_ctxvet_pi_compacts_by_itself(rig):
    (rig.folder / "extensions/ctxvet/where.js").write_text(f"export const COMMAND = {json.dumps(['/gone/python'])};")
    long_task(rig)
    rig.ask(PROMPT)
    assert not rig.queue
    assert SUMMARY in last_request(rig)
