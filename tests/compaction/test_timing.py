"""When a fold pays. The expected figures are worked out by hand from the prices."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxvet.compaction import timing
from ctxvet.compaction.timing import Act, MadeFold, Situation, weigh
from ctxvet.ledger.cache import Prices, Rates
from ctxvet.session.context import Call, moment
from tests.support.builder import Builder

PRICES = Prices(((0, Rates(input=5, output=25, cache_read=0.5, cache_write=6.25, long_cache_write=10)),))
TARIFF = timing.tariff(PRICES, None)
LARGE = Situation(
    tokens=182_000, after=58_000, prefix=30_000, pace=1_500, ceiling=700_000, trigger=967_000, tariff=TARIFF
)
REFETCH = 5 * 58_000 * 0.5e-6 + 8_000 * 6.25e-6


def test_a_large_context_folds_and_says_what_that_saves():
    found = weigh(LARGE)
    assert found.act is Act.FOLD
    assert found.usd_per_call == pytest.approx(0.062)
    assert found.usd_now == pytest.approx(0.062 - 28_000 * 5.75e-6 - REFETCH)
    assert found.payback_calls == 6


def test_on_a_cold_cache_the_next_call_pays_for_the_fold():
    found = weigh(replace(LARGE, cold=True))
    assert found.usd_now == pytest.approx(124_000 * 6.25e-6 - REFETCH)
    assert (found.payback_calls, found.is_pennies) == (1, False)
    cheap = timing.tariff(PRICES.times(0.1), None)
    assert weigh(replace(LARGE, cold=True, tariff=cheap)).is_pennies


def test_no_other_line_is_much_cheaper_over_a_long_session():
    now = replace(LARGE, tariff=timing.tariff(PRICES, Call("", "", 0, 0, 9, 0, long_cache_write=9)))

    def bill(line):
        tokens, dollars = now.after, 0
        for _ in range(3000):
            tokens += now.pace
            if tokens >= line:
                tokens = now.after
                dollars += 28_000 * 9.5e-6 + 5 * 58_000 * 0.5e-6 + 8_000 * 10e-6
            dollars += tokens * 0.5e-6
        return dollars

    assert bill(weigh(now).line) < 1.01 * min(map(bill, range(60_000, 400_000, 5_000)))


situations = st.builds(
    Situation,
    tokens=st.integers(0, 1_000_000),
    after=st.integers(0, 500_000),
    prefix=st.integers(0, 50_000),
    pace=st.integers(0, 50_000),
    ceiling=st.integers(1, 700_000),
    trigger=st.sampled_from([167_000, 967_000]),
    tariff=st.sampled_from([TARIFF, timing.tariff(None, None)]),
    cold=st.booleans(),
    quiet=st.booleans(),
    declined=st.sampled_from([0, 50_000]),
)


@given(situations)
def test_the_lines_say_exactly_when_it_folds_and_it_never_folds_for_little(now):
    found = weigh(now)
    assert found.cold_line <= found.quiet_line <= found.line
    line = found.cold_line if now.cold else found.quiet_line if now.quiet else found.line
    assert (found.act is Act.FOLD) == (now.tokens >= line)
    if found.act is Act.FOLD:
        assert now.tokens - now.after >= max(now.after / 4, 2 * now.declined)


def test_a_quiet_moment_comes_sooner_and_a_dearer_write_later():
    fast = replace(LARGE, pace=4_000)
    assert weigh(fast).quiet_line < weigh(fast).line
    dear = replace(fast, tariff=replace(TARIFF, write=4 * TARIFF.write))
    assert weigh(dear).line > weigh(fast).line


def test_on_a_tiny_window_no_fold_pays_before_the_client_compacts():
    tiny = replace(LARGE, tokens=15_900, after=8_600, prefix=6_000, ceiling=11_200, trigger=16_000, quiet=True)
    assert weigh(tiny).act is Act.WAIT


def test_where_a_fold_frees_too_little_a_checkpoint_is_proposed():
    assert weigh(replace(LARGE, tokens=150_000, after=140_000)).act is Act.WAIT
    assert weigh(replace(LARGE, tokens=150_000, after=140_000, ceiling=140_000)).act is Act.CHECKPOINT
    assert weigh(replace(LARGE, tokens=300_000, after=290_000)).act is Act.CHECKPOINT


@pytest.mark.parametrize("prices", [None, PRICES.times(0)])
def test_with_no_price_it_works_in_tokens(prices):
    found = weigh(replace(LARGE, tariff=timing.tariff(prices, None)))
    assert (found.act, found.usd_per_call, found.usd_now, found.payback_calls) == (Act.FOLD, None, None, 6)


def test_a_fold_frees_enough_only_well_below_the_trigger():
    assert timing.frees_enough(83_000, 27_000, 167_000)
    assert not timing.frees_enough(84_000, 27_000, 167_000)
    small = replace(LARGE, tokens=150_000, ceiling=140_000, trigger=167_000)
    assert weigh(small).act is Act.FOLD
    assert weigh(replace(small, after=90_000)).act is Act.CHECKPOINT


def call(minute, read, written):
    return Call(f"m{minute}", "model", 0, read, written, 0, time=f"2026-01-01T{minute // 60:02}:{minute % 60:02}:00Z")


def test_a_made_fold_saves_on_each_later_call_until_a_summary_or_the_trigger():
    calls = [call(0, 180_000, 2_000), call(2, 30_000, 28_000), call(3, 58_000, 2_000), call(90, 0, 62_000)]
    fold = MadeFold(moment(calls[1].time) - 30, 124_000)
    expected = 2 * 0.062 + 124_000 * 6.25e-6 - 28_000 * 5.75e-6 - REFETCH

    def saved(calls, trigger=967_000):
        return timing.saved([fold], calls, lambda call: PRICES, trigger)

    assert saved(calls) == [pytest.approx(expected)]
    assert saved([*calls, call(91, 30_000, 5_000), call(92, 35_000, 1_000)]) == [pytest.approx(expected)]
    assert saved(calls, trigger=185_000) == [pytest.approx(expected - 124_000 * 6.25e-6)]
    assert saved(calls[:1]) == [0]


def test_the_gauges_soft_line_is_where_a_fold_pays(projects, cli_json):
    session = Builder(model="claude-opus-4-7", version="2.1.120")
    session.user("Read the modules.")
    while session.size < 250_000:
        session.reads(1, lines=100)
    path = session.write(projects)
    report = cli_json("report", path, "--window", 1_000_000)
    events = cli_json("simulate", path, "--policy", "ctxvet", "--window", 1_000_000)["events"]
    first = next(event for event in events if event["kind"] == "micro_compact")
    assert report["state"] == cli_json("list")[0]["state"] == "soft"
    assert report["thresholds"]["soft"] == pytest.approx(first["before_tokens"], rel=0.2)
