"""OpenCode's database, which is only ever read."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ctxvet.errors import CtxvetError

VERSION_1 = ".v1"  # ends the key of a session in the tables of OpenCode 1
_ATTEMPTS = 3
_LOG_HEADER = 32  # bytes
_BUSY_SECONDS = 5
_WITHOUT_LOCKS = "win32-none" if os.name == "nt" else "unix-none"
# For each session: its id, parent and folder, when it last changed, and a number that any change to its rows moves.
_SESSIONS = {
    "session_v2": """select id, parent_id, directory, max(time_updated, coalesce(time_idle, 0), coalesce((
        select time_updated from session_message where session_id = s.id order by seq desc limit 1), 0)),
        (select seq from event_sequence where aggregate_id = s.id) from session_v2 s""",
    "session": f"""select s.id || '{VERSION_1}', parent_id || '{VERSION_1}', directory,
        max(s.time_updated, coalesce(m.time_updated, 0)), (select total(time_updated) from part where message_id = m.id)
        from session s left join message m on m.id = (
            select id from message where session_id = s.id order by time_created desc, id desc limit 1)""",
}


class StoredSession(NamedTuple):
    """A session in the database, by its key."""

    key: str
    parent: str | None
    directory: str
    updated: int  # in milliseconds
    changes: float | None


class Database:
    """No connection outlasts its use, so the client can tidy up its log when it ends."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def state(self) -> tuple[object, ...]:
        """Changes with every commit."""
        return _state_of(self.path), _state_of(self._beside("wal"))

    def tables(self) -> set[str]:
        return {name for (name,) in self.rows("select name from sqlite_master where type = 'table'")}

    def sessions(self) -> list[StoredSession]:
        """Returns those of both versions. OpenCode 1 and OpenCode 2 keep theirs apart, in one database."""
        tables = self.tables()
        queries = [query for table, query in _SESSIONS.items() if table in tables]
        return [StoredSession(*row) for query in queries for row in self.rows(query)]

    def live_sessions(self) -> dict[str, StoredSession]:
        """Returns one for each id.

        On its first run, OpenCode 2 copies every session of OpenCode 1, and from then on either copy may go on alone.
        The one that changed last counts. Where neither has, it is that of the version which was used last.
        """
        sessions = sorted(self.sessions(), key=lambda session: session.updated)
        last_used = any(session.key.endswith(VERSION_1) for session in sessions[-1:])
        sessions.sort(key=lambda session: (session.updated, session.key.endswith(VERSION_1) == last_used))
        return {session.key.removesuffix(VERSION_1): session for session in sessions}

    def stamps(self) -> dict[str, str]:
        """Returns a text for each session, which changes when it or one of its subagents does."""
        sessions = self.sessions()
        parents = {session.key: session.parent for session in sessions}
        found = dict.fromkeys(parents, "")
        for session in sessions:
            key: str | None = session.key
            seen = set()
            while key in parents and key not in seen:
                found[key] += f"{session.updated}:{session.changes} "
                seen.add(key)
                key = parents[key]
        return found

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
        # Without locks, SQLite would delete a log that holds nothing, which a client may just have opened.
        log = _state_of(self._beside("wal"))
        has_log = log is not None and log[1] > _LOG_HEADER
        options = "" if is_shared else f"&vfs={_WITHOUT_LOCKS}" if has_log else "&immutable=1"
        address = f"{self.path.absolute().as_uri()}?mode=ro{options}"
        with closing(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            connection.row_factory = sqlite3.Row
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
