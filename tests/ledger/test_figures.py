"""Sizes, windows, calls and cost agree with the client's own."""

import pytest

from tests.support.cases import case, own_case


@pytest.mark.parametrize(("name", "dollars"), [("cost-fast", 1.00), ("cost-iterations", 1.40), ("cost-subagent", 0.95)])
def test_cost(name, dollars, cli_json):
    assert cli_json("report", case(name), "--history")["history"]["cost_usd"] == pytest.approx(dollars, abs=0.005)


@pytest.mark.parametrize(("name", "tokens", "calls"), [("same-id", 77_993, 7), ("codex-usage-record", 14_558, 4)])
def test_size_and_calls(name, tokens, calls, cli_json):
    report = cli_json("report", case(name), "--history")
    assert (report["context_tokens"], len(report["history"]["calls"])) == (tokens, calls)


def test_a_window_of_a_million_is_seen_in_the_records(cli_json):
    report = cli_json("report", case("window-1m"))
    assert (report["window"], report["state"]) == (1_000_000, "ok")


def test_an_unknown_models_window_is_the_variables(cli_json, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_CONTEXT_TOKENS", "262144")
    report = cli_json("report", case("window-env"))
    assert (report["window"], report["state"]) == (262_144, "ok")


def test_list_and_report_agree(projects, cli_json):
    report = cli_json("report", own_case("list-window", projects))
    (row,) = cli_json("list")
    assert row["state"] == report["state"] == "ok"
    assert (row["window"], row["context_tokens"]) == (report["window"], report["context_tokens"])


def test_what_a_fork_inherits_is_not_booked_as_the_system_prompt(cli_json):
    largest = cli_json("report", case("fork-ref"))["sources"][0]
    assert (largest["name"], largest["tokens"]) == ("inherited from the parent session", 100_000)
