"""Kept copies: exact, compressed, and kept once."""

import random

import pytest

from ctxvet.errors import CtxvetError
from ctxvet.store.history import History


def noise(seed, lines=2000):
    pick = random.Random(seed)
    return b"".join(b'{"text": "%032x"}\n' % pick.getrandbits(128) for _ in range(lines))


def stored_bytes(history):
    return sum(path.stat().st_size for path in history.folder.glob("*.zst"))


def content(history, event):
    return (history.unpack(history.made_for("s", event)) / "s.jsonl").read_bytes()


def test_a_session_that_grows_costs_only_what_is_new_and_each_version_comes_back(tmp_path):
    history = History(tmp_path, "a")
    versions = [noise(1), noise(1) + noise(2, 20), noise(1).replace(b"\n", b"\r\n")]
    sizes = []
    for event, version in enumerate(versions):
        history.keep("s", str(event), {"s.jsonl": version})
        sizes.append(stored_bytes(history))
    assert sizes[0] < len(versions[0]) / 2
    assert sizes[1] - sizes[0] < 1000
    assert [content(history, str(event)) for event in range(3)] == versions


def test_a_secret_is_blanked_out_of_what_was_kept_before_and_stays_so(tmp_path):
    history, session = History(tmp_path, "a"), b"one SECRET-1\ntwo SECRET-2\n"
    for event, secrets in enumerate([(), ["SECRET-1"], ["SECRET-2"], ()]):
        history.keep("s", str(event), {"s.jsonl": session}, secrets)
    assert content(history, "0") == content(history, "3") == b"one ********\ntwo ********\n"


def test_damage_is_named(tmp_path):
    history = History(tmp_path, "a")
    history.keep("s", "1", {"s.jsonl": noise(3)})
    (segment,) = history.folder.glob("*.zst")
    segment.write_bytes(segment.read_bytes()[:-50])
    with pytest.raises(CtxvetError, match="damaged"):
        content(history, "1")
