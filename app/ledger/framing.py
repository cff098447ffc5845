"""Tokens that the API wraps around a block, fitted from recorded usage."""

from ctxvet.session.items import Kind

from .estimator import Family

# Claude 4.7 shares the newer tokenizer but frames a call with 16 more tokens, and a result with 7 more.
_FRAMING = {
    Family.CLAUDE_OLD: {Kind.TOOL_USE: 33, Kind.TOOL_RESULT: 12},
    Family.CLAUDE_NEW: {Kind.TOOL_USE: 23, Kind.TOOL_RESULT: 5},
    Family.OPENAI: {Kind.TOOL_USE: 12, Kind.TOOL_RESULT: 11},
}
_TEXT = {Family.CLAUDE_OLD: 3, Family.CLAUDE_NEW: 2, Family.OPENAI: 6}
_ARGUMENT = {Family.CLAUDE_OLD: 13, Family.CLAUDE_NEW: 17, Family.OPENAI: 0}


def framing(kind: Kind, family: Family, arguments: int = 0) -> int:
    return _FRAMING[family].get(kind, _TEXT[family]) + arguments * _ARGUMENT[family]
