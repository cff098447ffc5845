"""Reads pi's own settings. A file that is missing or broken counts as empty; pi itself reports that."""

import json
import re
from pathlib import Path
from typing import Any

_STRING = r'("(?:[^"\\]++|\\.)*+")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*")
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[}\]])")


def read_settings(home: Path, project: Path | None) -> dict[str, Any]:
    own = read_object(home / "settings.json")
    return _merged(own, read_object(project / ".pi" / "settings.json")) if project else own


def read_object(path: Path, with_comments: bool = False) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig") if path.is_file() else "{}"
        value = json.loads(_TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)) if with_comments else text)
    except (OSError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def under(value: Any, *keys: str) -> Any:
    """None where any key is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def count(*values: Any) -> int | None:
    """The first that is a number of tokens."""
    return next((value for value in values if type(value) is int and 0 <= value <= 10**10), None)


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}
