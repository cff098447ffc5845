"""Where ctxvet keeps its files."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    return folder_in_variable("CTXVET_HOME") or platformdirs.user_data_path("ctxvet", appauthor=False)


def debug_log_file() -> Path:
    return data_folder() / "debug.log"


def config_file() -> Path:
    return (
        folder_in_variable("CTXVET_CONFIG") or platformdirs.user_config_path("ctxvet", appauthor=False) / "config.toml"
    )


def folder_in_variable(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
