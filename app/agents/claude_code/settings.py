"""What Claude Code's own settings say about compaction."""

import os
from pathlib import Path
from typing import Any

from ctxvet.errors import CtxvetError
from ctxvet.store.files import read_json

from .limits import CompactionSettings


def compaction_settings(claude_folder: Path, project: Path | None) -> CompactionSettings:
    """A project's settings win over the user's, and a variable wins over a setting."""
    files = [claude_folder / "settings.json"]
    files += [project / ".claude" / name for name in ("settings.json", "settings.local.json")] if project else []
    settings: dict[str, Any] = {}
    variables: dict[str, Any] = dict(os.environ)
    for path in files:
        try:
            found = (read_json(path, dict[str, Any]) if path.is_file() else None) or {}
        except (CtxvetError, OSError):
            continue  # the client ignores a broken file too
        settings |= found
        variables |= found["env"] if isinstance(found.get("env"), dict) else {}

    def number(value: object) -> int:
        return int(text) if (text := str(value).strip()).isascii() and text.isdigit() and len(text) < 10 else 0

    def is_on(name: str) -> bool:
        return str(variables.get(name)).lower() in ("1", "true", "yes", "on")

    return CompactionSettings(
        window=number(variables.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW")) or number(settings.get("autoCompactWindow")),
        percent=min(number(variables.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")), 100),
        max_output=number(variables.get("CLAUDE_CODE_MAX_OUTPUT_TOKENS")),
        blocking=number(variables.get("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE")),
        auto_compact=settings.get("autoCompactEnabled") is not False
        and not (is_on("DISABLE_AUTO_COMPACT") or is_on("DISABLE_COMPACT")),
        large_window=not is_on("CLAUDE_CODE_DISABLE_1M_CONTEXT"),
    )
