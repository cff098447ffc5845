"""The messages of one session, from the database or from a file that OpenCode exported."""

import base64
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.transcripts.fields import Fields, at, count, parse, string, table, tables
from ctxvet.transcripts.lines import dump_line

from . import attachments, version1
from .database import VERSION_1, Database

_BATCH = 64
_STORED_MEDIA = "media:"
_POSITION = "seq"  # of a message in a copy that ctxvet keeps
_COLUMNS = {"project_id": "projectID", "parent_id": "parentID"}
_COLUMNS |= {name: name for name in ("id", "slug", "title", "agent", "version")}


class MessageRow(Struct, frozen=True, gc=False):
    """A message, without its content."""

    position: int
    id: str
    type: str
    updated: int = 0


class MessageStore(ABC):
    """Messages come as the client exports them."""

    @abstractmethod
    def state(self) -> object:
        """Stays equal for as long as nothing changes."""

    @abstractmethod
    def info(self) -> Fields:
        """Returns the facts of the session, and raises `CtxvetError` where there is none."""

    @abstractmethod
    def index(self) -> list[MessageRow]: ...

    @abstractmethod
    def load(self, rows: Sequence[MessageRow]) -> Iterator[tuple[MessageRow, Fields]]:
        """A message that is damaged comes empty, and one that is gone does not come."""

    def holding(self, word: str, among: range) -> list[int] | None:
        """Returns the positions of the messages that may hold this lower-case word, or None where any may."""
        return None

    def instructions(self) -> Fields:
        """Returns the blocks that the client adds to its system prompt, by name."""
        return {}

    def children(self) -> dict[str, tuple[str, "MessageStore"]]:
        """Returns the title and the rows of each subagent's session, at any depth, by its id."""
        return {}

    def copy(self) -> bytes:
        """Returns an export that keeps the positions. What changes comes last, so a later copy starts alike."""
        messages = (message | {_POSITION: row.position} for row, message in self.load(self.index()))
        lines = [dump_line(attachments.changed(message, attachments.in_plain)) for message in messages]
        return b"".join([b'{"opencode":1,"messages":[\n', b",".join(lines), b'],"info":', dump_line(self.info()), b"}"])


def rows_in(database: Database, key: str) -> MessageStore:
    if key.endswith(VERSION_1):
        return _Version1Rows(database, key.removesuffix(VERSION_1))
    return _Version2Rows(database, key)


class _DatabaseRows(MessageStore):
    """One session in the client's store. Each version has tables of its own there."""

    sessions: str

    def __init__(self, database: Database, session_id: str) -> None:
        self._database, self._id = database, session_id
        self._indexed: tuple[object, list[MessageRow]] = (None, [])

    @abstractmethod
    def _read_index(self) -> Iterator[MessageRow]: ...

    @abstractmethod
    def _message(self, row: MessageRow, data: Fields, parts: list[Fields]) -> Fields: ...

    @abstractmethod
    def _content_query(self, among: str) -> str:
        """Returns the query for the id, the order and the JSON of some messages and then of their parts."""

    def state(self) -> object:
        return self._database.state()

    def _session(self) -> tuple[Fields, Fields]:
        """Returns the session's columns, and those of its facts that both versions name alike."""
        found = self._database.rows(f"select * from {self.sessions} where id = ?", self._id)
        if not found:
            raise CtxvetError(f"{self._database.path}: holds no session {self._id}")
        columns = dict(found[0])
        info = {key: columns.get(column) for column, key in _COLUMNS.items()}
        info |= {key: parse(columns.get(key)) for key in ("model", "metadata", "revert")}
        return columns, {key: value for key, value in info.items() if value is not None}

    def index(self) -> list[MessageRow]:
        if (state := self.state()) != self._indexed[0]:
            self._indexed = state, list(self._read_index())
        return self._indexed[1]

    def load(self, rows: Sequence[MessageRow]) -> Iterator[tuple[MessageRow, Fields]]:
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            among = ",".join(f"?{number}" for number in range(1, len(batch) + 1))
            found = defaultdict(list)
            for id, _, data in self._database.rows(self._content_query(among), *(row.id for row in batch)):
                found[id].append(table(parse(data)))
            for row in batch:
                if row.id in found:
                    data, *parts = found[row.id]
                    yield row, data and self._message(row, data, parts)

    def children(self) -> dict[str, tuple[str, MessageStore]]:
        query = f"""with recursive family(id) as (select ?1 union select s.id from {self.sessions} s, family f
            where s.parent_id = f.id) select id, coalesce(title, '') from {self.sessions}
            where id in family and id != ?1 order by time_created"""
        found = self._database.rows(query, self._id)
        return {id: (title, type(self)(self._database, id)) for id, title in found}


class _Version2Rows(_DatabaseRows):
    """A position is the number that the client gave the row."""

    sessions = "session_v2"

    @cached_property
    def _parts(self) -> str:
        """OpenCode 2.1 has no table of parts."""
        if "session_part" in self._database.tables():
            return "session_part"
        return "(select '' as message_id, 0 as ordinal, '' as data)"

    def info(self) -> Fields:
        columns, info = self._session()
        info["location"] = {"directory": columns["directory"]}
        if permissions := parse(columns["permission"]):
            info["permissions"] = permissions
        if columns["fork_session_id"]:
            info["fork"] = {"sessionID": columns["fork_session_id"]}
        if string(info, "version").startswith(("0.", "1.")):  # It was taken over from OpenCode 1.
            info["version"] = "2"
        return info

    def _read_index(self) -> Iterator[MessageRow]:
        query = "select seq, id, type, time_updated from session_message where session_id = ? order by seq"
        return (MessageRow(*row) for row in self._database.rows(query, self._id) if isinstance(row[0], int))

    def _content_query(self, among: str) -> str:
        return f"""select id, -1, cast(data as blob) from session_message where id in ({among}) union all
            select message_id, ordinal, cast(data as blob) from {self._parts} where message_id in ({among})
            order by 2"""

    def _message(self, row: MessageRow, data: Fields, parts: list[Fields]) -> Fields:
        message = data | {"id": row.id, "type": row.type}
        if parts:  # The client may keep a reply's content in a table of its own, which then counts.
            message["content"] = parts
        for file in tables(message, "files"):
            if media := self._media(file):
                del file["uri"]
                file["data"] = media
        for part in tables(message, "content"):
            for file in tables(part, "state", "content"):
                if media := self._media(file):
                    file["uri"] = f"data:{string(file, 'mime')};base64,{media}"
        return message

    def _media(self, file: Fields) -> str:
        if not (uri := string(file, "uri")).startswith(_STORED_MEDIA):
            return ""
        found = self._database.rows("select cast(data as blob) from blob where hash = ?", uri[len(_STORED_MEDIA) :])
        return base64.b64encode(found[0][0]).decode() if found else ""

    def holding(self, word: str, among: range) -> list[int]:
        """Text stands in its rows as it is or in JSON's escapes, but for a prompt's attached files."""
        query = f"""select seq from session_message m where session_id = ?1 and seq >= ?2 and seq < ?3 and (
            instr(lower(data), ?4) or instr(lower(data), ?5) or (type = 'user' and instr(data, '"mime"'))
            or instr(data, 'İ') or instr(data, '\\u0130')
            or exists (select 1 from {self._parts} p
                where message_id = m.id and (instr(lower(p.data), ?4) or instr(lower(p.data), ?5)
                    or instr(p.data, 'İ')))) order by seq"""
        found = self._database.rows(query, self._id, among.start, among.stop, word, json.dumps(word)[1:-1])
        return [seq for (seq,) in found]

    def instructions(self) -> Fields:
        query = """select key, instruction_blob.value from instruction_state, json_each(initial_values) as block
            join instruction_blob on hash = block.value where session_id = ?"""
        return {name: parse(value) for name, value in self._database.rows(query, self._id)}


class _Version1Rows(_DatabaseRows):
    """A position is the message's number in its session."""

    sessions = "session"

    def info(self) -> Fields:
        columns, info = self._session()
        info["directory"] = columns["directory"]
        if permissions := parse(columns.get("permission")):
            info["permission"] = permissions
        return info

    def _read_index(self) -> Iterator[MessageRow]:
        """The client changes a part without touching its message, as when it prunes an old result."""
        query = """select id, iif(json_valid(data), iif(json_type(data, '$.summary') = 'true', 'compaction',
                json_extract(data, '$.role')), '') || '',
            time_updated + (select coalesce(sum(time_updated), 0) from part where message_id = message.id)
            from message where session_id = ? order by time_created, id"""
        return (MessageRow(position, *row) for position, row in enumerate(self._database.rows(query, self._id), 1))

    def _content_query(self, among: str) -> str:
        """A summary comes with the request for it, which says what it keeps."""
        return f"""select id, '', cast(data as blob) from message where id in ({among}) union all
            select message_id, id, cast(data as blob) from part where message_id in ({among}) union all
            select m.id, '~', cast(p.data as blob) from message m, part p where m.id in ({among})
                and p.message_id = iif(json_valid(m.data), iif(json_type(m.data, '$.summary') = 'true',
                    json_extract(m.data, '$.parentID'), ''), '')
            order by 2"""

    def _message(self, row: MessageRow, data: Fields, parts: list[Fields]) -> Fields:
        return version1.with_common_fields({"info": data | {"id": row.id}, "parts": parts})


class ExportRows(MessageStore):
    """A file that holds one session."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded: object = None
        self._info: Fields = {}
        self._messages: dict[MessageRow, Fields] = {}

    def state(self) -> object:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns

    def info(self) -> Fields:
        self._refresh()
        return self._info

    def index(self) -> list[MessageRow]:
        self._refresh()
        return list(self._messages)

    def load(self, rows: Sequence[MessageRow]) -> Iterator[tuple[MessageRow, Fields]]:
        self._refresh()
        return ((row, self._messages[row]) for row in rows if row in self._messages)

    def _refresh(self) -> None:
        if (state := self.state()) == self._loaded:
            return
        document = parse(self._path.read_bytes())
        if not isinstance(at(document, "messages"), list):
            raise CtxvetError(f"{self._path}: this export of an OpenCode session is cut off or damaged")
        rows, position = {}, 0
        requests: list[Fields] = []
        for message in tables(document, "messages"):
            position = max(count(message, _POSITION), position + 1)
            message.pop(_POSITION, None)
            if "parts" in message:
                parts = tables(message, "parts")
                message = version1.with_common_fields(message | {"parts": parts + requests})
                requests = [part for part in parts if part.get("type") == "compaction" and message["type"] == "user"]
            row = MessageRow(position, string(message, "id"), string(message, "type"), hash(state))
            rows[row] = attachments.changed(message, attachments.from_plain)
        self._info, self._messages, self._loaded = table(document, "info"), rows, state
