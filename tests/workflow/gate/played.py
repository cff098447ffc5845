"""A Claude Code session whose plugin is played by hand."""

import json
import uuid

import pytest

from tests.support.builder import Builder


class Session:
    """A transcript, with the plugin's part played by hand."""

    def __init__(self, cli, home, projects, open_path):
        self.cli, self.projects, self.open_path = cli, projects, open_path
        self.places = "--data", home / "data", "--config", home / "config.toml"
        self.builder = Builder()
        self.presence = home / "data" / "gate" / f"{self.builder.id}.presence"
        self.builder.user("Fix the cart. Never change the public API.")
        self.builder.reads(8, lines=200, thinking=50)
        self.builder.reply("All read.")

    @property
    def path(self):
        return self.builder.write(self.projects)

    @property
    def opened(self):
        return self.open_path(self.path)

    def report(self, cleared=False):
        self.presence.parent.mkdir(parents=True, exist_ok=True)
        self.presence.write_text(json.dumps({"version": 1, "transcript": str(self.path), "cleared": cleared}))

    def messages(self):
        held = []
        for record in self.builder.records:
            if record.get("subtype") == "compact_boundary":
                held = []
            elif record["type"] in ("user", "assistant"):
                held.append(record)
        return held

    def question(self, event="compact", upto=None, **fields):
        rows = [{"handle": record["uuid"]} for record in self.messages()[:upto]]
        question = {"version": 2, "event": event, "session": str(self.path), "mode": "default", "conversation": rows}
        return question | fields

    def ask(self, event="compact", **fields):
        return self.send(self.question(event, **fields))

    def choose(self, choice, **fields):
        return self.ask("choice", choice=choice, **{"trigger": "auto"} | fields)

    def after_draft(self, summary, *choices, **fields):
        """The answers to a model's summary and to these choices, from the one process that holds the draft."""
        questions = [self.question("summary", trigger="auto", text=summary, **fields)]
        questions += [self.question("choice", trigger="auto", choice=choice, **fields) for choice in choices]
        sent = "".join(f"{json.dumps(question)}\n" for question in questions)
        return list(
            map(json.loads, self.cli("gate", "answer", *self.places, "--lines", stdin=sent).stdout.splitlines())
        )

    def send(self, question):
        return json.loads(self.cli("gate", "answer", *self.places, stdin=json.dumps(question)).stdout)

    def hook(self, name="PreCompact", **fields):
        given = {"hook_event_name": name, "transcript_path": str(self.path)} | fields
        return json.loads(self.cli("gate", "hook", *self.places, stdin=json.dumps(given)).stdout or "{}")

    def land(self, answer):
        """Write what the client writes for an answer."""
        held, builder = self.messages(), self.builder
        builder.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=builder.leaf)
        for message in answer["context"]:
            if isinstance(message, int):
                kept = held[message]
                builder.add(kept["type"], message=kept["message"] | {"usage": {}}, copyOf=kept["uuid"])
            else:
                results = [
                    {"type": "tool_result", "tool_use_id": result["tool_use_id"], "content": result["text"]}
                    for result in message.get("toolResults", [])
                ]
                calls = [
                    {"type": "tool_use", "id": call["tool_use_id"], "name": call["tool"], "input": call["input"]}
                    for call in message["toolUses"]
                ]
                said = [{"type": "text", "text": message["text"]}] if message["text"] else []
                content = {"role": message["role"], "content": [*results, *said, *calls]}
                if message["role"] == "assistant":
                    builder.add("assistant", message=content | {"id": str(uuid.uuid4()), "model": "<synthetic>"})
                else:
                    builder.add("user", message=content, rowSource="hook")
        builder.size = self.opened.snapshot.ledger.total

    def micro(self, *options):
        return json.loads(self.cli("micro", self.path, "--keep", 2, "--approve", "--json", *options).stdout)

    def draft(self):
        path = self.projects.parent / f"{uuid.uuid4()}.md"
        path.write_text(self.cli("draft", self.path).stdout)
        return path

    def statuses(self):
        log = json.loads(self.cli("log", self.path, "--json").stdout)
        return [event["status"] for event in log if event["event_type"] != "refused"]


@pytest.fixture
def session(cli, home, projects, open_path):
    return Session(cli, home, projects, open_path)


@pytest.fixture
def gated(session):
    session.report()
    return session
