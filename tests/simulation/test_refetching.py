"""What a replay charges for things that a policy took out."""

from datetime import timedelta

import pytest

from ctxvet.simulation.narration import EventKind
from ctxvet.workflow.replay.saving import could_save
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator
from tests.support.builder import Builder, filler

LARGE = ReplayOptions(window=1_000_000)


@pytest.fixture
def simulator(tmp_path, open_path):
    return lambda session: Simulator(open_path(session.write(tmp_path)))


def long_after(text, say="", tokens=250_000):
    """A result with this text, and then enough work for a fold to take it."""
    session = Builder(model="claude-opus-4-7")
    session.user("Find the leak.")
    session.tool("Read", f"{text}\n{filler(100)}", file_path="/home/dev/app/pool.py")
    session.tool("Bash", "ok", say=say, command="true")
    while session.size < tokens:
        session.reads(1, lines=100)
    return session


@pytest.mark.parametrize(
    ("say", "commands", "fetches"),
    [
        ("", ["grep -r drain_pool ."], 1),
        ("", ["grep -r drain_pool .", "grep -r maxIdle ."], 1),  # it is back after the first time
        ("", ["grep -r something ."], 0),  # a plain word
        ("", ["grep -r never_seen ."], 0),
        ("The leak is in drain_pool.", ["grep -r drain_pool ."], 0),  # a fold keeps replies
    ],
)
def test_a_name_that_only_a_folded_result_held_costs_one_more_call(simulator, say, commands, fetches):
    session = long_after("def drain_pool(maxIdle): something", say)
    for command in commands:
        session.tool("Bash", "ok", command=command)
    found = simulator(session)
    run = found.run("ctxvet", LARGE)
    assert len(run.refetch_calls) == fetches
    assert (found.score(run).refetch_usd > 0) == bool(fetches)
    assert found.score(found.run("none", LARGE)).refetch_usd == 0


def test_an_edit_of_a_folded_file_reads_it_again_and_pays_for_the_call_and_its_result(simulator):
    session = long_after("a = 1")
    session.tool("Edit", "ok", file_path="/home/dev/app/pool.py", old_string="a = 1", new_string="a = 2")
    session.reads(1)
    found = simulator(session)
    run = found.run("ctxvet", LARGE)
    (fetch,) = run.refetch_calls
    assert fetch.cache_read == run.calls[-2].input
    assert fetch.cache_write > 1000
    dollars = (fetch.cache_read * 0.5 + fetch.cache_write * 6.25 + fetch.output * 25) / 1e6
    score = found.score(run)
    calls = sum(call.cache_read * 0.5 + call.cache_write * 6.25 + call.output * 25 for call in run.calls) / 1e6
    assert (score.refetch_usd, score.cost_usd) == pytest.approx((dollars, calls + dollars))


def test_after_a_fold_only_the_prefix_is_cached(simulator):
    run = simulator(long_after("")).run("ctxvet", LARGE)
    folds = [event.call for event in run.events if event.kind is EventKind.MICRO]
    assert len(folds) >= 2
    assert {run.calls[call].cache_read for call in folds} == {run.context(0)[0].tokens}


def test_a_pause_brings_the_fold_forward(simulator):
    session = Builder(model="claude-fable-5-2")  # its cache reads are cheap, so a warm context folds late
    session.user("Find the leak.")
    while session.size < 85_000:
        session.reads(1, lines=400)
    assert not simulator(session).score(simulator(session).run("ctxvet", LARGE)).micro_compactions
    session.clock += timedelta(hours=9)
    session.user("Go on.")
    session.reads(1, lines=5)
    assert simulator(session).score(simulator(session).run("ctxvet", LARGE)).micro_compactions == 1


def test_a_compaction_that_the_person_asked_for_stays(simulator):
    session = long_after("", tokens=50_000)
    session.compact("A summary.", trigger="manual")
    session.reads(3)
    found = simulator(session)
    assert found.run("ctxvet", LARGE).calls[-1].input == pytest.approx(found.history.calls[-1].input, rel=0.02)


@pytest.mark.parametrize("tokens", [40_000, 300_000])
def test_what_a_report_promises_is_what_the_replay_saves(simulator, tokens):
    found = simulator(long_after("", tokens=tokens))
    snapshot, options = found.snapshot, ReplayOptions()
    promised = could_save(snapshot.ledger, snapshot.thresholds, found.settings, found.opened.body)
    before, after = (found.score(found.run(name, options)).cost_usd for name in ("none", "ctxvet"))
    assert sum(promised.values()) == pytest.approx(before - after)
    assert (after < 0.7 * before) == (tokens > 200_000)
