"""Installs the gate, and says whether it would work."""

import os
from pathlib import Path

from msgspec import Struct

from ctxvet.agents.claude_code.discovery import running_sessions
from ctxvet.agents.claude_code.gate.install import ClientSettings
from ctxvet.agents.claude_code.gate.plugin import outdated_files, write_plugin
from ctxvet.store import places
from ctxvet.store.mailbox import running_sessions as gated_sessions
from ctxvet.workflow.workspace import Workspace


class Status(Struct, frozen=True):
    settings: str
    plugin: bool
    hook: bool
    unattended: bool
    gated_sessions: list[str]
    ungated_sessions: list[str]  # running, without the plugin
    problems: list[str]


def client_settings(workspace: Workspace) -> ClientSettings:
    return ClientSettings(workspace.agent("claude-code").folder, workspace.data, places.config_file())


def ready_plugin(workspace: Workspace) -> Path:
    return write_plugin(workspace.data, places.config_file())


def status(workspace: Workspace) -> Status:
    settings = client_settings(workspace)
    found, plugin, hooks = settings.read(), settings.has_plugin(), settings.hook_commands()
    gated = [found.name for found in gated_sessions(workspace.data)]
    problems = []
    moved = any(command != settings.hook_command for command in hooks)
    if moved or (plugin and outdated_files(workspace.data, places.config_file())):
        problems.append("ctxvet has moved or changed since it was installed; run `ctxvet gate install` again")
    if found.get("disableAllHooks"):
        problems.append("`disableAllHooks` is set, so the client runs no hook")
    if "DISABLE_COMPACT" in {**os.environ, **found.get("env", {})}:
        problems.append("DISABLE_COMPACT removes /compact, through which approvals land")
    ungated = sorted(running_sessions(workspace.agent("claude-code").folder) - set(gated))
    unattended = workspace.settings.gate.unattended
    return Status(str(settings.path), plugin, bool(hooks), unattended, gated, ungated, problems)
