"""The gate in the real interactive client, driven through tmux against the mock API."""

import base64
import copy
import json
import sys
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from ctxvet.compaction.plan import Fate
from ctxvet.session.items import Kind
from ctxvet.workflow.compact.approval import approve_micro
from ctxvet.workflow.compact.preview import base_plan
from ctxvet.workflow.gate import holds as gate
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import filler
from tests.support.rig import Rig, Terminal, reply, text, thinking, tool

pytestmark = pytest.mark.client

PAST_TRIGGER, PAST_LIMIT = 170_000, 180_000
PATIENCE = 90
PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def eventually(probe):
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


class PatientTerminal(Terminal):
    def wait_for(self, pattern, timeout=PATIENCE):
        super().wait_for(pattern, timeout)

    def type(self, words):
        self.tmux("send-keys", "-l", words)
        eventually(lambda: f"❯ {words}" in self.screen().replace("\xa0", " "))
        time.sleep(0.3)
        self.tmux("send-keys", "Enter")


class Client:
    """One interactive session."""

    def __init__(self, rig, cli, *arguments, resume=None):
        self.rig, self.cli, self.id = rig, cli, resume or str(uuid.uuid4())
        self.path = rig.sessions / f"{self.id}.jsonl"
        own = copy.copy(rig)  # a tmux server of its own, in the same project
        own.root = rig.root / uuid.uuid4().hex[:4]
        own.root.mkdir()
        options = "--model", "claude-sonnet-4-6", "--allowedTools", "Skill,Bash,Agent"
        session = "--resume" if resume else "--session-id", self.id
        self.terminal = PatientTerminal(own, *options, *session, *arguments)

    @property
    def opened(self):
        return OpenSession.at_path(Workspace.load(), self.path)

    def turn(self, prompt, *replies, tokens=30_000):
        """Returns the messages of the turn's last request, as JSON."""
        end = f"END-{uuid.uuid4().hex[:6]}"
        self.rig.script(*replies, reply(thinking("pondering"), text(end), tokens=tokens))
        self.terminal.type(prompt)
        self.terminal.wait_for(end)
        eventually(lambda: end in "".join(path.read_text() for path in self.rig.sessions.glob("*.jsonl")))
        return json.dumps(self.last_request())

    def last_request(self):
        return [sent for sent in self.rig.requests if sent["kind"] == "main"][-1]["body"]["messages"]

    def read(self, name):
        """A call that reads a file whose every line holds `name`."""
        (self.rig.cwd / f"{name}.py").write_text(filler(400, name))
        return tool("Read", file_path=str(self.rig.cwd / f"{name}.py"))

    def work(self, name="alpha", tokens=40_000):
        self.turn(f"study {name}", reply(text("Reading."), self.read(name), tokens=22_000))
        self.turn(f"more on {name}", reply(self.read(f"{name}more"), tokens=30_100), tokens=tokens)

    def draft(self, edit):
        """A draft with a line of the person's own, which restores no files."""
        lines = self.cli("draft", self.path).stdout.splitlines()
        path = self.rig.root / f"{uuid.uuid4()}.md"
        path.write_text("\n".join([*(line for line in lines if not line.startswith("restore:")), edit, ""]))
        return path

    def approve(self, draft):
        return json.loads(self.cli("approve", draft, "--json").stdout)

    def outcome(self, event_id):
        event = Workspace.load().events.get(event_id)
        eventually(lambda: gate.delivery_status(self.opened, event) != "waiting")
        return gate.delivery_status(self.opened, event)

    def resumed(self, path):
        """What another client, without the gate, sends on resuming a copy of this file."""
        with Rig(self.rig.root / uuid.uuid4().hex[:4]) as other:
            sent, _ = other.resume(path, "PROBE", "--model", "claude-sonnet-4-6")
        return json.dumps(next(request for request in sent if request["kind"] == "main")["body"]["messages"])

    def request(self):
        return eventually(lambda: gate.pending_request(self.opened))


@pytest.fixture
def start(rig, cli):
    with ExitStack() as stack:

        def launch(*arguments, install=(), resume=None):
            if install is not None:
                cli("gate", "install", *install)
            client = Client(rig, cli, *arguments, resume=resume)
            stack.enter_context(client.terminal)
            stack.callback(lambda: print(client.terminal.screen()))
            return client

        yield launch


def summaries(rig):
    return [sent for sent in rig.requests if sent["kind"] == "summary"]


def blocks(messages, kind):
    contents = (message["content"] for message in messages if isinstance(message["content"], list))
    return [block for content in contents for block in content if block["type"] == kind]


def typed(opened):
    words = [opened.body(item).words for item in opened.snapshot.session.items if item.typed]
    return [said for said in words if not said.startswith("/")]


def assert_ledger_is_the_request(client):
    opened, sent = client.opened, client.last_request()
    items = opened.snapshot.session.items
    for kind, key in ((Kind.TOOL_USE, "id"), (Kind.TOOL_RESULT, "tool_use_id")):
        booked = [item.tool_use_id for item in items if item.kind is kind]
        assert sorted(booked) == sorted(block[key] for block in blocks(sent, kind.value))
    for item in items[:-2]:  # the last two are the reply to that request
        if item.kind not in (Kind.PREFIX, Kind.TOOL_USE, Kind.THINKING):
            for line in opened.body(item).text.splitlines():
                assert json.dumps(line.strip())[1:-1] in json.dumps(sent), item
    assert not opened.snapshot.session.problems


def test_held_at_the_trigger_then_an_edited_checkpoint_lands_and_a_late_turn_survives(start, rig, cli, cli_json):
    client = start()
    client.work(tokens=PAST_TRIGGER)
    assert gate.is_gated(client.opened)
    assert "alpha_399" in client.turn("go on", tokens=PAST_TRIGGER)
    client.terminal.wait_for(rf"ctxvet is holding[\s\S]*ctxvet\s+{client.id[:8]}")
    request = client.request()
    assert request.trigger == "auto"

    draft = client.draft("MY-OWN-LINE")
    client.turn("LATE-TURN", reply(client.read("late"), tokens=PAST_TRIGGER), tokens=PAST_TRIGGER + 5000)
    assert client.request() == request
    approved = client.approve(draft)
    assert (approved["route"], approved["resume_command"]) == ("gate", "")
    assert client.outcome(approved["event_id"]) == "delivered"
    assert gate.pending_request(client.opened) is None

    snapshot = client.opened.snapshot
    assert snapshot.session.calls == () and not snapshot.ledger.measured
    assert snapshot.ledger.total < 60_000
    assert [item.label for item in snapshot.session.items if item.kind is Kind.SUMMARY] == ["checkpoint"]

    sent = client.turn("and now", tokens=31_000)
    assert "MY-OWN-LINE" in sent and "late_399" in sent and sent.count("LATE-TURN") == 1
    assert "alpha_399" not in sent and "pondering" not in sent
    assert_ledger_is_the_request(client)
    assert typed(client.opened)[-2:] == ["LATE-TURN", "and now"]
    assert client.opened.snapshot.ledger.total == 31_010
    assert not summaries(rig)
    assert client.path.read_text().count('"compact_boundary"') == 1
    (logged,) = cli_json("log")
    assert (logged["status"], logged["trigger"], logged["verified"]) == ("delivered", "auto", True)
    assert logged["recorded_tokens"] == 31_000

    # Undo brings everything back, once.
    sent = client.resumed(cli_json("undo")["path"])
    assert [sent.count(mark) for mark in ("alpha_399 ", "late_399 ", "LATE-TURN", "and now")] == [1, 1, 1, 1]
    assert "MY-OWN-LINE" not in sent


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
    client.terminal.type("third")
    eventually((rig.cwd / "begun").exists)
    client.terminal.type("QUEUED-WORDS")
    eventually(lambda: "QUEUED-WORDS" in client.path.read_text())
    (rig.cwd / "go").touch()
    eventually(lambda: "ALL-DONE" in client.path.read_text())

    # Clear each result that something rides on, and the input of one of three parallel calls.
    opened = client.opened
    items = opened.snapshot.session.items
    results = [item for item in items if item.kind is Kind.TOOL_RESULT and item.tool_use_id != look["id"]]
    first_call = next(item for item in items if item.kind is Kind.TOOL_USE)
    fates = dict.fromkeys((item.id for item in (first_call, *results[:-1])), Fate.ARCHIVE)
    opened.notes.save_pins({items[-1].id: "ALL-DONE"})
    outcome = approve_micro(opened, base_plan(opened, fates))
    assert client.outcome(outcome.event.event_id) == "delivered"
    landed = client.opened.snapshot
    assert landed.session.calls == ()
    (pinned,) = (item.id for item in landed.session.items if item.title == "ALL-DONE")
    eventually(lambda: pinned in opened.notes.pins())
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
    assert_ledger_is_the_request(client)
    assert typed(client.opened) == ["first", "second", "third", "QUEUED-WORDS", "fourth"]
    assert "tidy" in [item.title for item in client.opened.snapshot.session.items if item.kind is Kind.SKILL]

    resumed = client.resumed(client.path)
    assert "alpha_399" not in resumed and "7899" not in resumed and "interrupted" not in resumed
    assert [resumed.count(mark) for mark in ("gamma_399 ", "SKILL-BODY", '"first')] == [1, 1, 1]

    # A second one works on the copies that the first left.
    again = cli_json("micro", client.path, "--keep", "0", "--approve")
    assert client.outcome(again["event_id"]) == "delivered"
    sent = client.turn("fifth")
    assert "gamma_399" not in sent and sent.count("SKILL-BODY") == sent.count("QUEUED-WORDS") == 1
    assert_ledger_is_the_request(client)
    assert not summaries(rig)


def test_an_approval_given_mid_turn_lands_once_and_the_turn_goes_on(start, rig):
    client = start()
    client.work()
    draft = client.draft("MID-TURN")
    wait = tool("Bash", command="touch begun; until [ -e go ]; do sleep 0.2; done; seq 7000 7009")
    rig.script(reply(thinking("pondering"), wait, tokens=PAST_TRIGGER), reply(text("ALL-DONE")))
    client.terminal.type("a long job")
    eventually((rig.cwd / "begun").exists)
    approved = client.approve(draft)
    time.sleep(1)
    assert gate.delivery_status(client.opened, Workspace.load().events.get(approved["event_id"])) == "waiting"
    (rig.cwd / "go").touch()
    client.terminal.wait_for("ALL-DONE")
    assert client.outcome(approved["event_id"]) == "delivered"
    sent = json.dumps(client.last_request())
    assert "MID-TURN" in sent and "7009" in sent and "alpha_399" not in sent and "pondering" not in sent
    client.turn("next")
    assert_ledger_is_the_request(client)
    assert client.path.read_text().count('"compact_boundary"') == 1
    assert gate.pending_request(client.opened) is None and not summaries(rig)


def test_an_approval_outlives_its_client_and_lands_on_resuming(start, rig, cli, cli_json, home):
    (rig.cfg / "settings.json").write_bytes(b"\xef\xbb\xbf{}")
    first = start()
    first.work()
    presence = home / "data" / "gate" / f"{first.id}.presence"
    last_report = presence.read_bytes()
    first.terminal.type("/exit")
    eventually(lambda: not first.terminal.screen())
    assert not gate.is_gated(first.opened)
    presence.write_bytes(last_report)  # as after a crash
    approved = cli_json("micro", first.path, "--keep", "1", "--approve")
    assert approved["route"] == "gate"

    second = start(resume=first.id)
    assert second.outcome(approved["event_id"]) == "delivered"
    sent = second.turn("next")
    assert "alpha_399" not in sent and "alphamore_399" in sent
    assert_ledger_is_the_request(second)


def test_a_headless_run_is_held_and_still_ends(rig, cli):
    cli("gate", "install")
    rig.script(reply(tool("Bash", command="true"), tokens=PAST_TRIGGER), reply(text("ALL-DONE")))
    done = rig.run("-p", "--model", "claude-sonnet-4-6", "--allowedTools", "Bash", stdin="go")
    assert (done.returncode, done.stdout.strip()) == (0, "ALL-DONE")
    assert not summaries(rig)


def test_approval_recovers_a_session_from_the_hard_limit(start, rig):
    client = start()
    client.work(tokens=PAST_LIMIT)
    client.terminal.type("BLOCKED-PROMPT")
    client.terminal.wait_for("Context limit reached")
    eventually(lambda: "BLOCKED-PROMPT" in client.path.read_text())
    assert client.outcome(client.approve(client.draft("RECOVERED"))["event_id"]) == "delivered"
    sent = client.turn("carry on")
    assert "RECOVERED" in sent and "BLOCKED-PROMPT" in sent and "alpha_399" not in sent
    assert_ledger_is_the_request(client)
    assert not summaries(rig)


def test_an_approval_is_refused_after_a_rewind_and_after_clear(start, rig, cli):
    client = start()
    client.work()
    client.turn("REWOUND-TURN")
    draft = client.draft("STALE-LINE")
    client.terminal.type("/rewind")
    client.terminal.wait_for("Restore the code and/or conversation")
    client.terminal.tmux("send-keys", "Up")
    client.terminal.wait_for(r"❯\s+REWOUND-TURN[\s\S]*\(current\)")
    time.sleep(0.5)
    client.terminal.tmux("send-keys", "Enter")
    client.terminal.wait_for("Restore conversation")
    time.sleep(0.5)
    client.terminal.tmux("send-keys", "Enter")
    client.terminal.wait_for(r"─\n❯\sREWOUND-TURN")
    client.terminal.tmux("send-keys", "C-u")

    assert "a rewind" in client.outcome(client.approve(draft)["event_id"])
    client.terminal.wait_for("did not apply")
    sent = client.turn("another way")
    assert "alpha_399" in sent and "STALE-LINE" not in sent

    draft = client.draft("STALE-LINE")
    client.terminal.type("/clear")
    eventually(lambda: not gate.is_gated(client.opened))
    assert "/clear" in cli("approve", draft, code=1).stderr
    assert "STALE-LINE" not in client.turn("afresh")
    assert not summaries(rig)


def test_two_sessions_at_once_never_cross(start, rig):
    one, two = start(), start()
    one.work("alpha")
    two.work("beta")
    one.terminal.type("/compact keep the parser")
    assert (one.request().trigger, one.request().focus) == ("manual", "keep the parser")
    assert gate.pending_request(two.opened) is None
    drafts = one.draft("FOR-ONE"), two.draft("FOR-TWO")

    assert one.outcome(one.approve(drafts[0])["event_id"]) == "delivered"
    sent = two.turn("untouched")
    assert "beta_399" in sent and "FOR-" not in sent
    assert two.outcome(two.approve(drafts[1])["event_id"]) == "delivered"
    first, second = one.turn("next"), two.turn("next")
    assert "FOR-ONE" in first and "FOR-TWO" not in first and "beta.py" not in first
    assert "FOR-TWO" in second and "FOR-ONE" not in second and "alpha.py" not in second
    assert not summaries(rig)


def test_the_hook_holds_and_approval_gives_the_resume_line(start, rig):
    client = start(install=["--hook-only"])
    client.work(tokens=PAST_TRIGGER)
    assert "alpha_399" in client.turn("go on", tokens=PAST_TRIGGER)
    assert client.request().trigger == "auto" and not gate.is_gated(client.opened)
    client.terminal.wait_for("ctxvet is holding")
    client.terminal.type("/compact")
    eventually(lambda: client.request().trigger == "manual")

    approved = client.approve(client.draft("BY-HOOK"))
    assert approved["resume_command"] == f"/resume {Path(approved['path']).stem}"
    assert gate.pending_request(client.opened) is None
    client.terminal.type(approved["resume_command"])
    client.terminal.wait_for("Conversation compacted")
    sent = client.turn("and now")
    assert "BY-HOOK" in sent and "alpha_399" not in sent
    assert not summaries(rig)


def test_the_agent_can_ask_and_native_compaction_runs_only_once_allowed(start, rig):
    client = start()
    client.work()
    client.opened.notes.save_pins({"an-item": "PINNED-TEXT"})
    ask = tool("mcp__ctxvet__compact", focus="the parser is done")
    assert "filed for the user" in client.turn("finish", reply(ask, tokens=40_100), tokens=40_300)
    assert (client.request().trigger, client.request().focus) == ("agent", "the parser is done")
    assert not summaries(rig)

    gate.allow_native(client.opened)
    eventually(lambda: "MOCK-SUMMARY" in client.path.read_text())
    assert "the parser is done" in json.dumps(summaries(rig)[0]["body"]["messages"][-1])
    sent = client.turn("next")
    assert "MOCK-SUMMARY" in sent and "PINNED-TEXT" in sent
    assert_ledger_is_the_request(client)

    client.terminal.type("/compact")
    client.request()
    gate.reject(client.opened)
    assert gate.pending_request(client.opened) is None
    assert len(summaries(rig)) == 1


@pytest.mark.parametrize("install", [(), ("--hook-only",)], ids=["plugin", "hook"])
def test_unattended_lets_native_compaction_through_with_pins_and_memory(start, rig, home, install):
    (home / "config.toml").write_text("[gate]\nunattended = true\n")
    client = start(install=install)
    client.work(tokens=PAST_TRIGGER)
    client.opened.notes.save_pins({"an-item": "PINNED-TEXT"})
    client.opened.notes.save_memory("## Hard Constraints\n\n- REMEMBERED-RULE\n")
    sent = client.turn("go on")
    assert [sent.count(mark) for mark in ("MOCK-SUMMARY", "PINNED-TEXT", "REMEMBERED-RULE")] == [1, 1, 1]
    assert gate.pending_request(client.opened) is None
    assert_ledger_is_the_request(client)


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
    client.terminal.type("delegate")
    eventually(lambda: summaries(rig))
    assert gate.pending_request(client.opened) is None


def test_a_moved_ctxvet_is_reported_and_does_not_leave_the_client_stuck(start, rig, cli, monkeypatch):
    with monkeypatch.context() as moved:
        moved.setattr(sys, "executable", str(rig.root / "gone" / "python"))
        client = start()
    client.work(tokens=PAST_TRIGGER)
    assert "MOCK-SUMMARY" in client.turn("go on")
    client.terminal.tmux("send-keys", "C-o")
    client.terminal.wait_for("ctxvet failed")
    assert "has moved" in cli("gate", "status", code=1).stdout


def test_uninstall_leaves_the_settings_as_they_were_and_the_client_ungated(start, rig, cli):
    command = f"{sys.executable} -m ctxvet statusline"
    original = json.dumps({"statusLine": {"type": "command", "command": command}, "env": {"A": "b"}}).encode()
    (rig.cfg / "settings.json").write_bytes(original)
    cli("gate", "install")
    cli("gate", "uninstall")
    assert (rig.cfg / "settings.json").read_bytes() == original

    client = start(install=None)
    client.work(tokens=150_000)
    client.terminal.wait_for("150k/200k warning · 17k to auto-compact")
    assert not gate.is_gated(client.opened)
    client.terminal.type("/compact")
    eventually(lambda: summaries(rig))
