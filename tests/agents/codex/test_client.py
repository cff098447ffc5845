"""What ctxvet reads and writes, against the requests of the real Codex."""

import csv
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.agent_rig import SUMMARY, Terminal, reply, shell, text, thinking
from tests.support.codex_rig import javascript, sent_texts

pytestmark = pytest.mark.agents

RULE = "Never touch the tests."
FULL = 250_000
JUST_DUE = 245_000  # what the mock adds to the last round stays with it, so any saving must get below the trigger
KINDS = pytest.mark.parametrize("kind", ["micro", "deep", "checkpoint"])
SETUPS = pytest.mark.parametrize(
    "setup", [{}, {"built_in": True}, {"settings": 'model = "gpt-5.5"'}], ids=["code-mode", "built-in", "gpt-5.5"]
)


def work(rig, session=None, last_total=None, name="ROW"):
    """One turn of eight commands."""
    rounds = [reply(thinking(f"Step {n}."), shell(f"seq -f {name}-{n}-%g 400")) for n in range(7)]
    rig.script(*rounds, reply(shell("echo broken; exit 3")), reply(text("Counted."), tokens=last_total))
    rig.ask(f"Count the rows of {name}. {RULE}", session)
    return rig.latest()


def assert_same(ours, sent):
    """For gpt-5.5, Codex drops the lines of its stored system prompt that speak of a tool which is off."""
    assert ours[1:] == sent[1:]
    assert set(sent[0].split("\n")) <= set(ours[0].split("\n"))
    assert len(sent[0]) > 0.99 * len(ours[0])


def assert_reads_what_was_sent(rig, texts):
    """The context is the last request and its reply."""
    assert_same(texts[:-1], sent_texts(rig.last()["body"]))


def assert_sends(rig, session, approved):
    requests = rig.ask("PROBE", session)
    assert [request["kind"] for request in requests] == ["main"]
    assert_same([*approved, "PROBE"], sent_texts(requests[0]["body"]))


@SETUPS
def test_our_items_are_what_it_sends_through_a_compaction_and_a_fork(setup, start_codex, texts_of, open_path, cli_json):
    rig = start_codex(**setup)
    session = work(rig, last_total=FULL)
    assert_reads_what_was_sent(rig, texts_of(rig.newest()))
    failed = [item for item in open_path(rig.newest()).snapshot.session.items if item.failed]
    assert [(item.title, item.tool.exit_code) for item in failed] == [("echo broken; exit 3", 3)]

    work(rig, session, name="MORE")
    assert rig.kinds().count("summary") == 1
    assert_reads_what_was_sent(rig, texts_of(rig.newest()))

    assert rig.run("exec", "--skip-git-repo-check", "fork", session, "Another way.").returncode == 0
    assert rig.latest() != session
    assert_reads_what_was_sent(rig, texts_of(rig.newest()))
    report = cli_json("report", rig.latest(), "--history")
    sent = [request["tokens"] for request in rig.requests if request["kind"] == "main"]
    assert [call["input_tokens"] for call in report["history"]["calls"] if call["input_tokens"] in sent] == sent
    assert report["last_request_tokens"] == sent[-1]


def test_an_output_counts_as_it_is_cut_on_sending(start_codex, texts_of):
    rig = start_codex()
    unlimited = '// @exec: {"max_output_tokens": 100000}\n'
    one = javascript(unlimited + 'text("x12345678\\n".repeat(27000))')
    many = javascript(unlimited + 'text("a".repeat(30001)); text("é".repeat(30000)); text("c"); text("d")')
    rig.script(reply(one), reply(many))
    rig.ask("Print a lot.")
    assert rig.newest().stat().st_size > 350_000
    assert_reads_what_was_sent(rig, texts_of(rig.newest()))


def test_after_a_revert_the_id_and_an_open_session_lead_to_the_live_file(start_codex, texts_of, open_path, cli_json):
    rig = start_codex()
    session = work(rig)
    rig.ask("A wrong turn.", session)
    abandoned = rig.newest()
    followed = open_path(abandoned)
    followed.refresh()
    with rig.app_server() as call:
        turns = call("thread/resume", threadId=session)["thread"]["turns"]
        call("thread/revert", threadId=session, beforeTurnId=turns[-1]["id"])
    rig.ask("The right turn.", session)
    (listed,) = cli_json("list")
    assert listed["path"] == str(rig.newest()) != str(abandoned)
    assert_reads_what_was_sent(rig, texts_of(listed["path"]))
    assert followed.refresh().entries == open_path(listed["path"]).snapshot.entries


@pytest.mark.parametrize(
    ("settings", "trigger"),
    [("", 244_800), ("model_auto_compact_token_limit = 90000", 90_000), ("model_context_window = 123457", 111_111)],
)
def test_it_compacts_at_our_line(settings, trigger, start_codex, cli_json):
    rig = start_codex(settings)
    rig.script(reply(text("Just below."), tokens=trigger - 11), reply(text("At it."), tokens=trigger - 10))
    rig.ask("One.")
    session = rig.latest()
    assert cli_json("report", session)["thresholds"]["auto_compact"] == trigger
    rig.ask("Two.", session)
    assert cli_json("report", session)["context_tokens"] == trigger
    rig.ask("Three.", session)
    assert rig.kinds() == ["main", "main", "summary", "main"]


@KINDS
@SETUPS
def test_it_sends_exactly_the_approved_context(kind, setup, start_codex, approve, texts_of):
    """The source is a fork of a thread that Codex has compacted once, and is due again."""
    rig = start_codex(**setup)
    first = work(rig, last_total=FULL)
    work(rig, first, name="MORE")
    rig.script(reply(text("Forked."), tokens=JUST_DUE))
    rig.run("exec", "--skip-git-repo-check", "fork", first, "Go on.")
    originals = {path: path.read_bytes() for path in rig.store.glob("sessions/**/*.jsonl")}
    outcome = approve(kind, rig.latest())
    assert shlex.split(outcome["resume_command"]) == ["codex", "resume", outcome["session_id"]]
    approved = texts_of(outcome["path"])
    whole = "\n".join(approved)
    assert "MORE-0-200" not in whole
    assert RULE in whole
    assert whole.count("Use tabs.") == 1
    assert_sends(rig, outcome["session_id"], approved)
    assert (SUMMARY in json.dumps(rig.last()["body"])) or kind == "checkpoint"
    assert all(path.read_bytes() == content for path, content in originals.items())


def test_the_agent_recalls_what_was_folded_from_inside_its_sandbox(start_codex, approve, texts_of, home):
    rig = start_codex()
    work(rig)
    outcome = approve("deep", "latest")
    search = re.search(r"`([^`]* search )WORDS([^`]*)`", "\n".join(texts_of(outcome["path"])))
    rig.env["CTXVET_HOME"] = str(home / "data")
    rig.script(reply(shell(f"{search[1]}ROW-1-200{search[2]}")))
    rig.ask("What was in row 200?", outcome["session_id"], "--sandbox", "read-only")
    assert "ROW-1-200" in sent_texts(rig.last()["body"])[-1]


def test_undo_sends_the_original_and_the_work_since(start_codex, approve, texts_of, cli_json):
    rig = start_codex()
    work(rig)
    original = texts_of(rig.newest())
    outcome = approve("checkpoint", "latest")
    kept = len(texts_of(outcome["path"]))
    work(rig, outcome["session_id"], name="LATER")
    since = [words for words in texts_of(outcome["path"])[kept:] if not words.startswith("Step")]
    back = cli_json("undo")
    assert_sends(rig, back["session_id"], original + since)


def test_undo_finds_the_work_in_a_thread_that_was_written_elsewhere(start_codex, approve, texts_of, cli_json, tmp_path):
    rig = start_codex()
    outcome = approve("deep", work(rig), "--out", tmp_path / "out")
    move_it = shlex.split(outcome["resume_command"])[2].rpartition("; ")[0]
    subprocess.run(["/bin/sh", "-c", move_it], env=rig.env, check=True)
    rig.ask("Asked after the move.", outcome["session_id"])
    assert "Asked after the move." in texts_of(cli_json("undo")["path"])


def test_instructions_that_changed_in_the_part_cut_away_still_hold(start_codex, approve):
    rig = start_codex()
    session = work(rig)
    (rig.cwd / "AGENTS.md").write_text("Use spaces.\n")
    work(rig, session, name="MORE")
    rig.ask("PROBE", approve("checkpoint", session)["session_id"])
    notes = [words for words in sent_texts(rig.last()["body"]) if words.startswith("# AGENTS.md")]
    assert ["Use spaces." in words for words in notes] == [False, True]


def test_the_app_resumes_it_in_its_mode_and_lists_it_by_title(start_codex, approve, texts_of):
    rig = start_codex()
    rig.script(reply(text("Planned.")))
    with Terminal(rig) as terminal:
        terminal.say("/plan")
        terminal.wait_for("Plan mode")
        terminal.say("Make a plan.")
        terminal.wait_for("Planned.")
        rig.script(*(reply(shell(f"seq -f ROW-{n}-%g 400")) for n in range(6)), reply(text("Counted.")))
        terminal.say(f"Count the rows. {RULE}")
        terminal.wait_for("Counted.")
    outcome = approve("checkpoint", "latest")
    approved = texts_of(outcome["path"])
    rig.script(reply(text("Resumed.")))
    with Terminal(rig, "resume", outcome["session_id"], ready="Counted.") as terminal:
        terminal.wait_for("Plan mode")
        terminal.say("PROBE")
        terminal.wait_for("Resumed.")
    assert sent_texts(rig.last()["body"]) == [*approved, "PROBE"]
    with rig.app_server() as call:
        previews = {thread["id"]: thread["preview"] for thread in call("thread/list")["data"]}
    assert "ctxvet checkpoint" in previews[outcome["session_id"]]


@pytest.mark.corpus
@KINDS
def test_older_rollouts_from_elsewhere_resume_by_the_printed_command(kind, start_codex, corpus, approve, texts_of):
    rig = start_codex(built_in=True)
    with (corpus / "manifest.tsv").open(encoding="utf-8") as file:
        paths = [
            corpus / row["path"] for row in csv.DictReader(file, delimiter="\t") if row["path"].startswith("codex/")
        ]
    for path in [path for path in paths if path.stat().st_size > 400_000]:
        outcome = approve(kind, path)
        approved = texts_of(outcome["path"])
        move_it = shlex.split(outcome["resume_command"])[2].rpartition("; ")[0]
        model = json.loads(Path(outcome["path"]).read_bytes().rpartition(b'"model":')[2].partition(b",")[0])
        subprocess.run(["/bin/sh", "-c", move_it], env=rig.env, check=True)
        requests = rig.ask("PROBE", outcome["session_id"], "--model", model)
        assert [request["kind"] for request in requests] == ["main"]
        # For a model that it no longer knows, Codex takes the middle out of an output of over 12,000 bytes.
        sent = (words[:5000] for words in sent_texts(requests[0]["body"]))
        assert all(words[:5000] in sent for words in approved[1:] if not words.startswith("{")), path


def test_fast_calls_cost_more(start_codex, cli_json):
    costs = []
    for tier in ("", 'service_tier = "fast"'):
        rig = start_codex(f'model = "gpt-5.5"\n{tier}', built_in=True)
        rig.script(reply(text("Done."), tokens=100_000, output=1000))
        rig.ask("Go.")
        costs.append(sum(one["cost_usd"] for one in cli_json("report", rig.newest(), "--history")["sources"]))
    assert costs == pytest.approx([0.53, 0.53 * 2.5], abs=0.001)
