"""The real interactive Claude Code with the gate, driven through tmux against the mock API."""

import json
import re
import time
import uuid
from contextlib import ExitStack

import pytest

from ctxvet.session.items import Kind
from ctxvet.workflow import holds
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import filler
from tests.support.rig import Rig, Terminal, reply, text, thinking, tool
from tests.support.tmux import wait_until

PAST_TRIGGER, PAST_LIMIT = 170_000, 180_000
OPTIONS = "--model", "claude-sonnet-4-6", "--allowedTools", "Skill,Bash,Agent"
DIALOG = r"How should ctxvet make room\?[\s\S]*Not now"


def read_call(rig, name, lines=400):
    """A call that reads a file whose every line holds `name`."""
    (rig.cwd / f"{name}.py").write_text(filler(lines, name))
    return tool("Read", file_path=str(rig.cwd / f"{name}.py"))


def requests(rig, kind):
    return [sent["body"] for sent in rig.requests if sent["kind"] == kind]


def blocks(messages, kind):
    contents = (message["content"] for message in messages if isinstance(message["content"], list))
    return [block for content in contents for block in content if block["type"] == kind]


class Client:
    """One interactive session."""

    def __init__(self, rig, cli, *arguments, resume=None, mode="manual", env=None):
        self.rig, self.cli, self.id = rig, cli, resume or str(uuid.uuid4())
        self.path = rig.sessions / f"{self.id}.jsonl"
        session = "--resume" if resume else "--session-id", self.id
        self.terminal = Terminal(rig, *OPTIONS, *session, *arguments, mode=mode, env=env)

    @property
    def opened(self):
        return OpenSession.at_path(Workspace.load(), self.path)

    @property
    def screen(self):
        return self.terminal.screen().replace("\xa0", " ")

    def see(self, pattern):
        self.terminal.wait_for(pattern)
        return re.search(pattern, self.terminal.screen())

    def press(self, *keys):
        self.terminal.press(*keys)

    def type(self, words):
        self.press("-l", words)
        wait_until(lambda: words in self.screen)
        time.sleep(0.3)  # an Enter that comes with the text is taken for part of a paste
        self.press("Enter")

    def choose(self, label):
        number = self.see(rf"(\d)\. {label}")[1]
        self.answer(number)
        time.sleep(0.3)  # keys that come at once are taken for a paste

    def answer(self, key):
        time.sleep(0.5)  # a dialog ignores keys for a moment, so that none is answered by accident
        self.press(key)

    def begin(self, prompt, *replies, tokens=30_000):
        """Starts a turn. Returns its last word."""
        end = f"END-{uuid.uuid4().hex[:6]}"
        self.rig.script(*replies, reply(thinking("pondering"), text(end), tokens=tokens))
        self.type(prompt)
        return end

    def finish(self, end):
        """Returns the messages of the turn's last request, as JSON."""
        self.see(end)
        wait_until(lambda: end in "".join(path.read_text() for path in self.rig.sessions.glob("*.jsonl")))
        return json.dumps(self.last_request())

    def turn(self, prompt, *replies, tokens=30_000):
        return self.finish(self.begin(prompt, *replies, tokens=tokens))

    def last_request(self):
        return requests(self.rig, "main")[-1]["messages"]

    @property
    def results(self):
        """The tool results of the last request, as JSON. A checkpoint may quote those that it replaced."""
        return json.dumps(blocks(self.last_request(), "tool_result"))

    def read(self, name):
        return read_call(self.rig, name)

    def work(self, name="alpha", tokens=40_000):
        self.turn(f"study {name}", reply(text("Reading."), self.read(name), tokens=22_000))
        self.turn(f"more on {name}", reply(self.read(f"{name}more"), tokens=30_100), tokens=tokens)

    def draft(self, edit):
        """A draft with a line of the person's own, which restores no files."""
        lines = self.cli("draft", self.path, "--keep-rounds", 0).stdout.splitlines()
        path = self.rig.root / f"{uuid.uuid4()}.md"
        path.write_text("\n".join([*(line for line in lines if not line.startswith("restore:")), edit, ""]))
        return path

    def approve(self, draft):
        return json.loads(self.cli("approve", draft, "--json").stdout)

    def outcome(self, event_id):
        event = Workspace.load().events.get(event_id)
        wait_until(lambda: holds.delivery_status(self.opened, event) != "waiting")
        return holds.delivery_status(self.opened, event)

    def resumed(self, path):
        """What another client, without the gate, sends on resuming a copy of this file."""
        with Rig(self.rig.root / uuid.uuid4().hex[:4]) as other:
            unlimited = {"DISABLE_COMPACT": "1", "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": "9000000"}
            other.resume(path, "PROBE", "--model", "claude-sonnet-4-6", env=unlimited)
        return json.dumps(requests(other, "main")[0]["messages"])

    def request(self):
        return wait_until(lambda: self.path.exists() and holds.pending_request(self.opened))

    def typed(self):
        opened = self.opened
        words = [opened.body(item).words for item in opened.snapshot.session.items if item.typed]
        return [said for said in words if not said.startswith("/")]

    def assert_ledger_is_the_request(self):
        opened, sent = self.opened, self.last_request()
        items, whole = opened.snapshot.session.items, json.dumps(sent)
        for kind, key in ((Kind.TOOL_USE, "id"), (Kind.TOOL_RESULT, "tool_use_id")):
            booked = [item.tool_use_id for item in items if item.kind is kind]
            assert sorted(booked) == sorted(block[key] for block in blocks(sent, kind.value))
        for item in items[:-2]:  # the last two are the reply to that request
            if item.kind not in (Kind.PREFIX, Kind.TOOL_USE, Kind.THINKING):
                for line in opened.body(item).text.splitlines():
                    assert json.dumps(line.strip())[1:-1] in whole, item
        assert not opened.snapshot.session.problems


@pytest.fixture
def start(rig, cli):
    with ExitStack() as stack:

        def launch(*arguments, install=(), **options):
            if install is not None:
                cli("gate", "install", *install)
            client = Client(rig, cli, *arguments, **options)
            stack.enter_context(client.terminal)
            stack.callback(lambda: print(client.screen))
            return client

        yield launch
