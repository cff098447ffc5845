"""The gate in the real OpenCode: it holds a compaction, and the task then goes on."""

import base64
import json
import subprocess
from contextlib import suppress

import pytest

from ctxvet.store.mailbox import folder_of, held_sessions, running_sessions
from ctxvet.store.places import config_file, data_folder
from tests.support import strict
from tests.support.agent_rig import PATIENCE, SUMMARY, Terminal, reply, shell, text, tool
from tests.support.opencode_rig import PIXEL, READS, RULE, TASK, model_on, sent_texts
from tests.support.tmux import wait_until

pytestmark = pytest.mark.agents

QUESTION = "How should ctxvet make room"


def wait_for_hold():
    return next(iter(wait_until(lambda: held_sessions(data_folder()))))


def after_the_hold(rig, calls_before):
    return sent_texts([request for request in rig.requests if request["kind"] == "main"][calls_before]["body"])


def assert_last_request_is_ours(rig, texts_of):
    """The session ends with the reasoning and the text of the reply to it."""
    assert sent_texts(rig.last()["body"]) == texts_of(f"{rig.store}#{rig.latest()}")[:-2]


def test_one_enter_approves_and_the_task_goes_on(gated, texts_of, cli_json):
    rig = gated()
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for(QUESTION)
        held_at = len(rig.kinds())
        assert 0 < held_at < READS
        terminal.press("Enter")
        terminal.wait_for("All parts read")
    assert rig.kinds() == ["main"] * (READS + 1)
    assert TASK in after_the_hold(rig, held_at)
    assert any(sent.startswith("[ctxvet fold]") for sent in after_the_hold(rig, held_at))
    assert_last_request_is_ours(rig, texts_of)
    back = cli_json("undo")
    assert sum("_249" in each for each in texts_of(back["path"])) == READS


def test_a_checkpoint_is_drafted_and_approved_in_the_client(gated, texts_of):
    rig = gated()
    respond = rig.respond
    rig.respond = lambda kind, body: reply(text(f"## Goal\n{SUMMARY}")) if drafts(body) else respond(kind, body)

    def drafts(body):
        return "summar" in sent_texts(body)[-1] and not body["input"][-1].get("call_id")

    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for(QUESTION)
        terminal.press("Down", "Enter")
        terminal.wait_for("Approve this checkpoint")
        terminal.press("Up", "Enter")
        terminal.wait_for("What must the checkpoint keep")
        terminal.say("Keep the pears.")
        terminal.wait_for("Approve this checkpoint")
        terminal.press("Down", "Down", "Down", "Enter")
        terminal.wait_for(f"(?s)The draft.*{SUMMARY}")
        terminal.press("Escape")
        terminal.wait_for("Approve this checkpoint")
        terminal.press("Enter")
        terminal.wait_for("All parts read")
    checkpoint = sent_texts(rig.last()["body"])[0]
    assert checkpoint.startswith("[ctxvet checkpoint]")
    assert SUMMARY in checkpoint
    assert RULE in checkpoint
    assert "Keep the pears." in sent_texts(rig.last()["body"])
    assert_last_request_is_ours(rig, texts_of)


@pytest.mark.parametrize("is_idle", [False, True], ids=["mid-turn", "idle"])
def test_a_focus_reaches_the_agent_where_roles_must_alternate(is_idle, gated, cli):
    rig = gated(api="chat", reads=7 if is_idle else READS)
    respond, drafts = rig.respond, []

    def draft_or_work(kind, body):
        if body["messages"][-1]["role"] == "user" and "summar" in str(body["messages"][-1]):
            drafts.append(body)
            return reply(text(f"## Goal\n{SUMMARY}"))
        return respond(kind, body)

    rig.respond = draft_or_work
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        if is_idle:
            terminal.wait_for("All parts read")
            terminal.say("/compact")
        terminal.wait_for(QUESTION)
        terminal.press(*([] if "Fold" not in terminal.screen() else ["Down"]), "Enter")
        terminal.wait_for("Approve this checkpoint")
        terminal.press("Up", "Enter")
        terminal.wait_for("What must the checkpoint keep")
        terminal.say("Keep the pears.")
        terminal.wait_for("Approve this checkpoint")
        terminal.press("Enter")
        wait_until(lambda: not rig.queue and not held_sessions(data_folder()), terminal.screen)
        terminal.wait_for("All parts read")
        rig.script(reply(text("Went on.")))
        terminal.say("Go on.")
        terminal.wait_for("Went on")
        rig.script_reads(2, name="crate")
        terminal.say("Now the crates.")
        terminal.wait_for("All crates read")
        cli("micro", f"{rig.store}#{rig.latest()}", "--deep", "--rounds", 1, "--approve")
        terminal.wait_for("ctxvet: Fold")
        rig.script(reply(text("Still here.")))
        terminal.say("And now?")
        terminal.wait_for("Still here")
    assert {"role": "user", "content": "Keep the pears."} in rig.last()["body"]["messages"]
    assert len(drafts) == 2
    assert [*rig.faults(), *(fault for body in drafts for fault in strict.faults("chat", body))] == []


def test_an_approval_from_a_shell_lands_and_the_agent_can_recall(gated, approve, texts_of):
    rig = gated(config='wait = "forever"')
    rig.queue.insert(-1, reply(tool("ctxvet_recall", query="part0_249")))

    (rig.cwd / "dot.png").write_bytes(base64.b64decode(PIXEL))
    command = rig.command(*rig.turn(TASK, None, ["--file", "dot.png", "--"]))
    with subprocess.Popen(command, cwd=rig.cwd, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as client:
        try:
            session = wait_for_hold()
            before = rig.last()["body"]["input"][0]
            assert approve("micro", session)["path"] == session
            assert client.wait(PATIENCE) == 0
        finally:
            client.terminate()
    assert "summary" not in rig.kinds()
    assert rig.last()["body"]["input"][0] == before
    assert "part0_249" in sent_texts(rig.last()["body"])[-1]
    assert_last_request_is_ours(rig, texts_of)


def test_not_now_stops_the_turn_and_an_approval_lands_while_idle(gated, approve, texts_of):
    rig = gated()
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for(QUESTION)
        session, held_at = wait_for_hold(), len(rig.kinds())
        terminal.press("Escape")
        terminal.wait_for("left the context as it is")
        wait_until(lambda: rig.rows("select 1 from session_message where type = 'idle'"))
        assert approve("checkpoint", session)["path"] == session
        terminal.wait_for("ctxvet: Checkpoint")
        assert len(rig.kinds()) == held_at
        terminal.say("Go on.")
        terminal.wait_for("All parts read")
    assert_last_request_is_ours(rig, texts_of)


def test_in_the_background_service_an_approval_lands_between_two_calls(gated, approve, texts_of, cli_json):
    rig = gated(reads=8)
    rig.queue.insert(-1, reply(shell("while [ ! -e go ]; do sleep 0.2; done")))
    with rig.service(), Terminal(rig, "--prompt", TASK) as terminal:
        wait_until(lambda: len(rig.kinds()) == 9, terminal.screen)
        session = f"{rig.store}#{rig.latest()}"
        wait_until(lambda: "while" in texts_of(session)[-1])
        assert approve("deep", session)["path"] == session
        wait_until(lambda: rig.rows("select 1 from session_inbox"))
        (rig.cwd / "go").touch()
        terminal.wait_for("All parts read")
        assert rig.kinds() == ["main"] * 10
        assert_last_request_is_ours(rig, texts_of)
        assert cli_json("log")[-1]["status"] == "delivered"
    wait_until(lambda: not running_sessions(data_folder()))


def test_a_manual_compaction_asks_and_the_countdown_falls_back(gated, cli_json):
    rig = gated(config="wait = 3", reads=4)
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for("All parts read")
        terminal.say("/compact")
        terminal.wait_for(QUESTION)
        terminal.wait_for("nobody has")
        wait_until(lambda: len(rig.rows("select 1 from session_message where type = 'idle'")) == 2)
    assert rig.kinds() == ["main"] * 5 + ["summary"]
    assert RULE in sent_texts(rig.ask("next", rig.latest())[-1]["body"])[1]


def test_a_broken_ctxvet_lets_the_client_compact(gated):
    rig = gated()
    respond = rig.respond

    def break_it(kind, body):
        config_file().write_text("not = [toml")
        return respond(kind, body)

    rig.respond = break_it
    rig.ask(TASK)
    assert (rig.kinds().count("summary"), rig.kinds().count("main")) == (1, READS + 1)


def test_under_run_it_does_not_wait_and_folds(gated, texts_of, cli_json):
    rig = gated()
    rig.ask(TASK)
    assert rig.kinds() == ["main"] * (READS + 1)
    assert_last_request_is_ours(rig, texts_of)
    event = cli_json("log")[-1]
    assert event["status"] == "delivered, unreviewed"
    assert sum("_249" in each for each in texts_of(cli_json("undo")["path"])) == READS


def test_an_approval_holds_for_another_model_in_a_fork_and_without_the_plugin(gated, approve, texts_of, cli, cli_json):
    rig = gated(reads=7)
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for("All parts read")
        original = rig.latest()
        session = f"{rig.store}#{original}"
        approved = approve("checkpoint", session)
        terminal.wait_for("ctxvet: Checkpoint")
        assert cli_json("report", session)["context_tokens"] == approved["after_tokens"]
        assert approve("checkpoint", session)["path"] != session  # The client does not compact twice in a row.
    held = texts_of(session)
    assert sent_texts(rig.ask("aside", original, "--fork")[-1]["body"])[:-1] == held
    other = rig.ask("next", original, "--model", model_on("messages"))[-1]
    cli("gate", "uninstall", "--agent", "opencode")
    alone = rig.ask("last", original, "--model", model_on("chat"))[-1]
    assert (other["api"], alone["api"], strict.faults("messages", other["body"])) == ("messages", "chat", [])
    for request in (other, alone):
        sent = json.dumps(request["body"])
        assert all(json.dumps(each)[1:-1] in sent for each in held if not each.startswith(("{", "Step", "Done")))
        assert sent.count("_249") == "".join(held).count("_249") < 7


def test_a_second_task_in_the_same_client_gets_nothing_of_the_first(gated, approve):
    rig = gated(reads=7)
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for("All parts read")
        approve("checkpoint", f"{rig.store}#{rig.latest()}")
        terminal.wait_for("ctxvet: Checkpoint")
        first = len(rig.requests)
        rig.script_reads(READS, name="crate")
        terminal.say("/new")
        wait_until(lambda: "Checkpoint" not in terminal.screen())
        terminal.say("Count the crates.")
        terminal.wait_for(QUESTION)
        terminal.press("Enter")
        terminal.wait_for("All crates read")
    sent = json.dumps([request["body"] for request in rig.requests[first:]])
    assert "[ctxvet fold]" in sent
    assert RULE not in sent
    assert "part0" not in sent


def test_a_question_outlasts_its_terminal_in_the_background_service(gated, texts_of):
    rig = gated(config='wait = "forever"')
    with rig.service():
        with Terminal(rig, "--prompt", TASK) as terminal:
            terminal.wait_for(QUESTION)
        with Terminal(rig, "--session", rig.latest(), ready=QUESTION) as terminal:
            terminal.press("Enter")
            terminal.wait_for("All parts read")
        assert rig.kinds() == ["main"] * (READS + 1)
        assert_last_request_is_ours(rig, texts_of)


def test_closing_the_terminal_at_the_question_changes_nothing(gated, texts_of):
    rig = gated()
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for(QUESTION)
        session = f"{rig.store}#{rig.latest()}"
        before = texts_of(session)
    wait_until(lambda: not held_sessions(data_folder()))
    assert (texts_of(session), set(rig.kinds())) == (before, {"main"})
    with Terminal(rig, "--standalone", "--session", rig.latest()) as terminal:
        terminal.say("Go on.")
        terminal.wait_for(QUESTION)
        terminal.press("Enter")
        terminal.wait_for("All parts read")
    assert {TASK, "Go on."} <= set(sent_texts(rig.last()["body"]))
    assert "summary" not in rig.kinds()


def test_status_makes_a_round_trip_through_the_plugin(gated, cli_json):
    rig = gated()
    (status,) = (agent for agent in cli_json("gate", "status")["agents"] if agent["agent"] == "opencode")
    assert (status["problems"], status["version"] >= "2.2.5") == ([], True)
    assert rig.requests == rig.rows("select id from session_v2") == []


def test_on_a_small_window_checkpoints_come_about_as_often_as_the_clients_summaries(start_opencode, gated):
    alone = start_opencode(window=32_000)
    alone.script_reads(14)
    alone.ask(TASK)
    rig = gated(window=32_000, reads=14)
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        while (shown := terminal.wait_for(f"{QUESTION}|Approve this checkpoint|All parts read")[0]) != "All parts read":
            asked = dialog_id()
            if shown == QUESTION:
                terminal.press("-l", "Checkpoint")
                terminal.wait_for("Checkpoint *\n")
            terminal.press("Enter")
            wait_until(lambda asked=asked: dialog_id() != asked)
    compactions = rig.rows("select 1 from session_message where type = 'compaction'")
    assert 0 < len(compactions) <= alone.kinds().count("summary") + 1  # The mock's summary is two words long.


def dialog_id():
    with suppress(OSError, StopIteration):
        return json.loads(next(folder_of(data_folder()).glob("*.dialog")).read_text())["id"]
