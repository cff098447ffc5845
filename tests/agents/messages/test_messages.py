import base64
import json
import zlib
from pathlib import Path

import pytest

from ctxvet.agents.messages import document as message_document
from tests.support.builder import filler
from tests.support.foreign import MODEL, PROMPT, RULE, Messages, as_lines, assert_valid_for_the_api, session

SHAPES = {
    "lines": as_lines,
    "array": json.dumps,
    "indented array": lambda messages: json.dumps(messages, indent=2),
    "array of lines": lambda messages: "[\n" + ",\n".join(map(json.dumps, messages)) + "\n]",
    "body": lambda messages: json.dumps({"max_tokens": 99, "messages": messages, "extra": {"a": [1]}}),
    "indented body": lambda messages: json.dumps({"messages": messages, "extra": {"a": [1]}}, indent=1),
    "body of lines": lambda messages: '{"messages": [\n' + ",\n".join(map(json.dumps, messages)) + "\n]}",
    "windows body": lambda messages: "\ufeff" + SHAPES["indented body"](messages).replace("\n", "\r\n"),
}


@pytest.fixture
def save(tmp_path):
    def write(messages, shape="lines"):
        (path := tmp_path / f"{shape}.txt").write_bytes(SHAPES[shape](messages).encode())
        return path

    return write


def load(path):
    text = Path(path).read_text(encoding="utf-8-sig")
    return [json.loads(line) for line in text.split("\n") if line] if str(path).endswith("l") else json.loads(text)


@pytest.mark.parametrize("compacted", [False, True])
def test_every_shape_gives_the_same_ledger(compacted, save, cli_json):
    log, _ = session(Messages, compacted)
    log.user("Half an emoji \ud83d, a whole one 😀, and 中文.")
    reports = [cli_json("report", save(log.records, shape), "--history") for shape in SHAPES]
    same = [report | {"path": "", "session_id": ""} for report in reports]
    assert all(report == same[0] for report in same)
    assert same[0]["context_tokens"] > 3000
    assert {item["basis"] for item in same[0]["items"]} == {"estimated"}
    assert same[0]["items"][0]["kind"] == ("summary" if compacted else "user")
    assert same[0]["problems"] == []


def test_model_and_window_apply_where_the_file_names_none(save, cli_json):
    path = save(session(Messages)[0].records)
    old, new = (cli_json("report", path, "--model", model) for model in ("claude-sonnet-4-5", "claude-opus-4-7"))
    assert old["context_tokens"] != new["context_tokens"]
    assert (old["window"], new["window"]) == (200_000, 1_000_000)
    assert cli_json("report", path, "--model", "claude-sonnet-4-6")["window"] == 1_000_000
    assert cli_json("report", path, "--window", 3000)["state"] == "blocking"


def test_a_bodys_system_prompt_and_tools_are_counted_and_written_back(tmp_path, cli, cli_json, open_path):
    tools = [{"name": "read_file", "description": "Reads a file.", "input_schema": {"type": "object"}}]
    system = [{"type": "text", "text": "You fix bugs. 😀", "cache_control": {"type": "ephemeral"}}]
    body = {"model": MODEL, "system": system, "tools": tools, "messages": session(Messages)[0].records}
    (path := tmp_path / "body.json").write_text(json.dumps(body))
    report = cli_json("report", path, "--model", "gpt-5")
    assert (report["model"], list(report["layers"])[:2]) == (MODEL, ["system_prompt", "tool_definitions"])
    opened = open_path(path)
    assert opened.body(opened.snapshot.session.items[0]).text == "You fix bugs. 😀"
    written = load(cli_json("approve", _draft(cli, path))["path"])
    assert written | {"messages": []} == body | {"messages": []}
    assert_valid_for_the_api(written["messages"])


def _draft(cli, path, *options):
    (draft := path.with_suffix(".md")).write_text(cli("draft", path, *options).stdout, encoding="utf-8")
    return draft


@pytest.mark.parametrize("shape", ["lines", "array", "body", "windows body"])
def test_micro_compact_writes_the_same_shape_with_unknown_fields(shape, save, cli_json):
    log, ids = session(Messages)
    log.user("Half an emoji \ud83d.")
    outcome = cli_json("micro", save(log.records, shape), "--approve")
    written = load(outcome["path"])
    assert outcome["path"].endswith(".jsonl" if shape == "lines" else ".json")
    if "body" in shape:
        assert written["extra"] == {"a": [1]}
        written = written["messages"]
    assert_valid_for_the_api(written)
    assert (written[:2], written[-1]) == (log.records[:2], log.records[-1])
    (cleared,) = written[2]["content"]
    assert cleared["content"].startswith("[Old tool result content cleared]")
    assert (cleared["note"], written[2]["trace"]) == ("kept", ids[0])
    assert "thinking" not in json.dumps(written[2:])
    assert written[-3] == log.records[-3]
    reopened = cli_json("report", outcome["path"])["context_tokens"]
    assert reopened == pytest.approx(outcome["after_tokens"], rel=0.02)


@pytest.mark.parametrize("options", [(), ("--keep-rounds", 0), ("--keep-rounds", 3), ("--range", 3, 5)])
@pytest.mark.parametrize("compacted", [False, True])
def test_a_checkpoint_is_valid_wherever_it_is_cut(options, compacted, save, cli, cli_json):
    log, _ = session(Messages, compacted)
    log.user("And now the tax.")
    outcome = cli_json("approve", _draft(cli, save(log.records, "array"), *options))
    written = load(outcome["path"])
    assert_valid_for_the_api(written)
    assert RULE in json.dumps(written)
    assert "And now the tax." in json.dumps(written)
    assert "checkpoint" in [item["label"] for item in cli_json("report", outcome["path"])["items"]]


def test_a_server_compaction_is_a_boundary_unless_it_failed(save, cli_json):
    log, _ = session(Messages, compacted=True)
    log.user("More.")
    log.compact(summary=None)
    path = save(log.records)
    report = cli_json("report", path, "--history")
    assert (report["items"][0]["title"], len(report["history"]["compactions"])) == ("The cart was read.", 1)
    written = load(cli_json("micro", path, "--approve")["path"])
    assert written[:9] == log.records[:9]
    assert_valid_for_the_api(written)


def test_blocks_saved_as_strings_are_read_and_written_as_blocks(save, cli_json):
    messages = [{"role": "user", "content": PROMPT}]
    for id in ("toolu_1", "toolu_2"):
        saved = [
            "TextBlock(citations=None, text=\"It's here.\\n\", type='text')",
            f"ToolUseBlock(id='{id}', caller=DirectCaller(type='direct'), "
            "input={'command': 'ls', 'n': [-1, None]}, name='bash', type='tool_use')",
        ]
        result = {"type": "tool_result", "tool_use_id": id, "content": filler(40)}
        messages += [{"role": "assistant", "content": saved}, {"role": "user", "content": [result]}]
    messages.append({"role": "assistant", "content": ["plain", "TextBlock(text=open('x').read(), type='text')"]})
    outcome = cli_json("micro", save(messages), "--keep", 1, "--approve")
    assert outcome["cleared"] == ["toolu_1"]
    written = load(outcome["path"])
    assert_valid_for_the_api(written)
    text, call = written[1]["content"]
    assert text == {"type": "text", "text": "It's here.\n"}
    assert call["input"] == {"command": "ls", "n": [-1, None]}
    assert [block["text"] for block in written[-1]["content"]] == messages[-1]["content"]


def test_a_call_or_result_that_lost_its_partner_is_written_as_text(save, cli_json):
    log, _ = session(Messages)
    log.records[-3]["content"] = "A call that was saved as prose."
    log.records[-4]["content"] = "A result that was saved as prose."
    written = load(cli_json("micro", save(log.records), "--keep", 1, "--approve")["path"])
    assert_valid_for_the_api(written)
    assert log.records[-2]["content"][0]["content"] in written[-2]["content"][1]["text"]


def test_saved_usage_is_measured_and_not_written_back(save, cli_json):
    log, _ = session(Messages)
    log.records[-1] |= {
        "model": MODEL,
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 9000, "output_tokens": 9},
    }
    report = cli_json("report", path := save(log.records))
    assert (report["context_tokens"], report["context_basis"]) == (9009, "measured")
    assert_valid_for_the_api(load(cli_json("micro", path, "--approve")["path"]))


def test_what_an_agent_loop_inserts_is_not_the_users_words(save, cli, cli_json):
    log = Messages()
    log.records.append({"role": "system", "content": "Never guess.", "sessionId": "mine"})
    log.user("[Conversation compressed. Transcript: a.jsonl]\n\nThe cart was read.")
    log.say("Understood.")
    log.user("<reminder>Always update your todos.</reminder>")
    log.reads(3)
    items = cli_json("report", path := save(log.records))["items"]
    assert [item["kind"] for item in items[:4]] == ["prefix", "summary", "assistant", "reminder"]
    assert load(cli_json("approve", _draft(cli, path))["path"])[0] == log.records[0]


def test_pins_follow_a_list_into_what_is_written_and_no_further(tmp_path, cli, cli_json):
    first, second = (session(Messages)[0].write(tmp_path / name / "messages.jsonl") for name in "ab")
    cli("memory", first, "--pin", "Keep the euro sign.")
    assert "euro" in cli("memory", cli_json("micro", first, "--approve")["path"]).stdout
    assert "euro" not in cli("memory", second).stdout


@pytest.mark.parametrize("shape", ["lines", "body"])
def test_an_approved_checkpoint_is_audited_against_the_list_that_it_replaced(shape, save, cli, cli_json):
    draft = _draft(cli, save(session(Messages)[0].records, shape))
    draft.write_text(draft.read_text(encoding="utf-8").replace(RULE, ""), encoding="utf-8")
    audit = cli("audit", cli_json("approve", draft, "--allow-missing")["path"]).stdout
    assert "not verbatim" in audit
    assert RULE in audit


def test_a_document_that_is_being_rewritten_keeps_its_last_whole_state(save, open_path):
    log, _ = session(Messages)
    opened = open_path(path := save(log.records, "array"))
    before = opened.snapshot
    log.user("One more.")
    path.write_text(json.dumps(log.records)[:-9])
    assert opened.refresh() is before
    assert opened.body(before.session.items[0]).words == PROMPT
    save(log.records, "array")
    assert opened.refresh().session.items[:-1] == before.session.items


def test_a_document_over_the_limit_is_refused(save, cli, monkeypatch):
    monkeypatch.setattr(message_document, "MAX_DOCUMENT", 1000)
    assert "one message a line" in cli("report", save(session(Messages)[0].records, "array"), code=1).stderr


@pytest.mark.parametrize(
    "text", ["<task-description>Never bin plums.</task-description>", "Tool loaded.", "<bash-input>ls</bash-input>"]
)
def test_no_clients_wording_applies_to_a_list(text, save, open_path):
    (item,) = open_path(save([{"role": "user", "content": text}])).snapshot.session.items
    assert item.typed


def test_later_instructions_and_tools_outlast_a_checkpoint(save, cli, cli_json, tmp_path):
    records = session(Messages)[0].records
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "weigh"}}
    records.insert(1, {"role": "system", "content": [{"type": "text", "text": "Answer in French."}, addition]})
    path, draft = save(records), tmp_path / "draft.md"
    draft.write_text(cli("draft", path, "--keep-rounds", 0).stdout)
    written = Path(cli_json("approve", draft)["path"]).read_text()
    assert "Answer in French." in written
    assert "tool_addition" in written


def test_a_pdf_without_usage_is_sized_by_its_pages(save, cli_json):
    packed = zlib.compress(b"<</Type/Page>>" * 7)
    pdf = b"%PDF-1.7 <</Type /Pages>>" + b"<</Type /Page>>" * 3 + b"<</Type/ObjStm>>stream\n" + packed
    source = {"type": "base64", "media_type": "application/pdf", "data": base64.b64encode(pdf).decode()}
    path = save([{"role": "user", "content": [{"type": "document", "source": source}]}])
    assert cli_json("report", path)["context_tokens"] == pytest.approx(23_000, abs=10)
