"""Writes that either happen whole or not at all, readable by the owner only."""

import hashlib
import io
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ctxvet.errors import CtxvetError

Stored = TypeVar("Stored")

_LOCK_SECONDS = 120
_ABANDONED_SECONDS = 3600


def write_whole(path: Path, chunks: Iterable[bytes], sync: bool = True) -> None:
    make_folder(path.parent)
    # The suffix keeps the client, and our own listings, from seeing the file before it is complete.
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name[:48]}.ctxvet-", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(chunks)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        Path(temporary).replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file
        raise
    finally:
        Path(temporary).unlink(missing_ok=True)


def link_or_copy(source: Path, target: Path) -> None:
    """Gives a file a second name, which takes no room. Where the file system cannot, it is copied with its times."""
    make_folder(target.parent)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps out every other process and thread that locks `folder`. A process that dies lets go."""
    from filelock import FileLock, Timeout

    make_folder(folder)
    try:
        with FileLock(folder / ".lock", timeout=_LOCK_SECONDS, mode=0o600):
            yield
    except Timeout:
        raise CtxvetError(f"{folder}: another ctxvet has held it for {_LOCK_SECONDS} seconds; try again") from None


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def remove(path: Path) -> None:
    """Removes a file, or a folder with all in it, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def remove_unfinished(folder: Path, name: str = "") -> None:
    """Removes what killed processes left: of files whose name starts with `name`, or else all that is old."""
    for path in folder.glob(f".{name}*.ctxvet-*.tmp"):
        with suppress(FileNotFoundError):
            if name or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()


def write_json(path: Path, value: object) -> None:
    write_whole(path, [msgspec.json.format(msgspec.json.encode(value)), b"\n"])


def read_json(path: Path, kind: type[Stored]) -> Stored | None:
    """Returns None where there is no such file."""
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
    return hashlib.sha256(identifier.encode(errors="replace")).hexdigest()[:24]
