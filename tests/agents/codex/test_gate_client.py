"""The gate in the real Codex."""

import json

import pytest

from ctxvet.workflow import holds
from tests.support.agent_rig import SUMMARY, Terminal, reply, shell, text
from tests.support.codex_rig import sent_texts
from tests.support.tmux import wait_until

pytestmark = pytest.mark.agents

RULE = "Never touch the tests."
PIN = "The staging port is 8443. " + "Keep it so. " * 1200 + "END OF THE PIN"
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


def recall(terminal, prompt):
    """One key at a time, since one that is still on its way would go past the prompt."""

    def typed():
        return terminal.screen().rpartition("\u203a ")[2].partition("\n")[0]

    while (before := typed()) != prompt:
        terminal.press("Up")
        wait_until(lambda before=before: typed() != before, terminal.screen)


def test_it_holds_in_mid_turn_and_goes_on_in_the_approved_session(start_codex, cli, approve, texts_of):
    rig = start_codex('approval_policy = "on-request"\nmodel_auto_compact_token_limit = 60000')
    cli("gate", "install")
    assert "type /hooks" in cli("gate", "status", code=1).output
    with trust(rig) as terminal:
        rig.script(*(reply(shell(f"seq -f ROW-{n}-%g 2000")) for n in range(24)))
        terminal.say(f"Count the rows. {RULE}")
        terminal.wait_for(HOLDING)
        wait_until(lambda: is_held(cli), terminal.screen)
        outcome = approve("deep", "latest")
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
    with trust(rig):
        pass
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


def test_a_prompt_that_was_held_can_be_sent_again_in_the_approved_session(start_codex, cli, cli_json, tmp_path):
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
        terminal.wait_for("Send it again")
        terminal.say(f"/resume {outcome['session_id']}")
        terminal.wait_for("ctxvet checkpoint")
        recall(terminal, "Now sum them.")
        terminal.press("Enter")
        terminal.wait_for("Finished.")
    assert "summary" not in rig.kinds()
    assert sent_texts(rig.last()["body"]).count("Now sum them.") == 1
