"""Reads the TOML config file."""

import re
from pathlib import Path

import msgspec

from ..errors import CtxvetError
from ..settings import Settings
from .files import read_text


def load_settings(path: Path) -> Settings:
    if not path.exists():
        return Settings()
    import tomllib

    try:
        return msgspec.convert(tomllib.loads(read_text(path)), Settings)
    except msgspec.ValidationError as error:
        raise CtxvetError(f"{path}: {_naming_the_key(str(error))}") from None
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"{path}: {error}") from None


def _naming_the_key(message: str) -> str:
    problem, _, place = message.partition(" - at `$")
    key = place.rstrip("`").lstrip(".")
    if unknown := re.search(r"unknown field `(.*)`", problem):
        return f"unknown key `{f'{key}.{unknown[1]}'.lstrip('.')}`"
    return f"`{key}`: {problem[0].lower()}{problem[1:]}"
