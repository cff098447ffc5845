"""Transcript formats, recognised by content. Nothing above this package knows which one it has."""

from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from ..errors import CtxvetError
from .claude_code.transcript import ClaudeCodeTranscript
from .lines import LineFile, decode_line
from .transcript import Transcript

FORMATS: tuple[type[Transcript], ...] = (ClaudeCodeTranscript,)
_SAMPLE_LINES = 200
_HEAD_BYTES = 4096


def open_transcript(path: Path, model: str = "") -> Transcript:
    if not path.is_file():
        raise CtxvetError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    file = LineFile(path)
    head, size = file.read(0, _HEAD_BYTES), path.stat().st_size
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    records: list[dict[str, Any]] = []
    for offset, line in islice((found for found in file.forward(0, size) if found[1].strip()), _SAMPLE_LINES):
        records += [record for _, _, record in decode_line(decode, offset, line)[0]]
        for kind in FORMATS:
            if kind.recognises(records, head):
                return kind(path, model)
    # A client that has only just started has written nothing yet, or half a line.
    start = head.decode("utf-8-sig", "replace").strip()
    if not start or (not records and b"\n" not in head and start.startswith(('{"parentUuid"', '{"type"'))):
        return ClaudeCodeTranscript(path, model)
    supported = ", ".join(kind.name for kind in FORMATS)
    raise CtxvetError(f"{path}: not a transcript that ctxvet knows. Supported, as UTF-8 JSON: {supported}.")
