"""Against the real OpenCode: what it sends is what ctxvet shows, and what was approved."""

import base64
import json
import shlex
import subprocess

import pytest

from ctxvet.session.items import Author, Kind
from ctxvet.session.tools import CallOutcome, Role
from tests.support.agent_rig import PATIENCE, SUMMARY, Terminal, reply, shell, text, thinking, tool
from tests.support.builder import filler
from tests.support.opencode_rig import PIXEL, sent_texts

pytestmark = pytest.mark.agents

RULE = "Never change the public API."


def work(rig, reads=8, last=None):
    for number in range(reads):
        (rig.cwd / f"part{number}.py").write_text(filler(200, f"part{number}"))
        rig.script(reply(thinking(f"Step {number}."), tool("read", path=f"part{number}.py"), cached=100))
    rig.script(reply(text("Checking."), shell("echo failing; exit 3"), tool("unknown", a=1)))
    rig.script(reply(text("All read."), tokens=last))
    rig.ask(f"Read the parts. {RULE}")
    return f"{rig.store}#{rig.latest()}"


def next_request(rig, session):
    """Less the prompt that asks for it."""
    (request,) = (each for each in rig.ask("next", session) if each["kind"] != "side")
    assert request["kind"] == "main"
    *texts, prompt = sent_texts(request["body"])
    assert prompt == "next"
    return texts


def test_items_and_totals_are_what_it_sends_also_in_a_fork(start_opencode, texts_of, cli_json, open_path):
    rig = start_opencode()
    session = work(rig, reads=2)
    report = cli_json("report", "latest", "--history")
    sent = [request["tokens"] for request in rig.requests if request["kind"] == "main"]
    assert [call["input_tokens"] for call in report["history"]["calls"]] == sent
    assert (report["window"], report["thresholds"]["auto_compact"]) == (200_000, 170_000)
    assert "AGENTS.md" in json.dumps(report["sources"])
    ours, original = texts_of(session), rig.latest()
    *forked, _ = sent_texts(rig.ask("aside", original, "--fork")[-1]["body"])
    fork = open_path(f"{rig.store}#{rig.latest()}")
    assert forked == ours == texts_of(str(fork.ref))[: len(ours)]
    assert fork.agent.forked_from(fork.ref, bool).key == original
    assert [call.key for call in fork.history().calls[:-1]] == [call.key for call in open_path(session).history().calls]
    assert next_request(rig, original) == ours
    assert sorted(path.name for path in rig.store.parent.glob("opencode.db*")) == ["opencode.db"]


def test_typed_facts_of_real_calls(start_opencode, open_path):
    rig = start_opencode()
    (rig.cwd / "a.py").write_text("x = 1\n")
    (rig.cwd / "dot.png").write_bytes(base64.b64decode(PIXEL))
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-x = 1\n+x = 2\n*** End Patch"
    rig.script(reply(tool("patch", patchText=patch)), reply(shell("exit 3")), reply(tool("read", path="dot.png")))
    rig.script(reply(tool("subagent", agent="general", description="Look", prompt="Look around.")))
    rig.script(reply(text("Nothing here.")), reply(tool("shell", command="sleep 5", timeout=100)))
    rig.ask("Go.")
    opened = open_path(f"{rig.store}#{rig.latest()}")
    results = [item for item in opened.snapshot.session.items if item.kind is Kind.TOOL_RESULT]
    edit, run, picture, subagent, slow = results
    assert (edit.tool.role, edit.path, edit.tool.outcome) == (Role.EDIT, "a.py", CallOutcome.OK)
    assert (run.tool.outcome, run.tool.exit_code, slow.tool.outcome) == (CallOutcome.FAILED, 3, CallOutcome.STOPPED)
    assert [media.media_type for media in opened.body(picture).media] == ["image/png"]
    assert [item.author for item in opened.subagent(subagent).snapshot.session.items] == [
        Author.OTHER_AGENT,
        Author.AGENT,
    ]
    assert [(each.tool_use_id, len(each.calls)) for each in opened.history().subagents] == [(subagent.tool_use_id, 1)]


def test_a_compaction_sends_its_summary_and_a_flat_tail(start_opencode, texts_of, cli_json):
    rig = start_opencode()
    session = work(rig, reads=1)
    rig.script(reply(thinking("Again."), tool("read", path="part0.py")), reply(shell("true"), tokens=169_990))
    rig.ask("Read it again.", rig.latest())
    assert rig.kinds()[-2:] == ["summary", "main"]
    summary, tail, _ = texts_of(session)
    (sent,) = sent_texts(rig.last()["body"])
    assert SUMMARY in summary
    assert "[truncated]" in tail
    assert f"<summary>\n{summary}\n</summary>\n\n<recent-context>\n{tail}\n</recent-context>" in sent
    audit = cli_json("audit", session)
    assert len(audit["compactions"]) == 1


@pytest.mark.parametrize("kind", ["micro", "deep", "checkpoint"])
def test_it_sends_the_approved_context_and_does_not_compact(kind, start_opencode, approve, texts_of, cli_json):
    rig = start_opencode()
    session = work(rig, last=175_000)
    original, rows = texts_of(session), rig.rows("select * from session_message")
    outcome = approve(kind, session)
    approved = texts_of(outcome["path"])
    assert rig.rows("select * from session_message where session_id = ?", session.partition("#")[2]) == rows
    assert shlex.split(outcome["resume_command"]) == ["opencode2", "--session", outcome["session_id"]]
    assert next_request(rig, outcome["session_id"]) == approved
    assert len("".join(approved)) < len("".join(original)) / 1.5
    assert RULE in "".join(approved)
    assert approved[-1] == "All read."
    if kind == "deep":
        back = cli_json("undo")
        assert next_request(rig, back["session_id"]) == [*original, "next", "ok"]


def test_a_file_written_with_out_is_imported_by_the_printed_command(
    start_opencode, approve, texts_of, cli_json, tmp_path
):
    rig = start_opencode()
    outcome = approve("micro", work(rig, reads=3), "--out", tmp_path)
    approved, session_id = texts_of(outcome["path"]), outcome["session_id"]
    assert len(rig.rows("select id from session_v2")) == 1
    moving, _, resuming = shlex.split(outcome["resume_command"])[2].partition("; ")
    with rig.service():
        subprocess.run(["sh", "-c", moving], env=rig.env, cwd=rig.cwd, check=True, timeout=PATIENCE)
    assert resuming == f"opencode2 --session {session_id}"
    assert next_request(rig, session_id) == approved
    export = tmp_path / "export.json"
    export.write_text(rig.run("session", "export", "--standalone", session_id).stdout)
    assert texts_of(export) == [*approved, "next", "ok"]
    assert texts_of(cli_json("undo")["path"])[-2:] == ["next", "ok"]


def test_what_is_typed_on_rejecting_a_call_is_the_persons(start_opencode, open_path):
    rig = start_opencode({"permission": {"bash": "ask", "read": {"*.txt": "deny"}}})
    (rig.cwd / "a.txt").write_text("a")
    rig.script(reply(tool("read", path="a.txt")), reply(shell("rm -r build")), reply(text("Understood.")))
    with Terminal(rig, "mini", "--standalone", "--prompt", "Clean up.", ready="Permission required") as terminal:
        terminal.press("Right", "Right", "Enter")
        terminal.wait_for("what to do differently")
        terminal.say(RULE)
        terminal.wait_for("Understood")
    opened = open_path(f"{rig.store}#{rig.latest()}")
    assert [opened.body(item).words for item in opened.snapshot.session.items if item.typed] == ["Clean up.", RULE]


def test_of_its_own_commands_only_the_arguments_are_the_persons(start_opencode, open_path):
    rig = start_opencode()
    typed = ["Count.", "/init keep it short", "/review the scale"]
    with Terminal(rig, "--standalone") as terminal:
        for number, prompt in enumerate(typed):
            rig.script(reply(text(f"Answer-{number}")))
            terminal.say(prompt)
            terminal.wait_for(f"Answer-{number}")
    opened = open_path(f"{rig.store}#{rig.latest()}")
    assert [opened.body(item).words for item in opened.snapshot.session.items if item.typed] == typed
