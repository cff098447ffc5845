"""Takes values from an agent's JSON, whose shape is never relied on."""

import re
from pathlib import Path
from typing import Any

import msgspec

from .lines import decode_line

Fields = dict[str, Any]

_LARGEST_COUNT = 10**10
_STRING = rb'("(?:[^"\\]++|\\.)*+")'
_COMMENT = re.compile(_STRING + rb"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + rb"|,(?=\s*+[}\]])")
_decode = msgspec.json.Decoder().decode


def parse(text: object) -> Any:
    """Returns the value of a JSON text, or None where it is not one."""
    if isinstance(text, str):
        text = text.encode(errors="replace")
    if not isinstance(text, bytes):
        return None
    records, damage = decode_line(_decode, 0, text)
    if not records or damage.startswith("a damaged"):
        return None
    return records[0][2]


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def at(value: Any, *keys: str) -> Any:
    """Returns what lies under the keys, or None where any of them is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: Any, *keys: str) -> Fields:
    found = at(value, *keys)
    return found if isinstance(found, dict) else {}


def tables(value: Any, *keys: str) -> list[Fields]:
    found = at(value, *keys)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def string(value: Any, *keys: str) -> str:
    found = at(value, *keys)
    return found if isinstance(found, str) else ""


def count(value: Any, *keys: str) -> int:
    """Returns a number of tokens, or 0 where the value is none."""
    found = at(value, *keys)
    return int(found) if type(found) in (int, float) and 0 <= found <= _LARGEST_COUNT else 0


def parse_settings(content: bytes) -> Fields:
    """Returns the object in JSON that may have comments and trailing commas."""
    return table(parse(_TRAILING_COMMA.sub(rb"\1", _COMMENT.sub(rb"\1", content))))


def read_settings(path: Path) -> Fields:
    """A file that is missing or broken counts as empty, since its client reports that itself."""
    try:
        return parse_settings(path.read_bytes()) if path.is_file() else {}
    except OSError:
        return {}


def merged(earlier: Any, later: Any) -> Any:
    """Objects are merged at every depth, and any other later value wins."""
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: merged(earlier.get(key), value) for key, value in later.items()}
