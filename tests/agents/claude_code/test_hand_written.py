"""Transcripts as a person writes them by hand: few fields, and usage that does not follow from the text."""

import json
import os
from pathlib import Path

import pytest

from tests.agents.test_bad_input import ctxvet
from tests.support.builder import filler
from tests.support.histories import append, lines_of, records_in

RULE = "Never touch db/schema.sql."
USAGES = {
    "round": lambda call: 10_000 * (call + 1),
    "the same each time": lambda call: 170_000,
    "far too small": lambda call: 100,
    "large only at the end": lambda call: 170_000 if call == 9 else 1000 + call,
}


def written(path, usage=USAGES["round"], without=(), **fields):
    messages = [{"role": "user", "content": f"Fix the parser. {RULE}"}]
    for call in range(10):
        use = {"type": "tool_use", "id": f"t{call}", "name": "Read", "input": {"file_path": f"/p/{call}.py"}}
        result = {"type": "tool_result", "tool_use_id": f"t{call}", "content": filler(150)}
        counts = {"input_tokens": usage(call), "output_tokens": 10}
        messages += [{"role": "assistant", "content": [use], "usage": counts}, {"role": "user", "content": [result]}]
    records = [
        {"type": message["role"], "uuid": f"u{at}", "parentUuid": f"u{at - 1}" if at else None, "message": message}
        for at, message in enumerate(messages)
    ]
    records = [{key: value for key, value in record.items() if key not in without} for record in records]
    path.write_bytes(b"".join(lines_of(record | fields for record in records)))
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s1.jsonl"


@pytest.fixture
def checkpoint(cli, cli_json, tmp_path):
    def run(path, late=b""):
        (draft := tmp_path / "draft.md").write_bytes(cli("draft", path).stdout_bytes)
        append(Path(path), late)
        return cli_json("approve", draft)

    return run


@pytest.mark.parametrize("usage", USAGES)
def test_large_results_are_cleared_whatever_the_usage_says(usage, path, cli_json):
    done = cli_json("micro", written(path, USAGES[usage]), "--approve")
    assert done["cleared"] == [f"t{call}" for call in range(5)]
    assert cli_json("report", done["path"])["context_tokens"] == done["after_tokens"] < done["before_tokens"]


@pytest.mark.parametrize("usage", ["round", "the same each time"])
def test_a_checkpoint_frees_what_is_unexplained_even_after_a_micro_compact(usage, path, cli_json, checkpoint):
    direct = checkpoint(written(path, USAGES[usage]))
    second = checkpoint(cli_json("micro", path, "--approve")["path"])
    assert max(direct["after_tokens"], second["after_tokens"]) < direct["before_tokens"] / 3


@pytest.mark.parametrize("without", [("uuid", "parentUuid"), ("parentUuid",)])
def test_messages_without_links_are_read_in_order_and_written_with_them(without, path, cli_json):
    linked = cli_json("report", written(path))
    report = cli_json("report", written(path, without=without))
    assert report["layers"] == linked["layers"]
    assert "read in file order" in json.dumps(report["problems"])
    repaired = cli_json("report", cli_json("micro", path, "--approve")["path"])
    assert sum(item["kind"] == "tool_result" for item in repaired["items"]) == 10
    assert not repaired["problems"]


def test_a_timestamp_in_another_form_costs_no_message(path, cli_json):
    assert cli_json("report", written(path, timestamp=1767225600)) == cli_json("report", written(path))


@pytest.mark.parametrize("links", [{}, {"uuid": "late"}, {"parentUuid": "u20"}])
def test_a_message_appended_by_hand_survives_approval(links, path, checkpoint):
    late = {"type": "user", "message": {"role": "user", "content": "And add a test."}} | links
    *_, before, last = records_in(Path(checkpoint(written(path), lines_of([late])[0])["path"]))
    assert (last["message"], last["parentUuid"]) == (late["message"], before["uuid"])
    assert last["uuid"]


def test_a_name_outside_ascii_works_in_the_c_locale(tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    path, draft = written(tmp_path / "会话.jsonl"), tmp_path / "draft.md"
    draft.write_bytes(ctxvet("draft", path, env=ascii_only, check=True).stdout)
    done = ctxvet("approve", draft, "--out", tmp_path / "新", "--json", env=ascii_only, check=True)
    assert Path(json.loads(done.stdout)["path"]).parent == tmp_path / "新"


@pytest.mark.parametrize("command", ["count", "draft", "report"])
def test_a_name_that_is_not_text_gets_one_line(command, cli):
    assert cli(command, "caf\udce9.jsonl", "--json", code=1).stderr.endswith("this name is not valid UTF-8\n")
