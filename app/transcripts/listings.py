"""Splits a text that lists many things into a part for each."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ctxvet.session.items import ItemPart, Kind, Layer, Topic
from ctxvet.text import one_line

from .pieces import Piece, as_json
from .toolset import mcp_server

_CHARACTERS_PER_TOKEN = 4
_shown = lru_cache(maxsize=2048)(one_line)  # the same names come in every session


def part(layer: Layer, name: str, text: str, server: str = "", topic: Topic = Topic.NONE) -> ItemPart:
    return ItemPart(layer, _shown(name), len(text) // _CHARACTERS_PER_TOKEN + 1, _shown(server), topic)


def definitions_piece(tools: Iterable[Any]) -> Piece:
    """The tools of a request. A deferred one is declared, but enters the context only when the agent loads it."""
    loaded = [tool for tool in tools if isinstance(tool, dict) and not tool.get("defer_loading")]
    texts = [as_json(tool) for tool in loaded]
    names = [str(tool.get("name") or tool.get("type")) for tool in loaded]
    parts = (part(Layer.TOOLS, name, text, mcp_server(name)) for name, text in zip(names, texts, strict=True))
    whole, title = f"[{','.join(texts)}]", f"{len(loaded)} definitions"
    return Piece(Kind.PREFIX, "tools", whole, title, layer=Layer.TOOLS, block=1, parts=tuple(parts))
