"""Anthropic API messages in one JSON document: a request body, or a bare array."""

import json
from bisect import bisect_left
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ctxvet.errors import CtxvetError
from ctxvet.session.items import Item
from ctxvet.transcripts.layout import Layout
from ctxvet.transcripts.lines import MAX_LINE, Change, LineFile, check_depth, decode_line, load_exactly, nests_too_deep
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.toolset import definitions_piece
from ctxvet.transcripts.transcript import Export, Rewrite

from .lines import MessageLinesTranscript, system_piece

MAX_DOCUMENT = MAX_LINE


class NotMessagesError(CtxvetError):
    """Valid JSON, of some other kind."""


class _Body(Struct):
    """A request body, with its messages left as they are."""

    messages: list[Raw]


class _Settings(Struct):
    """What a request body holds besides its messages."""

    model: str | None = None
    system: str | list[dict[str, Any] | str] | None = None
    tools: list[Any] | None = None

    def __post_init__(self) -> None:
        check_depth(self.system, self.tools)


class _Role(Struct):
    """Enough to know a message."""

    role: str


_decode_document = msgspec.json.Decoder(_Body | list[Raw]).decode
_decode_settings = msgspec.json.Decoder(_Settings).decode
_decode_role = msgspec.json.Decoder(_Role).decode


class Document(LineFile):
    """Serves a document's messages as if they were lines. It is held whole: its writer rewrites it whole."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        """With `data`, there is no file."""
        super().__init__(path)
        self.data, self.settings = b"", _Settings()
        self._given = data
        self._spans: list[tuple[int, int]] = []
        self._version: object = None

    def poll(self) -> Change:
        status = self.path.stat() if self._given is None else None
        version = (status.st_ino, status.st_size, status.st_mtime_ns) if status else "given"
        if version == self._version:
            return "none"
        if status and status.st_size > MAX_DOCUMENT:
            limit = f"the limit of {MAX_DOCUMENT >> 20} MiB for one JSON document"
            raise CtxvetError(f"{self.path}: larger than {limit}; save one message a line")
        try:
            self._load(self.path.read_bytes() if self._given is None else self._given)
        except CtxvetError:
            if self._version is None:
                raise
            return "none"  # it is being written again; the last whole one stands until then
        self._version = version
        return "replaced"

    def _load(self, data: bytes) -> None:
        masked = _masked(data)
        found = self._parse(masked)
        spans, position = [], 0
        for message in map(bytes, found.messages if isinstance(found, _Body) else found):
            start = masked.index(message, position)
            position = start + len(message)
            spans.append((start, position))
        if spans and not any(_has_role(data[start:end]) for start, end in spans):
            raise NotMessagesError
        if isinstance(found, _Body):
            settings, damage = decode_line(_decode_settings, 0, data)
            if not settings:
                raise CtxvetError(f"{self.path}: {damage.removesuffix('; skipped')}")
            self.settings = settings[0][2]
        else:
            self.settings = _Settings()
        self.data, self._spans, self.end = data, spans, len(data)

    def _parse(self, data: bytes) -> "_Body | list[Raw]":
        if nests_too_deep(data):
            raise CtxvetError(f"{self.path}: nested too deeply")
        try:
            found: _Body | list[Raw] = _decode_document(data)
        except msgspec.ValidationError:
            raise NotMessagesError from None
        except RecursionError:
            raise CtxvetError(f"{self.path}: nested too deeply") from None
        except ValueError as error:
            raise CtxvetError(f"{self.path}: {error}") from None
        return found

    def read(self, offset: int, length: int) -> bytes:
        return self.data[offset : offset + length]

    def forward(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        spans = self._spans[bisect_left(self._spans, (start,)) :]
        return ((first, self.data[first:last]) for first, last in spans if last <= end)

    def line_numbers(self, offsets: list[int]) -> Iterator[int]:
        return (self.data.count(b"\n", 0, offset) + 1 for offset in offsets)

    def prefix(self) -> list[Piece]:
        body = self.settings
        pieces = [system_piece(body.system)] if body.system else []
        if body.tools:
            pieces.append(definitions_piece(body.tools))
        return pieces


def _masked(data: bytes) -> bytes:
    """With the same offsets, but without a byte order mark or surrogates: msgspec refuses a lone one."""
    data = b" " * len(BOM_UTF8) + data[len(BOM_UTF8) :] if data.startswith(BOM_UTF8) else data
    return data.replace(rb"\ud", rb"\u0").replace(rb"\uD", rb"\u0")


def _has_role(message: bytes) -> bool:
    return bool(decode_line(_decode_role, 0, message)[0])


class MessageDocumentTranscript(MessageLinesTranscript):
    """A file that is one JSON document."""

    file: Document

    def __init__(self, path: Path, model: str = "", data: bytes | None = None) -> None:
        self._data = data
        super().__init__(path, model)

    def _open(self) -> Document:
        return Document(self.path, self._data)

    def locate(self, words: Sequence[str], start: int = 0, end: int | None = None) -> None:
        """A document has no lines to search."""

    def _begin(self, end: int, budget: int | None) -> int:
        self.layout.add(self.file.prefix(), 0, 0)
        return 0

    def _new_layout(self) -> Layout:
        return self.layout_kind(self.file.settings.model or self.model, self.sized)

    def _pieces_at(self, item: Item) -> list[Piece]:
        return super()._pieces_at(item) if item.length else self.file.prefix()

    def export(self, rewrite: Rewrite) -> Export:
        from .writer import written_messages

        source, messages = load_exactly(self.file.data), written_messages(rewrite.runs)
        written = source | {"messages": messages} if isinstance(source, dict) else messages
        text = json.dumps(written, ensure_ascii=False, indent=2 if b"\n" in self.file.data.strip() else None)
        return Export(self._suffix(rewrite, "json"), [text.encode("utf-8", "backslashreplace"), b"\n"])
