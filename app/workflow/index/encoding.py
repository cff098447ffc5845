"""Values as bytes for the index, and the edition of the code that they hold for."""

import hashlib
import os
import time
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from ctxvet.store.prices import package_stamp
from ctxvet.workflow.workspace import Workspace

_PACKAGE = Path(__file__).parents[2]
_DECIDING_FOLDERS = (
    "agents",
    "checkpoint",
    "compaction",
    "ledger",
    "session",
    "simulation",
    "store",
    "transcripts",
    "workflow",
)


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=lambda lines: (lines.start, lines.stop))


def decode(content: bytes, kind: Any) -> Any:
    return _decoder(kind).decode(content)


def digest(value: object) -> str:

    return hashlib.sha256(encode(value)).hexdigest()[:24]


def edition(workspace: Workspace) -> str:
    """Differs once the code, the time zone or a setting that the figures rest on does."""
    settings = workspace.settings
    given = encode((settings.window, settings.micro, settings.prices, time.tzname, time.timezone))
    return f"{_code_checksum():x} {package_stamp()} {zlib.crc32(given):x}"


@cache
def _decoder(kind: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(kind, dec_hook=lambda _, ends: range(*ends))


@cache
def _code_checksum() -> int:
    files = []
    for name in _DECIDING_FOLDERS:
        for folder, inner, names in os.walk(_PACKAGE / name):
            inner[:] = sorted(set(inner) - {"__pycache__"})
            files += [f"{folder}/{name}" for name in sorted(names)]
    return zlib.crc32(repr([(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]).encode())
