"""The records of a session file as a tree, loaded backwards only as far as someone asks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from msgspec import UNSET, Struct

from ctxvet.ledger.estimator import Family
from ctxvet.session.context import Call, Compaction, Origin
from ctxvet.session.items import Item, Kind
from ctxvet.transcripts.blocks import Message
from ctxvet.transcripts.lines import LineFile, decode_line

from .attachments import is_queued_prompt
from .content import record_pieces
from .records import CompactMetadata, Preserved, TranscriptRecord, decode_outline, decode_record

_LINK = re.compile(rb'"(uuid|parentUuid)": ?"([^"\\]{1,100})"')
_FACTS = ("session", "cwd", "version", "title", "ai_title", "moved_to", "leaf")
_NEARBY_LINES = 64
_WORDS_KEPT = 1000
_TITLE_REACH = 2**17
_QUEUE_REACH = 2**20
Key = TypeVar("Key")


class Node(Struct, eq=False, gc=False):
    """One record, with its items but without their text."""

    uuid: str
    parent: str | None
    type: str
    offset: int
    length: int
    items: tuple[Item, ...] = ()
    sidechain: bool = False
    reply: str = ""
    request_id: str = ""
    stopped: bool = False  # it has a stop reason
    call: Call | None = None
    compaction: Compaction | None = None
    preserved: Preserved | None = None
    words: str = ""  # how the person's words in it begin

    @property
    def is_message(self) -> bool:
        return self.type in ("user", "assistant") or self.compaction is not None

    @property
    def opens_turn(self) -> bool:
        return (
            self.type == "user"
            and bool(self.items)
            and self.items[0].kind is not Kind.TOOL_RESULT
            and any(item.typed for item in self.items)
        )


class Tree:
    """The records between `start` and `end`, indexed by uuid, reply and tool call."""

    def __init__(self, file: LineFile, end: int, family: Family | None) -> None:
        self.file, self.family = file, family
        self.start = self.end = end
        self.floor = 0  # loading pauses here, for a quick first look
        self.paused = False  # something was asked for that may lie below the floor
        self.nodes: dict[str, Node] = {}
        self.last_child: dict[str, Node] = {}
        self.replies: dict[str, list[Node]] = defaultdict(list)
        self.results: dict[str, list[Node]] = defaultdict(list)
        self.newest: dict[bool, Node] = {}  # the last message, off and on a sidechain
        self.awaited: set[str] = set()  # asked for, and not in the file so far
        self.last_root = -1  # where the conversation last started afresh, as it does at a boundary
        self.boundaries: list[Node] = []
        self.queue: list[Node] = []  # the log of the client's queue; a node's type is the operation
        self.prompts: list[Node] = []
        self.recorded_deliveries: list[int] = []  # where a prompt from the queue has a record of its own
        self.damage: dict[int, str] = {}
        self.lost: list[int] = []  # lines that may have held another record
        self.evicted: set[str] = set()
        self.origin: Origin | None = None
        self._latest: dict[str, tuple[int, str]] = {}
        self._noted: tuple[int, tuple[object, ...]] = (0, ())
        self._older: Iterator[tuple[int, bytes]] = file.backward(end)

    def latest(self, field: str) -> str:
        """Returns the last value that a loaded record gave this field."""
        return self._latest.get(field, (0, ""))[1]

    def extend(self, end: int) -> list[Node]:
        """Loads what was appended."""
        added = [node for offset, line in self.file.forward(self.end, end) for node in self._load(offset, line)]
        self.end = end
        return added

    def note_labels(self) -> None:
        """The client repeats the titles and the folder near the end. A byte search finds them sooner than loading."""
        floor = max(self.end - _TITLE_REACH, 0)
        for key in (b'"customTitle"', b'"aiTitle"', b'"relocatedCwd"'):
            for offset, _, record in islice(self.file.records_holding(decode_record, key, self.start, floor), 1):
                self._remember(offset, record)

    def queued_before(self, end: int) -> list[Node]:
        """Returns what was put in the queue just before `end` and not taken out, as during a compaction."""
        waiting = []
        found = self.file.records_holding(decode_record, b'"queue-operation"', end, max(end - _QUEUE_REACH, 0))
        for offset, length, record in found:
            if record.type == "queue-operation":
                if record.operation != "enqueue":
                    break
                waiting.append(self._queue_entry(offset, length, record))
        return waiting

    def load_older(self) -> bool:
        self.paused |= 0 < self.start <= self.floor
        if self.start <= self.floor or not (found := next(self._older, None)):
            return False
        self.start = found[0]
        self._load(*found)
        return True

    def find(self, uuid: str) -> Node | None:
        if uuid not in self.nodes:
            self._load_back_to(uuid)
        if not (node := self.nodes.get(uuid)):
            self.awaited.add(uuid)
        return node

    def _load_back_to(self, uuid: str) -> None:
        for _ in range(_NEARBY_LINES):
            if uuid in self.nodes or not self.load_older():
                return
        # A byte search says quickly whether decoding the rest of the file could be of any use.
        while uuid not in self.nodes and (found := self.file.rfind(uuid.encode(), self.start, self.floor)) >= 0:
            while self.start > found and self.load_older():
                pass
        self.paused |= self.floor > 0 and uuid not in self.nodes

    def _load(self, offset: int, line: bytes) -> list[Node]:
        records, damage = decode_line(decode_record, offset, line)
        if damage:
            self.damage[offset] = damage
            self.lost.append(offset)
        if damage and not records and (links := dict(_LINK.findall(line))).get(b"uuid"):
            parent = links.get(b"parentUuid", b"").decode(errors="replace") or None
            damaged = Node(links[b"uuid"].decode(errors="replace"), parent, "damaged", offset, 0)
            return [damaged] if self._index(damaged) else []
        return [node for found in records if (node := self._node(*found)) and self._index(node)]

    def _node(self, offset: int, length: int, record: TranscriptRecord) -> Node | None:
        self._remember(offset, record)
        if record.type == "queue-operation":
            self.queue.append(self._queue_entry(offset, length, record))
            return None
        if not (record.uuid or record.is_message):
            return None
        node = Node(record.name(offset), self._parent(record, offset), record.type, offset, length)
        node.sidechain = bool(record.is_sidechain)
        message = record.message if isinstance(record.message, Message) else None
        if (message is None or message.content is None) and record.is_message:
            self.damage[offset] = "a message without content"
        if record.type == "assistant" and message:
            node.reply, node.request_id = message.id or node.uuid, record.request_id or ""
            node.stopped = message.stop_reason is not None
            node.call = message.call(node.reply, record.time, offset + length)
        elif compaction := record.compaction(offset):
            facts = record.compact_metadata or CompactMetadata()
            node.compaction, node.parent = compaction, None
            node.preserved = facts.preserved_messages or facts.preserved_segment
        elif record.attachment and is_queued_prompt(record.attachment) and not node.sidechain:
            self.recorded_deliveries.append(offset)
        node.items = self._items(node, record)
        return node

    def _queue_entry(self, offset: int, length: int, record: TranscriptRecord) -> Node:
        # A client that gives the reason for a removal also records what it delivered.
        operation = "popAll" if record.reason else str(record.operation)
        node = Node(record.name(offset), None, operation, offset, length)
        node.items = self._items(node, record) if operation == "enqueue" else ()
        return node

    def _parent(self, record: TranscriptRecord, offset: int) -> str | None:
        parent = record.parent_uuid or None
        if (not record.uuid or record.parent_uuid is UNSET) and record.is_message:
            parent = parent or self._uuid_before(offset)
            if parent or not record.uuid:
                self.damage[offset] = "lacks the uuid or parentUuid that the client needs; read in file order"
        if record.copy_of and record.type == "user":
            # A copied result still names its call's original, from before the compaction.
            return self._uuid_before(offset) or parent
        return parent

    def _items(self, node: Node, record: TranscriptRecord) -> tuple[Item, ...]:
        pieces = record_pieces(record)
        noted = record.ctxvet.tokens if record.ctxvet and len(record.ctxvet.tokens) == len(pieces) else None
        items = []
        for index, piece in enumerate(pieces):
            if piece.words:
                node.words += piece.words[:_WORDS_KEPT]
            size = (noted[index] or 0) if noted else piece.size(self.family)
            items.append(piece.item(node.uuid, size, node.offset, node.length, record.time, node.reply))
        return tuple(items)

    def _uuid_before(self, offset: int) -> str | None:
        for start, _, record in self.file.records_before(decode_outline, offset):
            if record.uuid or record.is_message:
                return record.name(start)
        return None

    def _remember(self, offset: int, record: TranscriptRecord) -> None:
        leaf = record.leaf_uuid if record.type == "last-prompt" else None
        labels = record.custom_title, record.ai_title, record.relocated_cwd
        facts = record.session_id, record.cwd, record.version, *labels, leaf
        if facts != self._noted[1] or offset > self._noted[0]:  # most records say what a later one said
            self._noted = offset, facts
            for field, value in zip(_FACTS, facts, strict=True):
                if value and (field not in self._latest or offset > self._latest[field][0]):
                    self._latest[field] = (offset, str(value))
        if record.ctxvet and record.ctxvet.origin:
            self.origin = record.ctxvet.origin
        if record.microcompact_metadata and isinstance(
            ids := record.microcompact_metadata.get("compactedToolIds"), list
        ):
            self.evicted.update(map(str, ids))

    def _index(self, node: Node) -> bool:
        """Of two records with one uuid the later counts, as it does for the client."""
        if twin := self.nodes.get(node.uuid):
            self.damage[max(twin.offset, node.offset)] = "repeats the uuid of an earlier record"
            if twin.offset > node.offset:
                return False
        self.nodes[node.uuid] = node
        if node.parent and node.type != "progress":
            _keep_later(self.last_child, node.parent, node)
        if node.is_message:
            _keep_later(self.newest, node.sidechain, node)
        if not (node.parent or node.sidechain) and (node.is_message or node.type == "damaged"):
            self.last_root = max(self.last_root, node.offset)
        self._index_content(node)
        return True

    def _index_content(self, node: Node) -> None:
        if node.compaction:
            self.boundaries.append(node)
        if node.reply:
            self.replies[node.reply].append(node)
        if node.opens_turn and not node.sidechain:
            self.prompts.append(node)
        for item in node.items:
            if item.kind is Kind.TOOL_RESULT:
                self.results[item.tool_use_id].append(node)


def _keep_later(nodes: dict[Key, Node], key: Key, node: Node) -> None:
    if key not in nodes or nodes[key].offset < node.offset:
        nodes[key] = node
