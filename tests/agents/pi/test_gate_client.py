"""The gate in the real pi."""

import json
import subprocess
import time

import pytest

from ctxvet.session.items import Topic
from ctxvet.workflow import holds
from tests.support.agent_rig import MODELS, SUMMARY, Terminal, error, reply, shell, text, thinking, tool, write
from tests.support.pi_rig import assert_sends, sent_texts
from tests.support.tmux import wait_until

pytestmark = pytest.mark.agents

RULE = "Never touch the tests."
PROMPT = f"Count the rows. {RULE}"
PIN = "The staging port is 8443."
ASKING = "The context is full"
RIVAL = """export default (pi) => pi.on("session_before_compact", ({ preparation: { firstKeptEntryId } }) =>
  ({ compaction: { summary: "RIVAL", firstKeptEntryId, tokensBefore: 1 } }));"""
# It changes the tools in mid-turn, which pi sends to Claude as a system message.
RETOOLING = """export default (pi) => pi.on("turn_end", ({ turnIndex }) => {
  if (turnIndex === 2) pi.setActiveTools(pi.getActiveTools().filter((name) => name !== "write"));
});"""


@pytest.fixture
def gated(start_pi, cli, home):
    def start(config='fold = "never"', window=64_000, api="responses"):
        (home / "config.toml").write_text(f"[gate]\n{config}\n")
        rig = start_pi({"compaction": {"keepRecentTokens": 4000}}, window, api)
        cli("gate", "install", "--agent", "pi")
        return rig

    return start


@pytest.fixture
def rig(gated):
    return gated()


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
        terminal.wait_for(f"{ASKING}(?s:.*)→ Fold")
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
            terminal.wait_for(f"ctxvet undo {outcome['event_id'][:8]}")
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
        terminal.wait_for("ctxvet: Fold")
    assert Topic.FOLD in {item.topic for item in open_path(rig.newest()).snapshot.session.items}
    assert "summary" not in rig.kinds()


def test_an_overflow_is_retried_after_a_micro_compact(rig):
    overflow = error(400, "Your input exceeds the context window of this model.", "context_length_exceeded")
    rig.script(*rounds(12), overflow, reply(text("Finished.")))
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for(f"{ASKING}(?s:.*)→ Fold")
        terminal.press("Enter")
        terminal.wait_for("Finished.")
    assert "summary" not in rig.kinds()


@pytest.mark.parametrize("attended", [True, False], ids=["countdown", "print"])
def test_with_no_answer_it_folds(attended, gated, cli_json, texts_of):
    rig = gated('fold = "never"\nwait = 1' if attended else "")
    long_task(rig)
    if attended:
        with Terminal(rig) as terminal:
            terminal.say(PROMPT)
            terminal.wait_for("Finished.")
    else:
        rig.ask(PROMPT)
    assert "summary" not in rig.kinds()
    assert "ROW-0-450" not in last_request(rig)
    assert sum(one.startswith("ROW-") for one in texts_of(cli_json("undo")["path"])) == 22


@pytest.mark.parametrize("api", MODELS)
def test_every_provider_accepts_each_strategy_and_the_fallback(api, gated, approve, cli_json):
    """The mock refuses what the provider would, so each turn ends only if its requests pass."""
    rig = gated('fold = "never"\nwait = 0', api=api)
    write(rig.folder / "extensions/retooling.js", RETOOLING)
    with Terminal(rig) as terminal:
        for number, kind in enumerate(("micro", "deep", "checkpoint", None)):
            steps = [reply(thinking("Hm."), text("Next."), shell(f"seq -f ROW-{number}-{n}-%g 900")) for n in range(5)]
            rig.script(*steps[:2], *rounds(3 if kind else 18), reply(thinking("Enough."), text(f"Did {number}.")))
            terminal.say(f"Count part {number}. {RULE}")
            terminal.wait_for(f"Did {number}.|Error: 400")
            assert "Error: 400" not in terminal.screen()
            if api == "messages" and kind:
                assert "system" in [message["role"] for message in rig.last()["body"]["messages"]]
            if kind:
                terminal.wait_for(f"ctxvet undo {approve(kind, 'latest')['event_id'][:8]}")
    assert "summary" not in rig.kinds()
    assert all(event["status"].startswith("delivered") for event in cli_json("log"))


def test_where_a_fold_frees_too_little_pi_summarises_and_the_words_stay(gated, cli_json, texts_of):
    rig = gated("", api="chat")
    rig.script(
        *(reply(thinking("Hm."), text("Row by row. " * 1200), shell("echo ROW"), output=3650) for _ in range(15))
    )
    rig.ask(PROMPT)
    assert not rig.queue
    assert all(words in json.dumps(rig.last()["body"]) for words in (SUMMARY, RULE))
    assert texts_of(cli_json("undo")["path"]).count("ROW\n") == 15


def test_an_approval_wins_over_another_extensions_summary(rig, cli):
    write(rig.folder / "extensions/rival.js", RIVAL)
    assert "rival.js also handles" in cli("gate", "status").output
    rig.script(*rounds(8), reply(text("Counted.")), reply(text("## Goal\n- Count.")), reply(text("Finished.")))
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for("Counted.")
        terminal.say("/compact")
        terminal.wait_for("→ Checkpoint")
        terminal.press("Enter")
        terminal.wait_for("Approve this checkpoint")
        terminal.press("Enter")
        terminal.wait_for("ctxvet: Checkpoint")
        terminal.say("Go on.")
        terminal.wait_for("Finished.")
    assert "RIVAL" not in last_request(rig)
    assert "[ctxvet checkpoint]" in last_request(rig)


def test_the_question_takes_no_keystroke_of_a_sentence(rig, cli, cli_json):
    long_task(rig)
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for(ASKING)
        terminal.press("-l", "Do not push")
        terminal.wait_for("ctxvet has a question")
        terminal.say(" to main.")
        terminal.wait_for(ASKING)
        assert cli_json("log") == []
        terminal.press("Enter")
        terminal.wait_for("Finished.")
    assert "Do not push to main." in sent_texts(rig.last()["body"])


def test_an_rpc_host_that_shows_no_dialogs_is_not_stalled(rig):
    long_task(rig)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(rig.command("--mode", "rpc"), cwd=rig.cwd, text=True, **pipes) as host:
        print(json.dumps({"type": "prompt", "message": PROMPT}), file=host.stdin, flush=True)
        wait_until(lambda: not rig.queue)
    assert "ROW-0-450" not in last_request(rig)


def large_rounds(count):
    """Each adds about 11,000 tokens."""
    return [reply(thinking("Hm."), shell(f"seq -f ROW-{n}-%g-of-the-ledger 1800")) for n in range(count)]


def test_a_standing_approval_folds_in_one_long_turn_and_few_steps_start_a_process(gated, cli_json):
    rig = gated('fold = "always"', window=1_000_000, api="messages")
    where, starts = rig.folder / "extensions/ctxvet/where.js", rig.root / "starts"
    counting = json.dumps(["/bin/sh", "-c", f'echo >> {starts}; exec "$0" "$@"'])[:-1]
    where.write_text(where.read_text().replace("COMMAND = [", f"COMMAND = {counting}, "))
    rig.script(*rounds(60), reply(text("Finished.")))
    requests = rig.ask(PROMPT)
    assert not rig.queue
    assert "summary" not in rig.kinds()
    assert max(request["tokens"] for request in requests) < 120_000
    assert all(event["status"].startswith("delivered") for event in cli_json("log"))
    assert 0 < len(starts.read_text()) < len(requests) / 3


def test_an_offer_blocks_nothing_and_one_key_takes_it(gated):
    rig = gated("", window=1_000_000, api="messages")
    rig.script(*large_rounds(14), reply(text("Counted.")), reply(text("Finished.")))
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for(r"Counted.(?s:.*)less a call(?s:.*)\[alt\+1\] fold")
        terminal.press("-l", "1. Sort ")
        terminal.press("M-1")
        terminal.wait_for("ctxvet: Fold")
        assert "alt+1" not in terminal.screen()
        terminal.say("them.")
        terminal.wait_for("Finished.")
    assert rig.last()["tokens"] < 100_000
    assert "1. Sort them." in json.dumps(rig.last()["body"])


def test_a_prompt_into_a_cold_context_is_sent_after_the_fold(gated):
    rig = gated("", window=1_000_000, api="messages")
    rig.script(*large_rounds(14), reply(text("Counted.")), reply(text("Finished.")))
    sent = len(rig.ask(PROMPT))
    path = rig.newest()
    path.write_text(path.read_text().replace(f'"timestamp":"{time.gmtime().tm_year}-', '"timestamp":"2024-'))
    with Terminal(rig, "--session", path) as terminal:
        terminal.say("Now sort them.")
        terminal.wait_for("The cache has expired")
        terminal.say("And weigh them.")
        terminal.wait_for("The cache has expired")
        terminal.press("Enter")
        wait_until(lambda: "And weigh them." in json.dumps(rig.last()["body"]), terminal.screen)
    assert all(request["tokens"] < 100_000 for request in rig.requests[sent:])
    assert "Now sort them." in json.dumps(rig.requests[sent]["body"])


def test_a_new_session_in_the_same_process_gets_nothing_of_the_last(rig, cli, approve):
    rig.script(*rounds(6), reply(text("Counted.")), *rounds(6, 50), reply(text("Sorted.")), reply(text("Finished.")))
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        terminal.wait_for("Counted.")
        cli("memory", "latest", "--pin", PIN)
        terminal.wait_for(f"ctxvet undo {approve('checkpoint', 'latest')['event_id'][:8]}")
        terminal.say("/new")
        terminal.wait_for("New session")
        terminal.say("Sort the crates.")
        terminal.wait_for("Sorted.")
        terminal.wait_for(f"ctxvet undo {approve('checkpoint', 'latest')['event_id'][:8]}")
        terminal.say("Go on.")
        terminal.wait_for("Finished.")
    assert not any(words in last_request(rig) for words in (RULE, PIN))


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


@pytest.mark.parametrize("is_idle", [False, True], ids=["mid-turn", "idle"])
def test_a_focus_reaches_the_agent_where_roles_must_alternate(is_idle, gated, cli_json):
    rig = gated(api="chat")
    rig.script(*rounds(8 if is_idle else 22), reply(text("Finished.")))
    with Terminal(rig) as terminal:
        terminal.say(PROMPT)
        if is_idle:
            terminal.wait_for("Finished.")
            terminal.say("/ctxvet")
        terminal.wait_for("→ Checkpoint" if is_idle else "→ Fold")
        rig.queue[:0] = [reply(text(f"## Decisions\n- Draft number {n}.")) for n in (1, 2)]
        terminal.press(*([] if is_idle else ["Down"]), "Enter")
        terminal.wait_for("Approve this checkpoint")
        terminal.press("Down", "Down", "Down", "Enter")
        terminal.wait_for("What must the checkpoint keep")
        terminal.say(PIN)
        wait_until(lambda: PIN in str(rig.requests[-1]["body"]))
        terminal.wait_for("→ Approve")
        terminal.press("Enter")
        terminal.wait_for("ctxvet undo" if is_idle else "Finished.|Error: 400")
        rig.script(reply(text("Went on.")))
        terminal.say("Go on.")
        terminal.wait_for("Went on.|Error: 400")
        assert "Error: 400" not in terminal.screen()
    assert all(words in str(rig.last()["body"]) for words in (PIN, "Draft number 2"))
    assert cli_json("log")[0]["status"].startswith("delivered")
