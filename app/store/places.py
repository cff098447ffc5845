"""Where ctxvet keeps its files, and how paths are compared."""

import os
import sys
import unicodedata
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


def same_path(one: Path | str, other: Path | str) -> bool:
    """Whether two paths are equal in NFC, and in case unless their file system ignores it."""
    first, second = (unicodedata.normalize("NFC", str(path)) for path in (one, other))
    if first == second or first.casefold() != second.casefold():
        return first == second
    try:
        return Path(one).samefile(other)
    except OSError:  # it is gone, so the system's habit decides
        return sys.platform in ("darwin", "win32")
