"""Adds the gate to the client's settings file, and takes it out again."""

import copy
import json
import os
import re
import stat
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.store.files import file_name, read_json, read_text, write_json, write_whole
from ctxvet.store.shell import command_line

from .plugin import command, plugin_folder

PLUGIN_DIRS = "CLAUDE_CODE_PLUGIN_DIRS"
_HOOKS = {"PreCompact": "", "SessionStart": "compact", "Stop": ""}  # with their matchers
_OUR_HOOK = " -m ctxvet gate hook "
_BOM = "\ufeff"

Json = dict[str, Any]


class _Receipt(Struct):
    """The file as it was before installing; None where there was none."""

    original: str | None
    version: Literal[1] = 1


class ClientSettings:
    def __init__(self, claude: Path, data: Path, config: Path) -> None:
        self.path = claude / "settings.json"
        self.folder = str(plugin_folder(data))
        self._receipt = data / "installs" / f"{file_name(str(self.path))}.json"
        # Exit code 2 would block the compaction, and no failure of ours may do that.
        self.hook_command = f"{command_line(command('hook', data, config))} || exit 1"

    def read(self) -> Json:
        return self._parse(self._text())

    def has_plugin(self) -> bool:
        return self.folder in _plugin_dirs(self.read())

    def hook_commands(self) -> list[str]:
        groups = self.read().get("hooks", {}).get("PreCompact", [])
        return [hook["command"] for group in groups for hook in group.get("hooks", []) if _is_ours(hook)]

    def install(self, with_plugin: bool) -> list[str]:
        """Returns what it set; nothing where the file had it all."""
        text = self._text()
        found = self._parse(text)
        settings, changes = self._without_gate(found), []
        if with_plugin:
            folders = os.pathsep.join([*_plugin_dirs(settings), self.folder])
            settings.setdefault("env", {})[PLUGIN_DIRS] = folders
            changes.append(f"env.{PLUGIN_DIRS}: {self.folder}")
        for name, matcher in _HOOKS.items():
            group = {"matcher": matcher, "hooks": [{"type": "command", "command": self.hook_command}]}
            settings.setdefault("hooks", {}).setdefault(name, []).append(group)
            changes.append(f"hooks.{name}: {self.hook_command}")
        if settings == found:
            return []
        if found == self._without_gate(found):
            write_json(self._receipt, _Receipt(text))
        self._write(_styled_like(text, settings))
        return changes

    def uninstall(self) -> bool:
        """Where nothing else was changed since, the file gets its very bytes back."""
        text = self._text()
        found = self._parse(text)
        settings = self._without_gate(found)
        if settings == found:
            return False
        receipt = read_json(self._receipt, _Receipt)
        if not receipt or _pruned(self._parse(receipt.original)) != _pruned(settings):
            self._write(_styled_like(text, settings))
        elif receipt.original is None:
            self.path.resolve().unlink()
        else:
            self._write(receipt.original)
        self._receipt.unlink(missing_ok=True)
        return True

    def _without_gate(self, found: Json) -> Json:
        settings = copy.deepcopy(found)
        if self.folder in (folders := _plugin_dirs(settings)):
            settings["env"][PLUGIN_DIRS] = os.pathsep.join(name for name in folders if name != self.folder)
            _drop_if_empty(settings, "env", PLUGIN_DIRS)
        for name in _HOOKS:
            groups = settings.get("hooks", {}).get(name, [])
            for group in [group for group in groups if any(map(_is_ours, group.get("hooks", [])))]:
                group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
                if not group["hooks"]:
                    groups.remove(group)
                    _drop_if_empty(settings, "hooks", name)
        return settings

    def _text(self) -> str | None:
        """With its BOM and line ends."""
        if not self.path.exists():
            return None
        read_text(self.path)  # names the fault in a file that is not UTF-8
        return self.path.read_bytes().decode()

    def _parse(self, text: str | None) -> Json:
        try:
            settings: Json = json.loads((text or "").removeprefix(_BOM).strip() or "{}")
            msgspec.convert(settings, _Shape)
        except (ValueError, RecursionError) as error:
            raise CtxvetError(f"{self.path}: {error}; it was left as it is") from None
        return settings

    def _write(self, text: str) -> None:
        target = self.path.resolve()  # a link stays a link
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        write_whole(target, [text.encode(errors="backslashreplace")])
        if mode is not None:
            target.chmod(mode)


class _Group(Struct):
    hooks: list[Json] = []


class _Hooks(Struct, rename="pascal"):
    pre_compact: list[_Group] = []
    session_start: list[_Group] = []
    stop: list[_Group] = []


class _Env(Struct):
    plugin_dirs: str = msgspec.field(default="", name=PLUGIN_DIRS)


class _Shape(Struct):
    """The parts of the settings that are edited here."""

    env: _Env | msgspec.UnsetType = msgspec.UNSET
    hooks: _Hooks | msgspec.UnsetType = msgspec.UNSET


def _plugin_dirs(settings: Json) -> list[str]:
    return [name for name in settings.get("env", {}).get(PLUGIN_DIRS, "").split(os.pathsep) if name]


def _is_ours(hook: Json) -> bool:
    return _OUR_HOOK in str(hook.get("command"))


def _drop_if_empty(settings: Json, section: str, key: str) -> None:
    if not settings[section][key]:
        del settings[section][key]
        if not settings[section]:
            del settings[section]


def _pruned(settings: Json) -> Json:
    """Taking the gate out also removes sections that were there before, but empty."""
    sections = {
        name: {key: value for key, value in settings.get(name, {}).items() if value not in ("", [])}
        for name in ("env", "hooks")
    }
    return settings | sections


def _styled_like(text: str | None, settings: Json) -> str:
    text = text or ""
    indent = re.search(r'\n([ \t]+)"', text)
    styled = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    return (_BOM if text.startswith(_BOM) else "") + styled.replace("\n", "\r\n" if "\r\n" in text else "\n")
