"""Following a growing file gives what a fresh read gives, at a cost that does not grow."""

import os
import random
import sys

import pytest

from tests.agents.test_bad_input import mutated
from tests.support.builder import Builder, filler
from tests.support.histories import History, append, check_same, check_sums, lines_of

SEEDS = range(int(os.environ.get("CTXVET_TEST_SEEDS", 12)))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_sequence_of_appends_equals_a_fresh_read(seed, tmp_path, open_path):
    rng, path = random.Random(seed), tmp_path / "live.jsonl"
    path.touch()
    opened = open_path(path)
    for line in lines_of(History(seed).records):
        split = rng.choice([0, 0, 0, len(line) - 1, rng.randrange(len(line))])
        for part in filter(None, (line[:split], line[split:])):
            append(path, part)
            if rng.random() < 0.7:
                check_same(opened.refresh(), open_path(path).snapshot)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_partial_read_has_the_right_total_and_completes(seed, tmp_path, open_path):
    path = History(seed, steps=40).write(tmp_path)
    fresh = open_path(path).snapshot
    for budget in (1500, 4000, 9000, 20_000):
        opened = open_path(path)
        partial = opened.refresh(budget)
        if partial.session.calls:
            assert partial.ledger.total == fresh.ledger.total
            assert partial.ledger.last_request == fresh.ledger.last_request
        check_same(opened.refresh(), fresh)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_past_request_sums_to_its_recorded_input(seed, tmp_path, open_path):
    opened = open_path(History(seed).write(tmp_path))
    for number, call in enumerate(opened.history().calls, 1):
        ledger = opened.at(number).ledger
        check_sums(ledger)
        assert ledger.total == ledger.last_request == call.input


@pytest.mark.parametrize("seed", [0, 4, 5, 9, 10, 16, 27, 75, 132, 231, 268, 382])
def test_following_a_damaged_file_equals_a_fresh_read(seed, tmp_path, open_path):
    """Between them: a second root, a cycle, a child before its parent, and a model named only on a damaged line."""
    (path := tmp_path / "live.jsonl").touch()
    opened = open_path(path)
    for line in mutated(seed).splitlines(keepends=True):
        append(path, line)
        check_same(opened.refresh(), open_path(path).snapshot)


def test_a_replaced_or_truncated_file_is_read_again(tmp_path, open_path):
    path = History(1).write(tmp_path)
    opened = open_path(path)
    opened.refresh()
    for text in (History(2, steps=60).text(), History(3, steps=4).text(), ""):
        path.write_text(text)
        check_same(opened.refresh(), open_path(path).snapshot)


def test_a_late_line_of_an_earlier_reply_joins_it(tmp_path, open_path):
    session = Builder()
    session.user("Go.")
    session.reads(4, lines=1)
    opened = open_path(session.write(tmp_path))
    opened.refresh()
    session.reply("Late.")
    session.records[-1]["message"]["id"] = session.records[1]["message"]["id"]
    path = session.write(tmp_path)
    check_same(opened.refresh(), open_path(path).snapshot)


def lines_run(action):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize(("version", "records"), [("2.1.358", 100_000), ("2.1.50", 6000)])
def test_following_does_not_slow_down(version, records, tmp_path, open_path):
    """One context with no compaction, which is the worst case."""
    session, path = Builder(version=version), tmp_path / "live.jsonl"
    session.user("Start.")
    session.records.append({"type": "last-prompt", "leafUuid": session.leaf})
    queued = {"type": "queue-operation", "operation": "enqueue", "content": "And hurry."}
    session.records += [queued, queued | {"operation": "remove"}]

    def grow(rounds):
        for _ in range(rounds):
            session.tool("Bash", filler(1), command="ls")
        append(path, session.text().encode())
        session.records.clear()

    def work():
        return min(grow(1) or lines_run(opened.refresh) for _ in range(4))

    grow(300)
    opened = open_path(path)
    opened.refresh()
    early = work()
    for _ in range(50):
        grow(records // 100)
        opened.refresh()
    assert len(opened.snapshot.entries) > records
    assert work() < early * 1.2
