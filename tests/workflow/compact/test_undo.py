"""Undo checks content, refuses rather than guesses, and outlives the client's clean-up."""

import json
import os
import shutil
import time
import uuid
from pathlib import Path

import pytest
from msgspec.structs import replace

from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder
from tests.support.checkpointing import append, approved, context_text, continuing, work_on, working_session
from tests.support.foreign import Messages, session

RULE = "Never touch the vendor folder."


def said(path):
    """The prompts and replies of a file, from its raw records."""
    messages = [
        record["message"] for record in map(json.loads, Path(path).read_bytes().splitlines()) if "message" in record
    ]
    contents = [message["content"] for message in messages]
    return [
        content if isinstance(content, str) else content[0].get("text")
        for content in contents
        if isinstance(content, str) or "text" in content[0]
    ]


def talk(path, number):
    more = continuing(path, number)
    more.user(f"prompt {number}")
    more.reads(2)
    more.reply(f"reply {number}")
    append(path, more)
    return [f"prompt {number}", f"reply {number}"]


def crlf(path):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


def indented(path):
    path.write_text("".join(json.dumps(json.loads(line)) + "\n" for line in path.read_text().splitlines()))


def moved(path):
    (folder := path.parent.with_name("-elsewhere")).mkdir()
    path.rename(folder / path.name)


def fork(path):
    """As the client makes one: the same records under a new id."""
    copy = path.with_stem(str(uuid.uuid4()))
    copy.write_text(path.read_text().replace(f'"sessionId":"{path.stem}"', f'"sessionId":"{copy.stem}"'))
    return copy


@pytest.fixture
def source(projects):
    return working_session(RULE).write(projects)


@pytest.fixture
def micro(cli_json):
    return lambda path: Path(cli_json("micro", path, "--keep", 0, "--approve")["path"])


@pytest.mark.parametrize("changed", ["source", "result"])
@pytest.mark.parametrize("change", [crlf, indented, moved])
def test_a_file_that_was_moved_or_saved_again_loses_and_doubles_nothing(source, micro, cli_json, changed, change):
    result = micro(source)
    wanted = said(source) + talk(result, 1)
    change(source if changed == "source" else result)
    assert said(cli_json("undo")["path"]) == wanted


def test_a_result_that_was_edited_or_deleted_is_refused_until_its_work_is_given_up(source, micro, cli, cli_json):
    result = micro(source)
    talk(result, 1)
    result.write_text(result.read_text().replace("That part is done.", "Edited."))
    assert "no longer starts with what was approved" in cli("undo", code=1).stderr
    result.unlink()
    assert "is gone" in cli("undo", code=1).stderr
    assert cli_json("undo", "--no-work")["path"] == str(source)


@pytest.mark.parametrize("by", ["approval", "client"])
def test_two_forks_of_the_result_are_never_merged(source, micro, cli, cli_json, by):
    result = micro(source)
    event = cli_json("log")[0]["event_id"]
    shared = said(source) + talk(result, 1)
    forks = [micro(result) if by == "approval" else fork(result) for _ in range(2)]
    works = [talk(path, number) for number, path in enumerate(forks, 2)]
    refusal = cli("undo", event, code=1).stderr
    assert all(path.stem in refusal for path in forks)
    assert said(cli_json("undo", event, "--work-from", forks[1].stem[:8])["path"]) == shared + works[1]


def test_work_is_kept_up_to_a_later_result_that_was_deleted(source, micro, cli, cli_json):
    first = micro(source)
    event = cli_json("log")[0]["event_id"]
    wanted = said(source) + talk(first, 1)
    micro(first).unlink()
    assert f"--work-from {first.stem}" in cli("undo", event, code=1).stderr
    assert "no such session" in cli("undo", event, "--work-from", "zz", code=1).stderr
    assert said(cli_json("undo", event, "--work-from", first.stem)["path"]) == wanted


def test_a_message_list_that_its_loop_saved_again(tmp_path, cli_json):
    messages = session(Messages)[0].records
    (source := tmp_path / "messages.json").write_text(json.dumps(messages))
    result = Path(cli_json("micro", source, "--keep", 0, "--approve")["path"])
    work = [{"role": "user", "content": "More."}, {"role": "assistant", "content": "Done."}]
    result.write_text(json.dumps(json.loads(result.read_text()) + work, indent=4))
    source.write_text("[]")
    back = json.loads(Path(cli_json("undo")["path"]).read_text())
    assert [message["content"] for message in back[-2:]] == ["More.", "Done."]
    assert len(back) == len(messages) + 2
    assert back[2] == messages[2]


def test_undoing_twice_follows_the_work_through_the_first_undo(source, micro, cli_json):
    first = micro(source)
    wanted = said(source) + talk(first, 1)
    wanted += talk(micro(first), 2)
    wanted += talk(Path(cli_json("undo")["path"]), 3)
    assert said(cli_json("undo")["path"]) == wanted


def test_undo_after_the_client_has_deleted_every_earlier_session(source, micro, cli_json, open_path):
    wanted, original = said(source), context_text(open_path(source))
    first = micro(source)
    wanted += talk(first, 1)
    wanted += talk(micro(first), 2)
    source.unlink()
    first.unlink()
    outcome = cli_json("undo", cli_json("log")[0]["event_id"])
    back = Path(outcome["path"])
    assert said(back) == wanted
    assert context_text(open_path(back)).startswith(original)
    assert back.parent == source.parent
    assert outcome["resume_command"] == f"claude --resume {outcome['session_id']}"


def test_a_rule_from_before_a_native_compaction_outlives_its_file(projects, micro, cli):
    compacted = working_session(RULE)
    compacted.compact("The cart was read.")
    compacted.user("Go on.")
    compacted.reads(4)
    compacted.reply("Done.")
    source = compacted.write(projects)
    result = micro(source)
    source.unlink()
    assert RULE in cli("draft", result, "--keep-rounds", 0).stdout


def test_memory_changes_with_an_approval_and_back_with_its_undo(source, open_path, cli):
    first = approved(open_path(source))
    work_on(first, 1, "Always round half up.")
    before = first.notes.memory()
    approved(first, edit=lambda text: text.replace(RULE, ""), allow_missing=True)
    assert ("half up" in first.notes.memory(), RULE in first.notes.memory()) == (True, False)
    cli("undo")
    assert first.notes.memory() == before
    cli("undo")
    assert first.notes.memory() == ""


def test_an_approval_that_fails_leaves_memory_alone(source, open_path, cli, tmp_path):
    first = approved(open_path(source))
    work_on(first, 1, "Always round half up.")
    before = first.notes.memory()
    (tmp_path / "file").write_text("")
    draft = cli("draft", first.path).stdout.replace(RULE, "")
    cli("approve", "-", "--allow-missing", "--out", tmp_path / "file" / "below", stdin=draft, code=1)
    assert first.notes.memory() == before


def test_one_unreadable_event_stops_nothing(source, micro, cli, open_path):
    result = micro(source)
    (Workspace.load().events.folder / "broken.json").write_text("{")
    (Workspace.load().events.folder / "folder.json").mkdir()
    assert " clear " in cli("log", code=1).stdout
    assert RULE in cli("draft", result).stdout
    assert "broken.json" in cli("undo").stderr


def test_a_moved_data_folder_still_verifies_and_undoes(tmp_path, home, micro, cli_json, monkeypatch):
    source = working_session(RULE).write(tmp_path / "elsewhere")
    wanted = said(source) + talk(micro(source), 1)
    source.unlink()
    monkeypatch.setenv("CTXVET_HOME", str(shutil.move(home / "data", tmp_path / "moved")))
    assert [(event["verified"], event["status"]) for event in cli_json("log")] == [(True, "delivered")]
    assert said(cli_json("undo")["path"]) == wanted


def test_a_fork_inherits_pins_and_memory_and_then_goes_its_own_way(source, open_path, cli):
    cli("memory", source, "--pin", "PIN-ONE")
    open_path(source).notes.edit_memory("", "Port 7001\n")
    copy = fork(source)
    cli("memory", copy, "--pin", "PIN-TWO")
    assert all(text in context_text(approved(open_path(copy))) for text in ("PIN-ONE", "PIN-TWO", "Port 7001"))
    assert "PIN-TWO" not in cli("memory", source).stdout


@pytest.mark.parametrize("names_folders", [True, False], ids=["today's events", "those of 0.2.0"])
def test_a_bare_undo_keeps_to_this_folder(names_folders, tmp_path, projects, micro, cli, cli_json, monkeypatch):
    sources = {}
    for number, name in enumerate(("a", "b"), 1):
        (tmp_path / name).mkdir()
        work = Builder(cwd=str(tmp_path / name), id=number)
        work.user("Go.")
        work.reads(3)
        micro(sources.setdefault(name, work.write(projects)))
    log = Workspace.load().events
    for event in () if names_folders else log.read()[0]:
        log.record(replace(event, folders=()))
    monkeypatch.chdir(tmp_path / "a")
    assert cli_json("undo")["path"] == str(sources["a"])
    left = next(event["event_id"] for event in cli_json("log") if event["status"] == "written")
    assert f"was in {tmp_path / 'b'}: `ctxvet undo {left}`" in cli("undo", code=1).stderr
    assert cli_json("undo", left)["path"] == str(sources["b"])


def test_the_original_leads_again_after_an_undo(source, micro, cli_json):
    os.utime(source, (0, time.time() - 60))
    result = micro(source)
    assert cli_json("report", "latest")["session_id"] == result.stem
    cli_json("undo")
    assert cli_json("report", "latest")["session_id"] == source.stem
    assert cli_json("list")[0]["id"] == source.stem
