"""What an approval writes, and what it says when it cannot."""

import base64
import json
from pathlib import Path

import pytest

from ctxvet.agents.agent import Destination
from ctxvet.session.context import Origin
from ctxvet.session.items import Kind
from ctxvet.session.tools import CallOutcome
from ctxvet.transcripts.transcript import Part, Rewrite
from tests.contract.story import go_on, tell
from tests.support.builder import filler


def exported(outcome):
    return json.loads(Path(outcome["path"]).read_text())


def test_settings_and_lineage_are_carried_and_usage_is_not(script, approve, open_path, tmp_path):
    session = tell(script).save()
    rules = [{"action": "shell", "resource": "*", "effect": "ask"}]
    with script.database() as database:
        values = (json.dumps(script.model), json.dumps(rules), json.dumps({"theirs": 1}))
        database.execute("update session_v2 set agent = 'plan', model = ?, permission = ?, metadata = ?", values)
    outcome = approve("micro", session, "--out", tmp_path)
    info, messages = exported(outcome).values()
    assert (info["agent"], info["model"], info["permissions"]) == ("plan", script.model, rules)
    assert info["metadata"]["theirs"] == 1
    assert not any("tokens" in message for message in messages)
    ids = [message["id"] for message in messages]
    assert ids == sorted(set(ids) - {row[0] for row in script.rows})
    assert open_path(outcome["path"]).snapshot.session.lineage == script.id


def test_a_cleared_result_keeps_its_outcome_and_no_copy_of_its_text(script, cli_json, open_path, tmp_path):
    output = filler(200, "copy")
    script.prompt("Go.")
    script.call("shell", {"command": "make"}, output, exit=2, output=output)
    outcome = cli_json("micro", tell(script).save(), "--keep", 0, "--approve", "--out", tmp_path)
    result = next(item for item in open_path(outcome["path"]).snapshot.session.items if item.kind is Kind.TOOL_RESULT)
    assert (result.cleared, result.tool.outcome, result.tool.exit_code) == (True, CallOutcome.FAILED, 2)
    assert "copy_100" not in Path(outcome["path"]).read_text()


def test_a_summary_and_its_tail_outlast_a_micro_compact(script, approve, texts_of, open_path):
    kept = script.prompt("Keep this.")
    script.say("Kept.")
    script.compact("So far.", metadata={"keepID": kept})
    result = approve("micro", tell(script).save())["path"]
    assert texts_of(result)[:2] == ["So far.", "[User]: Keep this.\n\n[Assistant]: Kept."]
    assert open_path(result).history().compactions == ()


def test_a_call_that_still_runs_is_closed(script, approve, tmp_path):
    state = {"status": "running", "input": {"command": "make"}}
    tell(script).add(
        "assistant", model=script.model, content=[{"type": "tool", "id": "c", "name": "shell", "state": state}]
    )
    last = exported(approve("micro", script.save(), "--out", tmp_path))["messages"][-1]
    assert last["time"]["completed"]
    assert last["content"][0]["state"]["status"] == "error"


def test_a_withheld_secret_is_blanked_also_in_an_attached_file(script, open_path, texts_of, tmp_path):
    secret = "hunter2-hunter2"
    file = {"mime": "text/plain", "name": ".env", "data": base64.b64encode(f"KEY={secret}".encode()).decode()}
    script.prompt(f"It is {secret}.", files=[file])
    opened = open_path(script.save())
    parts = [Part(entry.item, entry.tokens) for entry in opened.snapshot.entries]
    rewrite = Rewrite("id", "title", Origin(), 0, [(opened.transcript, parts)], (secret,))
    written = opened.agent.write(opened.transcript, rewrite, Destination(tmp_path, tmp_path))
    assert [text[-19:] for text in texts_of(str(written.ref))] == ["is ***************.", "KEY=***************"]
    (copy,) = opened.transcript.originals().values()
    (tmp_path / "copy").write_bytes(copy.replace(secret.encode(), b"*" * len(secret)))
    assert texts_of(tmp_path / "copy") == texts_of(str(written.ref))


@pytest.mark.parametrize(
    ("program", "cause"), [(None, "not on the PATH"), ("#!/bin/sh\necho broken >&2; exit 1", "broken")]
)
def test_without_a_working_client_nothing_is_recorded(program, cause, script, home, cli, cli_json):
    importer = home / "bin" / "opencode"
    importer.write_text(program) if program else importer.unlink()
    assert cause in cli("micro", go_on(tell(script)).save(), "--keep", 0, "--approve", code=1).output
    assert cli_json("log") == []
    assert len(cli_json("list")) == 1
