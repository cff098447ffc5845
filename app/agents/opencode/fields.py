"""The fields that OpenCode's sessions and messages have in common."""

from datetime import UTC, datetime

from ctxvet.transcripts.fields import Fields, at, string, table

NOTE = "ctxvet"  # our key in the `metadata` of a session or a message
# In a session's `metadata`: what the gate sends after each of the client's summaries, by the time of that summary.
ADDITIONS = "ctxvetAdditions"
_LATEST_MILLISECOND = 2**46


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
