"""Waking up on a change."""

import sqlite3
import threading
from contextlib import closing

import pytest

from ctxvet.store import watch


@pytest.fixture
def stop():
    """Set by itself only where a test would hang."""
    event = threading.Event()
    timer = threading.Timer(60, event.set)
    timer.start()
    yield event
    timer.cancel()
    event.set()


def wakes_while(change, wakes, count):
    """Whether `count` wake-ups come while `change` is made again and again."""
    done = threading.Event()

    def repeat():
        while not done.wait(0.05):
            change()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        return len(list(zip(range(count), wakes, strict=False))) == count
    finally:
        done.set()
        thread.join()
        wakes.close()


def test_the_recheck_fires_although_a_neighbour_is_busy(tmp_path, stop):
    (session := tmp_path / "session.jsonl").write_text("{}\n")
    assert wakes_while(lambda: (tmp_path / "other.jsonl").write_text("x"), watch.changes(session, stop), 3)


def test_a_commit_that_only_reaches_the_write_ahead_log_wakes(tmp_path, stop, monkeypatch):
    monkeypatch.setattr(watch, "_RECHECK_SECONDS", 3600)
    path = tmp_path / "sessions.db"
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as database:
        database.executescript("PRAGMA journal_mode=WAL; PRAGMA wal_autocheckpoint=0; CREATE TABLE message (text)")
        before = path.read_bytes()
        assert wakes_while(lambda: database.execute("INSERT INTO message VALUES ('x')"), watch.changes(path, stop), 3)
        assert path.read_bytes() == before


def test_a_change_in_the_other_folder_wakes(tmp_path, stop, monkeypatch):
    monkeypatch.setattr(watch, "_RECHECK_SECONDS", 3600)
    (holds := tmp_path / "holds").mkdir()
    assert wakes_while(lambda: (holds / "hold").write_text("x"), watch.changes(tmp_path / "session", stop, holds), 3)
