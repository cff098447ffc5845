"""The gate in the real Codex."""

import json

import pytest

from ctxvet.workflow import holds
from tests.support import strict
from tests.support.agent_rig import SUMMARY, Terminal, reply, shell, text, thinking
from tests.support.codex_rig import javascript, sent_texts
from tests.support.tmux import wait_until

pytestmark = pytest.mark.agents

RULE = "Never touch the tests."
PIN = "The staging port is 8443. " + "Keep it so. " * 1200 + "END OF THE PIN"
STEER = "Do NOT push to main."
HOLDING = "ctxvet is holding"


def long_task(rig, last):
    rounds = [reply(shell(f"seq -f ROW-{n}-%g 400")) for n in range(6)]
    rig.script(*rounds, reply(last, tokens=250_000), reply(text("Finished.")))


def is_held(cli):
    return "Count the rows" in cli("gate", "status").output


def trust(rig):
    """As the person does, in Codex's own dialog."""
    terminal = Terminal(rig, ready="Hooks need review")
    terminal.press("Down", "Enter")
    wait_until(lambda: (rig.store / "config.toml").read_text().count("trusted_hash") == 2, terminal.screen)
    terminal.wait_for(rig.ready)
    return terminal


def rounds(count, first=0):
    return [reply(thinking(f"Step {n}."), shell(f"seq -f ROW-{n}-%g 2000")) for n in range(first, first + count)]


@pytest.fixture
def gated(start_codex, cli):
    """Starts a Codex that compacts at `limit` tokens. A round adds about 7,000."""

    def start(settings='approval_policy = "on-request"', limit=60_000):
        rig = start_codex(f"{settings}\nmodel_auto_compact_token_limit = {limit}")
        cli("gate", "install", "--agent", "codex")
        rig.trust_hooks()
        return rig

    return start


def test_approvals_land_in_the_same_thread_with_what_was_typed_meanwhile(gated, cli, cli_json, approve, texts_of):
    rig = gated()
    with rig.daemon(), Terminal(rig) as terminal:
        rig.script(*rounds(40))
        terminal.say(f"Count the rows. {RULE}")
        wait_until(lambda: is_held(cli), terminal.screen)
        thread, first = rig.latest(), rig.newest()
        terminal.say(STEER)
        terminal.wait_for("Messages to be submitted")
        approve("deep", "latest")
        terminal.wait_for("Fold.*→")
        wait_until(lambda: is_held(cli), terminal.screen)
        rig.queue[:] = [*rounds(1, 99), reply(text("Finished."))]
        second = approve("checkpoint", "latest")
        terminal.wait_for("Finished.")
    sent = sent_texts(rig.last()["body"])
    assert (rig.latest(), "summary" in rig.kinds()) == (thread, False)
    assert texts_of(first)[1:-1] == sent[-len(texts_of(first)) + 2 :]  # older versions do not store their tools
    assert all(words in "\n".join(sent) for words in (RULE, STEER))
    assert not any("ROW-0-1000" in words or words.startswith("[ctxvet fold]") for words in sent)
    assert [event["status"] for event in cli_json("log")] == ["delivered"] * 2
    calls = cli_json("report", thread, "--history")["history"]["calls"]
    assert len(calls) == rig.kinds().count("main")

    cli("undo", second["event_id"])
    restored = texts_of(cli_json("undo")["path"])
    assert restored.count(STEER) == 1
    assert sum(words.count("-1000\n") for words in restored) == len(calls) - 1


@pytest.mark.parametrize(("model", "config"), [("", 'fold = "always"'), ('model = "devstral"', "wait = 0")])
def test_a_goal_goes_on_through_a_fold_that_nobody_is_asked_about(model, config, gated, home):
    (home / "config.toml").write_text(f"[gate]\n{config}\n")
    rig = gated(model, limit=100_000)
    with rig.daemon(), Terminal(rig) as terminal:
        rig.script(*rounds(16), reply(text("Paused.")), reply(text("Started again."), shell("sleep 60")))
        terminal.say("/goal Count the rows.")
        terminal.wait_for("Started again.(?s:.*)Pursuing goal")
    assert "summary" not in rig.kinds()
    assert "ROW-0-1000" not in json.dumps(rig.last()["body"])
    assert not strict.faults("responses", rig.last()["body"])


def test_a_thread_with_a_running_command_goes_on_in_a_new_one(gated, cli, approve):
    rig = gated()
    with rig.daemon(), Terminal(rig) as terminal:
        serve = javascript('text(await tools.exec_command({cmd: "sleep 60", yield_time_ms: 250}))')
        rig.script(reply(serve), *rounds(20))
        terminal.say("Count the rows.")
        wait_until(lambda: is_held(cli), terminal.screen)
        outcome = approve("deep", "latest")
        terminal.wait_for(f"/resume {outcome['session_id']}(?s:.*)1 background terminal")


def test_it_holds_in_mid_turn_and_goes_on_in_the_approved_session(start_codex, cli, approve, texts_of):
    rig = start_codex('approval_policy = "on-request"\nmodel_auto_compact_token_limit = 60000')
    cli("gate", "install")
    assert "type /hooks" in cli("gate", "status", code=1).output
    with trust(rig) as terminal:
        rig.script(*(reply(shell(f"seq -f ROW-{n}-%g 2000")) for n in range(24)))
        terminal.say(f"Count the rows. {RULE}")
        terminal.wait_for(HOLDING)
        wait_until(lambda: is_held(cli), terminal.screen)
        terminal.say(STEER)
        terminal.wait_for("Messages to be submitted")
        outcome = approve("deep", "latest")
        wait_until(lambda: texts_of(outcome["path"])[-1] == STEER, terminal.screen)
        approved = texts_of(outcome["path"])
        terminal.wait_for(f"/resume {outcome['session_id']}(?s:.*)go on")
        terminal.say(f"/resume {outcome['session_id']}")
        terminal.wait_for("tests. · ctxvet")
        rig.queue[:] = [reply(text("Finished."))]
        terminal.say("Go on.")
        terminal.wait_for("Finished.")
    assert "summary" not in rig.kinds()
    assert sent_texts(rig.last()["body"]) == [*approved, "Go on."]


def test_a_held_prompt_can_be_put_off_and_then_left_to_codex(start_codex, cli, open_path):
    rig = start_codex('approval_policy = "on-request"')
    cli("gate", "install")
    with trust(rig) as terminal:
        long_task(rig, text("Counted."))
        terminal.say(f"Count the rows. {RULE}")
        terminal.wait_for("Counted.")
        for decision, shown in (("reject", "held again"), ("allow", "Finished.")):
            terminal.say(f"Now {decision} them.")
            terminal.wait_for(HOLDING)
            wait_until(lambda: is_held(cli), terminal.screen)
            holds.reject(open_path(rig.newest())) if decision == "reject" else cli("gate", "allow", "latest")
            terminal.wait_for(shown)
    assert rig.kinds().count("summary") == 1


def test_with_nobody_there_codex_summarises_and_keeps_the_pins(start_codex, cli, cli_json, texts_of):
    rig = start_codex()
    cli("gate", "install")
    rig.trust_hooks()
    rig.ask(f"Hello. {RULE}")
    session = rig.latest()
    cli("memory", session, "--pin", PIN)
    long_task(rig, shell("echo last"))
    rig.ask("Count the rows.", session)
    assert rig.kinds()[-2:] == ["summary", "main"]
    sent = json.dumps(rig.last()["body"])
    assert all(words in sent for words in (SUMMARY, RULE, PIN))
    assert "unreviewed" in cli("log").stdout

    back = cli_json("undo")
    restored = "\n".join(texts_of(back["path"]))
    assert "ROW-0-200" in restored
    assert restored.endswith("Finished.")
    assert SUMMARY not in restored


def test_a_prompt_that_was_held_is_in_the_approved_session(start_codex, cli, cli_json, tmp_path):
    rig = start_codex('approval_policy = "on-request"')
    cli("gate", "install")
    with trust(rig) as terminal:
        long_task(rig, text("Counted."))
        terminal.say(f"Count the rows. {RULE}")
        terminal.wait_for("Counted.")
        terminal.say("Now sort them.")
        wait_until(lambda: is_held(cli), terminal.screen)
        terminal.press("Escape")
        wait_until(lambda: not is_held(cli), terminal.screen)
        terminal.say("Now sum them.")
        wait_until(lambda: is_held(cli), terminal.screen)
        # The default cut, since a longer tail would keep the round that the mock counted as most of the context.
        (draft := tmp_path / "draft.md").write_text(cli("draft", "latest").stdout, encoding="utf-8")
        outcome = cli_json("approve", draft)
        terminal.wait_for("typed meanwhile is there")
        terminal.say(f"/resume {outcome['session_id']}")
        terminal.wait_for("ctxvet checkpoint")
        terminal.say("Go on.")
        terminal.wait_for("Finished.")
    assert "summary" not in rig.kinds()
    assert sent_texts(rig.last()["body"]).count("Now sum them.") == 1
