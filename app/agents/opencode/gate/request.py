"""Stored messages in the form in which OpenCode hands them to a provider.

A compaction may hold such messages in place of a summary. The client then sends them as they are.
"""

from collections.abc import Iterator

from ctxvet.session.items import Kind
from ctxvet.transcripts.fields import Fields, string, table, tables
from ctxvet.transcripts.pieces import Piece

from ..content import pieces, provider_messages, sends_reasoning
from ..fields import model_of


class Request:
    """For one model. `provider` is the key under which its provider's own fields travel."""

    def __init__(self, model: str, provider: str) -> None:
        self._model, self._provider = model, provider

    def messages(self, stored: Fields) -> list[Fields]:
        kind = stored["type"]
        if kind == "assistant":
            return list(self._reply(stored))
        if kind == "compaction" and (kept := provider_messages(stored)):
            return kept
        return [{"role": "system" if kind == "system" else "user", "content": list(map(_content, pieces(stored)))}]

    def _reply(self, stored: Fields) -> Iterator[Fields]:
        said: list[Fields] = []
        results: list[Fields] = []
        for part in tables(stored, "content"):
            own = self._providers_own(stored, part)
            if part["type"] == "tool":
                call = {"id": part["id"], "name": part["name"], "providerExecuted": bool(part.get("executed"))} | own
                said.append(call | {"type": "tool-call", "input": table(part, "state", "input")})
                result = call | {"type": "tool-result", "result": _result(table(part, "state"))}
                (said if part.get("executed") else results).append(result)
            elif part["type"] == "text" or sends_reasoning(stored):
                said.append({"type": part["type"], "text": string(part, "text")} | own)
        yield {"role": "assistant", "content": said}
        yield from ({"role": "tool", "content": [result]} for result in results)

    def _providers_own(self, stored: Fields, part: Fields) -> Fields:
        """Item ids and encrypted reasoning hold only for the model that gave them."""
        holds = self._provider and model_of(stored) == self._model and "error" not in stored
        return {"providerMetadata": {self._provider: part["native"]}} if holds and part.get("native") else {}


def _content(piece: Piece) -> Fields:
    if piece.kind is not Kind.IMAGE:
        return {"type": "text", "text": piece.text}
    source = {"type": "base64", "data": piece.media[0].base64, "mediaType": piece.media[0].media_type}
    return {"type": "media", "media": {"source": source}, "filename": piece.title}


def _result(state: Fields) -> Fields:
    content = tables(state, "content")
    if state["status"] == "error":
        return {"type": "error", "value": {"error": state.get("error"), "content": content}}
    if len(content) == 1 and content[0].get("type") == "text":
        return {"type": "text", "value": string(content[0], "text")}
    return {"type": "content", "value": content}
