"""What holds for every format that is not a Claude Code session."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from ctxvet.agents.agent import Destination
from ctxvet.agents.registry import agent, decided, open_transcript
from ctxvet.compaction.strategies import clear
from ctxvet.compaction.strategies.strategy import Selector
from ctxvet.errors import CtxvetError
from ctxvet.ledger.attribution import account
from ctxvet.session.context import Origin
from ctxvet.transcripts.lines import LineFile
from ctxvet.transcripts.transcript import Part, Rewrite
from ctxvet.workflow.compact.approve import approve_plan
from ctxvet.workflow.compact.propose import preview
from tests.support.builder import Builder
from tests.support.foreign import PROMPT, RULE, Codex, Messages, Stream, as_lines, session

every_format = pytest.mark.parametrize("kind", [Codex, Stream, Messages])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.mark.parametrize("kind", [Codex, Stream])
def test_each_call_has_its_recorded_total(kind, path, cli_json):
    log, _ = session(kind, compacted=True)
    report = cli_json("report", log.write(path), "--history")
    assert [call["input_tokens"] for call in report["history"]["calls"]] == log.sent
    assert [found["call"] for found in report["history"]["compactions"]] == [3]
    assert (report["last_request_tokens"], report["session_id"]) == (log.sent[-1], log.id)
    for number, sent in enumerate(log.sent, 1):
        assert cli_json("report", path, "--at", number)["context_tokens"] == sent


@every_format
def test_micro_draft_approve_audit_and_undo(kind, path, tmp_path, cli, cli_json):
    log, ids = session(kind, compacted=True)
    micro = cli_json("micro", log.write(path), "--approve")
    assert micro["cleared"] == ids[:3]
    assert micro["after_tokens"] < micro["before_tokens"]

    audit = cli("audit", path).stdout
    assert "not verbatim" in audit
    assert RULE in audit

    draft = tmp_path / "draft.md"
    draft.write_text(cli("draft", path).stdout)
    log.user("This came after the draft.")
    source = log.write(path).read_bytes()
    written = Path(cli_json("approve", draft)["path"]).read_text(encoding="utf-8")
    assert RULE in written
    assert "This came after the draft." in written
    assert cli_json("undo")["path"] == str(path)
    assert cli_json("simulate", path, "--policy", "minimal")["events"]
    assert path.read_bytes() == source


@every_format
def test_following_a_file_equals_opening_it(kind, path):
    log, _ = session(kind, compacted=True)
    data, chance = log.text().encode(), random.Random(1)
    path.touch()
    followed, ids, written = open_transcript(path), [], 0
    while written < len(data):
        written += chance.randrange(1, 1500)
        with path.open("ab") as file:
            file.write(data[file.tell() : written])
        followed = decided(followed)
        now, fresh = followed.read(), open_transcript(path)
        assert now == fresh.read()
        assert followed.history() == fresh.history()
        assert followed.read() is now
        earlier, ids = ids, [item.id for item in now.items]
        assert len(set(ids)) == len(ids)
        assert now.compaction or ids[: len(earlier)] == earlier
    assert now.compaction
    assert not now.problems


@every_format
def test_a_budget_reads_the_end_and_an_append_reads_itself(kind, path, monkeypatch):
    log = kind()
    log.user(PROMPT)
    log.reads(700)
    size, forward, lines = log.write(path).stat().st_size, LineFile.forward, []

    def watched(file, start, end):
        return (lines.append(len(found[1])) or found for found in forward(file, start, end))

    monkeypatch.setattr(LineFile, "forward", watched)
    transcript = open_transcript(path)
    glance = transcript.read(2**14)
    assert glance.partial
    assert sum(lines) < size / 4
    whole = transcript.read()
    assert not whole.partial
    assert (glance.title, glance.model, glance.items[-1].id) == (whole.title, whole.model, whole.items[-1].id)
    assert glance.last_call == whole.last_call

    lines.clear()
    log.say("Done.")
    appended = log.write(path).stat().st_size - size
    assert transcript.read().items[-1].title == "Done."
    assert sum(lines) == appended


@every_format
def test_a_replaced_file_is_read_again(kind, path):
    transcript = open_transcript(session(kind)[0].write(path))
    old = transcript.read().items[-2]
    transcript.history()
    other = kind()
    other.user("Something else.")
    path.write_text(other.text())
    assert transcript.read().items[-1].title == "Something else."
    assert transcript.history().calls == ()
    with pytest.raises(CtxvetError, match="rewritten"):
        transcript.body(old)


@every_format
def test_bom_crlf_and_blank_lines_change_nothing(kind, path, cli_json):
    log, _ = session(kind, compacted=True)
    clean = cli_json("report", log.write(path), "--history")
    path.write_bytes(b"\xef\xbb\xbf" + log.text().replace("\n", "\r\n\r\n").encode())
    assert cli_json("report", path, "--history") == clean


@every_format
def test_damage_is_reported_by_line_and_the_rest_is_read(kind, path, cli_json):
    log, _ = session(kind)
    clean = cli_json("report", log.write(path))
    lines = log.text().splitlines(keepends=True)
    deep = '{"type":"x","role":"user","payload":' + "[" * 100_000 + "]" * 100_000 + "}\n"
    path.write_text("".join(["starting up\n", *lines[:3], deep, "7\n", *lines[3:]]))
    report = cli_json("report", path)
    assert [problem.partition(":")[0] for problem in report["problems"]] == ["line 1", "line 5", "line 6"]
    assert report["items"] == clean["items"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"name": "app", "version": "1.0"}\n', "Supported"),
        (b'{\n  "name": "app"\n}\n', "Supported"),
        (b'{"messages": ["a commit message"]}', "Supported"),
        (b'[{"id": 1}, {"id": 2}]', "Supported"),
        (b'{"level": "info"}\n{"level": "warn"}\n', "Supported"),
        (b"[1, 2]", "Supported"),
        (b"# Notes\n", "Supported"),
        (random.Random(1).randbytes(9000), "Supported"),
        (session(Messages)[0].text().encode("utf-16"), "UTF-16"),
        (b'[{"role": "user", "content": "hi"},\n{"role": "assi', "truncated"),
        (b'{\n"messages": [\n{"role": "user", "content": "hi"}\n,]}', "trailing comma"),
        (b'[{"role": "user", "content": ' + b"[" * 100_000 + b"]" * 100_000 + b"}]", "nested too deeply"),
        (b'[{"role": "user", "content": "hi"}, {"role": "tool", "content": "4"}]', "OpenAI"),
        (session(Codex)[0].text().replace("\n", "\r").encode(), "carriage return"),
        (None, "a directory"),
    ],
    ids=range(15),
)
def test_what_is_no_transcript_gets_one_line(content, cause, path, cli):
    path.write_bytes(content) if content else path.mkdir()
    message = cli("report", path, code=1).stderr
    assert message.count("\n") == 1
    assert cause in message
    if cause == "Supported":
        assert all(name in message for name in ("Claude Code", "Codex", "stream-json", "Anthropic"))


@pytest.mark.parametrize("content", ["", "\ufeff\n\n", "[]", '{"messages": []}', '{"timestamp":"2026-'])
def test_an_empty_file_is_no_tokens(content, path, cli_json):
    path.write_text(content, encoding="utf-8")
    assert cli_json("report", path)["context_tokens"] == 0


def test_nesting_around_the_limit_is_read_or_reported(path, tmp_path, cli, cli_json):
    log = Codex()
    for depth in (*range(190, 205), 600):
        deep = [{"deep": json.loads("[" * depth + "]" * depth)}]
        log.tool("look", {"at": deep}, deep)
        log.tool("look", {}, json.dumps({"output": deep, "metadata": {"exit_code": 0}}))
    report = cli_json("report", log.write(path))
    assert report["last_request_tokens"] == log.sent[-1]
    assert 0 < len(report["problems"]) < 16
    (body := tmp_path / "body.json").write_text(json.dumps({"system": deep, "messages": []}))
    assert "nested deeper" in cli("report", body, code=1).stderr


def test_a_file_that_was_empty_can_be_approved(path, open_path):
    path.touch()
    opened = open_path(path)
    assert opened.snapshot.ledger.total == 0
    session(Codex)[0].write(path)
    outcome = approve_plan(opened, preview(opened, opened.refresh(), Selector(clear.LAST, 1)).plan)
    assert PROMPT in outcome.path.read_text()


def test_a_claude_code_session_imports_no_other_agent(tmp_path):
    builder = Builder()
    builder.user("hello")
    script = (
        "import sys, pathlib; from ctxvet.agents.registry import open_transcript;"
        "open_transcript(pathlib.Path(sys.argv[1])).read(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, builder.write(tmp_path)], text=True).split()
    assert "ctxvet.agents.claude_code.transcript" in loaded
    assert "ctxvet.agents.codex" not in loaded


_ODD = [
    None,
    "",
    "x",
    "\ud83d",
    -1,
    10**30,
    1.5,
    True,
    [],
    [None],
    ["x"],
    [[]],
    {},
    {"type": []},
    [{"type": {}}],
]


def _mutate(value, chance):
    """Swap one value, at any depth, for one of another shape."""
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if value[key] and isinstance(value[key], dict | list) and chance.random() < 0.8:
        _mutate(value[key], chance)
    else:
        value[key] = json.loads(json.dumps(chance.choice(_ODD)))


@every_format
def test_fuzzed_records_give_a_ledger_or_one_line(kind, path, seeds=range(120)):
    log = kind()
    log.user(PROMPT)
    log.reads(1, lines=2)
    log.compact()
    log.reads(2, lines=2)
    opened = 0
    for seed in seeds:
        chance, records = random.Random(seed), json.loads(json.dumps(log.records))
        for _ in range(6):
            _mutate(chance.choice(records), chance)
        text = json.dumps({"messages": records}) if kind is Messages and seed % 2 else as_lines(records)
        data = bytearray(text.encode())
        data[chance.randrange(len(data))] = chance.randrange(256) if seed % 3 == 0 else 32
        path.write_bytes(data)
        try:
            transcript = open_transcript(path)
            found = transcript.read()
        except CtxvetError:
            continue
        ledger = account(found)
        assert ledger.total == sum(entry.tokens for entry in ledger.entries)
        assert all(transcript.body(item).words for item in found.items if item.typed)
        transcript.history(), transcript.earlier(found), open_transcript(path).read(300)
        parts = [Part(entry.item, entry.tokens) for entry in ledger.entries]
        rewrite = Rewrite("new", "", Origin(), 0, [(transcript, parts)])
        agent(transcript.agent).write(transcript, rewrite, Destination(path.parent, path.parent))
        opened += 1
    assert opened > len(seeds) / 2
