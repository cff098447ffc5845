"""What version 0.2 stored still opens, here after a move to another home folder.

That version wrote `0.2.0.tar.xz` from synthetic sessions. Each agent has a pin, a fold and a checkpoint with one rule
deleted, and its client has deleted the original. Claude Code's also has later work and a draft. A fifth session has
two clears, one of them undone, and a sixth only the copy that `gate allow` kept. The config holds every key, and the
gate is installed in each agent. `sessions.json` has the ids.
"""

import json
import shutil
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

from ctxvet.store.files import file_name
from tests.support.checkpointing import context_text, work_on
from tests.support.gated import start  # noqa: F401 (a fixture)
from tests.support.opencode_sessions import Script
from tests.support.tmux import wait_until

OLD_HOME, OLD_PYTHON = "/tmp/release/home", "/tmp/release/venv/bin/python"
GATES = (".claude/skills/ctxvet", ".config/opencode/plugins/ctxvet", ".pi/agent/extensions/ctxvet")
SETTINGS = (".claude/settings.json", ".codex/hooks.json")
RULES = ("Never touch the vendor folder.", "Always round half up.", "Never log card numbers.")
PIN = "The budget is 40 ms."
AGENTS = pytest.mark.parametrize("agent", ["claude-code", "codex", "pi", "opencode"])


@pytest.fixture(autouse=True)
def ids(home):
    """The gate is made to name this home and this Python, as after an upgrade in place."""
    with tarfile.open(Path(__file__).with_name("0.2.0.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # which Python 3.11.3 lacks
        archive.extractall(home)
    installs = home / "data" / "installs"
    naming = [home / name for name in (*SETTINGS, "draft.md")]
    for path in (*naming, *(file for name in GATES for file in (home / name).rglob("*.js")), *installs.iterdir()):
        path.write_text(path.read_text().replace(OLD_HOME, str(home)).replace(OLD_PYTHON, sys.executable))
    for name in (*SETTINGS, GATES[-1]):
        shutil.move(
            installs / f"{file_name(f'{OLD_HOME}/{name}')}.json", installs / f"{file_name(str(home / name))}.json"
        )
    Script(home).install_importer(home / "bin")
    return json.loads((home / "sessions.json").read_text())


def test_the_log_verifies_and_the_archive_reads(cli, cli_json):
    events = cli_json("log")
    assert [event["verified"] for event in events] == [True] * 11
    assert [event["status"] for event in events[-3:]] == ["written", "undone", "written"]
    assert "compute(" in cli("show", events[-3]["archived_artifacts"][0]["path"]).stdout


def test_every_key_of_the_config_is_taken(ids, cli, cli_json):
    settings = tomllib.loads(cli("config").stdout)
    assert settings["micro"]["keep"] == 6
    assert settings["gate"]["wait"] == 0  # it says `unattended = true`
    assert len(cli_json("micro", ids["cleared"]["original"])["cleared"]) == 3
    assert "mine" in cli("simulate", ids["cleared"]["original"], "--policy", "mine", "--json").stdout


@AGENTS
def test_rules_and_pins_are_in_the_next_checkpoint(agent, ids, cli, open_path):
    notes = cli("memory", ids[agent]["checkpoint"]).stdout
    assert (RULES[0] in notes, PIN in notes, "rename" in notes) == (True, True, False)
    draft = cli("draft", ids[agent]["folded"], "--keep-rounds", 0).stdout
    result = json.loads(cli("approve", "-", "--json", stdin=draft).stdout)["path"]
    assert all(text in context_text(open_path(result)) for text in (RULES[0], PIN, "cart.py"))


@AGENTS
def test_what_a_fold_took_is_read_from_the_kept_copy(agent, ids, cli, cli_json):
    (hit,) = cli_json("search", "legacy_rounding_mode = 3", ids[agent]["folded"])["hits"]
    assert "rate_39" in cli("show", hit["ref"]).stdout
    assert hit["ref"] in [found["ref"] for found in cli_json("search", "rate_39", ids[agent]["checkpoint"])["hits"]]


@AGENTS
def test_undo_goes_back_through_both_approvals(agent, ids, cli, cli_json, open_path):
    fold = next(event for event in cli_json("log") if event["session"] == ids[agent]["original"])
    back = cli_json("undo", fold["event_id"])["path"]
    text = context_text(open_path(back))
    assert (text.count("Fix the rounding"), text.count("rate_39")) == (1, 1)
    assert text.count("Now the discounts") == (agent == "claude-code")
    assert RULES[0] not in cli("memory", back).stdout


def test_its_draft_is_approved_and_a_later_one_keeps_everything(home, cli, cli_json, open_path):
    result = open_path(cli_json("approve", home / "draft.md")["path"])
    work_on(result, 4)
    later = cli("draft", result.path).stdout
    assert all(text in later for text in (*RULES, PIN, "Ask finance about refunds.", "step1.py", "step2.py"))


def test_its_gate_is_uninstalled_to_the_byte(home, cli):
    cli("gate", "uninstall")
    assert (home / SETTINGS[0]).read_text() == '{\n    "model": "opus"\n}\n'
    assert not [name for name in (*GATES, SETTINGS[1]) if (home / name).exists()]


def test_its_gate_is_renewed_in_place(home, cli):
    def installed():
        files = [*(home / name for name in SETTINGS), *(file for name in GATES for file in (home / name).rglob("*"))]
        return {path: path.read_bytes() for path in files if path.is_file()}

    cli("gate", "install")
    renewed = installed()
    cli("gate", "uninstall")
    assert (home / SETTINGS[0]).read_text() == '{\n    "model": "opus"\n}\n'
    cli("gate", "install")
    assert installed() == renewed


def test_a_copy_that_no_event_names_is_searched_listed_and_removed(ids, home, cli, cli_json):
    name = ids["allowed"]["original"]
    assert [hit["session"] for hit in cli_json("search", "quinces")["hits"]] == [name]
    assert {stored["lineage"] for stored in cli_json("stored")} == {
        "shared",
        *(one["original"] for one in ids.values()),
    }
    cli("stored", name, "--remove")
    assert not cli_json("search", "quinces")["hits"]


@pytest.mark.client
def test_its_plugin_asks_and_folds_in_the_real_client_without_a_new_install(home, rig, start, cli_json):  # noqa: F811
    shutil.copytree(home / GATES[0], rig.cfg / "skills" / "ctxvet")
    shutil.copy(home / SETTINGS[0], rig.cfg)
    (home / "config.toml").unlink()  # which says never to wait
    client = start(install=None)
    client.work()
    client.work("beta")
    client.work("gamma")
    client.type("/compact")
    client.choose("Fold")
    wait_until(lambda: cli_json("log")[-1]["status"] == "delivered")
    sent = client.turn("go on")
    assert "study alpha" in sent and "alpha_399" not in sent
