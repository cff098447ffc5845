"""Where ctxvet and the agents keep their files."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    return _override("CTXVET_HOME") or platformdirs.user_data_path("ctxvet", appauthor=False)


def config_file() -> Path:
    return _override("CTXVET_CONFIG") or platformdirs.user_config_path("ctxvet", appauthor=False) / "config.toml"


def claude_folder() -> Path:
    return _override("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"


def codex_folder() -> Path:
    return _override("CODEX_HOME") or Path.home() / ".codex"


def _override(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
