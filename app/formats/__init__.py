"""Transcript formats, recognised by content. Nothing above this package knows which one it has."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from ..errors import CtxvetError, check_name
from .claude_code.transcript import ClaudeCodeTranscript
from .lines import LineFile, decode_line
from .transcript import Transcript

_SAMPLE_LINES = 200
_HEAD_BYTES = 4096
# An array of objects, or an object whose first line is not a whole record.
_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
_OPEN_OBJECT = re.compile(rb"\s*\{(?:[^\n]*[,\[{:])?\s*\n")


def open_transcript(path: Path, model: str = "") -> Transcript:
    check_name(str(path))
    if not path.is_file():
        what = "a directory, not a transcript" if path.is_dir() else "not a regular file"
        raise CtxvetError(f"{path}: {what if path.exists() else 'no such file'}")
    if found := recognise(path, model):
        return found
    from .undecided import UndecidedTranscript

    return UndecidedTranscript(path, model, recognise)


def recognise(path: Path, model: str = "") -> Transcript | None:
    """None for a file whose writer has only just started: it holds nothing yet, or half a line."""
    file = LineFile(path)
    head = file.read(0, _HEAD_BYTES).removeprefix(BOM_UTF8)
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise CtxvetError(f"{path}: this is UTF-16 text; save it as UTF-8")
    if _ARRAY.match(head):
        return _document(path, model)
    failure = None
    if _OPEN_OBJECT.match(head):
        try:
            return _document(path, model)
        except CtxvetError as error:
            failure = error  # unless these are lines, and the first is damaged
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    records: list[dict[str, Any]] = []
    lines = (found for found in file.forward(0, path.stat().st_size) if found[1].strip())
    for offset, line in islice(lines, _SAMPLE_LINES):
        if b"}\r{" in line:
            raise CtxvetError(f"{path}: its lines end in a carriage return alone; save it with LF or CRLF")
        if failure and line.lstrip().startswith(b'"messages"'):
            break
        found = [record for _, _, record in decode_line(decode, offset, line)[0]]
        records += found
        if len(records) == 1 and isinstance(records[0].get("messages"), list):
            return _document(path, model)
        for kind in _line_formats(found[-1]) if found else ():
            if kind.recognises(records, head):
                return kind(path, model)
    from .undecided import UndecidedTranscript

    if not failure and UndecidedTranscript.recognises(records, head):
        return None
    raise failure if failure and b'"messages"' in head else _unknown(path)


def _line_formats(record: dict[str, Any]) -> Iterator[type[Transcript]]:
    """The others are imported only once a record has failed to be Claude Code's."""
    if "role" not in record:  # an agent of one's own may add a `sessionId` to its messages
        yield ClaudeCodeTranscript
    from .codex import CodexTranscript

    yield CodexTranscript
    from .messages import MessageLinesTranscript
    from .stream_json import StreamJsonTranscript

    yield from (StreamJsonTranscript, MessageLinesTranscript)


def _document(path: Path, model: str) -> Transcript:
    from .message_document import MessageDocumentTranscript, NotMessagesError

    transcript = MessageDocumentTranscript(path, model)
    try:
        transcript.file.poll()
    except NotMessagesError:
        raise _unknown(path) from None
    return transcript


def _unknown(path: Path) -> CtxvetError:
    from .message_document import MessageDocumentTranscript

    supported = ", ".join([*(kind.name for kind in _line_formats({})), MessageDocumentTranscript.name])
    return CtxvetError(f"{path}: not a transcript that ctxvet knows. Supported, as UTF-8 JSON: {supported}.")
