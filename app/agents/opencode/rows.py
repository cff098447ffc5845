"""The messages of one session, from the database or from a file that `opencode session export` wrote."""

import base64
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.transcripts.fields import Fields, at, count, parse, string, table, tables
from ctxvet.transcripts.lines import dump_line

from . import attachments
from .database import Database

_BATCH = 100
_STORED_MEDIA = "media:"
_POSITION = "seq"  # of a message in a copy that ctxvet keeps


class Row(Struct, frozen=True, gc=False):
    """A message, without its content."""

    position: int
    id: str
    type: str
    updated: int = 0


class Rows(ABC):
    """Messages come as the client exports them."""

    @abstractmethod
    def state(self) -> object:
        """Stays equal for as long as nothing changes."""

    @abstractmethod
    def info(self) -> Fields:
        """About the session. Raises `CtxvetError` where there is none."""

    @abstractmethod
    def index(self) -> list[Row]: ...

    @abstractmethod
    def load(self, rows: Sequence[Row]) -> Iterator[tuple[Row, Fields]]:
        """A message that is damaged comes empty, and one that is gone does not come."""

    def holding(self, words: Sequence[str], among: range) -> list[int] | None:
        """The positions of the messages that may hold all these lower-case words. None where any may."""
        return None

    def instructions(self) -> Fields:
        """The blocks that the client adds to its system prompt, by name."""
        return {}

    def children(self) -> list[tuple[str, str]]:
        """The id and title of each subagent's session, at any depth."""
        return []

    def copy(self) -> bytes:
        """An export that keeps the positions. What changes comes last, so a later copy starts with the same bytes."""
        messages = (message | {_POSITION: row.position} for row, message in self.load(self.index()))
        lines = [dump_line(attachments.changed(message, attachments.in_plain)) for message in messages]
        return b"".join([b'{"opencode":1,"messages":[\n', b",".join(lines), b'],"info":', dump_line(self.info()), b"}"])


class DatabaseRows(Rows):
    """One session in the client's store."""

    def __init__(self, database: Database, session_id: str) -> None:
        self._database, self._id = database, session_id
        self._indexed: tuple[object, list[Row]] = (None, [])

    def state(self) -> object:
        return self._database.state()

    def info(self) -> Fields:
        columns = "project_id, parent_id, fork_session_id, directory, title, version, agent, time_created"
        query = f"select {columns}, model, metadata, permission, revert from session_v2 where id = ?"
        if not (found := self._database.rows(query, self._id)):
            raise CtxvetError(f"{self._database.path}: holds no session {self._id}")
        project, parent, forked_from, directory, title, version, agent, created, *structured = found[0]
        info = {"id": self._id, "projectID": project, "parentID": parent, "title": title, "agent": agent}
        info |= {"version": version, "location": {"directory": directory}, "time": {"created": created}}
        info |= {"fork": forked_from and {"sessionID": forked_from}}
        info |= dict(zip(("model", "metadata", "permissions", "revert"), map(parse, structured), strict=True))
        return {key: value for key, value in info.items() if value is not None}

    def index(self) -> list[Row]:
        if (state := self.state()) != self._indexed[0]:
            query = "select seq, id, type, time_updated from session_message where session_id = ? order by seq"
            rows = [Row(*row) for row in self._database.rows(query, self._id) if isinstance(row[0], int)]
            self._indexed = state, rows
        return self._indexed[1]

    def load(self, rows: Sequence[Row]) -> Iterator[tuple[Row, Fields]]:
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            for row, data, parts in self._stored(batch):
                if message := table(parse(data)):
                    message |= {"id": row.id, "type": row.type} | ({"content": parts} if parts else {})
                    self._fill_in_media(message)
                yield row, message

    def holding(self, words: Sequence[str], among: range) -> list[int]:
        """Text stands in its rows as it is or in JSON's escapes, but for a prompt's attached files."""
        query = """select seq from session_message m where session_id = ?1 and seq >= ?2 and seq < ?3 and (
            instr(lower(data), ?4) or instr(lower(data), ?5) or (type = 'user' and instr(data, '"mime"'))
            or exists (select 1 from session_part p
                where message_id = m.id and (instr(lower(p.data), ?4) or instr(lower(p.data), ?5))))"""
        spellings = words[0], json.dumps(words[0])[1:-1]
        return sorted(seq for (seq,) in self._database.rows(query, self._id, among.start, among.stop, *spellings))

    def instructions(self) -> Fields:
        query = """select key, instruction_blob.value from instruction_state, json_each(initial_values) as block
            join instruction_blob on hash = block.value where session_id = ?"""
        return {name: parse(value) for name, value in self._database.rows(query, self._id)}

    def children(self) -> list[tuple[str, str]]:
        query = """with recursive family(id) as (select ? union select s.id from session_v2 s, family f
            where s.parent_id = f.id) select id, coalesce(title, '') from session_v2
            where id in family and id != ? order by time_created"""
        return self._database.rows(query, self._id, self._id)

    def _stored(self, batch: Sequence[Row]) -> Iterator[tuple[Row, bytes, list[Any]]]:
        """The client may keep a reply's content in a table of its own, which then counts."""
        ids = [row.id for row in batch]
        among = f"in ({','.join('?' * len(ids))})"
        query = f"""select id, -1, cast(data as blob) from session_message where id {among} union all
            select message_id, ordinal, cast(data as blob) from session_part where message_id {among} order by 2"""
        found = defaultdict(list)
        for id, _, data in self._database.rows(query, *ids, *ids):
            found[id].append(data)
        for row in batch:
            if row.id in found:
                yield row, found[row.id][0], [parse(part) for part in found[row.id][1:]]

    def _fill_in_media(self, message: Fields) -> None:
        for file in tables(message, "files"):
            if data := self._media(file):
                del file["uri"]
                file["data"] = data
        for file in (file for part in tables(message, "content") for file in tables(part, "state", "content")):
            if data := self._media(file):
                file["uri"] = f"data:{string(file, 'mime')};base64,{data}"

    def _media(self, file: Fields) -> str:
        if not (uri := string(file, "uri")).startswith(_STORED_MEDIA):
            return ""
        found = self._database.rows("select cast(data as blob) from blob where hash = ?", uri[len(_STORED_MEDIA) :])
        return base64.b64encode(found[0][0]).decode() if found else ""


class ExportRows(Rows):
    """A file that holds one session."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded: object = None
        self._info: Fields = {}
        self._messages: dict[Row, Fields] = {}

    def state(self) -> object:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns

    def info(self) -> Fields:
        self._refresh()
        return self._info

    def index(self) -> list[Row]:
        self._refresh()
        return list(self._messages)

    def load(self, rows: Sequence[Row]) -> Iterator[tuple[Row, Fields]]:
        self._refresh()
        return ((row, self._messages[row]) for row in rows if row in self._messages)

    def _refresh(self) -> None:
        if (state := self.state()) == self._loaded:
            return
        document = parse(self._path.read_bytes())
        if not isinstance(at(document, "messages"), list):
            raise CtxvetError(f"{self._path}: this export of an OpenCode session is cut off or damaged")
        messages = tables(document, "messages")
        if any("parts" in message for message in messages):
            raise CtxvetError(f"{self._path}: this is an export of OpenCode 1; ctxvet reads those of OpenCode 2")
        rows, position = {}, 0
        for message in messages:
            position = max(count(message, _POSITION), position + 1)
            message.pop(_POSITION, None)
            row = Row(position, string(message, "id"), string(message, "type"), hash(state))
            rows[row] = attachments.changed(message, attachments.from_plain)
        self._info, self._messages, self._loaded = table(document, "info"), rows, state
