"""Kept copies: exact, compressed, and kept once."""

import os
import random

import pytest

from ctxvet.errors import CtxvetError
from ctxvet.store import history as module
from ctxvet.store.history import Copy, KeptHistory
from ctxvet.store.removed import RemovedSecrets


@pytest.fixture
def history(tmp_path):
    return KeptHistory(tmp_path / "lineages" / "a")


def noise(seed, lines=2000):
    pick = random.Random(seed)
    return b"".join(b'{"text": "%032x"}\n' % pick.getrandbits(128) for _ in range(lines))


def stored_bytes(history):
    return sum(path.stat().st_size for path in history.folder.glob("*.zst"))


def content(history, event):
    return (history.unpack(history.made_for("s", event)) / "s.jsonl").read_bytes()


def test_a_session_that_grows_costs_only_what_is_new_and_each_version_comes_back(history):
    versions = [noise(1), noise(1) + noise(2, 20), noise(1).replace(b"\n", b"\r\n")]
    sizes = []
    for event, version in enumerate(versions):
        history.keep(Copy("s"), str(event), {"s.jsonl": version})
        sizes.append(stored_bytes(history))
    assert sizes[0] < len(versions[0]) / 2
    assert sizes[1] - sizes[0] < 1000
    assert [content(history, str(event)) for event in range(3)] == [versions[1], *versions[1:]]


def test_a_secret_is_blanked_out_of_what_was_kept_before_and_stays_so(history, tmp_path):
    removed, session = RemovedSecrets(tmp_path), b"one SECRET-1\n"
    history.keep(Copy("s"), "0", {"s.jsonl": session})
    removed.add(["SECRET-1"])
    history.rewrite(removed.blank_bytes)
    history.keep(Copy("s"), "1", {"s.jsonl": session + b"two SECRET-1 SECRET-2\n"})
    assert content(history, "1") == b"one ********\ntwo ******** SECRET-2\n"
    assert b"SECRET" not in removed.path.read_bytes()


def test_each_of_many_folds_reads_and_stores_only_what_is_new(history, tmp_path, monkeypatch):
    session, subagent = tmp_path / "s.jsonl", tmp_path / "a.jsonl"
    subagent.write_bytes(noise(0))
    hashed, sha256 = [], module.hashlib.sha256
    monkeypatch.setattr(module.hashlib, "sha256", lambda content: hashed.append(len(content)) or sha256(content))
    for fold in range(1, 21):
        with session.open("ab") as file:
            file.write(noise(fold))
        history.keep(Copy("s"), str(fold), {"s.jsonl": session, "s/a.jsonl": subagent})
    assert sum(hashed) < 2.1 * session.stat().st_size
    assert len(list(history.folder.glob("*.json"))) == 1
    assert content(history, "1") == content(history, "20") == session.read_bytes()


def test_a_file_that_was_edited_in_place_is_kept_anew(history, tmp_path):
    session, versions = tmp_path / "s.jsonl", [noise(1), noise(2), noise(3, 3000), noise(3, 10)]
    for event, version in enumerate(versions):
        session.write_bytes(version)
        os.utime(session, (event, event))
        history.keep(Copy("s"), str(event), {"s.jsonl": session})
    assert [content(history, str(event)) for event in range(4)] == versions


def test_damage_is_named(history):
    history.keep(Copy("s"), "1", {"s.jsonl": noise(3)})
    (segment,) = history.folder.glob("*.zst")
    segment.write_bytes(segment.read_bytes()[:-50])
    with pytest.raises(CtxvetError, match="damaged"):
        content(history, "1")
