"""Takes values from OpenCode's JSON, whose shape is never relied on."""

import json
from datetime import UTC, datetime
from typing import Any

import msgspec

from ctxvet.transcripts.lines import decode_line

Fields = dict[str, Any]

NOTE = "ctxvet"  # our key in the `metadata` of a session or a message
# In a session's `metadata`: what the gate sends after each of the client's summaries, by the time of that summary.
ADDITIONS = "ctxvetAdditions"
_LARGEST_COUNT = 10**10
_LATEST_MILLISECOND = 2**46
_decode = msgspec.json.Decoder().decode


def parse(text: str | bytes | None) -> Any:
    """None where it is not JSON."""
    content = text.encode() if isinstance(text, str) else text if isinstance(text, bytes) else b""
    records, damage = decode_line(_decode, 0, content)
    return records[0][2] if records and not damage.startswith("a damaged") else None


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: Any, *keys: str) -> Fields:
    return found if isinstance(found := at(value, *keys), dict) else {}


def tables(value: Any, *keys: str) -> list[Fields]:
    found = at(value, *keys)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def string(value: Any, *keys: str) -> str:
    return found if isinstance(found := at(value, *keys), str) else ""


def count(value: Any, *keys: str) -> int:
    found = at(value, *keys)
    return int(found) if type(found) in (int, float) and 0 <= found <= _LARGEST_COUNT else 0


def note_of(record: Fields) -> Fields:
    return table(record, "metadata", NOTE)


def model_of(record: Fields) -> str:
    """As OpenCode names it: PROVIDER/MODEL."""
    return f"{string(record, 'model', 'providerID')}/{name}" if (name := string(record, "model", "id")) else ""


def time_of(record: Fields) -> str:
    milliseconds = at(record, "time", "created")
    if type(milliseconds) not in (int, float) or not 0 < milliseconds < _LATEST_MILLISECOND:
        return ""
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def compact_json(value: Any) -> str:
    """As JavaScript writes it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
