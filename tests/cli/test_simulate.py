"""`ctxvet simulate`."""

import shutil

import pytest

from ctxvet.agents.model_access import Completion
from ctxvet.sample_sessions import FOLDER
from ctxvet.summarizers.models import ApiSummarizer
from tests.support.builder import Builder

RATELIMIT, CHECKOUT = FOLDER / "ratelimit.jsonl", FOLDER / "checkout.jsonl"
POLICIES = ["none", "claude-code", "free-summary", "three-layer", "minimal", "controlled", "api-editing", "deep"]
POLICIES += ["ctxvet", "checkpoint"]


def by_policy(facts):
    return {found["policy"]: found for found in facts["policies"]}


def test_events_count_calls_as_the_history_does(cli_json):
    (recorded,) = cli_json("report", RATELIMIT, "--history")["history"]["compactions"]
    facts = cli_json("simulate", RATELIMIT)
    assert [event["call"] for event in facts["events"] if event["kind"] == "auto_compact"] == [recorded["call"]]
    assert facts["recorded_compactions"] == [{"call": recorded["call"], "trigger": "auto"}]


def test_the_page_tells_each_event_and_can_list_all(cli, cli_json):
    clearings = [e for e in cli_json("simulate", CHECKOUT, "--policy", "minimal")["events"] if "micro" in e["kind"]]
    page = cli("simulate", CHECKOUT, "--policy", "minimal").stdout
    assert "assumed" in page and f"{len(clearings) - 12} more clearings" in page
    whole = cli("simulate", CHECKOUT, "--policy", "minimal", "--all").stdout
    assert whole.count("Another round has passed") == len(clearings)


def test_compare_has_every_policy_and_the_recording(cli, cli_json):
    found = by_policy(cli_json("simulate", RATELIMIT, "--compare"))
    assert list(found) == [*POLICIES, "recorded"]
    assert [row["basis"] for row in found.values()] == ["simulated"] * len(POLICIES) + ["measured"]
    assert found["claude-code"]["rules"]["lost"] > 0 == found["controlled"]["rules"]["lost"]
    assert found["none"]["peak_tokens"] == max(found["none"]["curve"]) > found["minimal"]["peak_tokens"]
    assert found["minimal"]["cache_hits"] < found["none"]["cache_hits"]
    page = cli("simulate", CHECKOUT, "--compare").stdout
    assert all(name in page for name in (*POLICIES, "not measured", "assumed"))


def test_a_folder_is_summed_and_a_stray_file_is_named(cli, cli_json, tmp_path):
    for path in (RATELIMIT, CHECKOUT):
        shutil.copy(path, tmp_path)
    (tmp_path / "notes.json").write_text('{"a": 1}')
    facts = cli_json("simulate", tmp_path, "--compare")
    costs = [by_policy(session)["minimal"]["cost_usd"] for session in facts["sessions"]]
    assert len(costs) == 2 and by_policy(facts)["minimal"]["cost_usd"] == pytest.approx(sum(costs))
    result = cli("simulate", tmp_path, "--policy", "controlled")
    assert "2 sessions" in result.stdout and "minimal" not in result.stdout and "notes.json" in result.stderr


def test_a_policy_from_the_config(home, cli_json):
    (home / "config.toml").write_text("[policies.mine]\ncompact_at = 90000\nkeep_user_words = true\n")
    mine = by_policy(cli_json("simulate", CHECKOUT, "--compare"))["mine"]
    assert mine["peak_tokens"] < 90_000 and mine["summaries"] and not mine["rules"]["not_measured"]


def test_flags_move_the_threshold_and_fail_the_summariser(cli_json):
    facts = cli_json("simulate", CHECKOUT, "--threshold", 80_000, "--fail", 3)
    kinds = [event["kind"] for event in facts["events"] if event["kind"] != "line_crossed"]
    assert kinds == ["summary_failed"] * 3 + ["breaker_open"]
    assert max(cli_json("simulate", CHECKOUT, "--window", 120_000)["curve"]) < 87_000


def test_a_model_is_asked_only_on_request_and_is_judged_on_its_own_words(cli_json, monkeypatch, tmp_path):
    session, asked = Builder(), []
    session.user("Never touch the vendor folder. Always sign commits with gpg.")
    session.reads(21, lines=400)

    async def ask(self, request, endpoint, on_text):
        asked.append(request)
        return Completion("## Primary CompletionRequest and Intent\n- Never touch the vendor folder.", "end_turn")

    monkeypatch.setattr(ApiSummarizer, "ask", ask)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    arguments = "simulate", session.write(tmp_path), "--compare"
    assert by_policy(cli_json(*arguments))["free-summary"]["rules"]["not_measured"] == 2
    assert not asked
    rules = by_policy(cli_json(*arguments, "--summarizer", "api"))["free-summary"]["rules"]
    assert asked and (rules["verbatim"], rules["lost"]) == (1, 1)


def test_a_model_without_a_price_has_no_cost(cli, tmp_path):
    session = Builder(model="home-made")
    session.user("\x1b]0;title\x07Hello")
    session.reads(2)
    page = cli("simulate", session.write(tmp_path), "--compare").stdout
    assert "no price" in page and "$" not in page and "\x1b" not in page


def test_nothing_to_replay_and_wrong_usage(cli, cli_json, tmp_path):
    assert "no session" in cli("simulate", tmp_path, code=1).stderr
    assert "no such file" in cli("simulate", tmp_path / "gone.jsonl", code=1).stderr
    assert "three-layer" in cli("simulate", CHECKOUT, "--policy", "best", code=2).stderr
    assert "--compare" in cli("simulate", CHECKOUT, "--summarizer", "api", code=2).stderr
    (empty := tmp_path / "empty.jsonl").touch()
    assert "no calls" in cli("simulate", empty).stdout
    assert cli_json("simulate", empty, "--compare")["events"] == []


def test_a_long_session_is_compared_by_workers_and_then_kept_until_it_changes(cli_json, monkeypatch, tmp_path, home):
    session = Builder()
    session.user("Read on.")
    session.reads(30, lines=400)
    path = session.write(tmp_path)
    alone = cli_json("simulate", path, "--compare")
    monkeypatch.setattr("ctxvet.workflow.index.growth.LONG_BYTES", 1)
    assert cli_json("simulate", path, "--compare") == alone
    with monkeypatch.context() as patch:
        patch.delattr("ctxvet.workflow.replay.comparing.in_parallel")
        assert cli_json("simulate", path, "--compare") == alone
    (home / "config.toml").write_text("[simulation]\nminimal_threshold = 35000\n")
    assert by_policy(alone)["minimal"]["summaries"] == 0
    assert by_policy(cli_json("simulate", path, "--compare"))["minimal"]["summaries"] > 0
    session.reads(1)
    assert by_policy(cli_json("simulate", session.write(tmp_path), "--compare"))["none"]["calls"] == 31
