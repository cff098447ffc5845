"""What has been worked out about sessions, in SQLite. It is a cache: any failure makes it empty, and no more."""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from . import debug_log
from .files import make_folder

_NAME = "index-1.sqlite"  # the number is the version of the table
_BUSY_SECONDS = 3
_SETUP = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS entries (
    kind TEXT, session TEXT, stamp TEXT, checksum INTEGER, value BLOB, UNIQUE (kind, session)
);
"""
_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_FULL)


class Entry(NamedTuple):
    """One kind of result for one session. It holds for as long as the session has this stamp."""

    kind: str
    session: str
    stamp: str
    value: bytes

    @property
    def checksum(self) -> int:
        """SQLite does not notice damage inside a value."""
        return zlib.crc32(self.value, zlib.crc32(f"{self.kind} {self.session} {self.stamp}".encode()))


class Index:
    """For one thread. Any number of processes may use the file; each write happens whole or not at all."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self._connection: sqlite3.Connection | None = None
        with self._failures_absorbed():
            self._connect()
        if not self._connection and not path_of(data).exists():  # it was damaged, and is gone now
            with self._failures_absorbed():
                self._connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def get(self, kind: str, session: str, stamp: str) -> bytes | None:
        query = "SELECT checksum, value FROM entries WHERE kind = ? AND session = ? AND stamp = ?"
        for checksum, value in self._rows(query, kind, session, stamp):
            if isinstance(value, bytes) and Entry(kind, session, stamp, value).checksum == checksum:
                return value
        return None

    def stamps(self, kind: str) -> dict[object, object]:
        """By session."""
        return dict(self._rows("SELECT session, stamp FROM entries WHERE kind = ?", kind))

    def sessions(self) -> set[str]:
        return {str(session) for (session,) in self._rows("SELECT DISTINCT session FROM entries")}

    def put(self, entries: Iterable[Entry]) -> None:
        rows = [(entry.kind, entry.session, entry.stamp, entry.checksum, entry.value) for entry in entries]
        self._write("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", rows)

    def forget(self, sessions: Iterable[str]) -> None:
        """Their bytes are overwritten."""
        names = list(sessions)
        kinds = self._rows("SELECT DISTINCT kind FROM entries") if names else []
        rows = [(kind, name) for (kind,) in kinds for name in names]
        self._write("DELETE FROM entries WHERE kind = ? AND session = ?", rows)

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


def path_of(data: Path) -> Path:
    return data / "index" / _NAME


def discard(data: Path) -> None:
    """All of it. It is built again when it is needed."""
    for path in path_of(data).parent.glob("*"):
        path.unlink(missing_ok=True)
