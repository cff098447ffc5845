"""One session of OpenCode. A position is a row's number in its session."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import dropwhile, takewhile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ctxvet.errors import CtxvetError
from ctxvet.ledger.estimator import Family, family_of
from ctxvet.session.context import Call, Compaction, History, Origin, Problem, Session, SubagentCalls
from ctxvet.session.items import Body, Item, Kind, Topic
from ctxvet.session.reference import SessionRef
from ctxvet.session.tools import Role
from ctxvet.text import one_line
from ctxvet.transcripts.fields import Fields, at, string, table
from ctxvet.transcripts.layout import LARGEST_PREFIX
from ctxvet.transcripts.linking import Linker
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.transcript import Progress, Transcript

from .content import RECENT
from .database import VERSION_1
from .fields import ADDITIONS, directory_of, model_of, note_of, with_note
from .rows import MessageRow, MessageStore
from .steps import Facts, facts_of, items_of, prefix_parts, provider_of, row_pieces
from .tail import flattened
from .tools import saved_output

_NAMING_A_MODEL = ("assistant", "model-switched", "compaction")
_BYTES_PER_ROW = 2**12  # by which a budget or a size is counted in rows
_OPENING_ROWS = 20


class OpenCodeTranscript(Transcript):
    """A row is read once, unless the client is still writing it."""

    agent = "opencode"
    writes = "session"

    def __init__(self, path: Path, key: str, rows: MessageStore, model: str, folder: Path) -> None:
        """`folder` is the client's own."""
        super().__init__(path, model)
        self.key, self.rows, self._folder = key, rows, folder
        self._facts: dict[MessageRow, Facts] = {}
        self._items: dict[tuple[MessageRow, Family | None], tuple[Item, ...]] = {}

    def _forget(self) -> None:
        self._session: Session | None = None
        self._state: object = None
        self.end = 0
        self._index: dict[int, MessageRow] = {}
        self._pieces_at = lru_cache(maxsize=4)(self._load_pieces)

    @property
    def ref(self) -> SessionRef:
        return SessionRef(self.agent, self.path, self.key)

    @property
    def size(self) -> int:
        try:
            return len(self.rows.index()) * _BYTES_PER_ROW
        except (CtxvetError, OSError):
            return 0

    def read(self, budget: int | None = None) -> Session:
        last, state = self._session, self.rows.state()
        if last and not last.partial and (state == self._state or self.fixed_end is not None):
            return last
        info = self.rows.info()
        rows = self._live_rows(info)
        self._index = {row.position: row for row in rows}
        self._pieces_at.cache_clear()
        session = self._describe(info, rows, budget)
        self.end = self._end_of(rows)
        self._state, self._session = state, last if last and last == session else session
        return self._session

    def body(self, item: Item) -> Body:
        if not item.recorded:
            return Body("")
        piece = self._pieces_at(item.position).get(item.block)
        # A reply that is still streaming has grown since.
        if piece is None or (not item.reply and piece.checksum != item.checksum):
            raise CtxvetError(f"{self.ref} was changed while it was being read")
        return piece.body(item.typed)

    def message_at(self, position: int) -> Fields:
        if position not in self._index:
            self._index = {row.position: row for row in self.rows.index()}
        for _, message in self._load([self._index[position]] if position in self._index else []):
            return message
        raise CtxvetError(f"{self.ref} was changed while it was being read")

    def history(self, progress: Progress | None = None) -> History:
        calls: list[Call] = []
        compactions: list[tuple[int, Compaction]] = []
        started: dict[str, str] = {}
        for _, facts in self.facts(self._live_rows(self.rows.info())):
            started = dict(facts.subagents) | started if facts.subagents else started
            if facts.compaction:
                compactions.append((len(calls), _after(calls[-1] if calls else None, facts.compaction)))
                if facts.call and calls:
                    calls[-1] = replace(calls[-1], other_steps=(*calls[-1].other_steps, facts.call))
            elif facts.call:
                calls.append(facts.call)
        children = self.rows.children() if self.fixed_end is None else {}
        subagents = (
            SubagentCalls(id, one_line(title), started.get(id, ""), self._child(id, rows).calls())
            for id, (title, rows) in children.items()
        )
        return History(tuple(calls), tuple(compactions), tuple(subagents))

    def history_bookmark(self) -> bytes:
        return msgspec.msgpack.encode(list(self._facts.items()))

    def resume_history(self, bookmark: bytes) -> None:
        with suppress(msgspec.ValidationError):  # SQLite lets a column hold any type
            self._facts.update(msgspec.msgpack.decode(bookmark, type=list[tuple[MessageRow, Facts]]))

    def calls(self) -> tuple[Call, ...]:
        return tuple(facts.call for _, facts in self.facts(self.rows.index()) if facts.call)

    def facts(self, rows: Sequence[MessageRow]) -> list[tuple[MessageRow, Facts]]:
        unfinished: dict[MessageRow, Facts] = {}
        for row, message in self.rows.load([row for row in rows if row not in self._facts]):
            facts = facts_of(row, message)
            (self._facts if facts.finished else unfinished)[row] = facts
        return [(row, known) for row in rows if (known := self._facts.get(row) or unfinished.get(row))]

    def subagent(self, item: Item) -> Transcript | None:
        if item.tool.role is not Role.SUBAGENT and item.topic is not Topic.REPORT:
            return None
        started = (pair for _, facts in self.facts(list(self._index.values())) for pair in facts.subagents)
        child = item.tool.handle or next((id for id, call in started if call == item.tool_use_id), "")
        found = self.rows.children().get(child)
        return self._child(child, found[1]) if found else None

    def fingerprint(self, end: int) -> str:
        ids = (row.id for row in self.rows.index() if row.position < end)
        return hashlib.sha256(" ".join(ids).encode()).hexdigest()

    def originals(self) -> dict[str, Path | bytes]:
        return {self.path.name: self.rows.copy()}

    def whole_output(self, item: Item) -> str | None:
        return saved_output(self.body(item).text, self._folder) if item.kind is Kind.TOOL_RESULT else None

    def locate(self, words: Sequence[str], start: int = 0, end: int | None = None) -> list[range] | None:
        found = self.rows.holding(words[0], range(start, self.end if end is None else end)) if words else None
        return None if found is None else [range(position, position + 1) for position in found]

    def _child(self, session_id: str, rows: MessageStore) -> "OpenCodeTranscript":
        ending = VERSION_1 if self.key.endswith(VERSION_1) else ""
        child = OpenCodeTranscript(self.path, session_id + ending, rows, self.model, self._folder)
        child._facts = self._facts
        return child

    def _live_rows(self, info: Fields) -> list[MessageRow]:
        """After an undo, the rows from there on stay until the next prompt deletes them."""
        rows = self.rows.index()
        if self.fixed_end is not None:
            return [row for row in rows if row.position < self.fixed_end]
        undone = string(info, "revert", "messageID")
        return list(takewhile(lambda row: row.id != undone, rows)) if undone else rows

    def _end_of(self, rows: Sequence[MessageRow]) -> int:
        """A compaction that is still running lies ahead."""
        last = self.facts(rows[-1:])
        is_compacting = any(row.type == "compaction" and not facts.finished for row, facts in last)
        return rows[-1].position + (not is_compacting) if rows else 0

    def _describe(self, info: Fields, rows: list[MessageRow], budget: int | None) -> Session:
        model = self._model(info, rows)
        name = model.partition("/")[2] or self.model
        family = family_of(name) if self.sized else None
        start, measured = self._context_start(rows, model)
        first = max(start, len(rows) - budget // _BYTES_PER_ROW) if budget else start
        items = tuple(map(Linker().link, self._context_items(rows[first:], first == start, family)))
        facts = self.facts(rows[first:])
        calls = tuple(
            each.call for row, each in facts if each.call and row.type == "assistant" and row.position >= measured
        )
        compaction = facts[0][1].compaction if facts and first == start else None
        earlier = self._last_call(rows[:first]) if compaction else None
        origin = _origin(info)
        prefix = (facts[0][1].prefix if compaction else 0) or (origin.prefix if origin else 0)
        if not prefix and (compaction or not calls):
            prefix = self._first_prefix(rows, family)
        return Session(
            id=string(info, "id"),
            title=one_line(string(info, "title"), 200) or self._first_prompt(rows),
            cwd=directory_of(info),
            model=name,
            requested_model=model,
            provider=provider_of(name, any(each.signed and each.model == model for _, each in facts)),
            agent=self.agent,
            client_version=string(info, "version"),
            items=items,
            calls=calls,
            compaction=compaction and _after(earlier, compaction),
            earlier_call=None if calls else earlier,
            prefix_hint=prefix,
            prefix_parts=() if budget else tuple(prefix_parts(self.rows.instructions())),
            origin=origin,
            problems=tuple(Problem(f"message {row.id} is not JSON; skipped") for row, each in facts if each.damaged),
            partial=first > start,
        )

    def _first_prompt(self, rows: Sequence[MessageRow]) -> str:
        first = [row for row in rows[:_OPENING_ROWS] if row.type == "user"][:1]
        prompts = (item for item in self._context_items(first, False, None) if item.kind is Kind.USER)
        return next((one_line(item.title, 100) for item in prompts), "")

    def _model(self, info: Fields, rows: Sequence[MessageRow]) -> str:
        naming = (row for row in reversed(rows) if row.type in _NAMING_A_MODEL)
        named = (facts.model for row in naming for _, facts in self.facts([row]))
        return next(filter(None, named), "") or model_of(info)

    def _context_start(self, rows: Sequence[MessageRow], model: str) -> tuple[int, int]:
        """Its index in `rows`, and the position from which recorded usage describes it."""
        measured = 0
        for index in reversed([index for index, row in enumerate(rows) if row.type == "compaction"]):
            for row, facts in self.facts([rows[index]]):
                if facts.starts_context and (facts.model == model or not facts.only_for_model):
                    return index, measured
                if facts.starts_context and not measured:
                    later = (row for row, each in self.facts(rows[index:]) if each.call and each.model == model)
                    measured = next((found.position for found in later), rows[-1].position + 1)
        return 0, measured

    def _context_items(self, rows: Sequence[MessageRow], from_start: bool, family: Family | None) -> Iterator[Item]:
        """A later compaction is one that this model is not sent."""
        sent = [row for index, row in enumerate(rows) if row.type != "compaction" or (from_start and not index)]
        unfinished = {}
        for row, message in self._load([row for row in sent if (row, family) not in self._items]):
            facts, items = facts_of(row, message), items_of(row, message, family)
            if facts.finished:
                self._facts[row], self._items[row, family] = facts, items
            else:
                unfinished[row] = items
        for row in sent:
            yield from self._items.get((row, family)) or unfinished.get(row, ())

    def _last_call(self, rows: Sequence[MessageRow]) -> Call | None:
        replies = (row for row in reversed(rows) if row.type == "assistant")
        return next((facts.call for row in replies for _, facts in self.facts([row]) if facts.call), None)

    def _first_prefix(self, rows: Sequence[MessageRow], family: Family | None) -> int:
        """Returns the size of the fixed prefix, as the first call of all measured it."""
        opening = rows[:_OPENING_ROWS]
        call = next((facts.call for row, facts in self.facts(opening) if facts.call and row.type == "assistant"), None)
        if call is None or call.input >= LARGEST_PREFIX:
            return 0
        sent = self._context_items([row for row in opening if row.position < call.end - 1], True, family)
        return max(call.input - sum(item.estimate for item in sent), 0)

    def _load(self, rows: Sequence[MessageRow]) -> Iterator[tuple[MessageRow, Fields]]:
        for row, message in self.rows.load(rows):
            if row.type == "compaction" and message.get("status") == "completed":
                yield row, self._with_sequel(row, message)
            else:
                yield row, self._attributed(message)

    def _attributed(self, message: Fields) -> Fields:
        """In a subagent's session, the user is the agent that started it."""
        return with_note(message, brief=True) if message.get("type") == "user" and self._is_subagent else message

    @cached_property
    def _is_subagent(self) -> bool:
        return "parentID" in self.rows.info()

    def _with_sequel(self, row: MessageRow, compaction: Fields) -> Fields:
        """Adds the tail that the compaction names, and what the gate sends after it."""
        kept = string(compaction, "metadata", "keepID")
        from_kept = dropwhile(lambda other: other.id != kept, self.rows.index() if kept else ())
        tail = [message for _, message in self.rows.load([one for one in from_kept if one.position < row.position])]
        if "parts" in compaction:  # OpenCode 1 sends the tail's messages as they are.
            return with_note(compaction, messages=[compaction, *map(self._attributed, tail)])
        if recent := flattened(tail, is_whole=False):
            compaction = compaction | {"metadata": table(compaction, "metadata") | {RECENT: recent}}
        addition = string(self.rows.info(), "metadata", ADDITIONS, str(at(compaction, "time", "created")))
        return compaction | {ADDITIONS: addition} if addition else compaction

    def _load_pieces(self, position: int) -> dict[int, Piece]:
        return {piece.block: piece for _, piece in row_pieces(self.message_at(position))}


def _after(call: Call | None, compaction: Compaction) -> Compaction:
    return replace(compaction, before_tokens=call.input + call.output) if call else compaction


def _origin(info: Fields) -> Origin | None:
    """A subagent's session inherits its parent's metadata."""
    try:
        return msgspec.convert(note_of(info), Origin) if note_of(info) and "parentID" not in info else None
    except msgspec.ValidationError:
        return None
