"""Tokens that the API wraps around a block, fitted from recorded usage."""

from ..session.items import Kind
from .estimator import Family

_FRAMING = {
    Family.CLAUDE_OLD: {Kind.TOOL_USE: 45, Kind.TOOL_RESULT: 12},
    Family.CLAUDE_NEW: {Kind.TOOL_USE: 45, Kind.TOOL_RESULT: 8},
    Family.OPENAI: {Kind.TOOL_USE: 15, Kind.TOOL_RESULT: 10},
}
_TEXT = 3


def framing(kind: Kind, family: Family) -> int:
    return _FRAMING[family].get(kind, _TEXT)
