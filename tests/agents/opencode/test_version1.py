"""What the rows of OpenCode 1 mean, and which copy of a session counts once OpenCode 2 has run."""

import base64
import json
import random

import pytest

from ctxvet.session.items import Kind, Topic
from ctxvet.session.tools import CallOutcome
from tests.contract.story import tell
from tests.support import opencode_1_sessions, opencode_sessions


@pytest.fixture
def script(home):
    script = opencode_1_sessions.Script(home)
    script.install_importer(home / "bin")
    return script


def test_only_what_was_typed_is_the_persons(script, open_path):
    read = {"type": "text", "synthetic": True, "text": "<path>/srv/a.py</path>\nNever do it."}
    script.prompt("Look.", read, {"type": "text", "ignored": True, "text": "Shown, and not sent."})
    opened = open_path(script.save())
    prompt, file = opened.snapshot.session.items
    assert (opened.body(prompt).words, file.typed, file.topic, file.name) == (
        "Look.",
        False,
        Topic.ATTACHED_FILE,
        "/srv/a.py",
    )


@pytest.mark.parametrize(
    ("error", "outcome", "words"),
    [
        ("File not found", CallOutcome.FAILED, ""),
        ("Tool execution aborted", CallOutcome.INTERRUPTED, ""),
        ("The user has specified a rule which prevents it", CallOutcome.REFUSED, ""),
        (
            "The user rejected permission for it with the following feedback: Use the bin.",
            CallOutcome.REJECTED,
            "Use the bin.",
        ),
    ],
)
def test_how_a_call_failed(error, outcome, words, script, open_path):
    script.reply([{"type": "tool", "callID": "c", "tool": "bash", "state": {"status": "error", "error": error}}])
    opened = open_path(script.save())
    result = opened.snapshot.session.items[-1]
    assert (result.tool.outcome, opened.body(result).words, opened.body(result).text) == (outcome, words, error)


def test_a_result_that_the_client_prunes_leaves_the_context(script, open_path):
    opened = open_path(tell(script).save())
    assert not any(item.cleared for item in opened.snapshot.session.items)
    with script.database() as client:
        client.execute(
            "update part set time_updated = time_updated + 1, data = json_set(data, '$.state.time.compacted', 1)"
        )
    assert all(item.cleared for item in opened.refresh().session.items if item.kind is Kind.TOOL_RESULT)


def test_a_summary_is_sent_before_the_tail_that_it_keeps(script, texts_of, open_path):
    script.prompt("Old.")
    script.say("Gone.")
    kept = script.prompt("Keep this.")
    script.say("Kept.")
    script.compact("So far.", tail_start_id=kept)
    script.prompt("New.")
    assert texts_of(script.save()) == ["So far.", "Keep this.", "Kept.", "New."]
    assert open_path(script.save()).snapshot.session.compaction.trigger == "auto"


def test_a_summary_that_failed_changes_nothing(script, texts_of):
    script.prompt("Old.")
    asked = script.add("user", {"type": "compaction", "auto": True})
    script.reply([{"type": "text", "text": "Half a"}], summary=True, parentID=asked, error={"name": "APIError"})
    assert texts_of(script.save()) == ["Old."]


def test_of_two_copies_the_one_that_went_on_counts(script, home, cli_json, texts_of):
    def listed():
        return {row["path"].partition("#")[2] for row in cli_json("list")}

    copy = opencode_sessions.Script(home)
    for each in (script, copy):
        each.prompt("Copied.")
        each.save()
    own = opencode_sessions.Script(home, number=2)
    own.prompt("Only in the second version.")
    own.save()
    assert listed() == {copy.id, own.id}
    script.say("The first version went on.")
    script.save()
    assert listed() == {f"{script.id}.v1", own.id}
    assert texts_of(f"{script.store}#{script.id}")[-1] == "The first version went on."
    copy.say("So did the second, later.")
    copy.save()
    assert listed() == {copy.id, own.id}


def test_it_is_not_imported_with_the_other_versions_command(script, home, cli):
    opencode_sessions.Script(home).install_importer(home / "bin")
    assert "OpenCode 1" in cli("micro", tell(script).save(), "--keep", 0, "--approve", code=1).output


def test_fields_of_any_shape_are_survived(script, cli_json, tmp_path):
    script.compact("So far.", tail_start_id=tell(script).rows[-3][0])
    messages = [{"info": info | {"id": id}, "parts": list(parts)} for id, _, info, parts in tell(script).rows]
    for seed in range(12):
        chance, odd = random.Random(seed), json.loads(json.dumps(messages))
        for message in chance.sample(odd, 12):
            fields = chance.choice([message["info"], *message["parts"], message["parts"][-1].get("state") or message])
            fields[chance.choice(list(fields))] = chance.choice([None, 7, "text", [], [None], {"a": [1]}])
        path = tmp_path / "export.json"
        path.write_text(json.dumps({"info": {"id": script.id, "directory": "/srv"}, "messages": odd}))
        assert cli_json("micro", path, "--keep", 0, "--approve", "--out", tmp_path)["after_tokens"]


def test_a_kept_copy_holds_no_text_in_base64(script, open_path):
    encoded = base64.b64encode(b"KEY=hunter2-hunter2").decode()
    script.prompt("Look.", {"type": "file", "mime": "text/plain", "url": f"data:text/plain;base64,{encoded}"})
    (copy,) = open_path(script.save()).transcript.originals().values()
    assert b"Look." in copy
    assert encoded.encode() not in copy
