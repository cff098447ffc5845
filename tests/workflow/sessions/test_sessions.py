"""Finding sessions: `list`, `latest` and ids."""

import importlib
import os
import re
from pathlib import Path

import pytest

from ctxvet.store.mailbox import Hold, HoldState, Mailbox, Presence
from ctxvet.store.places import same_path
from ctxvet.workflow.sessions.lookup import discover
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder
from tests.support.checkpointing import working_session
from tests.support.foreign import Codex, Messages, session


@pytest.fixture
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "my_app 中").mkdir()
    monkeypatch.chdir(folder)
    return folder.resolve()


@pytest.fixture
def claude(projects):
    def write(cwd, id, modified, name=None):
        builder = Builder(cwd=str(cwd), id=id)
        builder.id = name or builder.id
        builder.user(f"Task {id}")
        builder.reply("Done.")
        path = builder.write(projects.parent / re.sub(r"[^A-Za-z0-9]", "-", str(cwd)))
        os.utime(path, (modified, modified))
        return builder.id

    return write


@pytest.fixture
def codex(home):
    def write(cwd, id, modified, folder=home / ".codex", **options):
        log = Codex(str(cwd), id, **options)
        log.user(f"Task {id}")
        log.say("Done.")
        path = log.write(folder / "sessions/2026/03/02" / f"rollout-2026-03-02T09-00-00-{log.id}.jsonl")
        os.utime(path, (modified, modified))
        return log.id

    return write


@pytest.fixture
def opens(cli_json):
    return lambda name: cli_json("report", name)["session_id"]


def test_the_list_has_this_project_first_and_then_the_newest(here, claude, codex, cli, cli_json):
    ids = [codex(here, 1, 200), claude(here, 2, 100), claude("/other", 3, 400), codex("/other", 4, 300)]
    listed = cli_json("list")
    assert [found["id"] for found in listed] == ids
    assert [found["this_project"] for found in listed] == [True, True, False, False]
    assert [found["window"] for found in listed] == [258_400, 200_000, 200_000, 258_400]
    assert not any(found["live"] for found in listed)
    assert [found["id"] for found in cli_json("list", "--limit", 3)] == ids[:3]
    assert re.findall(r"Task (\d)", cli("list").stdout) == list("1234")


def test_latest_is_this_projects_or_else_the_newest(here, claude, codex, opens):
    claude("/other", 1, 100)
    elsewhere = [codex("/other", 10 + number, 500 + number) for number in range(25)]
    assert opens("latest") == elsewhere[-1]
    assert claude(here, 2, 200) == opens("latest")
    own = codex(here, 3, 300)
    codex(here, 4, 400, source={"subagent": "review"})
    assert opens("latest") == own


def test_two_directories_that_map_to_one_folder_are_told_apart(here, claude, opens, cli_json, projects):
    mine = claude(here, 1, 100)
    twin = claude(here.with_name("my-app 文"), 2, 200)
    assert len(list(projects.parent.iterdir())) == 1
    assert opens("latest") == mine
    assert [(found["id"], found["this_project"]) for found in cli_json("list")] == [
        (mine, True),
        (twin, False),
    ]
    assert [found["id"] for found in cli_json("list", "--limit", 1)] == [mine]


def test_an_id_or_its_prefix_opens_a_session(here, claude, codex, opens, cli):
    for number, name in enumerate(("abc", "abcd", "abce")):
        claude("/other", number + 1, 100, name)
    rollout = codex("/other", 0x7777, 100)
    assert (opens("abc"), opens("abcd"), opens(rollout), opens(rollout[:8])) == (
        "abc",
        "abcd",
        rollout,
        rollout,
    )
    assert "the start of 3 session ids" in cli("report", "ab", code=1).stderr
    assert "no such file or session id" in cli("report", "ffff", code=1).stderr
    assert "no such file" in cli("report", "gone.jsonl", code=1).stderr


def test_a_written_message_list_opens_by_its_name(here, cli_json):
    written = cli_json("micro", session(Messages)[0].write(here / "log.jsonl"), "--approve")["path"]
    assert cli_json("report", Path(written).name[:8])["path"] == written


def test_codex_home_says_where_rollouts_are(here, codex, tmp_path, monkeypatch, cli_json):
    codex(here, 1, 200)
    moved = codex(here, 2, 100, folder=tmp_path / "codex")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    assert [found["id"] for found in cli_json("list")] == [moved]


def test_files_without_a_conversation_are_passed_over(here, claude, projects, opens, cli_json):
    real = claude("/home/dev/app", 1, 100)
    claude("/home/dev/app", 2, 200, "agent-a1")
    (projects / "empty.jsonl").touch()
    (projects / "binary.jsonl").write_bytes(bytes(range(256)))
    (projects / "folder.jsonl").mkdir()
    assert [found["id"] for found in cli_json("list")] == [real] == [opens("latest")]


def test_with_no_sessions_both_folders_are_named(here, cli, cli_json):
    assert cli_json("list") == []
    for message in (cli("list").stderr, cli("report", "latest", code=1).stderr):
        assert all(word in message for word in (".claude", ".codex", "ctxvet demo"))


def test_a_title_is_found_behind_the_part_that_a_listing_reads(projects, cli_json):
    session = Builder()
    session.user("Go.")
    session.reads(3)
    session.records.append({"type": "ai-title", "aiTitle": "Fix the cart"})
    session.reads(30)
    session.write(projects)
    assert [found["title"] for found in cli_json("list")] == ["Fix the cart"]


def test_the_list_shows_enough_of_each_id_to_open_it(here, claude, cli, opens):
    names = ["01a2d6a8-77aa", "01a2d6a8-77bb", "01a2d6a8-9", "ffffffff-0"]
    for number, name in enumerate(names, 1):
        claude("/other", number, 1000 - number, name)
    shown = [line.split()[0] for line in cli("list").stdout.splitlines()]
    assert shown == ["01a2d6a8-77a", "01a2d6a8-77b", "01a2d6a8-9", "ffffffff"]
    assert list(map(opens, shown)) == names


def hold(session_id):
    """A client that waits for the person."""
    workspace = Workspace.load()
    ref = next(found.ref for found in discover(workspace) if found.id == session_id)
    mailbox = Mailbox(workspace.data, ref)
    mailbox.put_presence(Presence(str(ref)))
    mailbox.put_hold(Hold("auto", "", HoldState.ASKING, session_id))


def test_latest_is_the_session_that_waits(here, claude, opens, cli):
    elsewhere, _ = claude("/other", 1, 100), claude("/third", 2, 200)
    hold(elsewhere)
    assert opens("latest") == elsewhere
    waiting, newer = claude(here, 3, 300), claude(here, 4, 400)
    assert opens("latest") == newer
    assert f"waits for you: ctxvet {elsewhere}" in cli("report", "latest").stderr
    hold(waiting)
    assert opens("latest") == waiting


def test_another_projects_session_is_named_as_that_and_never_changed_on_a_guess(here, claude, cli, home):
    claude("/other", 1, 100)
    newest = claude("/third", 2, 200)
    assert "`latest` is that of /third" in cli("report", "latest").stderr
    for command in (
        ("micro", "latest", "--approve"),
        ("memory", "latest", "--pin", "x"),
        ("stored", "latest", "--remove"),
    ):
        assert newest in cli(*command, code=1).stderr
    assert not list(home.glob("data/lineages/*"))


def test_latest_in_a_subfolder_is_the_repositorys(here, claude, opens, monkeypatch):
    for name in (".git", "src"):
        (here / name).mkdir()
    own, _ = claude(here, 1, 100), claude("/other", 2, 200)
    monkeypatch.chdir(here / "src")
    assert opens("latest") == own


@pytest.mark.parametrize("agent", ["claude_code", "codex", "pi", "opencode"])
def test_a_folder_that_the_disk_names_in_nfd_is_this_project(agent, tmp_path, home, claude, monkeypatch, cli_json):
    (folder := tmp_path / "cafe\u0301").mkdir()
    monkeypatch.chdir(folder)
    script = importlib.import_module(f"tests.support.{agent}_sessions").Script(home, str(tmp_path / "caf\u00e9"))
    script.prompt("Hello.")
    script.say("Done.")
    script.save()
    claude("/other", 9, 2**33)
    assert cli_json("report", "latest")["session_id"] == script.id
    assert [found["this_project"] for found in cli_json("list")] == [True, False]


def test_case_counts_as_it_does_on_the_disk(tmp_path):
    (tmp_path / "App").mkdir()
    ignores_case = (tmp_path / "app").exists()
    if not ignores_case:
        (tmp_path / "app").mkdir()
        (tmp_path / "APP").symlink_to("App")
    assert same_path(tmp_path / "App", tmp_path / "APP")
    assert same_path(tmp_path / "App", tmp_path / "app") == ignores_case


def test_after_an_undo_latest_is_the_way_back(projects, cli_json, opens):
    source = working_session().write(projects)
    approved = cli_json("micro", source, "--approve")
    assert opens("latest") == approved["session_id"]
    cli_json("undo", approved["event_id"])
    assert opens("latest") == source.stem
