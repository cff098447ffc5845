"""OpenCode's database, which is only ever read."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ctxvet.errors import CtxvetError

_ATTEMPTS = 3
_BUSY_SECONDS = 5
_WITHOUT_LOCKS = "win32-none" if os.name == "nt" else "unix-none"


class Database:
    """No connection outlasts its use, so the client can tidy up its log when it ends."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def state(self) -> tuple[object, ...]:
        """Changes with every commit."""
        return _state_of(self.path), _state_of(self._beside("wal"))

    def tables(self) -> set[str]:
        return {name for (name,) in self.rows("select name from sqlite_master where type = 'table'")}

    def rows(self, query: str, *values: object) -> list[Any]:
        """Without the client's locks, a query that a client's first commit overtook is asked again."""
        for _ in range(_ATTEMPTS):
            before, is_shared = self.state(), self._is_shared()
            try:
                with self._connection(is_shared) as connection:
                    found = connection.execute(query, values).fetchall()
            except sqlite3.Error as error:
                if self.state() == before:
                    raise CtxvetError(f"{self.path}: cannot be read ({error})") from None
            else:
                if is_shared or self.state() == before:
                    return found
        raise CtxvetError(f"{self.path} keeps changing while it is read")

    def _is_shared(self) -> bool:
        return self._beside("wal").exists() and self._beside("shm").exists()

    @contextmanager
    def _connection(self, is_shared: bool) -> Iterator[sqlite3.Connection]:
        """Even a read-only connection makes the log and its index where they are missing. These options do not."""
        has_log = self._beside("wal").exists()
        options = "" if is_shared else f"&vfs={_WITHOUT_LOCKS}" if has_log else "&immutable=1"
        address = f"{self.path.absolute().as_uri()}?mode=ro{options}"
        with closing(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            if has_log and not is_shared:
                connection.execute("pragma locking_mode = exclusive")  # which keeps the index in memory
            yield connection

    def _beside(self, ending: str) -> Path:
        target = self.path.resolve()
        return target.with_name(f"{target.name}-{ending}")


def _state_of(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
