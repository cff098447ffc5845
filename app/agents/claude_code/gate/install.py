"""Adds the gate to the client's folder, and takes it out again."""

import os
import shlex
from pathlib import Path

from ctxvet.agents import gate_files
from ctxvet.agents.gate import Gate, Installation
from ctxvet.agents.gate_files import Json, SettingsFile
from ctxvet.agents.shim.folder import ShimFolder

from .obstacles import Obstacles

# Version 0.1 named its plugin here, which hid any folders that the person exported in their shell.
_PLUGIN_DIRS = "CLAUDE_CODE_PLUGIN_DIRS"
_WAITING = "ctxvet holds this compaction: run ctxvet in another terminal"
_MANIFESTS = {
    "hooks/hooks.json": {"modules": ["./register.js"]},
    ".claude-plugin/plugin.json": {"name": "ctxvet", "version": "3.0.0", "description": "Asks before compacting."},
}


def _plugin(gate: Gate, folder: Path) -> ShimFolder:
    return ShimFolder(gate, folder, Path(__file__).with_name("shim"), ["register.js"], "hooks", _MANIFESTS)


class Installer:
    """The plugin goes under `skills/`, which the client loads unasked. The hooks serve where it does not load."""

    def __init__(self, gate: Gate) -> None:
        self.gate, self.folder, self.command = gate, gate.agent.folder, gate.command("hook")
        self.plugin = _plugin(gate, self.folder / "skills" / "ctxvet")
        self.for_one_run = _plugin(gate, gate.data / "plugin")
        self.settings = SettingsFile(self.folder / "settings.json", gate.data, self._without_gate)

    def install(self, hook_only: bool) -> list[str]:
        self.settings.read()  # nothing is installed beside settings that cannot be read
        changes = []
        if hook_only and self.plugin.uninstall():
            changes.append(f"(and took the plugin out of {self.plugin.folder})")
        if not hook_only and self.plugin.install():
            changes.append(f"a plugin in {self.plugin.folder}, with /ctxvet and the agent's recall tool")
        if self.settings.install(self._with_hooks):
            changes.append(f"hooks.PreCompact and hooks.SessionStart in {self.settings.path}")
        return changes

    def uninstall(self) -> bool:
        had_hooks = self.settings.uninstall()
        return self.plugin.uninstall() or had_hooks

    def upgrade(self) -> None:
        """Only what runs this very ctxvet, on this data folder, is renewed."""
        self.for_one_run.renew()
        settings = self.settings.read()
        if any(map(self._runs_this_ctxvet, gate_files.our_hooks(settings, "PreCompact"))):
            self.install(hook_only=not (self.plugin.exists() or self._names_old_plugin(settings)))

    def installation(self, project: Path) -> Installation:
        settings = self.settings.read()
        has_hook = bool(gate_files.our_hooks(settings, "PreCompact"))
        has_plugin = self.plugin.exists() or self._names_old_plugin(settings)
        problems = []
        if (has_hook and self._hooks_are_outdated(settings)) or self.plugin.is_outdated():
            problems.append(gate_files.MOVED)
        if not (has_hook or has_plugin):
            return Installation(str(self.settings.path))
        obstacles = Obstacles(self.folder, project, self.gate.version)
        to_hooks, to_plugin = list(obstacles.to_hooks()), list(obstacles.to_plugin()) if has_plugin else []
        route = "asks in the client, offers folds, and changes the running session"
        if to_plugin or not has_plugin:
            route = "a hook holds each compaction, and an approval writes a new session"
        problems += to_hooks or to_plugin
        notes = tuple(obstacles.notes())
        return Installation(
            str(self.settings.path), has_plugin, has_hook, tuple(problems), notes, "" if to_hooks else route
        )

    def _with_hooks(self, settings: Json) -> Json:
        # `args` needs no quoting, whichever shell Windows has. But a client before 2.1.139 would leave it out.
        hook: Json = {"type": "command", "command": self.command[0], "args": self.command[1:]}
        if os.name == "posix":
            hook = {"type": "command", "command": f"exec {shlex.join(self.command)}"}
        waiting = hook | {"timeout": gate_files.HOOK_TIMEOUT_SECONDS, "statusMessage": _WAITING}
        settings = gate_files.with_hook(settings, "PreCompact", waiting)
        return gate_files.with_hook(settings, "SessionStart", hook, matcher="compact")

    def _hooks_are_outdated(self, settings: Json) -> bool:
        wanted = self._with_hooks({})
        events = ("PreCompact", "SessionStart", "Stop")
        return any(gate_files.our_hooks(settings, event) != gate_files.our_hooks(wanted, event) for event in events)

    def _runs_this_ctxvet(self, hook: Json) -> bool:
        words = f"{hook.get('command')} {' '.join(map(str, hook.get('args', ())))}"
        return self.command[0] in words and str(self.for_one_run.folder.parent) in words

    def _names_old_plugin(self, settings: Json) -> bool:
        return str(self.for_one_run.folder) in str(settings.get("env", {}).get(_PLUGIN_DIRS, ""))

    def _without_gate(self, found: Json) -> Json:
        settings = gate_files.without_hooks(found)
        if self._names_old_plugin(settings):
            # Our folder's own name may hold the separator.
            others = settings["env"][_PLUGIN_DIRS].replace(str(self.for_one_run.folder), "").split(os.pathsep)
            settings["env"][_PLUGIN_DIRS] = os.pathsep.join(filter(None, others))
            gate_files.drop_if_empty(settings, "env", _PLUGIN_DIRS)
        return settings
