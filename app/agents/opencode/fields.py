"""The fields that OpenCode's sessions and messages have in common."""

from datetime import UTC, datetime
from enum import IntEnum

from ctxvet.transcripts.fields import Fields, at, string, table
from ctxvet.transcripts.pieces import Piece

NOTE = "ctxvet"  # our key in the `metadata` of a session or a message
# In a session's `metadata`: what the gate sends after each of the client's summaries, by the time of that summary.
ADDITIONS = "ctxvetAdditions"
_LATEST_MILLISECOND = 2**46
NO_USAGE = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}


class PieceSlot(IntEnum):
    """Where in its message a piece is stored. Its `block` is that, and its index there."""

    TEXT = 0
    SKILL = 1
    FILE = 2
    CONTENT = 3  # a reply's text, reasoning or call
    RESULT = 4
    RECENT = 5  # the tail that follows a summary

    def block(self, index: int = 0) -> int:
        return index * len(PieceSlot) + self

    def holding(self, piece: Piece, index: int = 0) -> Piece:
        piece.block = self.block(index)
        return piece


def is_version_1(session: Fields) -> bool:
    return "directory" in session


def directory_of(session: Fields) -> str:
    return string(session, "location", "directory") or string(session, "directory")


def note_of(record: Fields) -> Fields:
    return table(record, "metadata", NOTE)


def with_note(record: Fields, **note: object) -> Fields:
    return record | {"metadata": table(record, "metadata") | {NOTE: note_of(record) | note}}


def model_of(record: Fields) -> str:
    """Returns the model as OpenCode names it: PROVIDER/MODEL."""
    return f"{string(record, 'model', 'providerID')}/{name}" if (name := string(record, "model", "id")) else ""


def time_of(record: Fields) -> str:
    milliseconds = at(record, "time", "created")
    if type(milliseconds) not in (int, float) or not 0 < milliseconds < _LATEST_MILLISECOND:
        return ""
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
