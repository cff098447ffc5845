"""Sessions recorded afresh with the real client: our context at each call is what that call sent."""

import base64
import json
import os

import pytest

from ctxvet.session.items import Kind
from ctxvet.store.prices import cost_of
from tests.support.histories import (
    History,
    blocks_in,
    check_resumed_micro,
    check_resumed_results,
    check_sums,
    results_sent,
)
from tests.support.opencode_rig import PIXEL
from tests.support.rig import Terminal, reply, text, thinking, tool

pytestmark = pytest.mark.client


def read(rig, name):
    (path := rig.cwd / name).write_text("".join(f"{name} line {number}\n" for number in range(150)))
    return tool("Read", file_path=str(path))


def run(rig, prompt, *replies, resume=True, options=()):
    rig.script(*replies)
    done = rig.run("-p", *(["--continue"] if resume else []), *options, stdin=prompt)
    assert done.returncode == 0, done.stdout + done.stderr


def recording(rig):
    (path,) = rig.sessions.glob("*.jsonl")
    return path


def spaced(text):
    return " ".join(text.replace("<system-reminder>", "").replace("</system-reminder>", "").split())


def texts_sent(request):
    """Every text in the messages, results included."""
    messages = request["body"]["messages"]
    holders = [*messages, *blocks_in(messages, "tool_result")]
    texts = [holder["content"] for holder in holders if isinstance(holder.get("content"), str)]
    return [spaced(text) for text in (*texts, *(block["text"] for block in blocks_in(holders, "text")))]


def check_request(opened, ledger, request):
    check_sums(ledger)
    items = [entry.item for entry in ledger.entries if entry.item.recorded]
    messages = request["body"]["messages"]
    assert [i.tool_use_id for i in items if i.kind is Kind.TOOL_RESULT] == list(results_sent(request))
    assert [i.tool_use_id for i in items if i.kind is Kind.TOOL_USE] == [
        block["id"] for block in blocks_in(messages, "tool_use")
    ]
    assert sum(item.kind is Kind.THINKING for item in items) == len(blocks_in(messages, "thinking"))
    left = " ".join(texts_sent(request))
    texts = [
        spaced(opened.body(item).text) for item in items if item.kind not in (Kind.PREFIX, Kind.TOOL_USE, Kind.THINKING)
    ]
    for ours in sorted(texts, key=len, reverse=True):
        assert ours in left
        left = left.replace(ours, "", 1)
    return spaced(left)


def check_recording(rig, opened, requests=None):
    """Returns the text that the client sent and that no item holds."""
    requests = requests or [request for request in rig.requests if request["kind"] == "main"]
    assert len(opened.history().calls) == len(requests)
    assert not opened.snapshot.session.problems
    return {check_request(opened, opened.at(n).ledger, sent) for n, sent in enumerate(requests, 1)} - {""}


def test_parallel_tools_and_thinking(rig, open_path, cli_json):
    calls = [read(rig, name) for name in "abc"]
    first = reply(thinking("Three files."), text("Reading."), *calls, tokens=21_000)
    run(rig, "Read them.", first, reply(read(rig, "d"), tokens=25_000), resume=False)
    run(rig, "And again.", reply(read(rig, "e"), read(rig, "f"), tokens=30_000))
    assert not check_recording(rig, open_path(recording(rig)))
    check_resumed_micro(recording(rig), rig, cli_json)


def test_manual_compaction(rig, open_path, cli_json):
    run(rig, "Read it.", reply(read(rig, "a")), reply(read(rig, "b")), resume=False)
    run(rig, "/compact")
    run(rig, "Go on.", reply(read(rig, "c")), reply(read(rig, "d")))
    opened = open_path(recording(rig))
    assert [found.trigger for _, found in opened.history().compactions] == ["manual"]
    assert not check_recording(rig, opened)
    assert len(list(opened.contexts())) == 2
    check_resumed_micro(opened.path, rig, cli_json)


def test_automatic_compaction_comes_at_our_line(rig, open_path, cli_json):
    model = ("--model", "claude-sonnet-4-6")
    steps = [reply(read(rig, "a"), tokens=160_000), reply(read(rig, "b"), read(rig, "c"), tokens=167_000)]
    run(rig, "Read them.", *steps, reply(read(rig, "d"), tokens=30_000), resume=False, options=model)
    opened = open_path(recording(rig))
    assert [(before, found.trigger) for before, found in opened.history().compactions] == [(2, "auto")]
    assert opened.snapshot.thresholds.auto_compact == 167_000
    assert not check_recording(rig, opened)
    check_resumed_micro(opened.path, rig, cli_json)


def test_a_skill(rig, open_path):
    (folder := rig.cwd / ".claude" / "skills" / "deploy").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: deploy\ndescription: Deploys.\n---\nAlways tag first.\n")
    (rig.cwd / "CLAUDE.md").write_text("Use tabs.\n")
    run(
        rig,
        "Deploy.",
        reply(tool("Skill", skill="deploy")),
        resume=False,
        options=("--allowedTools", "Skill"),
    )
    opened = open_path(recording(rig))
    assert not check_recording(rig, opened)
    bodies = [(item.kind, opened.body(item).text) for item in opened.snapshot.session.items]
    assert [kind for kind, body in bodies if "Always tag first." in body] == [Kind.SKILL]
    assert [kind for kind, body in bodies if "Use tabs." in body] == [Kind.MEMORY]


def test_a_picture_named_with_at_is_counted_and_leaves_with_a_checkpoint(rig, open_path, cli, cli_json):
    (rig.cwd / "dot.png").write_bytes(base64.b64decode(PIXEL))
    run(rig, "Look at @dot.png now.", *(reply(read(rig, name)) for name in "abcdef"), resume=False)
    opened = open_path(recording(rig))
    assert [media.base64 for item in opened.snapshot.session.items for media in opened.body(item).media] == [PIXEL]
    (draft := rig.root / "draft.md").write_text(cli("draft", opened.path, "--keep-rounds", "0").stdout, "utf-8")
    requests, _ = rig.resume(cli_json("approve", draft, "--out", rig.root / "out")["path"])
    assert "[ctxvet checkpoint]" in json.dumps(requests)
    assert PIXEL not in json.dumps(requests)


def test_a_subagent(rig, open_path):
    call = tool("Agent", description="Look", prompt="SUBTASK", run_in_background=False)
    run(rig, "Delegate.", reply(call), reply(read(rig, "a")), reply(text("Found it.")), resume=False)
    main, inner = [], []
    for request in (request for request in rig.requests if request["kind"] == "main"):
        (inner if "SUBTASK" in json.dumps(request["body"]["messages"][0]) else main).append(request)
    opened = open_path(recording(rig))
    assert not check_recording(rig, opened, main)
    item = next(item for item in opened.snapshot.session.items if item.tool_use_id == call["id"])
    assert not check_recording(rig, opened.subagent(item), inner)


@pytest.mark.parametrize(
    ("choice", "kept"),
    [("Restore conversation", "ad"), ("Summarize from here", "ad"), ("Summarize up to here", "bcd")],
)
def test_rewinding(choice, kept, rig, open_path, cli_json):
    def turn(name):
        rig.script(reply(read(rig, name), read(rig, name * 2)), reply(text(f"Finished-{name}.")))
        terminal.say(f"Read {name}.", settle=0)
        terminal.wait_for(f"Finished-{name}", 60)

    with Terminal(rig) as terminal:
        for name in "abc":
            turn(name)
        terminal.say("/rewind")
        terminal.wait_for(r"\(current\)", 60)
        for name in "cb":
            terminal.press("Up")
            terminal.wait_for(rf"❯ Read {name}\.\s+No code changes", 60)
        terminal.press("Enter")
        terminal.wait_for(choice, 60)
        number = terminal.screen().partition(f". {choice}")[0][-1]
        for step in range(2, int(number) + 1):
            terminal.press("Down")
            terminal.wait_for(rf"❯ {step}\.", 60)
        terminal.press("Enter")
        terminal.wait_for("manual mode", 60)
        terminal.press("C-u")
        turn("d")
        terminal.say("/exit")
    opened = open_path(recording(rig))
    prompts = [item.title for item in opened.snapshot.session.items if item.typed]
    assert prompts == [f"Read {name}." for name in kept]
    assert not check_recording(rig, opened)
    check_resumed_micro(opened.path, rig, cli_json)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CTXVET_TEST_SEEDS", 12))))
def test_generated_sessions_resume_as_we_read_them(seed, rig, tmp_path, open_path, cli_json):
    path = History(seed).write(tmp_path)
    check_resumed_results(path, rig, open_path)
    check_resumed_micro(path, rig, cli_json)


def test_our_cost_is_the_clients_own(rig, open_path):
    cached = {"cache_read_input_tokens": 40_000, "cache_creation_input_tokens": 9000, "output_tokens": 700}
    delegate = tool("Agent", description="count", prompt="Count.", run_in_background=False)
    rig.script(reply(delegate, **cached), reply(text("Nine."), tokens=150_000), reply(text("Done."), speed="fast"))
    done = rig.run(
        "-p", "--model", "claude-opus-5-6", "--permission-mode", "manual", "--output-format", "json", stdin="Go."
    )
    history = open_path(next(rig.sessions.glob("*.jsonl"))).history()
    (subagent,) = history.subagents
    ours = sum(cost_of(call).total for call in (*history.calls, *subagent.calls))
    assert (subagent.title, ours) == ("count", pytest.approx(json.loads(done.stdout)["total_cost_usd"]))


@pytest.mark.parametrize("model", ["claude-opus-4-6", "claude-opus-4-7", "claude-opus-5-6"])
def test_our_surcharges_are_the_clients_own(model, rig, open_path):
    usage = {"cache_read_input_tokens": 40_000, "cache_creation_input_tokens": 9000, "output_tokens": 700}
    searches = {"server_tool_use": {"web_search_requests": 2}}
    rig.script(
        reply(read(rig, "a"), speed="fast", **usage), reply(text("Done."), inference_geo="us", **usage, **searches)
    )
    done = rig.run("-p", "--model", model, "--output-format", "json", stdin="Go.")
    ours = sum(cost_of(call).total for call in open_path(recording(rig)).history().calls)
    assert ours == pytest.approx(json.loads(done.stdout)["total_cost_usd"])
