"""Writes that either happen whole or not at all, readable by the owner only."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import msgspec

from ctxvet.errors import CtxvetError

Stored = TypeVar("Stored")


def write_whole(path: Path, chunks: Iterable[bytes], *, overwrite: bool = True) -> None:
    """Without `overwrite`, a file that is there first wins."""
    import tempfile

    make_folder(path.parent)
    # The suffix keeps the client, and our own listings, from seeing the file before it is complete.
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            Path(temporary).replace(path)
        else:
            os.link(temporary, path)
    except FileExistsError:
        pass
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file
        raise
    finally:
        Path(temporary).unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def write_json(path: Path, value: object) -> None:
    write_whole(path, [msgspec.json.format(msgspec.json.encode(value)), b"\n"])


def read_json(path: Path, kind: type[Stored]) -> Stored | None:
    """None where there is no such file."""
    try:
        return msgspec.json.decode(read_text(path), type=kind)
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"{path}: {error}") from None


def read_text(path: Path) -> str:
    return as_text(path.read_bytes(), path)


def as_text(content: bytes, source: Path | str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise CtxvetError(f"{source}: not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


def file_name(identifier: str) -> str:
    """An id from a transcript may hold anything, so it never becomes a path as it is."""
    import hashlib

    return hashlib.sha256(identifier.encode(errors="replace")).hexdigest()[:24]
