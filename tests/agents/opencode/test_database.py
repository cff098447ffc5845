"""The store is read while the client writes it, and is never touched."""

import json
import shutil

import pytest

from ctxvet.errors import CtxvetError
from tests.contract.story import NEEDLE, tell
from tests.support.cases import case
from tests.support.opencode_sessions import Script


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_reading_leaves_no_trace(script, cli):
    session = tell(script).save()
    before = files_in(script.store.parent)
    for command in ("report", "audit", "draft", "simulate"):
        cli(command, session)
    cli("list")
    assert list(before) == ["opencode.db"]
    assert files_in(script.store.parent) == before


def test_rows_that_are_only_in_the_log_are_read_also_after_a_crash(script, texts_of, tmp_path):
    script.prompt("Hello.")
    session = script.save()
    with script.database() as client:
        client.execute("update session_message set data = ?", (json.dumps({"text": "Changed."}),))
        client.commit()
        assert texts_of(session) == ["Changed."]
        for name in ("opencode.db", "opencode.db-wal"):
            shutil.copy(script.store.with_name(name), tmp_path)
    before = files_in(tmp_path)
    assert texts_of(f"{tmp_path / 'opencode.db'}#{script.id}") == ["Changed."]
    assert files_in(tmp_path) == before


def test_a_reply_that_streams_is_followed_in_place(script, open_path):
    script.prompt("Run it.")
    call = {"type": "tool", "id": "c", "name": "shell", "state": {"status": "running", "input": {"command": "make"}}}
    row = script.add("assistant", model=script.model, content=[call])
    opened = open_path(script.save())
    first = opened.snapshot
    assert [item.kind for item in first.session.items] == ["user", "tool_use"]
    assert opened.refresh() is first
    state = {"status": "completed", "input": {"command": "make"}, "content": [{"type": "text", "text": "built"}]}
    done = {"time": {"completed": 1}, "tokens": {"input": 900, "output": 5, "reasoning": 2}, "model": script.model}
    with script.database() as client:
        client.execute("update session_message set data = ? where id = ?", (json.dumps(done), row))
        client.execute(
            "insert into session_part values (?, ?, 0, ?)", (row, script.id, json.dumps(call | {"state": state}))
        )
    session = opened.refresh().session
    assert opened.body(session.items[-1]).text == "built"
    assert [(call.input, call.output) for call in session.calls] == [(900, 7)]


def test_another_sessions_work_is_no_news(script, home, open_path):
    opened = open_path(tell(script).save())
    snapshot, stamp = opened.snapshot, opened.agent.stamp(opened.ref)
    tell(Script(home, number=2)).save()
    assert opened.refresh() is snapshot
    assert opened.agent.stamp(opened.ref) == stamp
    tell(Script(home, number=3, parent=script.id)).save()
    assert opened.agent.stamp(opened.ref) != stamp
    script.delete()
    with pytest.raises(CtxvetError, match="no such session"):
        opened.agent.stamp(opened.ref)


def test_a_database_stands_for_its_newest_session_that_is_no_subagent(script, home, cli_json):
    tell(script).save()
    tell(Script(home, number=2, parent=script.id)).save()
    assert cli_json("report", script.store)["session_id"] == cli_json("report", "latest")["session_id"] == script.id


def test_an_unknown_session_is_named(script, cli):
    tell(script).save()
    assert "holds no session ses_other" in cli("report", f"{script.store}#ses_other", code=1).output


@pytest.mark.parametrize("size", [0, 32])
def test_a_log_that_a_client_has_only_opened_is_left_alone(size, script, texts_of):
    script.prompt("Hello.")
    session = script.save()
    script.store.with_name("opencode.db-wal").write_bytes(bytes(size))
    before = files_in(script.store.parent)
    assert texts_of(session) == ["Hello."]
    assert files_in(script.store.parent) == before


def test_an_export_that_is_cut_off_says_so(tmp_path, cli):
    (tmp_path / "export.json").write_text('{\n "info": {"id": "ses_1"},\n "messages": [{"type": "us')
    assert "cut off" in cli("report", tmp_path / "export.json", code=1).output


def test_a_damaged_store_hides_no_other_agent(script, cli):
    tell(script).save()
    script.store.write_bytes(script.store.read_bytes()[:100] + b"\xff" * 9000)
    assert "cannot be read" in cli("report", script.store, code=1).output
    cli("list")


ODD = [None, 7, "text", [], [None, {"type": 3}], {"a": [1]}, -1, 1e99]


@pytest.mark.parametrize("odd", ODD, ids=str)
def test_fields_of_any_shape_are_survived(odd, script, cli, cli_json):
    tell(script)
    state = dict.fromkeys(("input", "content", "metadata", "error"), odd)
    parts = [
        {"type": "tool", "id": odd, "name": odd, "state": state | {"status": end}} for end in ("error", "completed")
    ]
    fields = dict.fromkeys(("text", "files", "skills", "metadata", "tokens", "model", "output", "native"), odd)
    for kind in ("user", "assistant", "synthetic", "shell", "skill", "compaction", "new-kind"):
        script.add(kind, content=[*parts, {"type": "reasoning", "text": odd, "time": odd}, odd], **fields)
    script.rows.append(("msg_bad", script.id, "user", 9999, 0, 0, "{cut"))
    session = script.save()
    assert "msg_bad is not JSON" in cli("report", session).output
    assert cli_json("micro", session, "--approve")["after_tokens"]


def test_a_store_from_before_the_table_of_parts_is_read(script, cli_json):
    session = tell(script).save()
    with script.database() as database:
        database.execute("drop table session_part")
    assert cli_json("report", session)["last_request_tokens"] == script.sent[-1]
    assert cli_json("search", NEEDLE, session)


def test_an_export_is_read_whatever_the_order_of_its_keys(tmp_path, texts_of):
    export = json.loads(case("opencode-plugin-a").read_text())
    (tmp_path / "export.json").write_text(json.dumps(dict(reversed(export.items())), indent=2))
    assert texts_of(tmp_path / "export.json") == texts_of(case("opencode-plugin-a"))
