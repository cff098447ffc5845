"""What approval stores, what it must not, and `ctxvet stored`."""

import json
import re
from pathlib import Path

import pytest
import zstandard

from tests.support.checkpointing import buried, work_on, working_session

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
    assert len(cli_json("stored")) == 2
    listed = cli_json("stored", sources[0])
    assert {file["kind"] for file in listed["files"]} == {"event", "archive", "history", "notes"}
    assert listed["bytes"] == sum(Path(file["path"]).stat().st_size for file in listed["files"])
    assert "another session shares" in cli("stored", sources[0]).stdout

    sources[0].unlink()
    cli("stored", sources[0].stem, "--remove")
    assert not holding("PRIVATE-1", written(home / "data"))
    assert [event["verified"] for event in cli_json("log")] == [True]
    cli("stored", sources[1], "--remove")
    assert {path.name for path in written(home / "data")} <= {"key", ".lock"}


def test_a_written_session_is_removed_only_if_it_can_be_made_again(tmp_path, cli, cli_json, open_path):
    source = working_session().write(tmp_path)
    unused, used = (Path(cli_json("micro", source, "--approve")["path"]) for _ in range(2))
    work_on(open_path(used), 1)
    cli("stored", source, "--remove")
    assert (source.exists(), unused.exists(), used.exists()) == (True, False, True)
    assert "needs a session" in cli("stored", "--remove", code=2).stderr
