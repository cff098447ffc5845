"""The window, its source and its lines. The expected figures were observed on the real client."""

import json

import pytest

from tests.support.builder import Builder

SONNET, OPUS = "claude-sonnet-4-6", "claude-opus-5-6"


@pytest.fixture
def report(projects, cli_json):
    def run(model=SONNET, *options, then=lambda session: None, **fields):
        session = Builder(model, **fields)
        session.user("Hello.")
        session.reply("Hello.")
        then(session)
        return cli_json("report", session.write(projects), *options)

    return run


@pytest.mark.parametrize(
    ("model", "window", "lines"),
    [
        (SONNET, 200_000, [180_000, 167_000, 140_000, 147_000, 147_000, 177_000]),
        (OPUS, 400_000, [380_000, 367_000, 280_000, 347_000, 347_000, 977_000]),
    ],
)
def test_default_lines(model, window, lines, report):
    found = report(model)
    names = ["effective", "auto_compact", "soft", "warning", "error", "blocking"]
    assert (found["window"], found["thresholds"]) == (window, dict(zip(names, lines, strict=True)))
    assert found["tokens_left"] == lines[1] - found["context_tokens"]


@pytest.mark.parametrize(
    ("model", "variable", "line", "tokens"),
    [
        (OPUS, "CLAUDE_CODE_AUTO_COMPACT_WINDOW=1000000", "auto_compact", 967_000),
        (SONNET, "CLAUDE_CODE_AUTO_COMPACT_WINDOW=50000", "auto_compact", 67_000),
        (SONNET, "CLAUDE_CODE_AUTO_COMPACT_WINDOW=many", "auto_compact", 167_000),
        (SONNET, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE=50", "auto_compact", 90_000),
        (OPUS, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE=50", "auto_compact", 490_000),
        (SONNET, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE=99", "auto_compact", 167_000),
        (SONNET, "CLAUDE_CODE_MAX_OUTPUT_TOKENS=8000", "auto_compact", 179_000),
        (OPUS, "CLAUDE_CODE_DISABLE_1M_CONTEXT=1", "auto_compact", 167_000),
        (SONNET, "DISABLE_AUTO_COMPACT=1", "auto_compact", None),
        (SONNET, "DISABLE_AUTO_COMPACT=1", "warning", 160_000),
        (SONNET, "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE=150000", "blocking", 150_000),
    ],
)
def test_the_clients_variables(model, variable, line, tokens, report, monkeypatch):
    monkeypatch.setenv(*variable.split("="))
    assert report(model)["thresholds"][line] == tokens


def test_a_projects_settings_win_over_the_users(report, home, tmp_path):
    for folder, window in ((home, 300_000), (tmp_path, 250_000)):
        (folder / ".claude").mkdir(exist_ok=True)
        (folder / ".claude" / "settings.json").write_text(json.dumps({"autoCompactWindow": window}))
    (tmp_path / ".claude" / "settings.local.json").write_text("{broken")
    found = report(OPUS, cwd=str(tmp_path))
    assert (found["window"], found["window_source"]) == (250_000, "the client's settings")


def context_output(session):
    session.user("## Context Usage\n\n**Tokens:** 20.1k / 1m (2%)", isMeta=True)


def window_notice(session):
    session.add("system", subtype="informational", tag="auto_compact_window", content="The window is 500k.")


def auto_compaction(session):
    session.compact("Summary.", preTokens=168_000)


def output_then_compaction(session):
    context_output(session)
    session.reads(40, lines=1)
    session.compact("Summary.", "manual")


@pytest.mark.parametrize(
    ("evidence", "window", "source"),
    [
        (context_output, 1_000_000, "recorded /context output"),
        (output_then_compaction, 1_000_000, "recorded /context output"),
        (window_notice, 500_000, "the client's window notice"),
        (auto_compaction, 200_000, "an earlier auto-compaction"),
    ],
)
def test_evidence_in_the_transcript(evidence, window, source, report):
    found = report(OPUS, then=evidence)
    assert (found["window"], found["window_source"]) == (window, source)


def test_a_flag_wins_over_evidence(report):
    assert report(OPUS, "--window", 50_000, then=context_output)["window"] == 50_000


@pytest.mark.parametrize("options", [(), ("--window", 100_000)])
def test_a_window_below_the_usage_is_never_shown(options, report):
    found = report(SONNET, *options, prefix=530_000)
    assert found["window"] == 1_000_000
    assert found["window_source"].startswith("a recorded call of 530,")


def test_an_unknown_model_is_assumed(report):
    found = report("house-model")
    assert (found["window"], found["window_source"]) == (200_000, "assumed: the model is unknown")


def test_an_old_client_compacted_earlier(report):
    assert report(version="2.1.14")["thresholds"]["auto_compact"] == 155_000


@pytest.mark.parametrize(
    ("size", "state"),
    [
        (139_000, "ok"),
        (140_000, "soft"),
        (147_000, "warning"),
        (167_000, "auto_compact"),
        (177_000, "blocking"),
    ],
)
def test_states(size, state, report):
    assert report(prefix=size)["state"] == state


def test_the_lowest_blocking_line_is_still_the_gravest_state(report, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE", "100000")
    assert report(prefix=150_000)["state"] == "blocking"
