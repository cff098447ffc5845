"""Approval under a kill, a full disk and a second copy: nothing is left half done."""

import errno
import os
import signal
import stat
import subprocess
import sys
from itertools import count

import pytest

from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")

# Approves again and again, each time in a child that is killed one file operation later.
KILLER = """
import itertools, os, signal, sys
from pathlib import Path
from ctxvet.cli import commands
import ctxvet.cli.micro, ctxvet.workflow.compact.approve

source, root = sys.argv[1:]
for step in itertools.count():
    if not os.fork():
        os.environ["CTXVET_HOME"], left = f"{root}/{step}", itertools.count(step, -1)

        def watch(frame, event, function):
            writes = ("writelines", "replace", "unlink")
            if event == "c_call" and function.__name__ in writes:
                is_file_operation = function.__module__ == "posix" or function.__name__ == "writelines"
                if is_file_operation and next(left) == 0:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.setprofile(watch)
        commands(["micro", source, "--keep", "0", "--approve"], standalone_mode=False)
        os._exit(0)
    if (code := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(code)
"""


@pytest.fixture
def source(tmp_path):
    session = Builder()
    session.user("Read both.")
    session.reads(2)
    session.reads(1, lines=1)
    session.reply("Done. " * 3000)
    return session.write(tmp_path / "source")


@pytest.fixture
def check_store(source, open_path):
    """Checks a data folder, and returns how many sessions and events it holds."""
    original = source.read_bytes()

    def check():
        workspace = Workspace.load()
        assert source.read_bytes() == original
        sessions = list((workspace.data / "sessions").glob("*.jsonl"))
        for path in sessions:
            opened = open_path(path)
            items = opened.snapshot.session.items
            assert len(items) == 8
            assert not opened.snapshot.session.problems
            archived = [opened.body(item).text.rpartition(" ")[2] for item in items if item.cleared]
            assert len([workspace.archive.find(reference) for reference in archived]) == 2
        events, problems = workspace.events.read()
        assert not problems
        assert not any(workspace.events.faults(event) for event in events)
        assert {event.target for event in events} <= set(map(str, sessions))
        return len(sessions), len(events)

    return check


def approval(source):
    return [sys.executable, "-m", "ctxvet", "micro", str(source), "--keep", "0", "--approve"]


@posix_only
def test_killed_at_any_step(source, tmp_path, check_store, monkeypatch, cli):
    subprocess.run([sys.executable, "-c", KILLER, source, tmp_path / "runs"], check=True, capture_output=True)
    outcomes = set()
    for folder in (tmp_path / "runs").iterdir():
        monkeypatch.setenv("CTXVET_HOME", str(folder))
        outcomes.add(left := check_store())
        cli("log")
        assert check_store() == (left[0], left[0])
        assert not [path for name in ("sessions", "events") for path in (folder / name).glob("*.tmp")]
        if left == (1, 0):
            cli("undo")
    assert outcomes == {(0, 0), (1, 0), (1, 1)}


def test_a_disk_that_fills_at_any_write(source, home, check_store, monkeypatch, cli):
    for step in range(8):  # two results, the copy and its list, the pending event, the session, the key and the event
        left = count(step, -1)

        def fsync(descriptor, left=left):
            if next(left) <= 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setenv("CTXVET_HOME", str(data := home / str(step)))
        monkeypatch.setattr(os, "fsync", fsync)
        message = cli("micro", source, "--keep", 0, "--approve", code=1).stderr
        assert message.startswith(f"ctxvet: {data}")
        assert message.endswith(": No space left on device\n")
        assert check_store() == (0, 0)
        assert not list(data.rglob("*.tmp"))


@posix_only
def test_a_write_that_the_system_cuts_short(source, check_store):
    import resource

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    unchanged_caches = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(approval(source), preexec_fn=limit, capture_output=True, env=unchanged_caches)
    assert done.returncode == 1
    assert done.stderr.endswith(b".jsonl: File too large\n")
    assert check_store() == (0, 0)


def test_copies_approving_at_once(source, check_store):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    copies = [subprocess.Popen(approval(source), **quiet) for _ in range(4)]
    assert [copy.wait() for copy in copies] == [0] * 4
    assert check_store() == (4, 4)


def test_a_file_system_without_hard_links(source, check_store, monkeypatch, cli):
    monkeypatch.delattr(os, "link")
    cli("micro", source, "--keep", 0, "--approve")
    assert check_store() == (1, 1)


def test_a_file_in_place_of_the_folder_is_an_error(source, home, cli):
    (home / "data").write_text("")
    assert "data" in cli("micro", source, "--keep", 0, "--approve", code=1).stderr


@posix_only
def test_only_the_owner_can_read_what_is_written(source, home, cli):
    cli("micro", source, "--keep", 0, "--approve")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (home / "data").rglob("*")} == {0o600, 0o700}
