"""Installing the gate changes only what it says, and uninstalling reverses it."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

THEIRS = {"matcher": "auto", "hooks": [{"type": "command", "command": "echo théirs"}]}
FULL = {"model": "opus", "env": {"CLAUDE_CODE_PLUGIN_DIRS": "/theirs"}, "hooks": {"PreCompact": [THEIRS]}}


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir()
    return home / ".claude" / "settings.json"


@pytest.mark.parametrize(
    "original",
    [
        b"",
        b"{}",
        b'{"env": {}, "hooks": {"PreCompact": []}}',
        b'  { "a" :[1,\n\n 2.50], "b":"\\u00e9\\ud800" }\n\n',
        json.dumps(FULL).encode(),
        b"\xef\xbb\xbf" + json.dumps(FULL, indent="\t", ensure_ascii=False).replace("\n", "\r\n").encode(),
    ],
)
def test_install_then_uninstall_gives_the_same_bytes(cli, cli_json, settings, original):
    settings.write_bytes(original)
    assert "hooks.PreCompact" in cli("gate", "install").stdout
    assert "already" in cli("gate", "install").stdout
    status = cli_json("gate", "status")
    assert (status["plugin"], status["hook"], status["problems"]) == (True, True, [])
    cli("gate", "uninstall")
    assert settings.read_bytes() == original
    assert "not installed" in cli("gate", "status", code=1).stdout


def test_a_file_that_install_made_is_removed(cli, settings):
    cli("gate", "install")
    cli("gate", "uninstall")
    assert list(settings.parent.iterdir()) == []
    assert "not in" in cli("gate", "uninstall").stdout


def test_other_settings_are_kept_and_so_are_later_changes(cli, settings):
    settings.write_text(json.dumps(FULL))
    cli("gate", "install")
    installed = json.loads(settings.read_text(encoding="utf-8"))
    assert installed["hooks"]["PreCompact"][0] == THEIRS
    assert installed["env"] == FULL["env"]
    settings.write_text(json.dumps(installed | {"model": "sonnet"}))
    cli("gate", "uninstall")
    assert json.loads(settings.read_text(encoding="utf-8")) == FULL | {"model": "sonnet"}


def test_a_link_stays_a_link_and_its_target_keeps_its_mode(cli, settings, tmp_path):
    target = tmp_path / "dotfiles.json"
    target.write_text("{ }")
    target.chmod(0o644)
    settings.symlink_to(target)
    cli("gate", "install")
    assert "PreCompact" in target.read_text()
    cli("gate", "uninstall")
    assert settings.is_symlink() and target.read_text() == "{ }" and target.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize(
    "original", [b"{", b"[]", b'{"env": null}', b'{"hooks": {"Stop": [3]}}', "{}".encode("utf-16")]
)
def test_a_file_that_cannot_be_understood_is_left_alone(cli, settings, original):
    settings.write_bytes(original)
    assert cli("gate", "install", code=1).stderr.count("\n") == 1
    assert settings.read_bytes() == original


def test_installing_again_repairs_a_moved_ctxvet(cli, settings, monkeypatch):
    settings.write_text("{ }")
    with monkeypatch.context() as moved:
        moved.setattr(sys, "executable", "/an old place/python")
        cli("gate", "install")
    assert "has moved" in cli("gate", "status", code=1).stdout
    cli("gate", "install")
    cli("gate", "status")
    assert "old place" not in settings.read_text() and settings.read_text().count(" gate hook ") == 2
    cli("gate", "uninstall")
    assert settings.read_text() == "{ }"


def test_path_gives_a_plugin_that_calls_ctxvet_by_absolute_path(cli, settings):
    folder = Path(cli("gate", "path").stdout.strip())
    assert json.loads((folder / ".claude-plugin" / "plugin.json").read_text())["name"] == "ctxvet"
    assert json.dumps(sys.executable) in (folder / "hooks" / "where.js").read_text()
    assert not settings.exists()


def test_install_says_how_the_gate_waits_and_how_to_remove_its_copies(cli, settings, home):
    said = cli("gate", "install").stderr
    assert "5 min where the agent acts without asking; under -p not at all" in said
    for text in (said, cli("gate", "uninstall").stderr):
        assert "outlives" in text and "--remove --all" in text and "--older-than DAYS" in text
    (home / "config.toml").write_text("[gate]\nunattended = true\n")
    assert "does not wait" in cli("gate", "install").stderr


def test_an_agent_that_is_not_there_is_left_alone_unless_it_is_named(cli, cli_json, settings, home):
    cli("gate", "install")
    assert [agent["agent"] for agent in cli_json("gate", "status")["agents"]] == ["claude-code"]
    assert sorted(path.name for path in home.iterdir()) == [".claude", "bin", "data"]
    assert "claude-code" in cli("gate", "install", "--agent", "nobody", code=1).stderr


def test_hook_only_takes_the_plugin_out_and_a_folder_of_the_persons_is_never_touched(cli, cli_json, settings):
    cli("gate", "install")
    cli("gate", "install", "--hook-only")
    status = cli_json("gate", "status")
    assert (status["plugin"], status["hook"]) == (False, True)
    theirs = settings.parent / "skills" / "ctxvet" / "SKILL.md"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("Mine.")
    assert "in the way" in cli("gate", "install", code=1).stderr
    cli("gate", "uninstall")
    assert [path.name for path in theirs.parent.iterdir()] == ["SKILL.md"]


def test_status_knows_that_a_project_switches_all_hooks_off(cli, settings, tmp_path, monkeypatch):
    cli("gate", "install")
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude" / "settings.json").write_text('{"disableAllHooks": true}')
    cli("gate", "status")
    monkeypatch.chdir(tmp_path)
    assert "disableAllHooks" in cli("gate", "status", code=1).stdout


@pytest.mark.parametrize("with_plugin", [True, False])
def test_a_gate_of_the_first_release_upgrades_itself_and_can_still_be_uninstalled(
    cli, cli_json, settings, home, with_plugin
):
    data = home / "data"
    arguments = ["gate", "hook", "--data", str(data), "--config", str(home / "config.toml")]
    hook = {"type": "command", "command": shlex.join([sys.executable, "-P", "-m", "ctxvet", *arguments]) + " || exit 1"}
    old = {"hooks": {name: [{"matcher": "", "hooks": [hook]}] for name in ("PreCompact", "SessionStart", "Stop")}}
    old["env"] = {"CLAUDE_CODE_PLUGIN_DIRS": os.pathsep.join(["/theirs", *[str(data / "plugin")] * with_plugin])}
    settings.write_text(json.dumps(old))

    assert cli(*arguments, stdin='{"hook_event_name": "Stop", "transcript_path": "none.jsonl"}').stdout == ""
    status = cli_json("gate", "status")
    assert (status["plugin"], status["hook"], status["problems"]) == (with_plugin, True, [])
    assert "Stop" not in settings.read_text()
    cli("gate", "uninstall")
    assert json.loads(settings.read_text()) == {"env": {"CLAUDE_CODE_PLUGIN_DIRS": "/theirs"}}


def test_a_standing_approval_is_given_at_install_and_leaves_the_rest_of_the_config(cli, cli_json, settings, home):
    config = home / "config.toml"
    config.write_text("\ufeff# mine\r\n[gate]\r\nwait = 20  # seconds\r\n[micro]\r\nkeep = 3\r\n")
    assert "folds without asking" in cli("gate", "install", "--fold", "always").stderr
    assert "wait = 20  # seconds" in config.read_text() and "# mine" in config.read_text()
    status = cli_json("gate", "status")
    assert (status["fold"], status["wait"]) == ("always", 20)


def client_of_version(home, version):
    path = home / "bin" / "claude"
    path.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo "{version} (Claude Code)"\n')
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("version", "said", "hooks_hold"),
    [
        ("2.1.100", "compacts unasked", False),
        ("2.1.332", "the plugin needs version 2.1.347", True),
        ("2.1.358", "its plugin did not reach ctxvet", True),
    ],
)
def test_status_fails_for_a_client_in_which_the_plugin_would_not_work(cli, settings, home, version, said, hooks_hold):
    client_of_version(home, version)
    cli("gate", "install")
    shown = cli("gate", "status", code=1).stdout
    assert version in shown and said in shown
    cli("gate", "install", "--hook-only")
    cli("gate", "status", code=0 if hooks_hold else 1)


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ({"strictKnownMarketplaces": []}, 1),
        ({"strictKnownMarketplaces": [{"source": "skills-dir"}]}, 0),
        ({"blockedMarketplaces": [{"source": "skills-dir"}]}, 1),
        ({"allowManagedModsOnly": True}, 1),
    ],
)
def test_status_names_the_policy_that_keeps_the_plugin_out(cli, settings, policy, code):
    settings.write_text(json.dumps(policy))
    cli("gate", "install")
    assert (next(iter(policy)) in cli("gate", "status", code=code).stdout) == bool(code)


def test_status_names_what_competes_and_what_is_left_without_auto_compact(cli, cli_json, settings):
    settings.write_text(json.dumps(FULL | {"autoCompactEnabled": False, "enabledPlugins": {"squeeze@shop": True}}))
    for name in ("squeeze", "disabled"):
        script = settings.parent / "plugins" / "cache" / "shop" / name / "1.0" / "hooks" / "register.js"
        script.parent.mkdir(parents=True)
        script.write_text('on("session.compact", squeeze)')
    cli("gate", "install")
    off, hook, plugin = cli_json("gate", "status")["agents"][0]["notes"]
    assert "between turns" in off and hook.endswith("echo théirs") and "squeeze" in plugin
