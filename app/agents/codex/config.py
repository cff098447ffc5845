"""Codex's own settings."""

import tomllib
from pathlib import Path
from typing import Any

from ctxvet.errors import CtxvetError
from ctxvet.store.files import read_text


def read_config(home: Path, project: Path | None) -> dict[str, Any]:
    """The person's settings, under those of their profile and of a project that they trust."""
    config = _read_toml(home / "config.toml")
    layers = [config, table(table(config, "profiles"), str(config.get("profile")))]
    folders = [*reversed(project.parents), project] if project else []
    is_trusted = False
    for folder in folders:
        level = table(table(config, "projects"), str(folder)).get("trust_level")
        is_trusted = level == "trusted" if level else is_trusted
        if is_trusted and folder / ".codex" != home:
            layers.append(_read_toml(folder / ".codex" / "config.toml"))
    merged = {key: value for layer in layers for key, value in layer.items()}
    for section in ("features", "hooks"):
        merged[section] = {key: value for layer in layers for key, value in table(layer, section).items()}
    return merged


def _read_toml(path: Path) -> dict[str, Any]:
    """Codex reports its own broken settings."""
    try:
        return tomllib.loads(read_text(path))
    except (OSError, CtxvetError, ValueError, RecursionError):
        return {}


def table(fields: dict[str, Any], key: str) -> dict[str, Any]:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def count(fields: dict[str, Any], key: str) -> int:
    value = fields.get(key)
    return max(value, 0) if isinstance(value, int) else 0
