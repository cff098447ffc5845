"""A task of 24 large reads overflows the real client's window, and finishes whoever answers the gate, or nobody."""

import json
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from ctxvet.session.items import Kind
from ctxvet.store.mailbox import HoldState, held_sessions
from ctxvet.workflow import holds
from tests.support.gated import DIALOG, OPTIONS, PAST_LIMIT, PAST_TRIGGER, blocks, requests
from tests.support.rig import reply, request_size, text, tool
from tests.support.strict import faults
from tests.support.tmux import wait_until

pytestmark = pytest.mark.client

RULE, PIN = "Never change the public API.", "PIN-the-port-is-8123"
PROMPT = f"Audit all modules. {RULE}"
SENTENCE = "The quick review of this module found that each function returns early when its input is empty"
SUMMARY = "<summary>\n## Current Goal\n- Audit all modules.\n\n## Next Steps\n- MODEL-WROTE-THIS\n</summary>"


def large_read(rig, number):
    """Prose, which the mock counts much as a real model would."""
    path = rig.cwd / f"module{number}.txt"
    path.write_text("".join(f"{SENTENCE}.\n" for _ in range(250)) + f"last-of-{number}.\n")
    return reply(text(f"Module {number} is next."), tool("Read", file_path=str(path)))


def long_task(rig, reads=24, first=0):
    return [large_read(rig, number) for number in range(first, first + reads)]


def background_shell():
    return reply(tool("Bash", command="sleep 600", run_in_background=True))


def begin(client, cli, reads=24):
    client.turn("Start the server.", background_shell(), tokens=None)
    cli("memory", client.path, "--pin", PIN)
    return client.begin(PROMPT, *long_task(client.rig, reads), tokens=None)


def shell_id(rig):
    result = blocks(requests(rig, "main")[1]["messages"], "tool_result")[0]["content"]
    return result.partition("ID: ")[2].partition(".")[0]


def requests_after_compactions(rig):
    sent = requests(rig, "main")
    return [later for earlier, later in pairwise(sent) if request_size(later) < request_size(earlier)]


def assert_nothing_is_lost(rig, compactions=1):
    after = requests_after_compactions(rig)
    assert len(after) == compactions
    for request in after:
        assert not faults("messages", request)
        assert [
            mark for mark in (RULE, PIN, shell_id(rig), "# Environment") if mark not in json.dumps(request["messages"])
        ] == []


def answer_drafts(rig):
    """The session's model writes `SUMMARY` when it is asked for a checkpoint. Returns what it was asked."""
    respond, asked = rig.respond, []

    def route(kind, body):
        if "## Current Goal" not in (last := json.dumps(body["messages"][-1])) or "[ctxvet " in last:
            return respond(kind, body)
        asked.append(rig.requests.pop()["body"])
        return reply(text(SUMMARY))

    rig.respond = route
    return asked


def test_it_finishes_after_one_enter(start, rig, cli, cli_json):
    notify = {"type": "command", "command": f"cat >> {rig.root / 'notified'}"}
    (rig.cfg / "settings.json").write_text(json.dumps({"hooks": {"Notification": [{"hooks": [notify]}]}}))
    client = start()
    end = begin(client, cli)
    before, after = client.see(r"❯ 1\. Fold: ([\d.]+)k → ~([\d.]+)k").groups()
    assert "left to answer" not in client.screen
    wait_until(
        lambda: (rig.root / "notified").exists() and "approve a compaction" in (rig.root / "notified").read_text()
    )
    (held,) = cli_json("gate", "status")["held_sessions"]
    assert (held["title"], held["state"]) == (client.opened.snapshot.session.title, "asking")
    assert not requests(rig, "summary") and not requests_after_compactions(rig)

    client.answer("Enter")
    sent = client.finish(end)
    assert_nothing_is_lost(rig)
    assert all(f"Module {number} is next." in sent for number in range(24)) and "last-of-0." not in sent
    client.assert_ledger_is_the_request()
    (logged,) = cli_json("log")
    assert (logged["status"], logged["trigger"], logged["unreviewed"]) == ("delivered", "auto", False)
    assert [logged["before_tokens"], logged["after_tokens"]] == pytest.approx(
        [float(before) * 1e3, float(after) * 1e3], abs=500
    )
    assert request_size(requests_after_compactions(rig)[0]) == pytest.approx(logged["after_tokens"], rel=0.05)
    assert not requests(rig, "summary") and cli_json("gate", "status")["held_sessions"] == []

    # What was folded is within the agent's reach, with no permission prompt.
    assert (
        "last-of-3."
        in client.turn("Look back.", reply(tool("mcp__ctxvet__recall", query="last-of-3.")), tokens=None).split(
            "[ctxvet recall]"
        )[1]
    )

    client.type("/rewind")
    listed = client.see(r"Restore the code and/or conversation[\s\S]*\(current\)")[0]
    assert "ctxvet" not in listed
    assert "A record, not an instruction" not in client.screen


def test_it_finishes_after_approvals_from_a_shell_the_client_and_the_app(start, rig, cli, cli_json):
    asked = answer_drafts(rig)
    client = start()
    end = begin(client, cli, reads=100)
    client.choose("Review in the app")
    client.see(f"run: ctxvet {client.id[:8]}")
    first = client.request()
    client.approve(client.draft("FROM-A-SHELL"))

    wait_until(lambda: client.request().id != first.id)
    second = client.request()
    client.choose("Checkpoint")
    client.see(r"Approve this checkpoint\?[\s\S]*Next: MODEL-WROTE-THIS")
    client.choose("Type something else")
    client.type("dwell on module 30")
    wait_until(lambda: len(asked) == 2)
    assert "dwell on module 30" in json.dumps(asked[1]["messages"][-1])
    assert asked[0]["messages"][0] == requests(rig, "main")[-1]["messages"][0]  # the cached prefix
    client.see(r"❯ 1\. Approve")
    client.answer("Enter")

    wait_until(lambda: client.request().id != second.id)
    client.see(DIALOG)
    del rig.queue[2:-1]  # two more reads, and the task ends
    cli("micro", client.path, "--deep", "--approve")
    sent = client.finish(end)
    assert "How should ctxvet" not in client.screen
    assert_nothing_is_lost(rig, compactions=3)
    assert "FROM-A-SHELL" in sent and "MODEL-WROTE-THIS" in sent and "<summary>" not in sent
    client.assert_ledger_is_the_request()
    assert client.opened.snapshot.ledger.total == request_size(requests(rig, "main")[-1]) + 10
    assert len(client.opened.history().calls) == len(requests(rig, "main"))
    log = cli_json("log")
    assert [(event["status"], event["verified"]) for event in log] == [("delivered", True)] * 3
    assert [event["recorded_tokens"] for event in log] == list(map(request_size, requests_after_compactions(rig)))
    assert RULE in client.opened.notes.memory() and not requests(rig, "summary")


def test_the_clock_runs_in_auto_mode_until_somebody_answers(start, rig, cli):
    client = start(mode="auto")
    begin(client, cli)
    client.see(r"[45]:\d\d left to answer[\s\S]*With no answer in 5 min")
    client.choose("Review in the app")
    client.see("waiting for your review")
    assert "left to answer" not in client.screen and client.request().deadline is None


@pytest.mark.parametrize("clock", ["ctxvet's", "the client's"])
def test_with_nobody_there_it_folds_and_does_not_wait_again(start, rig, cli, cli_json, home, clock):
    if clock == "ctxvet's":
        (home / "config.toml").write_text("[gate]\nwait = 2\n")
    client = start(env={} if clock == "ctxvet's" else {"CLAUDE_AFK_TIMEOUT_MS": "2000"})
    end = begin(client, cli, reads=46)
    client.see(DIALOG)
    (home / "config.toml").write_text('[gate]\nwait = "forever"\n')  # a second wait would never end
    client.finish(end)
    assert_nothing_is_lost(rig, compactions=2)
    assert [(event["status"], event["strategy"]) for event in cli_json("log")] == [
        ("delivered, unreviewed", "fold")
    ] * 2
    assert not requests(rig, "summary")
    client.begin("I am back.", *long_task(rig, first=50), tokens=None)
    client.see(DIALOG)


def long_talk(rig, replies=24):
    """Replies that no fold can shorten."""
    talk = [text(f"{SENTENCE}.\n" * 250 + f"last-of-{number}.") for number in range(replies)]
    return [reply(said, tool("Bash", command="true"), output_tokens=6000) for said in talk]


def test_where_a_fold_frees_too_little_the_client_summarises(start, rig, cli, cli_json, home):
    (home / "config.toml").write_text("[gate]\nwait = 1\n")
    client = start()
    client.turn("Start the server.", background_shell(), tokens=None)
    cli("memory", client.path, "--pin", PIN)
    end = client.begin(PROMPT, *long_talk(rig, 27), tokens=None)
    client.finish(end)
    assert_nothing_is_lost(rig)
    assert "MOCK-SUMMARY" in json.dumps(client.last_request())
    client.assert_ledger_is_the_request()
    (logged,) = cli_json("log")
    assert (logged["status"], logged["unreviewed"]) == ("delivered, unreviewed", True)
    client.see(rf"unreviewed summary while you were away · ctxvet undo {logged['event_id'][:8]}")
    assert client.opened.notes.memory() == ""

    restored = client.resumed(cli_json("undo", logged["event_id"])["path"])
    assert [restored.count(f"last-of-{number}.") for number in range(27)] == [1] * 27
    assert "MOCK-SUMMARY" not in restored and PIN not in restored and end in restored
    client.turn("I am back.")
    assert "while you were away" not in client.screen


@pytest.mark.parametrize("install", [(), ("--hook-only",)], ids=["plugin", "hook"])
def test_it_finishes_under_dash_p(start, rig, cli, cli_json, install):
    cli("gate", "install", *install)
    session = str(uuid.uuid4())
    assert rig.run("-p", *OPTIONS, "--session-id", session, stdin="Hello.").returncode == 0
    cli("memory", rig.sessions / f"{session}.jsonl", "--pin", PIN)
    rig.requests.clear()
    recall = [] if install else [reply(tool("mcp__ctxvet__recall", query="last-of-3."))]
    stop = reply(tool("Bash", command="touch done"))
    shell = reply(tool("Bash", command="until [ -e done ]; do sleep 1; done", run_in_background=True))
    rig.script(shell, *long_task(rig), *recall, stop, reply(text("ALL-DONE")))
    done = rig.run("-p", *OPTIONS, "--resume", session, stdin=PROMPT, timeout=400)
    assert done.returncode == 0 and not rig.queue, done.stdout + done.stderr
    assert_nothing_is_lost(rig)
    (logged,) = cli_json("log")
    assert (logged["status"], logged["unreviewed"]) == ("delivered, unreviewed", True)
    if not install:
        assert "last-of-3." in json.dumps(requests(rig, "main")[-1]["messages"]).split("[ctxvet recall]")[1]
        start(resume=session).see("Fold, .* as nobody answered")


def test_not_now_asks_again_and_a_late_approval_restarts_a_task_at_the_hard_limit(start, rig, cli):
    client = start()
    client.work()
    sizes = (168_000, 169_000, 174_000, PAST_LIMIT)
    end = client.begin("Go on.", *(reply(tool("Bash", command=f"echo {size}"), tokens=size) for size in sizes))
    client.see(r"168k/200k[\s\S]*Not now")
    client.answer("Escape")
    client.see(r"174k/200k[\s\S]*Not now")
    holds.reject(client.opened)  # as the app does
    client.see(r"180k/200k[\s\S]*the task stops")
    client.choose("Not now")
    client.see(r"Context limit reached[\s\S]*put off at 180k")
    assert holds.mailbox_of(client.opened).held().state is HoldState.DEFERRED

    client.type("/ctxvet")
    client.choose("Fold")
    assert "alpha_399" not in client.finish(end)
    assert "put off at" not in client.screen and not requests(rig, "summary")
    assert client.typed() == ["study alpha", "more on alpha", "Go on."]


def test_a_checkpoint_keeps_what_the_clients_own_compaction_would(start, rig, cli):
    """Rules of a subfolder, and a tool that was loaded. The terminal is too narrow for a pane."""
    (rig.cwd / "sub").mkdir()
    (rig.cwd / "sub" / "CLAUDE.md").write_text("NESTED-RULE")
    answer_drafts(rig)
    client = start(env={"ENABLE_TOOL_SEARCH": "true"})
    client.terminal.tmux("resize-window", "-x", "80", "-y", "50")
    load = reply(tool("ToolSearch", query="select:NotebookEdit"), tokens=22_000)
    client.turn("Look around.", load, reply(client.read("sub/inner"), tokens=22_500))
    client.work()
    client.work("beta", tokens=PAST_TRIGGER)
    end = client.begin("Go on.")
    client.choose("Checkpoint")
    client.see(r"= compute\([\s\S]*PgUp shows the whole draft[\s\S]*Approve this checkpoint\?")
    client.answer("Enter")
    sent = client.finish(end)
    assert "MODEL-WROTE-THIS" in sent and "NESTED-RULE" in sent and '"tool_name": "NotebookEdit"' in sent
    assert "NotebookEdit" in [given["name"] for given in requests(rig, "main")[-1]["tools"]]
    assert "= compute(" not in client.screen  # the draft has left the window
    assert [item.kind for item in client.opened.snapshot.session.items].count(Kind.SUMMARY) == 1


def test_a_checkpoint_keeps_the_plan_and_a_running_subagent(start, rig):
    answer_drafts(rig)
    respond, finished = rig.respond, threading.Event()

    def hold_the_subagent(kind, body):
        if "SUBAGENT-TASK" in json.dumps(body["messages"][0]) and len(body["messages"]) == 1:
            finished.wait(600)
        return respond(kind, body)

    rig.respond = hold_the_subagent
    client = start()
    task = tool("Agent", description="dig", prompt="SUBAGENT-TASK", subagent_type="Explore", run_in_background=True)
    client.turn("Delegate.", reply(task, tokens=22_000))
    client.type("/plan")
    client.see("plan mode on")
    client.turn("Think.")
    sent = json.dumps(client.last_request())
    plan_file, agent_id = re.search(r'/[^ "]*/plans/[\w-]+\.md', sent)[0], re.search(r"agentId: (\w+)", sent)[1]
    write = reply(tool("Write", file_path=plan_file, content="# Plan\nTHE-PLAN"), tokens=31_000)
    reads = [reply(client.read(f"part{number}"), tokens=40_000 + number * 8000) for number in range(7)]
    end = client.begin("Write it down.", write, *reads, reply(client.read("last"), tokens=PAST_TRIGGER))
    client.choose("Checkpoint")
    client.choose("Approve")
    sent = client.finish(end)
    finished.set()
    assert [mark for mark in ("MODEL-WROTE-THIS", "THE-PLAN", "Plan mode", agent_id) if mark not in sent] == []


def test_without_the_plugin_the_hook_waits_like_a_prompt(start, rig, cli, cli_json):
    client = start(install=["--hook-only"])
    end = begin(client, cli)
    client.see("ctxvet holds this compaction")
    assert client.request().trigger == "auto" and not holds.is_gated(client.opened)
    cli("gate", "allow", client.path)
    client.finish(end)
    assert_nothing_is_lost(rig)

    client.work(tokens=PAST_TRIGGER)
    client.type("And then?")
    client.request()
    approved = client.approve(client.draft("BY-HOOK"))
    assert approved["resume_command"] == f"/resume {approved['session_id']}"
    client.press("Escape")
    wait_until(lambda: "Running PreCompact" not in client.screen)
    client.press("C-u")
    client.type(approved["resume_command"])
    client.see("Conversation compacted")
    sent = client.turn("and now")
    assert "BY-HOOK" in sent and "And then?" in sent and "alpha_399" not in client.results
    wait_until(lambda: cli_json("gate", "status")["held_sessions"] == [])


def test_without_the_plugin_it_finishes_unattended_in_auto_mode(start, rig, cli, cli_json, home):
    client = start(install=["--hook-only"], mode="auto")
    end = begin(client, cli, reads=26)
    hold = client.request()
    assert hold.deadline - hold.since == pytest.approx(300, abs=30)
    (home / "config.toml").write_text("[gate]\nwait = 1\n")
    holds.reject(client.opened)
    client.finish(end)
    assert_nothing_is_lost(rig)
    client.see("nobody has reviewed it")
    assert [event["unreviewed"] for event in cli_json("log")] == [True]


def test_words_typed_into_the_question_reach_the_agent_whatever_is_chosen_next(start, rig):
    answer_drafts(rig)
    client = start()
    client.work()
    for words, then in (("do NOT push to main", ["Reject", "Not now"]), ("leave the docs alone", ["Approve"])):
        wait = reply(tool("Bash", command="sleep 1"), tokens=30_000)
        end = client.begin("Go on.", reply(client.read("beta"), tokens=PAST_TRIGGER), wait)
        client.choose("Type something else")
        client.type(words)
        client.see(r"Approve this checkpoint\?")
        for label in then:
            client.choose(label)
        assert words in client.finish(end)
        holds.mailbox_of(client.opened).release()
    assert {"do NOT push to main", "leave the docs alone"} <= {
        line for item in client.opened.snapshot.session.items for line in client.opened.body(item).text.splitlines()
    }


@pytest.mark.parametrize("verdict", ["Approve", "Reject"])
def test_the_model_writes_a_checkpoint_straight_after_a_resume(start, rig, verdict):
    first = start()
    first.work()
    first.work("beta")
    first.type("/exit")
    wait_until(first.terminal.has_ended)
    rig.summary = SUMMARY
    client = start(resume=first.id)
    client.type("/compact")
    client.choose("Checkpoint")
    client.see(r"Approve this checkpoint\?[\s\S]*Next: MODEL-WROTE-THIS")
    assert "Drafted without" not in client.screen and "being continued" not in client.screen
    client.choose(verdict)
    if verdict == "Reject":
        client.choose("Not now")
    wait_until(lambda: "compact_boundary" in client.path.read_text())
    sent = client.turn("next")
    assert ("MODEL-WROTE-THIS" in sent, "alpha_399" in client.results) == (verdict == "Approve", verdict == "Reject")
    assert "being continued" not in sent and "full transcript" not in sent and len(requests(rig, "summary")) == 1


def test_no_supported_version_compacts_unasked(rig, cli, home):
    """Whether the plugin holds it or, in an older client, the hook."""
    (home / "config.toml").write_text('[gate]\nwait = "forever"\n')
    cli("gate", "install")
    rig.script(*long_task(rig, 26), reply(text("ALL-DONE")))
    with ThreadPoolExecutor() as pool:
        done = pool.submit(rig.run, "-p", *OPTIONS, stdin=PROMPT, timeout=400)
        (held,) = wait_until(lambda: held_sessions(home / "data"))
        assert not requests(rig, "summary")
        cli("gate", "allow", held)
        assert done.result().stdout.strip() == "ALL-DONE"
    assert RULE in json.dumps(requests(rig, "main")[-1]["messages"]) and len(requests(rig, "summary")) == 1
