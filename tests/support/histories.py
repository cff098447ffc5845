"""Seeded random transcripts with every shape that real ones have, and checks that hold for any."""

import json
import random
from datetime import timedelta

from ctxvet.session.items import Kind
from tests.support.builder import Builder, filler

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAyAAAAJYCAIAAAA="  # the header of an 800×600 PNG
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}


class History(Builder):
    def __init__(self, seed, steps=25):
        self.random = rng = random.Random(seed)
        model = rng.choice(["claude-sonnet-4-6", "claude-opus-4-8"])
        super().__init__(model, version=rng.choice(["2.1.358", "2.1.358", "2.1.50"]))
        self.turn_ends = []
        self.user("Fix the build.", futureField={"kept": [1, None]})
        moves = [self.use_tool] * 5 + [self.use_parallel, self.answer] * 2
        moves += [self.slow_stream, self.attach, self.rewind, self.summarise, self.interrupt, self.dip]
        moves += [self.show_image, self.aside, self.old_usage, self.queue_prompt, self.snapshot]
        for _ in range(steps):
            rng.choice(moves)()

    def output(self):
        return filler(self.random.choice([1, 8, 30]), f"w{self.count}") + " é中"

    def use_tool(self):
        name = self.random.choice(["Read", "Bash", "Grep", "TodoWrite"])
        thinking, say = self.random.choice([0, 0, 400]), self.random.choice([None, "Looking."])
        self.tool(name, self.output(), thinking=thinking, say=say, file_path=f"/app/{self.count % 3}.py")
        self.records[-1] |= {"toolUseResult": {"copy": "of the output"}, "futureField": self.count}

    def use_parallel(self):
        self.parallel(*(self.output() for _ in range(self.random.randint(2, 3))))

    def slow_stream(self):
        """The first result lands between the lines of the reply."""
        self.parallel(self.output(), self.output())
        first_result, second_call = self.records[-2], self.records[-3]
        self.records[-3:-1] = [first_result, second_call]

    def answer(self):
        self.reply("That part is done.", thinking=self.random.choice([0, 200]))
        self.turn_ends.append((self.leaf, self.size))
        if self.version > "2.1.3" and self.random.random() < 0.5:
            self.records.append({"type": "last-prompt", "leafUuid": self.leaf, "sessionId": self.id})
        self.clock += timedelta(minutes=self.random.choice([1, 90]))
        self.user(f"Now part {self.count}. Never touch the schema.")

    def attach(self):
        kind, text = self.random.choice(["task_reminder", "instructions", "date"]), filler(3)
        self._grow(text, 3)
        self.add("attachment", attachment={"type": kind}, rendered=[{"content": text}], renderedRole="user")

    def snapshot(self):
        tools = {"tools": [{"name": "Read"}]} if self.random.random() < 0.5 else {}
        self.add("attachment", attachment={"type": "prompt_snapshot", "systemPrompt": [filler(5)]} | tools)

    def rewind(self):
        if self.turn_ends:
            del self.turn_ends[self.random.randint(1, len(self.turn_ends)) :]
            self.leaf, self.size = self.turn_ends[-1]
            self.user("Try it another way.")
            self.records.append({"type": "last-prompt", "leafUuid": self.leaf, "sessionId": self.id})

    def summarise(self):
        kept = self.reply("Summing up.")
        self.turn_ends.clear()
        anchor = self.compact("The work so far.", self.random.choice(["auto", "manual"]))
        if self.random.random() < 0.5:
            preserved = {"anchorUuid": anchor, "uuids": kept}
            self.records[-2]["compactMetadata"]["preservedMessages"] = preserved
            self.user("Go on.", **({"parentUuid": kept[-1]} if self.random.random() < 0.5 else {}))

    def interrupt(self):
        self.reply(self.call("Bash", command="sleep 100"))
        self.user("[Request interrupted by user]")

    def dip(self):
        self.size = max(self.size - self.random.choice([300, 3000, 15_000]), 2000)

    def show_image(self):
        self.size += 700
        self.add("user", message={"role": "user", "content": [{"type": "text", "text": "See:"}, IMAGE]})

    def aside(self):
        """Records that are never sent: a subagent's inline line, and progress."""
        leaf = self.leaf
        self.add("user", parentUuid=None, isSidechain=True, message={"role": "user", "content": "Search."})
        self.add("progress", parentUuid=leaf)
        self.leaf = self.random.choice([leaf, self.leaf])

    def old_usage(self):
        """The output count is a placeholder from the start of the stream."""
        self.tool("Bash", self.output(), command="ls")
        message = self.records[-2]["message"]
        message |= {"stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}

    def queue_prompt(self):
        queued = {"type": "queue-operation", "sessionId": self.id, "version": self.version}
        self.records.append(queued | {"operation": "enqueue", "content": f"Also do {self.count}."})
        self.use_tool()
        self.records.append(queued | {"operation": "remove"})


def lines_of(records):
    return [json.dumps(record, ensure_ascii=False).encode() + b"\n" for record in records]


def records_in(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line.strip()]


def blocks_in(messages, kind):
    contents = (message["content"] for message in messages if isinstance(message.get("content"), list))
    return [block for content in contents for block in content if block.get("type") == kind]


def check_sums(ledger):
    assert all(entry.tokens >= 0 for entry in ledger.entries)
    assert sum(entry.tokens for entry in ledger.entries) == sum(ledger.layers.values()) == ledger.total
    assert len({entry.item.id for entry in ledger.entries}) == len(ledger.entries)


def results_sent(request):
    """The content of each tool result in a request to the mock, by the id of its call."""
    blocks = blocks_in(request["body"]["messages"], "tool_result")
    return {block["tool_use_id"]: json.dumps(block.get("content")) for block in blocks}


def check_resumed_micro(path, rig, cli_json, keep=1):
    """Approve a micro-compact, and have the real client resume the result."""
    preview = cli_json("micro", path, "--keep", keep)
    approved = cli_json("micro", path, "--keep", keep, "--approve", "--out", rig.root / "out")
    assert approved["cleared"] == preview["cleared"]
    if not preview["cleared"]:
        assert approved["event_id"] is None
        return
    assert cli_json("report", approved["path"])["context_tokens"] == preview["after_tokens"]
    requests, done = rig.resume(approved["path"])
    kinds = [request["kind"] for request in requests]
    assert "main" in kinds, done.stdout + done.stderr
    assert "summary" not in kinds
    request = requests[kinds.index("main")]
    results = results_sent(request)
    cleared = {id for id, content in results.items() if "content cleared] Archived at" in content}
    assert cleared == set(preview["cleared"])
    assert results.keys() >= {result["tool_use_id"] for result in preview["results"]}
    assert results.keys() == {block["id"] for block in blocks_in(request["body"]["messages"], "tool_use")}


def check_resumed_results(path, rig, open_path):
    items = open_path(path).snapshot.session.items
    requests, done = rig.resume(path, env={"DISABLE_COMPACT": "1", "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": "9000000"})
    sent = [request for request in requests if request["kind"] == "main"]
    assert sent, done.stdout + done.stderr
    ours = [item.tool_use_id for item in items if item.kind is Kind.TOOL_RESULT]
    # The client makes up a result for a call that has none.
    open_calls = {item.tool_use_id for item in items if item.kind is Kind.TOOL_USE} - set(ours)
    assert sorted(results_sent(sent[0]).keys() - open_calls) == sorted(ours)


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def check_same(followed, fresh):
    for field in fresh.session.__struct_fields__:
        if field != "clues":  # a follower has seen more of them
            assert getattr(followed.session, field) == getattr(fresh.session, field), field
    assert followed.entries == fresh.entries
    assert followed.ledger.layers == fresh.ledger.layers
    check_sums(fresh.ledger)
