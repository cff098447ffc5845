"""The real pi sends what ctxvet shows, and resumes what it writes."""

import json
import shlex

import pytest

from ctxvet.session.items import Kind, Layer
from tests.agents.pi.test_gate_client import RETOOLING
from tests.support import strict
from tests.support.agent_rig import SUMMARY, Terminal, reply, shell, text, thinking, tool, write
from tests.support.pi_rig import MODEL, assert_sends, sent_texts

pytestmark = pytest.mark.agents

RULE = "Never touch the tests."


def work(rig, rounds=9, tokens=None):
    steps = [reply(thinking(f"Step {n}."), text("Next."), shell(f"seq -f ROW-{n}-%g 900")) for n in range(rounds)]
    rig.script(*steps, reply(thinking("Done."), text("Counted."), tokens=tokens))
    rig.ask(f"Count the rows. {RULE}")
    return rig.newest()


def test_items_equal_each_request_through_tools_a_compaction_and_a_fork(start_pi, open_path, texts_of):
    rig = start_pi({"compaction": {"keepRecentTokens": 3000}})
    edit = tool("edit", path="a.txt", edits=[{"oldText": "one", "newText": "two"}])
    rig.script(reply(tool("write", path="a.txt", content="one\n")), reply(edit, shell("echo no; exit 3")))
    path = work(rig, rounds=3, tokens=190_000)
    rig.ask("And now?", path)
    assert "summary" in rig.kinds()
    requests = [request for request in rig.requests if request["kind"] == "main"]
    assert [call.input for call in open_path(path).history().calls] == [request["tokens"] for request in requests]
    for number, request in enumerate(requests, 1):
        assert_sends(request["body"], texts_of(path, number))
    opened = open_path(path)
    prefix = {item.layer: opened.body(item).text for item in opened.snapshot.session.items if item.kind is Kind.PREFIX}
    body = rig.last()["body"]
    assert prefix[Layer.SYSTEM] == body["input"][0]["content"]
    assert [one["name"] for one in json.loads(prefix[Layer.TOOLS])] == [one["name"] for one in body["tools"]]
    assert SUMMARY in texts_of(path)[0]
    assert (opened.snapshot.thresholds.window, opened.snapshot.thresholds.auto_compact) == (200_000, 183_617)
    results = [item for item in opened.at(3).session.items if item.kind is Kind.TOOL_RESULT]
    assert [item.tool.exit_code for item in results] == [None, None, 3]
    rig.ask("In a fork.", None, "--fork", path)
    assert rig.newest() != path
    assert_sends(rig.last()["body"], texts_of(rig.newest())[:-1])


def test_items_equal_the_request_after_a_shell_command_and_a_branch(start_pi, texts_of):
    rig = start_pi()
    rig.script(reply(text("First answer.")), reply(text("Abandoned answer.")), reply(text("Last answer.")))
    with Terminal(rig) as terminal:
        for typed, shown in (("One.", "First answer"), ("!seq 71 73; exit 2", "73"), ("!!seq 81 83", "83")):
            terminal.say(typed)
            terminal.wait_for(rf"(?m)^\s*{shown}")
        terminal.say("Two.")
        terminal.wait_for("Abandoned answer")
        terminal.say("/tree")
        terminal.wait_for("user: Two")
        terminal.press("Up", "Enter")
        terminal.wait_for("Summarize")
        terminal.press("Down", "Enter")
        terminal.wait_for("Navigated")
        terminal.say(" Or rather three.")
        terminal.wait_for("Last answer")
    texts = texts_of(rig.newest())
    assert_sends(rig.last()["body"], texts[:-1])
    assert "Abandoned answer." not in texts
    assert any(SUMMARY in one for one in texts)


@pytest.mark.parametrize("kind", ["micro", "deep", "checkpoint"])
def test_it_sends_the_approved_context_and_does_not_compact_again(kind, start_pi, approve, texts_of, cli_json):
    rig = start_pi({"compaction": {"enabled": False}}, window=40_000)
    source = work(rig)
    before, original = source.read_bytes(), texts_of(source)
    assert rig.last()["tokens"] > 40_000 - 16_384
    (rig.folder / "settings.json").write_text(json.dumps({"compaction": {"keepRecentTokens": 100}}))
    outcome = approve(kind, source)
    approved = texts_of(outcome["path"])
    rig.script(reply(thinking("More."), shell("echo later")), reply(text("Finished.")))
    first = len(rig.requests)
    done = rig.run(*shlex.split(outcome["resume_command"])[1:], "-p", "Go on.")
    assert done.stdout.strip() == "Finished.", done.stderr
    assert "summary" not in rig.kinds()
    assert_sends(rig.requests[first]["body"], [*approved, "Go on."])
    assert rig.requests[first]["body"]["input"][0] == rig.requests[0]["body"]["input"][0]
    assert rig.last()["body"]["model"] == MODEL
    assert "ROW-0-450" not in str(sent_texts(rig.last()["body"]))
    assert source.read_bytes() == before
    (rig.folder / "settings.json").write_text(json.dumps({"compaction": {"enabled": False}}))
    rig.ask("Back.", cli_json("undo")["path"])
    since = ["Go on.", "More.", '{"command":"echo later"}', "later\n", "Finished.", "Back."]
    assert sent_texts(rig.last()["body"]) == [*original, *since]


def test_a_fork_of_an_approved_session_has_its_lineage(start_pi, approve, open_path):
    rig = start_pi()
    source = work(rig, rounds=3)
    rig.ask("In a fork.", None, "--fork", approve("micro", source)["path"])
    assert open_path(rig.newest()).snapshot.session.lineage == open_path(source).snapshot.session.id


@pytest.mark.corpus
def test_real_files_are_resumed_as_shown_and_as_approved(start_pi, real_files, approve, open_path):
    rig = start_pi(window=1_000_000)
    rig.strict = False  # their own aborted replies leave outputs without a call
    for file in real_files.values():
        path = rig.install(file)
        kinds = ("micro", "deep", "checkpoint") if path.stat().st_size > 100_000 else ()
        for session in [
            *(approve(kind, path, *(["--allow-missing"] * (kind == "checkpoint")))["path"] for kind in kinds),
            path,
        ]:
            opened = open_path(session)
            unsent = (Kind.THINKING, Kind.IMAGE)  # to another model, which takes no images
            shown = [opened.body(i).text for i in opened.snapshot.session.items if i.recorded and i.kind not in unsent]
            rig.ask("Go on.", session, "--model", f"responses/{MODEL}")
            assert_sends(rig.last()["body"], [*shown, "Go on."])


@pytest.mark.parametrize("rounds", [(2, 3), (5, 8)])
def test_a_checkpoint_of_middle_rounds_leaves_a_system_message_in_a_valid_place(rounds, start_pi, cli, cli_json):
    rig = start_pi(api="messages")
    write(rig.folder / "extensions/retooling.js", RETOOLING)
    work(rig, 5)
    source = rig.newest()
    rig.script(*[reply(thinking("Hm."), shell("seq 900")) for _ in range(4)], reply(text("Again.")))
    rig.ask("Once more.", source)
    write(rig.cwd / "draft.md", cli("draft", source, "--range", *rounds).stdout)
    rig.script(reply(text("Finished.")))
    rig.ask("Go on.", cli_json("approve", rig.cwd / "draft.md")["path"])
    body = rig.last()["body"]
    assert "system" in [message["role"] for message in body["messages"]]
    assert strict.faults("messages", body) == []
