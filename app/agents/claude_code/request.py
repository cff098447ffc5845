"""Lays a branch out in the order of the request.

A walk along parents misses the other lines of a reply and the results of its parallel calls.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from ctxvet.session.context import Call
from ctxvet.session.items import Author, Item, Kind, Topic
from ctxvet.session.tools import Role
from ctxvet.transcripts.blocks import ReplyNames
from ctxvet.transcripts.linking import Jobs, answering

from .branch import LiveBranch
from .queue_log import QueueLog
from .records import decode_outline
from .results import lasting
from .tree import Node


class _Mark(NamedTuple):
    """The sizes of all lists where a reply starts, so that laying out can resume there."""

    position: int
    nodes: int
    items: int
    calls: int
    prefix: dict[str, Item]


class Request:
    """The items and calls of a branch, kept up to date as it grows."""

    def __init__(self, branch: LiveBranch) -> None:
        self.branch, self.tree = branch, branch.tree
        self.nodes: list[Node] = []
        self.items: list[Item] = []
        self.calls: list[Call] = []
        self.prefix: dict[str, Item] = {}  # the recorded system prompt and tools
        self._placed: set[str] = set()
        self._marks: list[_Mark] = []
        self._tool_calls: dict[str, tuple[Item, int]] = {}  # with the position of its reply
        self._jobs = Jobs()
        self._queue = QueueLog(self.tree)
        self._replies: dict[str, tuple[str, list[Node]]] = {}  # by line, where one id may stand for several

    def update(self, unchanged: int, added: Iterable[Node]) -> None:
        """Lays out again from the last reply that the change can touch."""
        chain = self.branch.chain
        unchanged = min([unchanged, *(position + 1 for node in added for position in self._touched_by(node))])
        if chain and not self._queue.update(chain[0]):
            unchanged = 0
        start = self._rewind(unchanged)
        self._replies.clear()
        queued = deque(self._queue.after(max(chain[start].offset, chain[0].offset)) if start < len(chain) else ())
        for position in range(start, len(chain)):
            node = chain[position]
            if node.uuid in self._placed:
                continue
            if node.reply or node.opens_turn:
                self._place_queued(queued, node.offset, answered=bool(node.reply))
            if node.reply:
                self._marks.append(_Mark(position, len(self.nodes), len(self.items), len(self.calls), self.prefix))
                self._place_reply(node, position)
            else:
                self._place(node)
        self._place_queued(queued, self.tree.end, answered=False)

    def _touched_by(self, node: Node) -> Iterator[int]:
        """Yields the positions of the replies that a new record belongs to."""
        for item in node.items:
            if owner := self._tool_calls.get(item.tool_use_id):
                yield owner[1]
        positions = (self.branch.position.get(line.uuid) for line in self.tree.replies.get(node.reply, ()))
        yield from (position for position in positions if position is not None)

    def _place_queued(self, queued: deque[Node], before: int, answered: bool) -> None:
        while queued and queued[0].offset < before:
            delivery = queued.popleft()
            if answered or self._follows_live_record(delivery):
                self._place(delivery)

    def reuses_id(self, item: Item) -> bool:
        return item.kind is Kind.TOOL_USE and item.tool_use_id in self._tool_calls

    def _rewind(self, unchanged: int) -> int:
        del self._marks[bisect_left(self._marks, (unchanged,)) :]
        mark = self._marks.pop() if self._marks else _Mark(0, 0, 0, 0, {})
        self._placed.difference_update(node.uuid for node in self.nodes[mark.nodes :])
        for item in self.items[mark.items :]:
            self._jobs.forget(item)
            if item.kind is Kind.TOOL_USE:
                self._tool_calls.pop(item.tool_use_id, None)
        del self.nodes[mark.nodes :], self.items[mark.items :], self.calls[mark.calls :]
        self.prefix = mark.prefix
        return mark.position

    def _place_reply(self, first: Node, position: int) -> None:
        name, lines = self._reply_of(first)
        calls = [item for line in lines for item in line.items if item.kind is Kind.TOOL_USE]
        for line in lines:
            self._place(line, name)
        self._tool_calls.update((call.tool_use_id, (call, position)) for call in calls)
        results = []
        for call in calls:
            if found := self._current(self.tree.results.get(call.tool_use_id, []), first):
                results.append(next((node for node in found if node.uuid in self.branch.position), found[-1]))
        for node in sorted(results, key=lambda node: node.offset):
            self._place(node)
        # Lines differ in their output count, and the last is right. A preserved reply's usage is stale.
        usage = next((line.call for line in reversed(lines) if line.call), None)
        root = self.branch.chain[0]
        if usage and not (root.compaction and first.offset < root.offset) and any(line.items for line in lines):
            self.calls.append(usage if usage.id == name else replace(usage, id=name))

    def _reply_of(self, first: Node) -> tuple[str, list[Node]]:
        """Returns the name and the lines of the reply that `first` belongs to."""
        if first.uuid in self._replies:
            return self._replies[first.uuid]
        lines = self._current(self.tree.replies[first.reply], first)
        if first.call and all(line.call and line.call.input == first.call.input for line in lines):
            return first.reply, lines
        self._replies |= _told_apart(lines)
        return self._replies.get(first.uuid, (first.reply, []))

    def _current(self, nodes: list[Node], like: Node) -> list[Node]:
        """Leaves out the records that a later twin replaced, and the originals of a tail that was copied."""
        root = self.branch.chain[0]
        floor = root.offset if root.compaction and like.offset > root.offset else 0
        return sorted(
            (
                node
                for node in nodes
                if self.tree.nodes[node.uuid] is node
                and node.sidechain == like.sidechain
                and node.offset >= floor
                and (like.offset >= root.offset or not root.compaction or node.uuid in self.branch.position)
            ),
            key=lambda node: node.offset,
        )

    def _place(self, node: Node, reply: str = "") -> None:
        if node.uuid in self._placed:
            return
        self._placed.add(node.uuid)
        self.nodes.append(node)
        renamed = reply not in ("", node.reply)
        for item in [replace(item, reply=reply) for item in node.items] if renamed else node.items:
            if item.kind is Kind.PREFIX:
                self.prefix = self.prefix | {item.layer: item}  # marks share the old one
            elif item.topic is Topic.ATTACHED_FILE and self._follows_summary():
                self.items.append(replace(item, topic=Topic.RESTORED_FILE))
            elif item.kind is Kind.SKILL and not item.name:  # One that ships with the client has no folder.
                calls = (earlier.name for earlier in reversed(self.items) if earlier.tool.role is Role.SKILL)
                self.items.append(replace(item, name=next(calls, "")))
            elif item.kind is not Kind.TOOL_RESULT:
                self.items.append(self._jobs.note(item))
            elif owner := self._tool_calls.get(item.tool_use_id):  # the client drops a result with no call
                forged = item.typed and not item.failed and owner[0].tool.role is not Role.QUESTION
                result = replace(item, author=Author.TOOL) if forged else item
                self.items.append(self._jobs.note(lasting(answering(result, owner[0]))))

    def _follows_summary(self) -> bool:
        """Tells whether nothing has been asked or answered since the compaction, its kept tail aside."""
        root = self.branch.chain[0]
        since = takewhile(lambda item: item.position > root.offset, reversed(self.items))
        return bool(root.compaction) and not any(item.reply or item.kind is Kind.USER for item in since)

    def _follows_live_record(self, delivery: Node) -> bool:
        """Tells whether a prompt from the queue was delivered on this branch, and not on one that a rewind left."""
        file = self.tree.file
        for start, _, record in file.records_before(decode_outline, file.line_start(delivery.offset)):
            if (record.is_message or record.compaction(start)) and not record.is_sidechain:
                return record.name(start) in self._placed or record.name(start) in self.branch.position
        return False


def _told_apart(lines: list[Node]) -> dict[str, tuple[str, list[Node]]]:
    """Returns the name and the lines of its reply for each of the lines that share an id."""
    names, previous = ReplyNames(), None
    replies: dict[str, list[Node]] = defaultdict(list)
    for line in lines:
        if line.parent != previous:
            names.note_user_turn()
        name = names.name(line.reply, line.request_id, line.call.input if line.call else 0, line.stopped)
        replies[name].append(line)
        previous = line.uuid
    return {line.uuid: (name, reply) for name, reply in replies.items() for line in reply}
