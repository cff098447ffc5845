"""Against the real OpenCode 1: what it sends is what ctxvet shows, and what was approved."""

import base64
import shlex

import pytest

from ctxvet.session.items import Kind, Topic
from ctxvet.session.tools import CallOutcome
from tests.support.agent_rig import reply, shell, text, thinking, tool
from tests.support.builder import filler
from tests.support.opencode_rig import PIXEL, OpenCode1Rig, sent_texts

pytestmark = pytest.mark.agents

RULE = "Never change the public API."


def work(rig, reads=8, last=None):
    for number in range(reads):
        (rig.cwd / f"part{number}.py").write_text(filler(400, f"part{number}"))
        rig.script(reply(thinking(f"Step {number}."), tool("read", filePath=f"part{number}.py"), cached=100))
    rig.script(reply(thinking("Done."), text("All read."), tokens=last))
    rig.ask(f"Read the parts. {RULE}")
    return f"{rig.store}#{rig.latest()}"


def next_request(rig, session):
    """Returns the texts of the next request, without the system prompt and the prompt that asks for it."""
    (request,) = (each for each in rig.ask("next", session) if each["kind"] != "side")
    return sent_texts(request["body"])[1:-1]


def test_items_totals_and_facts_are_what_it_sends(start_opencode, texts_of, cli_json, open_path, tmp_path):
    rig = start_opencode(kind=OpenCode1Rig)
    (rig.cwd / "a.py").write_text("x = 1\n")
    (rig.cwd / "dot.png").write_bytes(base64.b64decode(PIXEL))
    rig.script(reply(thinking("Hm."), text("Look."), tool("read", filePath="none.py"), shell("echo pears; exit 3")))
    rig.script(reply(tool("task", subagent_type="general", description="Look", prompt="Look around.")))
    rig.script(reply(text("Nothing here.")), reply(tool("bash", command="sleep 5", description="Wait", timeout=100)))
    rig.ask("Go.", None, "--file", "a.py", "--file", "dot.png", "--")
    session, sent = rig.latest(), [request["tokens"] for request in rig.requests if request["kind"] == "main"]
    opened = open_path(f"{rig.store}#{session}")
    results = [item for item in opened.snapshot.session.items if item.kind is Kind.TOOL_RESULT]
    assert [item.tool.outcome for item in results] == [
        CallOutcome.FAILED,
        CallOutcome.FAILED,
        CallOutcome.OK,
        CallOutcome.STOPPED,
    ]
    assert [opened.body(item).words for item in opened.snapshot.session.items if item.typed] == ["Go."]
    assert opened.subagent(results[2]).snapshot.session.items[0].topic is Topic.BRIEF
    report = cli_json("report", "latest", "--history")
    assert [call["input_tokens"] for call in report["history"]["calls"]] == sent[:2] + sent[3:]
    assert (report["window"], report["thresholds"]["auto_compact"]) == (200_000, 168_000)
    ((recorded,),) = rig.rows("select sum(cost) from session")
    assert cli_json("usage")["calls"] == len(sent)
    assert sum(call.recorded_cost for one in (opened.history(), *opened.history().subagents) for call in one.calls) == (
        pytest.approx(recorded)
    )
    assert cli_json("search", "pears")
    ours = texts_of(str(opened.ref))
    (tmp_path / "export.json").write_text(rig.run("export", session).stdout)
    assert next_request(rig, session) == ours == texts_of(tmp_path / "export.json")


def test_its_summary_and_tail_are_read_and_outlast_an_approval(start_opencode, texts_of, cli_json):
    rig = start_opencode(kind=OpenCode1Rig)
    session = work(rig)
    rig.script(reply(tool("read", filePath="part0.py"), tokens=168_000))
    rig.ask("Read it again.", rig.latest())
    assert rig.kinds()[-2:] == ["summary", "main"]
    ours = texts_of(session)
    assert "Read it again." in ours
    assert sent_texts(rig.last()["body"])[2:] == ours[:-1]
    outcome = cli_json("micro", session, "--keep", 0, "--approve")
    approved = texts_of(outcome["path"])
    assert (approved[0], len(approved)) == (ours[0], len([each for each in approved if each]))
    assert next_request(rig, outcome["session_id"])[1:] == approved


@pytest.mark.parametrize("kind", ["micro", "deep", "checkpoint"])
def test_it_sends_the_approved_context(kind, start_opencode, approve, texts_of, cli_json):
    rig = start_opencode(kind=OpenCode1Rig)
    session = work(rig)
    original, rows = texts_of(session), rig.rows("select * from part")
    outcome = approve(kind, session)
    approved = texts_of(outcome["path"])
    assert rig.rows("select * from part where session_id = ?", session.partition("#")[2]) == rows
    assert shlex.split(outcome["resume_command"]) == ["opencode", "--session", outcome["session_id"]]
    assert cli_json("report", outcome["path"])["context_tokens"] == outcome["after_tokens"]
    assert next_request(rig, outcome["session_id"]) == approved
    assert len("".join(approved)) < len("".join(original)) / 1.3
    assert RULE in "".join(approved)
    if kind == "deep":
        assert next_request(rig, cli_json("undo")["session_id"]) == [*original, "next", "ok"]


def test_the_copy_that_opencode_2_made_is_not_shown_as_live(start_opencode, texts_of, cli_json):
    rig = start_opencode(kind=OpenCode1Rig)
    rig.ask("First.")
    session = rig.latest()
    rig.run_second_version("run", "--standalone", "Aside.")
    assert len(rig.rows("select id from session_v2")) == 2
    rig.ask("Second.", session)
    (row,) = (row for row in cli_json("list") if row["id"] == session)
    assert texts_of(row["path"]) == ["First.", "ok", "Second.", "ok"]
    assert cli_json("usage")["calls"] == 3
