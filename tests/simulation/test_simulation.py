"""The recording, the policies and their scores."""

from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxvet.checkpoint.checks import Kept
from ctxvet.compaction.apply import apply
from ctxvet.compaction.plan import Fate, Plan
from ctxvet.compaction.strategies import clear
from ctxvet.compaction.strategies.registry import propose
from ctxvet.compaction.strategies.strategy import Context, Selector
from ctxvet.ledger.estimator import Family
from ctxvet.sample_sessions import FOLDER, NAMES
from ctxvet.session.items import Kind
from ctxvet.settings import PolicySettings, Settings
from ctxvet.simulation import clearing, epoch, folding, summarising
from ctxvet.simulation.narration import EventKind
from ctxvet.simulation.policies import Policy
from ctxvet.simulation.reliance import Reliance
from ctxvet.simulation.scores import RulesKept
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator
from scripts.experiment import first_compactions, long_session, simulator_of, simulators_in
from tests.support.builder import Builder, filler

RULE = "Never touch the vendor folder."
PLAIN = ReplayOptions()


@pytest.fixture
def simulator(tmp_path, open_path):
    return lambda session: Simulator(open_path(session.write(tmp_path)))


def started(**options):
    session = Builder(**options)
    session.user(f"Tidy the modules. {RULE}")
    return session


def grown(session, tokens):
    while session.size < tokens:
        session.reads(1, lines=400)
    return session


def compacted(summary="The modules are being tidied.", line=167_000, **options):
    session = grown(started(**options), line)
    session.compact(summary)
    session.reads(5)
    return session


def events(run, kind):
    return [event for event in run.events if event.kind is kind]


def sizes(calls):
    return [call.input for call in calls]


def test_doing_nothing_gives_the_recorded_sizes_and_cost(simulator):
    session = started()
    session.reads(12, thinking=200)
    found = simulator(session)
    run = found.run("none", PLAIN)
    assert sizes(run.calls) == sizes(found.history.calls)
    assert found.score(run).cost_usd == pytest.approx(found.recorded_score().cost_usd, rel=0.002)
    assert not run.events


def test_thinking_that_the_client_dropped_is_there_until_it_left(simulator):
    session = started(model="claude-sonnet-4-5")
    for _ in range(3):
        session.reads(4, thinking=2000)
        session.reply("Done.")
        session.size -= 8000
        session.user("Go on.")
    session.reads(2)
    found = simulator(session)
    assert sizes(found.run("none", PLAIN).calls) == sizes(found.history.calls)


def test_what_each_recorded_context_loaded_again_does_not_pile_up(simulator):
    session = started()
    for number in range(12):
        session.reads(1)
        load = session.call("ToolSearch", query="select:Deploy")
        session.reply(load)
        loaded = {"type": "tool_result", "tool_use_id": load["id"], "content": [{"type": "tool_reference"}]}
        session.add("user", message={"role": "user", "content": [loaded]})
        session.size += 15_000
        grown(session, 100_000).compact(f"Summary {number}.", trigger="manual")
    run = simulator(session).run("free-summary", ReplayOptions(window=200_000))
    assert 5 <= len(run.summary_calls) <= 12
    assert max(event.after_tokens for event in events(run, EventKind.AUTO)) < 70_000


def test_a_recorded_compaction_is_undone_and_a_prompt_after_it_is_kept(simulator):
    session = grown(started(), 167_000)
    session.compact("A summary.")
    session.user("Now the tests.")
    session.reads(5)
    found = simulator(session)
    run = found.run("none", PLAIN)
    assert len(run.calls) == len(found.history.calls)
    assert sizes(run.calls) == sorted(sizes(run.calls))
    final = [entry.item for entry in run.context(len(run.frames) - 1)]
    assert [item.kind for item in final].count(Kind.PREFIX) == 1
    assert not [item for item in final if item.kind is Kind.SUMMARY]
    assert [item.title for item in final if item.typed][1:] == ["Now the tests."]


@pytest.mark.parametrize(("version", "line"), [("2.1.5", 155_000), ("2.1.358", 167_000)])
def test_the_client_compacts_where_that_version_did(simulator, version, line):
    found = simulator(compacted(line=line, version=version))
    real, simulated = first_compactions(found)
    assert simulated == real
    run = found.run("claude-code", PLAIN)
    assert events(run, EventKind.AUTO)[0].summary_basis == "recorded"
    assert run.calls[-1].input == pytest.approx(found.history.calls[-1].input, rel=0.01)


def test_a_file_that_starts_mid_conversation_starts_at_its_size(simulator):
    session = compacted()
    del session.records[:41]
    found = simulator(session)
    assert found.run("none", PLAIN).calls[0].input == found.history.calls[0].input > 100_000
    real, simulated = first_compactions(found)
    assert simulated == real
    assert "mid-conversation" in found.caveats()[0]


def test_a_comparison_says_what_the_session_cost_with_its_summaries(simulator):
    comparison = simulator(compacted()).compare(PLAIN)
    costs = {score.policy: score.cost_usd for score in comparison.scores}
    whole = float(comparison.caveats[0].partition("~$")[2].rstrip("."))
    assert costs["recorded"] < whole == pytest.approx(costs["claude-code"], rel=0.05)


def test_rewound_calls_are_counted_but_not_replayed(simulator):
    session = started()
    session.reads(2)
    leaf, size = session.leaf, session.size
    session.reads(3)
    session.leaf, session.size = leaf, size
    grown(session, 167_000).compact("A summary.")
    session.reads(1)
    found = simulator(session)
    assert found.recording.calls == len(found.history.calls) - 3
    assert len(set(first_compactions(found))) == 1
    assert "3 calls" in found.caveats()[0]


def test_a_summary_that_nobody_wrote_is_marked_as_assumed(simulator):
    found = simulator(grown(started(), 150_000))
    run = found.run("free-summary", PLAIN)
    (event,) = events(run, EventKind.AUTO)
    assert (event.summary_basis, event.summary_tokens) == ("assumed", 3300)
    assert "assumed" in event.text and "140,000" in event.text and f"{event.before_tokens:,}" in event.text
    assert found.score(run).rules == RulesKept(not_measured=1)


@pytest.mark.parametrize(
    ("summary", "expected"),
    [("Modules were read.", RulesKept(lost=1, by_summary=1)), (RULE, RulesKept(verbatim=1, by_summary=1))],
)
def test_a_recorded_summary_decides_what_a_free_one_keeps(simulator, summary, expected):
    found = simulator(compacted(summary))
    assert found.score(found.run("free-summary", PLAIN)).rules == expected
    assert found.recorded_score().rules == expected


@pytest.mark.parametrize("policy", ["controlled", "three-layer"])
def test_code_carries_rules_through_many_summaries(simulator, policy):
    found = simulator(compacted())
    run = found.run(policy, ReplayOptions(threshold=45_000))
    assert len(run.summary_calls) > 2
    assert RULE in run.carried_rules
    assert found.score(run).rules == RulesKept(verbatim=1)


def test_a_rule_said_again_after_a_summary_lost_it_is_kept(simulator):
    session = compacted("Modules were read.")
    session.user(RULE)
    session.reads(1)
    found = simulator(session)
    assert found.recorded_score().rules == found.score(found.run("claude-code", PLAIN)).rules == RulesKept(1)


def test_a_lost_rule_stays_lost_and_a_kept_one_is_not_vouched_for_twice(simulator):
    session = Builder()
    session.user("Never touch the vendor folder. Always sign commits with gpg.")
    session.reads(1)
    session.compact("Never touch the vendor folder.")
    session.reads(1)
    one = simulator(session)
    assert [one.verdicts.after(rule, 1) for rule in one.rules] == [Kept.VERBATIM, Kept.ABSENT]
    assert [one.verdicts.after(rule, 2) for rule in one.rules] == [None, Kept.ABSENT]


def test_files_are_restored_within_their_budgets(simulator):
    run = simulator(grown(started(version="2.1.50"), 170_000)).run("claude-code", PLAIN)
    (event,) = events(run, EventKind.RESTORE)
    assert "5 recent files" in event.text
    assert 10_000 < event.after_tokens - event.before_tokens <= 5 * 5010


@pytest.mark.parametrize(("failures", "opens"), [(2, False), (3, True), (9, True)])
def test_the_breaker_opens_after_three_failures_in_a_row(simulator, failures, opens):
    run = simulator(grown(started(), 190_000)).run("claude-code", ReplayOptions(failures=failures))
    failed = events(run, EventKind.FAILED)
    assert len(failed) == min(failures, 3)
    assert all(event.before_tokens == event.after_tokens for event in failed)
    assert bool(events(run, EventKind.BREAKER)) == run.frames[-1].breaker.open == opens
    assert len(run.summary_calls) == (not opens)
    assert not opens or events(run, EventKind.BLOCKED)


def test_minimal_clears_by_rounds_and_obeys_the_compact_tool(simulator):
    session = started()
    session.reads(8, lines=200)
    session.tool("compact", "Compacting.")
    session.reads(1)
    run = simulator(session).run("minimal", PLAIN)
    results = [entry.item.cleared for entry in run.context(8) if entry.item.kind is Kind.TOOL_RESULT]
    assert results == [True] * 5 + [False] * 3
    assert [event.call for event in events(run, EventKind.AGENT)] == [9]


def test_no_result_is_cleared_before_a_call_has_seen_it(simulator):
    session = started()
    session.tool("Bash", filler(2000), command="cat log")
    session.reads(2)
    run = simulator(session).run("controlled", PLAIN)
    assert [event.call for event in events(run, EventKind.MICRO)] == [2]
    assert run.calls[1].input > run.calls[2].input + 8000


def test_the_deep_policy_folds_in_place_of_summaries_and_keeps_every_word(simulator):
    session = started()
    while session.size < 400_000:
        session.tool("Read", filler(300), say=f"Reading {session.count}.", file_path=f"/app/{session.count}.py")
    one = simulator(session)
    run = one.run("deep", ReplayOptions(window=200_000))
    assert not run.summary_calls
    assert 2 <= len(events(run, EventKind.MICRO)) <= 4
    assert max(call.input for call in run.calls) < 140_000
    last = run.context(len(run.frames) - 1)
    said = [item for item in one.recording.items() if item.kind in (Kind.USER, Kind.ASSISTANT)]
    assert [entry.item for entry in last if entry.item.kind in (Kind.USER, Kind.ASSISTANT)] == said
    assert sum(entry.tokens for entry in last) == run.frames[-1].tokens


def test_an_idle_gap_clears_old_results(simulator):
    session = started()
    session.reads(9)
    session.clock += timedelta(hours=2)
    session.reads(2)
    run = simulator(session).run("three-layer", PLAIN)
    idle = [frame for frame in run.frames if any("idle" in event.text for event in frame.events)]
    assert idle and all(frame.step.idle >= 3600 for frame in idle)


def test_the_api_leaves_later_thinking_and_the_client_may_not(simulator):
    session = started()
    session.reads(25, lines=400, thinking=100)
    found = simulator(session)

    def thinking(policy):
        run = found.run(policy, PLAIN)
        assert events(run, EventKind.MICRO)
        return sum(entry.item.kind is Kind.THINKING for entry in run.context(25))

    assert thinking("api-editing") == 25 > thinking("controlled")


def test_the_apis_rules_follow_the_config(home, simulator):
    editing = 'trigger = 6\ntrigger_unit = "tool_uses"\nkeep = 2\nclear_tool_inputs = true'
    (home / "config.toml").write_text(f"[editing]\n{editing}\n")
    session = started()
    session.reads(7, thinking=500)
    session.user("Go on.")
    session.reads(1, thinking=500)
    run = simulator(session).run("api-editing", PLAIN)
    assert events(run, EventKind.MICRO)[0].call == 7
    items = [entry.item for entry in run.context(8)]
    for kind in (Kind.TOOL_USE, Kind.TOOL_RESULT):
        assert [item.cleared for item in items if item.kind is kind] == [True] * 6 + [False] * 2
    assert sum(item.kind is Kind.THINKING for item in items) == 1


def test_a_clearing_costs_the_cache_from_its_first_edit_on(simulator):
    session = started()
    session.reads(35, lines=100)
    run = simulator(session).run("controlled", PLAIN)
    call = events(run, EventKind.MICRO)[0].call
    context = run.context(call)
    first = next(index for index, entry in enumerate(context) if entry.item.cleared)
    assert run.calls[call].cache_read == sum(entry.tokens for entry in context[:first])
    assert run.calls[call + 1].cache_read == run.calls[call].input


def test_a_result_is_needed_again_only_if_it_was_gone_by_then(simulator):
    session = started()
    for name in ["a", "b", "b", "c", "d", "e", "f", "a"]:
        session.tool("Read", filler(50, name), file_path=f"/home/dev/app/{name}.py")
    found = simulator(session)
    assert [item.path for _, item in found.run("minimal", PLAIN).needed] == ["/home/dev/app/a.py"]
    assert found.score(found.run("none", PLAIN)).needed_again == 0


def test_a_window_smaller_than_the_session_moves_every_line(simulator):
    found, options = simulator(grown(started(), 160_000)), ReplayOptions(window=100_000)
    assert found.thresholds(options).auto_compact == 67_000
    assert found.thresholds(options).soft == 46_900
    for policy, line in (("claude-code", 67_000), ("free-summary", 46_900)):
        assert line - 7100 < max(sizes(found.run(policy, options).calls)) < line


def test_a_tail_given_in_tokens_is_kept_after_a_summary(simulator):
    found = simulator(grown(started(), 190_000))

    def after_summary(tail):
        found.policies["own"] = Policy("own", PolicySettings(tail=tail))
        return next(after for before, after in pairwise(sizes(found.run("own", PLAIN).calls)) if after < before)

    assert after_summary(30_000) - after_summary(15_000) == pytest.approx(15_000, abs=7100)


def test_a_prefix_above_the_threshold_is_not_summarised_at_every_call(simulator):
    session = started(prefix=60_000)
    session.reads(10, lines=5)
    assert not simulator(session).run("minimal", PLAIN).summary_calls


@pytest.fixture(scope="module")
def samples():
    return [simulator_of(FOLDER / f"{name}.jsonl") for name in NAMES]


def check_sound(run):
    for index, frame in enumerate(run.frames):
        context = run.context(index)
        assert sum(entry.tokens for entry in context) == frame.tokens == sum(frame.layers.values())
        assert min((entry.tokens for entry in context), default=0) >= 0
    assert all(call.cache_read >= 0 and call.cache_write >= 0 for call in run.calls)
    assert all(event.after_tokens <= event.before_tokens for event in events(run, EventKind.MICRO))


@given(st.data(), st.sampled_from([0, 1, 40_000, 100_000]), st.sampled_from([0, 1, 60_000]), st.integers(0, 4))
def test_every_frame_adds_up_and_keeps_calls_paired(samples, data, window, threshold, failures):
    found = data.draw(st.sampled_from(samples))
    run = found.run(data.draw(st.sampled_from(list(found.policies))), ReplayOptions(window, threshold, failures))
    check_sound(run)
    for index in range(len(run.calls)):
        items = [entry.item for entry in run.context(index)]
        ids = [{i.tool_use_id for i in items if i.kind is kind} for kind in (Kind.TOOL_USE, Kind.TOOL_RESULT)]
        assert ids[0] == ids[1]


@pytest.mark.parametrize(
    ("setting", "selector"),
    [
        ("keep = 4", Selector(clear.LAST, 4)),
        ("rounds = 2", Selector(clear.ROUNDS, 2)),
        ("live_budget = 9000", Selector(clear.BUDGET, 9000)),
    ],
)
def test_editing_in_part_equals_applying_to_the_whole_context(home, open_path, setting, selector):
    (home / "config.toml").write_text(f'[policies.mine]\n{setting}\ncompact_at = "never"\n')
    found = Simulator(open_path(FOLDER / "checkout.jsonl"))
    found.reliance = Reliance([], found.opened.body)  # what is fetched again would come on top
    run, entries, family = found.run("mine", PLAIN), (), Family.CLAUDE_OLD
    for index, step in enumerate(found.recording.steps):
        entries, unseen = (*entries, *step.added), {entry.item.id for entry in step.added}
        plan = propose(Context(entries, Settings(), family, Plan(), unseen, fate=Fate.DROP), selector).plan
        entries = apply(entries, plan, family).entries
        assert run.context(index) == list(entries)
    assert len(events(run, EventKind.MICRO)) > 5


def test_a_thousand_calls_touch_each_entry_only_a_few_times(tmp_path, monkeypatch):
    """The speed that `scripts.experiment benchmark` measures, counted in work rather than time."""
    found, touched = simulator_of(long_session(1000, "claude-opus-4-7").write(tmp_path)), []

    def counting(function):
        return lambda one, *rest: touched.append(len(getattr(one, "entries", one))) or function(one, *rest)

    for module, function in ((summarising, apply), (folding, apply), (clearing, propose), (epoch, apply)):
        monkeypatch.setattr(module, function.__name__, counting(function))
    entries = len(list(found.recording.items()))
    for window in (200_000, 1_000_000):
        for policy in found.policies:
            touched.clear()
            assert len(found.run(policy, ReplayOptions(window)).calls) == 1000
            # Acting when it pays means looking at the whole context more often, but not at every call.
            assert sum(touched) < (15 if found.policies[policy].repeats_manual else 5) * entries


@pytest.mark.corpus
def test_the_first_auto_compaction_fires_within_one_call_of_the_recorded_one(corpus):
    pairs = {one.opened.path.name: pair for one in simulators_in(corpus) if (pair := first_compactions(one))}
    assert len(pairs) >= 15
    assert not {name: pair for name, pair in pairs.items() if pair[1] is None or abs(pair[0] - pair[1]) > 1}


@pytest.mark.corpus
def test_every_real_session_replays_under_every_policy(corpus):
    near = calls = 0
    for found in simulators_in(corpus):
        runs = [found.run(name, ReplayOptions(window=75_000)) for name in found.policies]
        for run in runs:
            check_sound(run)
        first = next((before for before, _ in found.history.compactions), len(found.history.calls))
        for frame in runs[0].frames:
            if frame.step.call and frame.step.number < first:
                calls += 1
                near += frame.tokens == pytest.approx(frame.step.call.input, rel=0.01)
    assert near > 0.99 * calls > 1000
