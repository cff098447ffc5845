"""The index may be stale, damaged, unwritable, shared or killed, and the answers stay those of a fresh read."""

import json
import multiprocessing
import os
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from ctxvet.agents.claude_code.transcript import ClaudeCodeTranscript
from ctxvet.store import index
from ctxvet.workflow import lineage
from ctxvet.workflow.index import gather, growth, pool
from tests.support.builder import Builder, filler
from tests.support.opencode_sessions import Script

USAGE = [sys.executable, "-m", "ctxvet", "usage", "--all", "--json"]


def work(number, compactions=0):
    session = Builder(id=number)
    session.user(f"Task {number}: mind the walrus.")
    for _ in range(compactions):
        session.reads(3)
        session.compact("Some files were read.")
    session.reads(3)
    session.reply("Done.")
    return session


@pytest.fixture
def file(home):
    return index.path_of(home / "data")


@pytest.fixture
def fresh(cli_json, monkeypatch, tmp_path_factory):
    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("CTXVET_HOME", str(tmp_path_factory.mktemp("data")))
            patch.setattr(growth, "LONG_BYTES", 2**40)
            return cli_json(*arguments)

    return run


@pytest.fixture
def sessions_read(monkeypatch):
    names, read = [], gather._read
    monkeypatch.setattr(gather, "_read", lambda *given: names.append(given[-1][0].location.stem) or read(*given))
    return names


def test_only_a_session_that_changed_is_read_again(projects, cli_json, sessions_read, fresh, file):
    sessions = [work(number) for number in (1, 2, 3)]
    paths = [session.write(projects) for session in sessions]
    cli_json("usage", "--all")
    assert (stat.S_IMODE(file.stat().st_mode), stat.S_IMODE(file.parent.stat().st_mode)) == (0o600, 0o700)
    sessions_read.clear()
    before = paths[1].stat()
    paths[1].write_text(paths[1].read_text().replace('"input_tokens":3', '"input_tokens":9'))
    os.utime(paths[1], ns=(before.st_atime_ns, before.st_mtime_ns))
    found = cli_json("usage", "--all")
    assert sessions_read == [sessions[1].id]
    assert found == fresh("usage", "--all")


def test_a_subagent_that_works_on_alone_is_noticed(projects, cli_json):
    path = work(1).write(projects)
    costs = [cli_json("usage", "--all")["cost_usd"]]
    subagent, folder = work(2), path.with_suffix("") / "subagents"
    folder.mkdir(parents=True)
    for _ in range(2):
        subagent.reads(1)
        (folder / "agent-a1.jsonl").write_text(subagent.text().replace('"isSidechain":false', '"isSidechain":true'))
        costs.append(cli_json("usage", "--all")["cost_usd"])
    assert costs[0] < costs[1] < costs[2]


def test_the_list_follows_the_settings_and_the_clients_without_reading_again(projects, home, cli_json, sessions_read):
    path = work(1).write(projects)
    assert cli_json("list")[0]["window"] == 200_000
    (home / ".claude" / "settings.json").write_text('{"autoCompactWindow": 120000}')
    assert cli_json("list")[0]["window"] == cli_json("report", path)["window"] == 120_000
    assert len(sessions_read) == 1
    (home / "config.toml").write_text("[window]\nsize = 30000\n")
    listed, report = cli_json("list")[0], cli_json("report", path)
    assert (listed["window"], listed["state"]) == (30_000, report["state"])


def overwritten(file):
    file.write_bytes(b"no database " * 1000)


def cut_short(file):
    file.write_bytes(file.read_bytes()[:5000])


def flipped(file):
    file.write_bytes(file.read_bytes().replace(b"module", b"nodule"))


def of_another_shape(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript("DROP TABLE entries; CREATE TABLE entries (other)")


def blocked(file):
    file.unlink()
    file.parent.rmdir()
    file.parent.touch()


@pytest.mark.parametrize("harm", [overwritten, cut_short, flipped, of_another_shape, blocked])
def test_a_damaged_index_only_costs_time(harm, projects, cli_json, file, sessions_read):
    for number in (1, 2, 3):
        work(number).write(projects)
    commands = [("usage", "--all"), ("list",), ("search", "walrus")]
    expected = [cli_json(*command) for command in commands]
    harm(file)
    assert [cli_json(*command) for command in commands * 2] == expected * 2
    sessions_read.clear()
    cli_json("usage", "--all")
    assert len(sessions_read) == (3 if harm is blocked else 0)


def test_an_index_that_another_process_holds_is_passed_over(projects, cli_json, file, monkeypatch):
    monkeypatch.setattr(index, "_BUSY_SECONDS", 0.01)
    work(1).write(projects)
    expected = cli_json("usage", "--all")
    with closing(sqlite3.connect(file)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert cli_json("usage", "--all") == expected
    assert file.exists()


def test_a_killed_run_and_two_at_once_leave_the_right_answer(projects, fresh, file):
    for number in range(1, 160):  # enough for workers
        work(number).write(projects)
    with subprocess.Popen(USAGE, stdout=subprocess.DEVNULL) as doomed:
        while doomed.poll() is None and not (file.exists() and file.stat().st_size > 2**14):
            time.sleep(0.01)
        doomed.kill()
    rivals = [subprocess.Popen(USAGE, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (json.loads(rival.communicate()[0]) for rival in rivals)
    assert first == second == fresh("usage", "--all")
    assert first["sessions"] == 159


def doubled_here_only(number):
    if number == 2 and multiprocessing.parent_process():
        os._exit(1)
    return 2 * number


def test_the_jobs_of_a_worker_that_died_are_done_here():
    assert list(pool.in_parallel(doubled_here_only, [1, 2, 3, 4])) == [2, 4, 6, 8]


def test_workers_start_under_the_app_ignore_the_projects_modules_and_end_when_nobody_listens(tmp_path, monkeypatch):
    (tmp_path / "selectors.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(fileno=lambda: -1))
    results = pool.in_parallel(time.sleep, [0, 600])
    next(results)
    assert multiprocessing.active_children()
    results.close()
    assert not multiprocessing.active_children()


def test_removing_what_is_stored_reaches_the_index(projects, cli, file):
    path = work(1).write(projects)
    cli("list")
    assert b"walrus" in file.read_bytes()
    cli("stored", path, "--remove")
    assert not file.exists()


@pytest.fixture
def contexts_read(monkeypatch):
    """Every session counts as long."""
    monkeypatch.setattr(growth, "LONG_BYTES", 0)
    ends, read = [], growth._read
    monkeypatch.setattr(growth, "_read", lambda *arguments: ends.append(arguments[-1].compaction) or read(*arguments))
    return ends


@pytest.mark.parametrize("command", [("report", "latest", "--history"), ("usage", "--all"), ("search", "walrus")])
def test_an_ended_context_of_a_long_session_is_read_once(command, projects, cli_json, fresh, contexts_read):
    def read_anew():
        contexts_read.clear()
        found, count = cli_json(*command), len(contexts_read)
        assert found == fresh(*command)
        return count

    session = work(1, compactions=3)
    path = session.write(projects)
    assert (read_anew(), read_anew()) == (3, 0)
    session.tool("Bash", filler(30), command="ls")
    session.write(projects)
    assert read_anew() == 0
    session.compact("And more were read.")
    session.reply("On it goes.")
    session.write(projects)
    assert read_anew() == 1
    path.write_text(path.read_text().replace('"input_tokens":3', '"input_tokens":9', 1))
    assert read_anew() == 4
    path.write_text(work(1, compactions=2).text())
    assert read_anew() == 2


def test_a_session_that_was_rewritten_in_place_and_has_grown_is_read_anew(projects, cli_json, fresh, contexts_read):
    session = work(1, compactions=2)
    path = session.write(projects)
    before = cli_json("report", path, "--history")
    session.reply("On it goes.")
    path.write_text(session.text().replace('"input_tokens":3', '"input_tokens":9'))
    found = cli_json("report", path, "--history")
    assert found == fresh("report", path, "--history") != before


@pytest.mark.parametrize(("command", "option"), [("report", "--history"), ("simulate", "--compare")])
def test_workers_give_the_same_figures_as_one_process(command, option, projects, cli_json, fresh, monkeypatch):
    session = work(1, compactions=6)
    fork = session.leaf
    session.reads(2, lines=300)
    session.leaf = fork  # The compaction then follows a rewind, which only its own record tells.
    session.compact("Nothing more was read.")
    session.reply("On it goes.")
    path = session.write(projects)
    expected = fresh(command, path, option)
    monkeypatch.setattr(growth, "_WORTH_WORKERS_BYTES", 0)
    monkeypatch.setattr(pool, "cores", lambda: 2)
    monkeypatch.setattr(growth, "LONG_BYTES", 0)
    assert cli_json(command, path, option) == expected


def test_a_draft_from_the_index_is_that_of_a_fresh_read(projects, cli_json, fresh, monkeypatch):
    def drafted():
        draft = cli_json("draft", path)["draft"]
        assert draft == fresh("draft", path)["draft"]
        return draft

    def go_on(first, last):
        for number in range(first, last):
            session.user(f"Go on with part {number}. Never touch folder{number}.")
            session.reply("Done.")
            if number % 10 == 9:
                session.compact("Parts were done.")
        session.reads(2)
        return session.write(projects)

    monkeypatch.setattr(growth, "LONG_BYTES", 0)
    monkeypatch.setattr(lineage, "_ITEMS_IN_FULL", 1)
    session = Builder()
    path = go_on(0, 80)
    assert drafted() == drafted()
    go_on(80, 90)
    assert "- Never touch folder89." in drafted()
    path.write_text(path.read_text().replace("folder3.", "cellar3."))
    assert "- Never touch cellar3." in drafted()


def test_show_goes_straight_to_the_context_of_a_hit(projects, cli, cli_json, monkeypatch):
    monkeypatch.setattr(growth, "LONG_BYTES", 0)
    path = work(1, compactions=6).write(projects)
    (hit,) = cli_json("search", "walrus", path)["hits"]
    reads, earlier = [], ClaudeCodeTranscript.earlier
    monkeypatch.setattr(
        ClaudeCodeTranscript, "earlier", lambda *given, **how: reads.append(1) or earlier(*given, **how)
    )
    assert cli("show", hit["ref"]).stdout == "Task 1: mind the walrus."
    assert len(reads) == 1


def test_a_session_in_a_database_is_kept_until_it_changes(home, cli_json, fresh, contexts_read):
    def read_anew():
        contexts_read.clear()
        found, count = cli_json("report", name, "--history"), len(contexts_read)
        assert found == fresh("report", name, "--history")
        return count

    session, other = Script(home), Script(home, number=2)
    for number in range(3):
        session.prompt("Read on.")
        session.read(f"/home/dev/app/{number}.py", filler(30, f"walrus{number}"))
        session.compact("A file was read.")
    session.say("Done.")
    name = session.save()
    assert (read_anew(), read_anew()) == (3, 0)
    other.prompt("Hello.")
    other.save()
    assert read_anew() == 0
    assert len(cli_json("search", "WALRUS1_7", name)["hits"]) == 1
    with session.database() as database:
        database.execute("update session_message set data = replace(data, 'walrus1', 'seal')")
        database.execute("update event_sequence set seq = seq + 1")
    assert read_anew() == 3
    assert not cli_json("search", "walrus1_7", name)["hits"]


def test_a_key_that_is_removed_from_a_draft_leaves_the_index(projects, cli, file, monkeypatch):
    monkeypatch.setattr(growth, "LONG_BYTES", 0)
    monkeypatch.setattr(lineage, "_ITEMS_IN_FULL", 1)
    key = "sk-ant-api03-" + "Zq7x" * 12
    session = Builder()
    session.user(f"Deploy with {key} now.")
    for _ in range(3):
        session.reads(3)
        session.compact("Some files were read.")
    session.reads(3)
    draft = cli("draft", session.write(projects)).stdout
    assert key.encode() in file.read_bytes()
    cli("approve", "-", stdin=draft.replace(key, "KEY"))
    assert not file.exists()
    for command in (("draft", session.id), ("list",), ("usage", "--all"), ("report", session.id, "--history")):
        cli(*command)
    assert key.encode() not in file.read_bytes()
