"""Reads the TOML config file."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ctxvet.errors import CtxvetError
from ctxvet.settings import PolicySettings, PriceSettings, Settings

from .files import Stored, read_text


def load_settings(path: Path) -> Settings:
    if not path.exists():
        return Settings()
    import tomllib

    try:
        table = tomllib.loads(read_text(path))
        if isinstance(keys := table.get("keys"), dict):
            table["keys"] = dict(_dotted(keys))
        gate = table.get("gate")
        if isinstance(gate, dict) and gate.pop("unattended", False) is True:  # the name of `wait = 0` until 0.2
            gate["wait"] = 0
        # One at a time first, as an error inside a mapping does not say which entry it is in.
        for section, kind in (("policies", PolicySettings), ("prices", PriceSettings)):
            entries = table.get(section)
            for name, entry in entries.items() if isinstance(entries, dict) else ():
                _convert(entry, kind, f"{section}.{name}", path)
        return _convert(table, Settings, "", path)
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"{path}: {error}") from None


def _dotted(table: dict[str, object], start: str = "") -> Iterator[tuple[str, object]]:
    """To TOML, `review.approve = "A"` is a table within a table."""
    for name, value in table.items():
        yield from _dotted(value, f"{start}{name}.") if isinstance(value, dict) else [(start + name, value)]


def _convert(table: object, kind: type[Stored], name: str, path: Path) -> Stored:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise CtxvetError(f"{path}: {_naming_the_key(str(error), name)}") from None


def _naming_the_key(message: str, table: str) -> str:
    problem, _, place = message.partition(" - at `$")
    key = (table + place.rstrip("`")).lstrip(".")
    if unknown := re.search(r"unknown field `(.*)`", problem):
        return f"unknown key `{f'{key}.{unknown[1]}'.lstrip('.')}`"
    return f"`{key}`: {problem[0].lower()}{problem[1:]}"
