"""What keeps the gate from working in this client, and what competes with it."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ctxvet.agents.claude_code.settings import compaction_settings, settings_files
from ctxvet.agents.gate_files import Json, is_ours
from ctxvet.transcripts.fields import table, tables

OLDEST_FOR_HOOKS = (2, 1, 112)
OLDEST_FOR_PLUGIN = (2, 1, 347)  # until then, a resume brought back what had left. `register.js` names it too
_SKILLS_FOLDER = {"source": "skills-dir"}
_HOOKS_ALONE = "so only the hooks hold a compaction; `ctxvet gate install --hook-only` settles for that"


class Obstacles:
    """Reads the settings that hold in one project."""

    def __init__(self, folder: Path, project: Path, version: tuple[int, ...]) -> None:
        self.folder, self.project, self.version = folder, project, version
        self.files = settings_files(folder, project)
        self.settings = {name: value for file in self.files for name, value in file.items()}
        self.plugins = {name: on for file in self.files for name, on in table(file, "enabledPlugins").items()}

    def to_hooks(self) -> Iterator[str]:
        if self.version and self.version < OLDEST_FOR_HOOKS:
            yield f"the gate needs version {_dotted(OLDEST_FOR_HOOKS)}, and this one compacts unasked"
        for name in ("disableAllHooks", "allowManagedHooksOnly"):
            if self.settings.get(name):
                yield f"`{name}` is set, so the client runs neither the plugin nor the hooks, and compacts unasked"

    def to_plugin(self) -> Iterator[str]:
        if self.version and self.version < OLDEST_FOR_PLUGIN:
            yield f"the plugin needs version {_dotted(OLDEST_FOR_PLUGIN)}, {_HOOKS_ALONE}"
        allowed, blocked = self.settings.get("strictKnownMarketplaces"), self.settings.get("blockedMarketplaces")
        forbids = {
            "allowManagedModsOnly": self.settings.get("allowManagedModsOnly"),
            "strictKnownMarketplaces": isinstance(allowed, list) and _SKILLS_FOLDER not in allowed,
            "blockedMarketplaces": isinstance(blocked, list) and _SKILLS_FOLDER in blocked,
            "enabledPlugins": self.plugins.get("ctxvet@skills-dir") is False,
        }
        yield from (f"`{name}` keeps the plugin from loading, {_HOOKS_ALONE}" for name in forbids if forbids[name])
        if any("DISABLE_COMPACT" in found for found in (os.environ, *(table(file, "env") for file in self.files))):
            yield "DISABLE_COMPACT removes /compact, through which approvals land"

    def notes(self) -> Iterator[str]:
        if not compaction_settings(self.folder, self.project).auto_compact:
            yield "auto-compact is off: folds are still offered and made, but land only between turns"
        for file in self.files:
            for command in _pre_compact_commands(file):
                yield f"another PreCompact hook runs before each compaction, folds included: {command}"
        for name in sorted(self._plugins_with(b"session.compact", b"PreCompact")):
            yield f"the plugin {name} also acts on compactions; ctxvet says so if its context is not the one that lands"

    def has_other_hooks(self) -> bool:
        """Whether the person, or a plugin of theirs, has a PreCompact hook."""
        return any(chain(*map(_pre_compact_commands, self.files), self._plugins_with(b"PreCompact")))

    def _plugins_with(self, *events: bytes) -> Iterator[str]:
        folders = {folder.name: folder for folder in self.folder.glob("skills/*") if folder.name != "ctxvet"}
        for folder in self.folder.glob("plugins/cache/*/*"):
            if self.plugins.get(f"{folder.name}@{folder.parent.name}"):
                folders[folder.name] = folder
        for name, folder in folders.items():
            files = [path for path in (*folder.glob("hooks/*"), *folder.glob("*/hooks/*")) if path.is_file()]
            if any(event in text for text in map(Path.read_bytes, files) for event in events):
                yield name


def _pre_compact_commands(settings: Json) -> Iterator[str]:
    """Yields those that are not ours."""
    for group in tables(table(settings, "hooks"), "PreCompact"):
        for hook in tables(group, "hooks"):
            if not is_ours(hook):
                yield str(hook.get("command") or hook.get("type"))


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
