"""Reads tool calls out of the JavaScript that a model sends in code mode. Nothing is run."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ctxvet.transcripts.fields import parse

# A string may lack its end; otherwise each quote inside it would start another search.
_STRING = r""""(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?|`(?:\\.|[^`\\])*+`?"""
_TOKEN = re.compile(rf"//[^\n]*|{_STRING}|[\w$.]+|\S", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_MOST_TOKENS = 20_000
_MOST_CALLS = 50


class Script:
    """A script, as its tokens."""

    def __init__(self, source: str) -> None:
        found = (token for token in _TOKEN.findall(source) if not token.startswith("//"))
        self._tokens = list(found)[:_MOST_TOKENS]

    def strings(self) -> Iterator[str]:
        return (self._string(index) for index, token in enumerate(self._tokens) if _is_string(token))

    def values_of(self, key: str) -> Iterator[str]:
        """The strings that stand after `key:`, also in a list that the script loops over."""
        tokens = self._tokens
        for index in range(len(tokens) - 2):
            if tokens[index + 1] == ":" and tokens[index].strip("\"'") == key and _is_string(tokens[index + 2]):
                yield self._string(index + 2)

    def calls(self) -> list[tuple[str, Any]]:
        """Each tool's name, with its argument where that is written out."""
        starts = [index for index, token in enumerate(self._tokens) if token.startswith("tools.")]
        return [
            (self._tokens[index].removeprefix("tools."), self._literal(index + 2)) for index in starts[:_MOST_CALLS]
        ]

    def _literal(self, start: int) -> Any:
        as_json: list[str] = []
        depth = 0
        for index in range(start, len(self._tokens)):
            token = self._tokens[index]
            if token in ("}", "]") and as_json[-1:] == [","]:
                as_json.pop()
            if _is_string(token):
                token = json.dumps(self._string(index))
            elif self._tokens[index + 1 : index + 2] == [":"]:
                token = json.dumps(token)
            as_json.append(token)
            depth += (token in ("{", "[")) - (token in ("}", "]"))
            if depth <= 0:
                break
        return parse("".join(as_json))

    def _string(self, index: int) -> str:
        text: str = self._tokens[index][1:-1]
        if self._tokens[index - 1] == "String.raw":
            return text
        return _ESCAPE.sub(_unescape, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _is_string(token: str) -> bool:
    return len(token) > 1 and token[0] in "\"'`"


def _unescape(found: re.Match[str]) -> str:
    escape: str = found[1]
    return chr(int(escape[1:], 16)) if len(escape) > 1 else _ESCAPED.get(escape, escape)
