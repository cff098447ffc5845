import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from ctxvet.session.items import Kind
from tests.support import rig as mock
from tests.support.foreign import MODEL, PROMPT, Codex, Stream, session


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def test_a_subagent_has_a_context_of_its_own(path, open_path):
    log = Stream()
    log.reply({"type": "tool_use", "id": "toolu_a", "name": "Agent", "input": {"description": "Count"}})
    log.user("Count the files.", parent="toolu_a")
    log.reply({"type": "text", "text": "21 files"}, parent="toolu_a")
    log.user([{"type": "tool_result", "tool_use_id": "toolu_a", "content": "21"}])
    opened = open_path(log.write(path))
    call, result = opened.snapshot.session.items
    assert (result.label, opened.snapshot.ledger.last_request) == ("Agent", log.sent[0])
    inner = opened.subagent(call).snapshot
    assert [item.title for item in inner.session.items] == ["Count the files.", "21 files"]
    assert inner.ledger.last_request == 503


def test_a_result_between_the_blocks_of_a_reply_follows_the_reply(path, open_path):
    log = Stream()
    log.reply(*({"type": "tool_use", "id": id, "name": "Read", "input": {}} for id in "ab"))
    for id in "ab":
        log.user([{"type": "tool_result", "tool_use_id": id, "content": id}])
    log.records[2], log.records[3] = log.records[3], log.records[2]
    found = open_path(log.write(path)).snapshot.session
    assert [item.kind for item in found.items] == [Kind.TOOL_USE] * 2 + [Kind.TOOL_RESULT] * 2
    assert len(found.calls) == 1


def test_the_result_gives_the_last_output_and_the_window_but_its_sums_are_no_call(path, cli_json):
    log, _ = session(Stream)
    assert cli_json("report", log.write(path))["context_basis"] == "estimated"
    last = {"input_tokens": log.sent[-1], "output_tokens": 38, "type": "message"}
    usage = {"input_tokens": sum(log.sent), "output_tokens": 999, "iterations": [last]}
    log.add("result", subtype="success", usage=usage, modelUsage={MODEL: {"contextWindow": 1_000_000}})
    report = cli_json("report", log.write(path))
    assert (report["context_tokens"], report["context_basis"]) == (log.sent[-1] + 38, "measured")
    assert report["window"] == 1_000_000


def test_another_run_in_the_same_log_starts_afresh(path, cli_json):
    second = Stream(id=9)
    second.say("A new run.")
    path.write_text(session(Stream)[0].text() + second.text())
    assert [item["title"] for item in cli_json("report", path)["items"]][1:] == ["A new run."]


def test_approval_is_a_hand_off_to_claude(path, cli):
    log, _ = session(Stream)
    result = cli("micro", log.write(path), "--approve")
    assert shlex.split(result.stdout)[0] == "claude"
    assert "not a resumed" in result.stderr
    assert cli("undo").stdout.split() == ["claude", "--resume", log.id]


def _ctxvet(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "ctxvet", *arguments], capture_output=True, **options)


@pytest.fixture
def spools(tmp_path, monkeypatch):
    (folder := tmp_path / "spools").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_a_report_reads_a_pipe_and_leaves_nothing_behind(spools):
    log, _ = session(Stream)
    done = _ctxvet("report", "-", "--json", input=log.text().encode())
    assert json.loads(done.stdout)["last_request_tokens"] == log.sent[-1]
    refused = _ctxvet("report", "-", input=b"hello\n")
    assert refused.returncode == 1
    assert refused.stderr.startswith(b"ctxvet: standard input: not a transcript")
    assert not list(spools.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("kind", "ending"), [(Stream, "key"), (Codex, "hang-up")])
def test_the_app_follows_a_pipe_and_takes_keys_from_the_terminal(kind, ending, spools):
    import pty
    import select

    terminal, inner = pty.openpty()
    script = """
import os, signal
os.close(os.open(os.ttyname(1), os.O_RDWR))  # the first terminal that a session's leader opens becomes its own
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
from ctxvet.cli import main
main()
"""
    command = [sys.executable, "-c", script, "-"]
    app = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=inner, stderr=inner, start_new_session=True)

    def shown_until(done):
        shown, deadline = b"", time.monotonic() + 60
        while not done(shown):
            assert time.monotonic() < deadline, shown[-2000:]
            shown += os.read(terminal, 2**16) if select.select([terminal], [], [], 0.05)[0] else b""

    try:
        log, sent = kind(), 0
        for words in ("aardvark", "zeppelin"):
            log.user(PROMPT)
            log.say(words)
            sent += app.stdin.write(log.text().encode()[sent:])
            app.stdin.flush()
            shown_until(lambda shown, words=words: words.encode() in shown)
        (spool,) = spools.glob("ctxvet-*/stdin")
        assert (spool.stat().st_mode & 0o77, spool.parent.stat().st_mode & 0o77) == (0, 0)
        os.write(terminal, b"\x11") if ending == "key" else app.send_signal(signal.SIGHUP)
        shown_until(lambda _: app.poll() is not None)
        assert app.returncode == (0 if ending == "key" else -signal.SIGHUP)
        assert not list(spools.iterdir())
    finally:
        app.kill()
        app.communicate()
        os.close(terminal)
        os.close(inner)


@pytest.mark.client
def test_the_real_clients_stream_agrees_with_its_session_file(rig, path, open_path):
    (rig.cwd / "notes.txt").write_text("a note\n" * 50)
    rig.script(
        mock.reply(mock.tool("Read", file_path=str(rig.cwd / "notes.txt")), tokens=21_000, output_tokens=60),
        mock.reply(mock.text("Read it."), tokens=21_400, output_tokens=7),
    )
    streaming = ("-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages")
    path.write_text(rig.run(*streaming, stdin=PROMPT).stdout)
    opened = open_path(path)
    own = open_path(rig.sessions / f"{opened.snapshot.session.id}.jsonl")
    assert opened.snapshot.ledger.total == own.snapshot.ledger.total == 21_407
    assert not opened.snapshot.session.problems

    with path.open("a") as file:
        file.write(rig.run(*streaming, "--resume", own.snapshot.session.id, stdin="/compact").stdout)
    after = opened.refresh().session
    assert after.compaction.trigger == "manual"
    assert "MOCK-SUMMARY" in opened.body(next(item for item in after.items if item.kind is Kind.SUMMARY)).text
    assert not any(item.typed for item in after.items)
    assert not after.problems
