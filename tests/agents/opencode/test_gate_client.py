"""The gate in the real OpenCode: it holds a compaction, and the task then goes on."""

import base64
import os
import subprocess

import pytest

from ctxvet.store.mailbox import held_sessions, running_sessions
from ctxvet.store.places import config_file, data_folder
from tests.support.agent_rig import PATIENCE, SUMMARY, Terminal, reply, shell, text, thinking, tool
from tests.support.builder import filler
from tests.support.opencode_rig import PIXEL, sent_texts
from tests.support.tmux import wait_until

pytestmark = pytest.mark.agents

RULE = "Never change the public API."
TASK = f"Read the parts. {RULE}"
QUESTION = "How should ctxvet make room"
READS = 16


@pytest.fixture
def gated(start_opencode, cli):
    """A task that outgrows the window once."""

    def start(settings=None, wait=None, reads=READS):
        rig = start_opencode(settings, window=48_000)
        rig.env |= {name: os.environ[name] for name in ("CTXVET_HOME", "CTXVET_CONFIG")}
        if wait:
            config_file().write_text(f"[gate]\nwait = {wait}\n")
        cli("gate", "install", "--agent", "opencode")
        for number in range(reads):
            (rig.cwd / f"part{number}.py").write_text(filler(250, f"part{number}"))
            rig.script(reply(thinking(f"Step {number}."), tool("read", path=f"part{number}.py")))
        rig.script(reply(text("All read.")))
        return rig

    return start


def wait_for_hold():
    return next(iter(wait_until(lambda: held_sessions(data_folder()))))


def after_the_hold(rig, calls_before):
    return sent_texts([request for request in rig.requests if request["kind"] == "main"][calls_before]["body"])


def assert_last_request_is_ours(rig, texts_of):
    assert sent_texts(rig.last()["body"]) == texts_of(f"{rig.store}#{rig.latest()}")[:-1]


def test_one_enter_approves_and_the_task_goes_on(gated, texts_of, cli_json):
    rig = gated()
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for(QUESTION)
        held_at = len(rig.kinds())
        assert 0 < held_at < READS
        terminal.press("Enter")
        terminal.wait_for("All read")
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
        terminal.press("Down", "Down", "Down", "Enter")
        terminal.wait_for(f"(?s)The draft.*{SUMMARY}")
        terminal.press("Escape")
        terminal.wait_for("Approve this checkpoint")
        terminal.press("Enter")
        terminal.wait_for("All read")
    checkpoint = sent_texts(rig.last()["body"])[0]
    assert checkpoint.startswith("[ctxvet checkpoint]")
    assert SUMMARY in checkpoint
    assert RULE in checkpoint
    assert_last_request_is_ours(rig, texts_of)


def test_an_approval_from_a_shell_lands_and_the_agent_can_recall(gated, approve, texts_of):
    rig = gated(wait='"forever"')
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


def test_under_run_it_does_not_wait_and_adds_the_persons_words(gated, texts_of, cli_json):
    rig = gated()
    rig.ask(TASK)
    kinds = rig.kinds()
    assert (kinds.count("summary"), kinds.count("main")) == (1, READS + 1)
    added = after_the_hold(rig, kinds.index("summary"))[1]
    assert added.startswith("[ctxvet")
    assert RULE in added
    assert (
        sent_texts(rig.last()["body"])[1:]
        == texts_of(f"{rig.store}#{rig.latest()}")[-len(rig.last()["body"]["input"]) : -1]
    )
    assert sent_texts(rig.ask("aside", rig.latest(), "--fork")[-1]["body"])[1] == added
    assert cli_json("log")[-1]["unreviewed"]
    assert sum("_249" in each for each in texts_of(cli_json("undo")["path"])) == READS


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
        terminal.wait_for("All read")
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
        terminal.wait_for("All read")
        assert rig.kinds() == ["main"] * 10
        assert_last_request_is_ours(rig, texts_of)
        assert cli_json("log")[-1]["status"] == "delivered"
    wait_until(lambda: not running_sessions(data_folder()))


def test_a_manual_compaction_asks_and_the_countdown_falls_back(gated, cli_json):
    rig = gated(wait=3, reads=4)
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for("All read")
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


def test_what_lands_is_as_approved_and_holds_only_for_its_model(gated, approve, texts_of, cli_json):
    rig = gated(reads=7)
    with Terminal(rig, "--standalone", "--prompt", TASK) as terminal:
        terminal.wait_for("All read")
        session = f"{rig.store}#{rig.latest()}"
        original = texts_of(session)
        approved = approve("deep", session)
        terminal.wait_for("ctxvet: Deep")
        assert cli_json("report", session)["context_tokens"] == approved["after_tokens"]
        assert approve("checkpoint", session)["path"] != session  # the client does not compact twice in a row
    assert texts_of(session) != original
    sent = sent_texts(rig.ask("next", session.partition("#")[2], "--model", "mock/gpt-5-other")[-1]["body"])
    assert [each for each in sent if "_249" in each] == [each for each in texts_of(session) if "_249" in each]
    assert sum("_249" in each for each in sent) == 7
