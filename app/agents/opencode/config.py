"""OpenCode's settings, merged as it merges them."""

import os
from collections.abc import Iterator
from pathlib import Path

from ctxvet.store.places import folder_in_variable
from ctxvet.transcripts.fields import Fields, at, merged, parse_settings, read_settings, table, tables

_NAMES = ("opencode.json", "opencode.jsonc")
_ACTING = ("*", "edit", "shell", "bash")


def config_folder() -> Path:
    base = folder_in_variable("XDG_CONFIG_HOME") or Path.home() / ".config"
    return folder_in_variable("OPENCODE_CONFIG_DIR") or base / "opencode"


def read_config(folder: Path, project: Path | None) -> Fields:
    config: Fields = {}
    for path in _files(folder, project):
        config = merged(config, read_settings(path))
    inline = parse_settings(os.environ.get("OPENCODE_CONFIG_CONTENT", "").encode(errors="replace"))
    return table(merged(config, inline))


def asks_before_acting(config: Fields) -> bool:
    """Tells whether a rule makes the client wait for the person before an edit or a command."""
    effects = [at(rule, "effect") for rule in tables(config, "permissions") if at(rule, "action") in _ACTING]
    for rule in (config.get("permission"), *(at(config, "permission", action) for action in _ACTING)):
        effects += [at(rule, "*"), rule]
    return "ask" in effects


def _files(folder: Path, project: Path | None) -> Iterator[Path]:
    yield from (folder / name for name in _NAMES)
    yield from filter(None, [folder_in_variable("OPENCODE_CONFIG")])
    above = [*reversed(project.parents), project] if project else []
    yield from (place / name for place in above for name in _NAMES)
    yield from (place / ".opencode" / name for place in above for name in _NAMES)
