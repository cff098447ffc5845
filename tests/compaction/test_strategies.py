"""What holds for every strategy, and for a fold that is made again and again in memory, as in a replay."""

import pytest
from msgspec.structs import replace

from ctxvet.compaction.apply import apply
from ctxvet.compaction.plan import Plan
from ctxvet.compaction.strategies import api_editing, clear, registry
from ctxvet.compaction.strategies.fold import WORKING_SET
from ctxvet.compaction.strategies.strategy import Context, Selector
from ctxvet.session.context import Provider
from ctxvet.session.items import Kind, Topic
from ctxvet.settings import EditingSettings, Settings
from tests.support.builder import Builder
from tests.support.histories import History


@pytest.fixture
def context_of(tmp_path, open_path):
    def make(session, **fields):
        snapshot = open_path(session.write(tmp_path)).snapshot
        return replace(Context(snapshot.entries, Settings(), snapshot.family), **fields)

    return make


def started():
    session = Builder()
    session.user("Go.")
    return session


@pytest.mark.parametrize("strategy", registry.OFFERED, ids=lambda strategy: strategy.key)
def test_an_estimate_is_what_the_plan_leaves_and_never_more_than_there_is(strategy, context_of):
    session = started()
    session.reads(1, lines=1)
    short = context_of(session)
    assert strategy.estimate(short) == short.tokens
    session.reads(30, lines=200)
    context = context_of(session)
    left = apply(context.entries, strategy.propose(context).plan, context.family).after
    assert strategy.estimate(context) == left < context.tokens * 0.5
    assert strategy.estimate(replace(context, entries=())) == 0


def test_a_number_moves_by_its_rules_step_and_stops_at_its_least():
    assert Selector(clear.BUDGET, 40_000).adjusted(-1).number == 35_000
    assert Selector(clear.LAST, 0).adjusted(-1).number == 0
    assert Selector(api_editing.THINKING, 1).adjusted(-1).number == 1


def test_the_api_clears_a_calls_input_only_when_asked(context_of):
    session = started()
    for _ in range(2):
        session.tool("Write", "Created. " * 60, file_path="/a", content="word " * 200)

    def kinds(**editing):
        context = context_of(session, settings=Settings(editing=EditingSettings(trigger=1, keep=1, **editing)))
        fates = registry.API_EDITING.propose(context).plan.fates
        return [entry.item.kind for entry in context.entries if entry.item.id in fates]

    assert kinds() == [Kind.TOOL_RESULT]
    assert kinds(clear_tool_inputs=True) == [Kind.TOOL_USE, Kind.TOOL_RESULT]


@pytest.mark.parametrize("provider", [Provider(), Provider(binds_thinking=False, alternates=True)])
@pytest.mark.parametrize("seed", range(10))
def test_folding_as_a_session_grows_gives_each_call_one_line_and_keeps_earlier_notes(seed, provider, context_of):
    whole = context_of(History(seed, steps=60), base=Plan(provider=provider))
    entries, notes, lines = (), {}, []
    for last in range(whole.entries[-1].round + 1):
        entries += tuple(entry for entry in whole.entries if entry.round == last)
        plan = registry.FOLD.propose(replace(whole, entries=entries), Selector(WORKING_SET, 400)).plan
        result = apply(entries, plan, whole.family)
        assert notes.keys().isdisjoint(result.texts)
        entries = result.entries
        held = [entry.item.id for entry in entries if entry.item.topic is Topic.FOLD]
        notes |= {id: text for id, text in result.texts.items() if id in held}
        lines += result.lines
        assert sorted(held) == sorted(notes)

    def results(among):
        return [entry.item.id for entry in among if entry.item.kind is Kind.TOOL_RESULT and not entry.item.cleared]

    assert sorted([*lines, *results(entries)]) == sorted(results(whole.entries))
