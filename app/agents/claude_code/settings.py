"""Claude Code's own settings, and what they say about compaction."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctxvet.errors import CtxvetError
from ctxvet.ledger.models import release
from ctxvet.store.files import read_json
from ctxvet.transcripts.fields import table

from .limits import SMALLEST_WINDOW, CompactionSettings

Settings = dict[str, Any]

MANAGED_FOLDER = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)
_LARGEST_WINDOW = 1_000_000
_NUMBER = re.compile(r"(\d{1,9}(?:\.\d{1,9})?(?:e\d)?)([km]?)", re.ASCII)
_UNITS = {"": 1, "k": 1000, "m": 1_000_000}


def settings_files(claude_folder: Path, project: Path | None) -> list[Settings]:
    """Returns the user's, the project's and the organisation's, weakest first. A broken file is ignored."""
    paths = [claude_folder / "settings.json"]
    if project:
        paths += [project / ".claude" / name for name in ("settings.json", "settings.local.json")]
        paths += [root / ".claude" / "settings.local.json" for root in _repository_root(project)]
    paths += [MANAGED_FOLDER / "managed-settings.json", *sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))]
    found = []
    for path in paths:
        with suppress(CtxvetError, OSError):
            if path.is_file():
                found.append(read_json(path, Settings) or {})
    return found


def compaction_settings(claude_folder: Path, project: Path | None, model: str = "") -> CompactionSettings:
    """A variable wins over a setting."""
    variables: dict[str, Any] = {
        name: os.environ[name] for name in os.environ if name.startswith(("CLAUDE", "DISABLE"))
    }
    window, enabled = 0, True
    for settings in settings_files(claude_folder, project):
        variables |= table(settings, "env")
        window = _window(settings, model, window)
        enabled = settings.get("autoCompactEnabled", enabled) is not False

    def count(name: str) -> int:
        return int(_number(variables.get(name)))

    def is_on(name: str) -> bool:
        return str(variables.get(name)).lower() in ("1", "true", "yes", "on")

    return CompactionSettings(
        window=count("CLAUDE_CODE_AUTO_COMPACT_WINDOW") or window,
        model_window=count("CLAUDE_CODE_MAX_CONTEXT_TOKENS") if is_on("DISABLE_COMPACT") or not release(model) else 0,
        percent=min(_number(variables.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")), 100),
        max_output=count("CLAUDE_CODE_MAX_OUTPUT_TOKENS"),
        blocking=count("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE"),
        auto_compact=enabled and not (is_on("DISABLE_AUTO_COMPACT") or is_on("DISABLE_COMPACT")),
        large_window=not is_on("CLAUDE_CODE_DISABLE_1M_CONTEXT"),
    )


def _repository_root(project: Path) -> list[Path]:
    """Of a repository's root, a session in a subfolder takes the local settings alone."""
    with suppress(OSError):
        return [folder for folder in (project, *project.parents) if (folder / ".git").exists()][:1]
    return []


def _window(settings: Settings, model: str, weaker: int) -> int:
    """Returns what one file sets for this model, or else for all. The client ignores any other value."""
    by_model = table(settings, "modelSettings")
    name = _plain(model)
    line = found[0] if (found := release(model)) else name
    own = [table(by_model, key) for wanted in (name, line) for key in by_model if _plain(key) == wanted]
    for scope in (*own, settings):
        value = scope.get("autoCompactWindow")
        if value == "auto":
            return 0
        if isinstance(value, int) and SMALLEST_WINDOW <= value <= _LARGEST_WINDOW:
            return value
    return weaker


def _plain(model: str) -> str:
    return re.sub(r"^.*(?=claude-)|\[1m\]$|-20\d{6}.*$|-v\d+(?::\d+)?(?:\[1m\])?$", "", model[:200])


def _number(value: object) -> float:
    """Reads 500000, 500k, 5e5 or 52.5, and returns 0 for anything else."""
    found = _NUMBER.fullmatch(str(value).strip().lower())
    return float(found[1]) * _UNITS[found[2]] if found else 0
