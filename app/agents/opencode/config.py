"""OpenCode's settings, merged as it merges them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctxvet.store.places import folder_in_variable

from .fields import Fields, at, parse, table, tables

_NAMES = ("opencode.json", "opencode.jsonc")
_STRING = rb'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(_STRING + rb"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + rb"|,(?=\s*[}\]])")
_ACTING = ("*", "edit", "shell", "bash")


def config_folder() -> Path:
    base = folder_in_variable("XDG_CONFIG_HOME") or Path.home() / ".config"
    return folder_in_variable("OPENCODE_CONFIG_DIR") or base / "opencode"


def read_config(folder: Path, project: Path | None) -> Fields:
    """A file that cannot be read is for the client to report."""
    merged: Fields = {}
    for path in _files(folder, project):
        with suppress(OSError):
            merged = _merged(merged, _parse(path.read_bytes()))
    return _merged(merged, _parse(os.environ.get("OPENCODE_CONFIG_CONTENT", "").encode(errors="replace")))


def asks_before_acting(config: Fields) -> bool:
    """Whether a rule makes the client wait for the person before an edit or a command."""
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


def _parse(content: bytes) -> Fields:
    return table(parse(_TRAILING_COMMA.sub(rb"\1", _COMMENT.sub(rb"\1", content))))


def _merged(earlier: Fields, later: Fields) -> Fields:
    both = [key for key, value in later.items() if isinstance(value, dict) and isinstance(earlier.get(key), dict)]
    return earlier | later | {key: _merged(earlier[key], later[key]) for key in both}
