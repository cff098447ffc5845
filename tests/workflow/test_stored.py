"""What approval stores, what it must not, and `ctxvet stored`."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import zstandard

from ctxvet.compaction.plan import Fate, Plan
from ctxvet.store.scratch import scratch_folder
from ctxvet.workflow.compact.approve import approve_plan
from ctxvet.workflow.recall.answer import answer_call
from ctxvet.workflow.sessions.kept import keep_history
from tests.support.builder import filler
from tests.support.checkpointing import buried, context_text, work_on, working_session

KEY = "sk-ant-api03-" + "Zq7x" * 12


def written(home, *besides):
    """Every file under the scratch home, unpacked."""
    files = [path for path in home.rglob("*") if path.is_file() and path not in besides]
    return {
        path: zstandard.decompress(path.read_bytes()) if path.suffix == ".zst" else path.read_bytes() for path in files
    }


def holding(text, files):
    return [path for path, content in files.items() if text.encode() in content]


def test_a_draft_alone_stores_nothing(projects, home, cli):
    source = working_session(buried("Never guess.")).write(projects)
    cli("draft", source)
    assert not written(home, source)


@pytest.mark.parametrize("rounds", [0, 2])
def test_a_key_removed_from_the_draft_is_in_nothing_that_approval_writes(projects, home, cli, cli_json, rounds):
    session = working_session(f"Deploy with {KEY} and never print {KEY} again.")
    session.user(f"Once more, the key is {KEY}")
    session.reply("Noted.")
    source = session.write(projects)
    (subagents := source.with_suffix("") / "subagents").mkdir(parents=True)
    (subagents / "agent-a.jsonl").write_text(json.dumps({"prompt": KEY}))
    draft = cli("draft", source, "--keep-rounds", rounds).stdout
    assert KEY in draft
    cli("approve", "-", "--allow-missing", stdin=draft.replace(KEY, "the key"))
    assert not holding(KEY[:20], written(home, source, subagents / "agent-a.jsonl"))
    assert KEY not in json.dumps(cli_json("log"))


def test_a_removed_key_of_no_known_shape_is_in_nothing_that_approval_writes(projects, home, cli):
    key = "orch_live_4f9Kd82mQzX1pLw7"
    source = working_session(f"Log in with {key} and count.").write(projects)
    cli("approve", "-", stdin=cli("draft", source).stdout.replace(key, "my login"))
    assert not holding(key, written(home, source))


def test_the_agents_search_command_does_not_hand_a_key_back(projects, cli, cli_json):
    source = working_session(f"Deploy to staging with {KEY} today.").write(projects)
    draft = cli("draft", source, "--keep-rounds", 0).stdout.replace(KEY, "the key")
    result = json.loads(cli("approve", "-", "--json", stdin=draft).stdout)["path"]
    lineage = re.search(r"--lineage (\w+)", Path(result).read_text())[1]
    (hit, *_) = cli_json("search", "staging with", "--lineage", lineage)["hits"]
    assert hit["text"] == "Deploy to staging with " + "*" * len(KEY) + " today."
    assert not cli_json("search", KEY[:20], "--lineage", lineage)["hits"]


def test_a_removed_key_is_not_in_the_archived_paste_that_the_draft_still_points_at(projects, home, cli, cli_json):
    source = working_session(f"The key is {KEY}\n{buried('Never guess.')}").write(projects)
    draft = cli("draft", source, "--keep-rounds", 0).stdout
    result = json.loads(cli("approve", "-", "--json", stdin=draft.replace(KEY, "gone")).stdout)["path"]
    assert not holding(KEY, written(home, source))
    (paste,) = [artifact for artifact in cli_json("log")[0]["archived_artifacts"] if artifact["type"] == "excerpted"]
    assert paste["path"] in Path(result).read_text()
    assert "What went wrong?" in cli("show", paste["path"]).stdout


def test_a_key_that_was_typed_after_drafting_was_not_removed(projects, cli):
    session = working_session()
    draft = cli("draft", session.write(projects)).stdout
    session.user(f"Use {KEY} from now on.")
    session.reply("I will.")
    session.write(projects)
    assert KEY in Path(json.loads(cli("approve", "-", "--json", stdin=draft).stdout)["path"]).read_text()


def test_removed_words_are_only_in_the_kept_copy_and_the_log_still_names_the_override(projects, home, cli, cli_json):
    rule = "Never mention Zebrafish to the client."
    source = working_session(f"Fix the cart. {rule}").write(projects)
    draft = cli("draft", source, "--keep-rounds", 0).stdout
    cli("approve", "-", "--allow-missing", stdin=draft.replace(rule, ""))
    assert {path.suffix for path in holding("Zebrafish", written(home, source))} == {".zst"}
    source.unlink()
    (event,) = cli_json("log")
    assert event["overridden"] == [rule]
    assert event["title"].startswith("Fix the cart")


def test_removal_takes_all_of_one_lineage_and_spares_what_another_shares(projects, home, cli, cli_json):
    sources = []
    for number in (1, 2):
        session = working_session(f"Task {number}.", id=number)
        session.tool("Bash", "SHARED " * 300, command="make")
        session.tool("Bash", f"PRIVATE-{number} " * 300, command="make more")
        session.reply("Done.")
        sources.append(session.write(projects))
        cli("micro", sources[-1], "--keep", 0, "--approve")
        cli("memory", sources[-1], "--pin", f"PRIVATE-{number}")
    assert sorted(stored["lineage"] for stored in cli_json("stored")) == [sources[0].stem, sources[1].stem, "shared"]
    listed = cli_json("stored", sources[0])
    assert {file["kind"] for file in listed["files"]} == {"event", "archive", "history", "notes", "session"}
    assert listed["bytes"] == sum(Path(file["path"]).stat().st_size for file in listed["files"])
    assert "another session shares" in cli("stored", sources[0]).stdout

    sources[0].unlink()
    cli("stored", sources[0].stem, "--remove")
    assert not holding("PRIVATE-1", written(home / "data"))
    assert [event["verified"] for event in cli_json("log")] == [True]
    cli("stored", sources[1], "--remove")
    assert {path.name for path in written(home / "data")} <= {"key", ".lock", "prices.json"}


def test_a_written_session_is_removed_only_if_it_can_be_made_again(tmp_path, cli, cli_json, open_path):
    source = working_session().write(tmp_path)
    unused, used = (Path(cli_json("micro", source, "--approve")["path"]) for _ in range(2))
    work_on(open_path(used), 1)
    cli("stored", source, "--remove")
    assert (source.exists(), unused.exists(), used.exists()) == (True, False, True)
    assert "needs a session" in cli("stored", "--remove", code=2).stderr


def room_taken(home):
    statuses = (path.stat() for path in home.rglob("*") if path.is_file())
    return sum({status.st_ino: status.st_size for status in statuses}.values())


def with_subagent(projects, number=1):
    source = working_session(id=number).write(projects)
    (folder := source.with_suffix("") / "subagents").mkdir(parents=True)
    (folder / "agent-a.jsonl").write_text(json.dumps({"text": os.urandom(300_000).hex()}) + "\n")
    return source


def test_many_approvals_take_the_room_of_a_subagent_once(projects, home, cli_json, open_path):
    source = with_subagent(projects)
    before, path = room_taken(projects), source
    for number in range(5):
        path = Path(cli_json("micro", path, "--deep", "--approve")["path"])
        work_on(open_path(path), number)
    assert 600_000 < room_taken(projects) - before < 2 * 600_000  # one copy, which keeps the original as it is
    for earlier in set(projects.glob("*.jsonl")) - {path}:
        earlier.unlink()
    before = room_taken(scratch_folder())
    assert cli_json("search", "rounding in the cart", path)["hits"]
    assert 600_000 < room_taken(scratch_folder()) - before < 2 * 600_000


def test_every_byte_is_listed_under_a_name_that_removes_it(projects, home, cli, cli_json, open_path):
    sources = [with_subagent(projects, number) for number in (1, 2, 3)]
    theirs = set(written(home))
    cli("gate", "install")
    cli("micro", sources[0], "--approve")
    cli("search", "cart")
    keep_history(open_path(sources[1]))  # as `gate allow` does
    cli("memory", sources[2], "--pin", "A pin.")
    (home / "data" / "gate" / "of-no-session.draft").write_text("A draft.")
    for source in sources[1:]:
        source.unlink()

    listed = {Path(file["path"]) for stored in cli_json("stored") for file in stored["files"]}
    ours = {path for path in set(written(home)) - theirs if path.name not in (".lock", "settings.json")}
    assert listed == ours
    for row in cli("stored").stdout.splitlines():
        cli("stored", row.split()[0], "--remove")
    cli("gate", "uninstall")
    assert {path.name for path in set(written(home)) - theirs} <= {"key", ".lock"}
    assert {path.name for path in projects.iterdir()} == {sources[0].name, *(source.stem for source in sources)}


def test_removal_by_age_and_of_all_spares_work_and_what_is_not_ctxvets(projects, home, cli, cli_json, open_path):
    old = working_session(id=1).write(projects)
    worked_in = Path(cli_json("micro", old, "--approve")["path"])
    work_on(open_path(worked_in), 1)
    for path in written(home):
        os.utime(path, (1000, 1000))
    new = working_session(id=2).write(projects)
    cli("micro", new, "--approve")
    (mine := home / "data" / "my notes.txt").write_text("Mine.")

    assert [stored["lineage"] for stored in cli_json("stored", "--older-than", 30)] == [old.stem]
    cli("stored", "--remove", "--older-than", 30)
    assert [(event["lineage"], event["verified"]) for event in cli_json("log")] == [(new.stem, True)]
    cli("micro", old, "--approve")  # the two now share what they archived
    cli("stored", "--remove", "--all")
    assert {path for path in written(home) if path.name not in ("key", ".lock")} == {old, new, worked_in, mine}


def test_an_item_that_was_dropped_without_a_copy_is_nowhere(projects, home, cli, cli_json, open_path):
    session = working_session()
    output = 'the "walrus" is late\n\tand sleeps in Tromsø\nparentUuid\n' + filler(30, "walrus")
    dropped = session.tool("Bash", output, command="cat diary")
    session.records[-1]["toolUseResult"] = {"stdout": output}
    session.reads(3)
    opened = open_path(source := session.write(projects))
    (ref,) = {hit["ref"] for hit in cli_json("search", "walrus")["hits"]}
    item = [item for item in opened.snapshot.session.items if item.tool_use_id == dropped][-1]
    result = approve_plan(opened, Plan({item.id: Fate.DROP})).path
    assert "No hits" in answer_call(open_path(result), {"query": "walrus"})
    assert "no ref" in answer_call(open_path(result), {"ref": ref})

    source.unlink()
    assert not cli_json("search", "walrus")["hits"]
    assert not holding("walrus", written(home)) + holding("Troms", written(home))
    assert "compute(" in context_text(open_path(cli_json("undo", cli_json("log")[0]["event_id"])["path"]))


@pytest.mark.skipif(os.name != "posix", reason="these signals are POSIX's")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM", "SIGKILL"])
def test_an_unpacked_copy_does_not_outlast_its_process(name, projects, tmp_path, cli_json):
    session = working_session()
    session.tool("Bash", filler(20_000, "walrus"), command="dump")
    session.reads(6)
    source = session.write(projects)
    result = cli_json("micro", source, "--approve")["path"]
    source.unlink()
    ref = cli_json("search", "walrus_7", result)["hits"][0]["ref"]
    ctxvet, env = [sys.executable, "-m", "ctxvet"], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([*ctxvet, "show", ref], stdout=subprocess.PIPE, env=env) as reader:
        reader.stdout.read(1)  # it now waits for the rest to be read
        assert holding("walrus", written(tmp_path))
        reader.send_signal(getattr(signal, name))
        assert reader.wait() == -getattr(signal, name)
    if name == "SIGKILL":
        subprocess.run([*ctxvet, "stored"], env=env, check=True, capture_output=True)
    assert not list(tmp_path.iterdir())
