"""The window, its source and its lines. The expected figures were observed on the real client."""

import json
import os
import subprocess
from pathlib import Path, PurePosixPath

import pytest
from msgspec.structs import replace

from ctxvet.agents.claude_code import discovery, settings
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
        (SONNET, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE=52.5", "auto_compact", 94_500),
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


def context_output_of_another_model(session):
    session.user("## Context Usage\n\n**Model:** claude-haiku-4-5\n**Tokens:** 20.1k / 200k (10%)", isMeta=True)


def test_evidence_from_before_a_change_of_model_does_not_count(report):
    assert report(OPUS, then=context_output_of_another_model)["window"] == 400_000


def requested(session):
    session.records[-1]["requestedModel"] = f"{SONNET}[1m]"


def noted(session):
    session.add("attachment", attachment={"type": "model", "identity": {"modelId": f"{SONNET}[1m]"}})


@pytest.mark.parametrize("evidence", [requested, noted])
def test_a_model_that_was_asked_for_with_1m(evidence, report):
    found = report(SONNET, then=evidence, prefix=180_000)
    assert (found["window"], found["state"]) == (1_000_000, "ok")


@pytest.mark.parametrize(
    ("evidence", "version"),
    [(context_output, "2.1.50"), (window_notice, "2.1.358"), (noted, "2.1.358"), (lambda _: None, "2.1.80")],
)
def test_a_glance_gives_the_window_of_a_full_read(evidence, version, projects, open_path):
    session = Builder(SONNET, version=version, prefix=160_000)
    session.user("Hello.")
    evidence(session)
    session.reads(12, lines=300)
    path = session.write(projects)
    glance, whole = open_path(path).glance(), open_path(path).snapshot
    assert glance.session.partial
    assert replace(glance.thresholds, soft=0) == replace(whole.thresholds, soft=0)  # That line needs every item.
    assert whole.thresholds.window > 200_000


def for_model(model, window):
    return {"modelSettings": {model: {"autoCompactWindow": window}}}


USER, SHARED, LOCAL = "settings.json", ".claude/settings.json", ".claude/settings.local.json"
# The client starts in `sub`, a folder of a repository.
SETTINGS = {
    "a variable with a unit": (OPUS, {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "500k"}, {}, 500_000),
    "a setting with a unit": (OPUS, {}, {USER: {"autoCompactWindow": "500k"}}, 400_000),
    "a gateway's model": ("kimi-k2.5", {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "262144"}, {}, 262_144),
    "a known model": (SONNET, {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "262144"}, {}, 200_000),
    "/autocompact": (OPUS, {}, {USER: {"autoCompactWindow": 250_000} | for_model(OPUS, 150_000)}, 150_000),
    "/autocompact auto": (OPUS, {}, {USER: {"autoCompactWindow": 250_000} | for_model(OPUS, "auto")}, 400_000),
    "another model's": (OPUS, {}, {USER: for_model(SONNET, 150_000)}, 400_000),
    "a project's": (
        OPUS,
        {},
        {USER: for_model(OPUS, 150_000), f"sub/{SHARED}": {"autoCompactWindow": 250_000}},
        250_000,
    ),
    "the root's shared": (OPUS, {}, {SHARED: {"autoCompactWindow": 250_000}}, 400_000),
    "the root's local": (
        OPUS,
        {},
        {LOCAL: for_model(OPUS, 250_000), f"sub/{LOCAL}": for_model(OPUS, 300_000)},
        250_000,
    ),
}


def set_up(files, client_folder, repository):
    subprocess.run(["/usr/bin/env", "git", "init", "-q", repository], env={"PATH": os.defpath}, check=True)
    (repository / "sub").mkdir()
    for name, content in files.items():
        path = (client_folder if name == USER else repository) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    return repository / "sub"


@pytest.mark.parametrize("case", SETTINGS)
def test_the_clients_settings(case, report, home, tmp_path, monkeypatch):
    model, variables, files, window = SETTINGS[case]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert report(model, cwd=str(set_up(files, home / ".claude", tmp_path)))["window"] == window


@pytest.mark.client
@pytest.mark.parametrize("case", SETTINGS)
def test_the_client_reads_those_settings_alike(case, rig):
    model, variables, files, window = SETTINGS[case]
    rig.cwd = set_up(files, rig.cfg, rig.cwd)
    rig.run("-p", "--model", model, stdin="/context", env=variables)
    (transcript,) = rig.cfg.glob("projects/*/*.jsonl")
    assert f'"raw_max_tokens":{window},' in transcript.read_text()


def test_managed_settings_win_over_all_others(report, home, managed_settings):
    managed_settings.mkdir()
    (managed_settings / "managed-settings.json").write_text(json.dumps({"autoCompactWindow": 120_000}))
    (home / ".claude").mkdir(exist_ok=True)
    (home / ".claude" / USER).write_text(json.dumps(for_model(OPUS, 300_000)))
    assert report(OPUS)["window"] == 120_000


@pytest.fixture
def managed_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "MANAGED_FOLDER", tmp_path / "managed")
    return tmp_path / "managed"


@pytest.mark.parametrize(("project", "folder", "name"), [("/a😀b", "-a--b", ""), ("/a", "mine", "mine")])
def test_a_projects_folder_is_named_as_the_client_names_it(project, folder, name, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_PROJECT_DIR_NAME", name)
    Builder().write(home / "projects" / folder)
    assert [found.nearby for found in discovery.sessions("", home, PurePosixPath(project))] == [True]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [(OPUS, "claude-haiku-4-5", (200_000, "blocking")), (SONNET, f"{SONNET}[1m]", (1_000_000, "ok"))],
)
def test_an_approved_sessions_window_follows_a_change_of_model(before, after, expected, projects, cli_json):
    session = Builder(before)
    session.user("Hello.")
    session.reads(3)
    approved = Path(cli_json("micro", session.write(projects), "--keep", 0, "--approve")["path"])
    records = [json.loads(line) for line in approved.read_text().splitlines()]
    later = Builder(after.removesuffix("[1m]"), prefix=180_000, id=2)
    later.id, later.leaf = approved.stem, [record["uuid"] for record in records if "uuid" in record][-1]
    later.user("Go on.")
    later.reply("Done.")
    later.records[-1]["requestedModel"] = after
    approved.write_text(approved.read_text() + later.text())
    found = cli_json("report", approved)
    listed = next(row for row in cli_json("list") if row["path"] == str(approved))
    assert (found["window"], found["state"]) == (listed["window"], listed["state"]) == expected


@pytest.mark.parametrize("noted", [False, True])
def test_the_suffix_gives_a_model_that_is_not_known_a_million(noted, report):
    def ask_for_more(session):
        if noted:
            session.add("attachment", attachment={"type": "model", "identity": {"modelId": "acme-coder[1m]"}})
        else:
            session.records[-1]["requestedModel"] = "acme-coder[1m]"

    found = report("acme-coder", then=ask_for_more, prefix=190_000)
    assert (found["window"], found["state"]) == (1_000_000, "ok")
