"""Where a call's price comes from."""

import pytest

from ctxvet.session.context import Call
from ctxvet.store.prices import cost_of
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder

OWN = '[prices."acme/coder-2.5"]\ninput = 2\noutput = 8\ncache_read = 0\nwindow = 64_000\n'


def dollars(model, **fields):
    Workspace.load()
    cost = cost_of(Call("id", model, uncached=10_000, cache_read=100_000, cache_write=0, output=1000, **fields))
    return cost and pytest.approx(cost.total)


def test_a_tier_costs_its_surcharge_before_the_price_data_begins():
    plain, priority = (dollars("gpt-5.5", speed=speed, time="2026-07-10T09:00:00Z") for speed in ("", "priority"))
    assert (plain, priority) == (0.13, 0.325)


def test_a_recorded_cost_counts_only_where_no_price_is_known(home):
    assert dollars("acme/coder-2.5") is None
    assert dollars("acme/coder-2.5", recorded_cost=0.5) == 0.5
    assert dollars("gpt-5.5", recorded_cost=0.5) == 0.13
    (home / "config.toml").write_text(OWN)
    assert dollars("acme/coder-2.5", recorded_cost=0.5) == 0.028


def test_own_prices_and_window_reach_the_reports_and_renew_the_index(home, projects, cli, cli_json):
    session = Builder(model="acme/coder-2.5")
    session.user("Go.")
    session.reads(2)
    path = session.write(projects)
    assert cli_json("usage", "--all")["unpriced_calls"] == 2
    (home / "config.toml").write_text(OWN)
    report = cli_json("report", path, "--history")
    billed = sum(
        (call["input_tokens"] - call["cache_read_tokens"]) * 2 + call["output_tokens"] * 8
        for call in report["history"]["calls"]
    )
    assert report["history"]["cost_usd"] == pytest.approx(billed / 1e6)
    assert cli_json("usage", "--all")["cost_usd"] == pytest.approx(billed / 1e6)
    assert report["window"] == cli_json("list")[0]["window"] == 64_000
    (home / "config.toml").write_text(cli("config").stdout)
    assert cli_json("report", path)["window"] == 64_000


@pytest.mark.parametrize("entry", ["input = 2", "input = nan\noutput = 1", "input = -1\noutput = 1", "inptu = 2"])
def test_a_wrong_price_is_refused_with_its_model(home, cli, entry):
    (home / "config.toml").write_text(f'[prices."acme"]\n{entry}\n')
    assert "prices.acme" in cli("usage", code=1).stderr
