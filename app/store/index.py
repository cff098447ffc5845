"""What has been worked out about sessions, in SQLite. It is a cache: any failure makes it empty, and no more."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from . import debug_log
from .files import make_folder
from .removed import RemovedSecrets

_NAME = "index-1.sqlite"  # the number is the version of the table
_BUSY_SECONDS = 3
_WRITE_SECONDS = 0.5
_SETUP = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS entries (
    kind TEXT, session TEXT, stamp TEXT, checksum INTEGER, value BLOB, UNIQUE (kind, session)
);
"""
_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_FULL)


class Index:
    """For one thread. Any number of processes may use the file; each write happens whole or not at all."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self._removed = RemovedSecrets(data)
        self._unwritten: list[tuple[object, ...]] = []
        self._write_by = time.monotonic() + _WRITE_SECONDS
        self._connection: sqlite3.Connection | None = None
        with self._failures_absorbed():
            self._connect()
        if not self._connection and not path_of(data).exists():  # it was damaged, and is gone now
            with self._failures_absorbed():
                self._connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._flush()
        self._close()

    def get(self, kind: str, session: str, stamp: str) -> bytes | None:
        """Returns one kind of result for one session, if it was put there under this stamp."""
        query = "SELECT checksum, value FROM entries WHERE kind = ? AND session = ? AND stamp = ?"
        for checksum, value in self._rows(query, kind, session, stamp):
            if isinstance(value, bytes) and _checksum(kind, session, stamp, value) == checksum:
                return value
        return None

    def stamps(self, kind: str) -> dict[object, object]:
        """Returns the stamps by session."""
        return dict(self._rows("SELECT session, stamp FROM entries WHERE kind = ?", kind))

    def sessions(self) -> set[str]:
        return {str(session) for (session,) in self._rows("SELECT DISTINCT session FROM entries")}

    def put(self, kind: str, session: str, stamp: str, value: bytes) -> None:
        """Writes in batches, often enough that a run that is stopped has not worked in vain."""
        value = self._removed.blank_bytes(value)
        self._unwritten.append((kind, session, stamp, _checksum(kind, session, stamp, value), value))
        if time.monotonic() > self._write_by:
            self._flush()

    def forget(self, sessions: Iterable[str]) -> None:
        """Deletes their entries, and overwrites the bytes."""
        names = list(sessions)
        kinds = self._rows("SELECT DISTINCT kind FROM entries") if names else []
        rows = [(kind, name) for (kind,) in kinds for name in names]
        self._write("DELETE FROM entries WHERE kind = ? AND session = ?", rows)

    def _flush(self) -> None:
        self._write("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", self._unwritten)
        self._unwritten, self._write_by = [], time.monotonic() + _WRITE_SECONDS

    def _connect(self) -> None:
        path = path_of(self._data)
        make_folder(path.parent)
        # Only when it is new: closing a descriptor would drop the locks that other threads hold on the file.
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        self._connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
        self._connection.executescript(_SETUP)

    def _rows(self, query: str, *parameters: str) -> list[Any]:
        with self._failures_absorbed():
            if self._connection:
                return self._connection.execute(query, parameters).fetchall()
        return []

    def _write(self, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        if rows and self._connection:
            with self._failures_absorbed(), self._connection:
                self._connection.executemany(statement, rows)

    @contextmanager
    def _failures_absorbed(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeError) as error:
            debug_log.logger().debug("the index failed: %r", error)
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code != sqlite3.SQLITE_READONLY:  # it can still be read
                self._close()
            if code not in _PASSING and not isinstance(error, OSError):
                with suppress(OSError):
                    discard(self._data)

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _checksum(kind: str, session: str, stamp: str, value: bytes) -> int:
    """SQLite does not notice damage inside a value."""
    return zlib.crc32(value, zlib.crc32(f"{kind} {session} {stamp}".encode()))


def path_of(data: Path) -> Path:
    return data / "index" / _NAME


def discard(data: Path) -> None:
    """Deletes the index. It is built again when it is needed."""
    for path in path_of(data).parent.glob("*"):
        path.unlink(missing_ok=True)
