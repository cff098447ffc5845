"""Lays a branch out in the order of the request.

A walk along parents misses the other lines of a reply and the results of its parallel calls.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from ctxvet.ledger.models import version_of
from ctxvet.session.context import Call
from ctxvet.session.items import Author, Item, Kind, Topic
from ctxvet.session.tools import Role
from ctxvet.transcripts.jobs import Jobs
from ctxvet.transcripts.pieces import answering

from .branch import Branch
from .results import lasting
from .tree import Node

_RECORDS_QUEUED_FROM = (2, 1, 100)


class _Mark(NamedTuple):
    """The sizes of all lists where a reply starts, so that laying out can resume there."""

    position: int
    nodes: int
    items: int
    calls: int
    prefix: dict[str, Item]


class Request:
    def __init__(self, branch: Branch) -> None:
        self.branch, self.tree = branch, branch.tree
        self.nodes: list[Node] = []
        self.items: list[Item] = []
        self.calls: list[Call] = []
        self.prefix: dict[str, Item] = {}  # the recorded system prompt and tools
        self._placed: set[str] = set()
        self._marks: list[_Mark] = []
        self._tool_calls: dict[str, tuple[Item, int]] = {}  # with the position of its reply
        self._jobs = Jobs()
        self._queued: list[Node] = []
        self._queue_seen = 0

    def update(self, unchanged: int, added: Iterable[Node]) -> None:
        """Lay out again from the last reply that the change can touch."""
        for node in added:
            owners = (self._tool_calls.get(item.tool_use_id) for item in node.items)
            siblings = (self.branch.position.get(line.uuid) for line in self.tree.replies.get(node.reply, ()))
            touched = [*(owner[1] for owner in owners if owner), *(at for at in siblings if at is not None)]
            unchanged = min([unchanged, *(position + 1 for position in touched)])
        start = self._rewind(unchanged)
        chain = self.branch.chain
        queued = deque(self._delivered_from_queue(chain[start].offset if start < len(chain) else 0))
        for position in range(start, len(chain)):
            node = chain[position]
            if node.uuid in self._placed:
                continue
            if node.reply:
                while queued and queued[0].offset < node.offset:
                    self._place(queued.popleft())
                sizes = len(self.nodes), len(self.items), len(self.calls)
                self._marks.append(_Mark(position, *sizes, self.prefix))
                self._place_reply(node, position)
            else:
                # A new turn with no reply since the delivery: that was on a branch which a rewind left.
                while queued and queued[0].offset < node.offset and _opens_turn(node):
                    queued.popleft()
                self._place(node)
        for node in queued:
            self._place(node)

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
        lines = self._current(self.tree.replies[first.reply], first)
        calls = [item for line in lines for item in line.items if item.kind is Kind.TOOL_USE]
        for line in lines:
            self._place(line)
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
            self.calls.append(usage)

    def _current(self, nodes: list[Node], like: Node) -> list[Node]:
        """Less the records that a later twin replaced, and the originals of a tail that was copied."""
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

    def _place(self, node: Node) -> None:
        if node.uuid in self._placed:
            return
        self._placed.add(node.uuid)
        self.nodes.append(node)
        for item in node.items:
            if item.kind is Kind.PREFIX:
                self.prefix = self.prefix | {item.layer: item}  # marks share the old one
            elif item.topic is Topic.ATTACHED_FILE and self._follows_summary():
                self.items.append(replace(item, topic=Topic.RESTORED_FILE))
            elif item.kind is not Kind.TOOL_RESULT:
                self.items.append(self._jobs.note(item))
            elif owner := self._tool_calls.get(item.tool_use_id):  # the client drops a result with no call
                forged = item.typed and not item.failed and owner[0].tool.role is not Role.QUESTION
                result = replace(item, author=Author.TOOL) if forged else item
                self.items.append(self._jobs.note(lasting(answering(result, owner[0]))))

    def _follows_summary(self) -> bool:
        """Whether nothing has been asked or answered since the compaction, its kept tail aside."""
        root = self.branch.chain[0]
        since = takewhile(lambda item: item.position > root.offset, reversed(self.items))
        return bool(root.compaction) and not any(item.reply or item.kind is Kind.USER for item in since)

    def _delivered_from_queue(self, start: int) -> list[Node]:
        """Older clients sent a prompt typed mid-turn without recording it; only the queue's log has it."""
        if version_of(self.tree.latest("version")) >= _RECORDS_QUEUED_FROM:
            return []
        if len(self.tree.queue) != self._queue_seen:
            self._queue_seen = len(self.tree.queue)
            self._queued = _removed_prompts(self.tree.queue)
        chain = self.branch.chain
        start = max(start, chain[0].offset) if chain else self.tree.end
        if not (due := self._queued[bisect_right(self._queued, start, key=lambda node: node.offset) :]):
            return []
        recorded = {item.title for node in chain if node.type == "attachment" for item in node.items if item.typed}
        return [node for node in due if node.items[0].title not in recorded]


def _opens_turn(node: Node) -> bool:
    return node.type == "user" and any(item.kind is Kind.USER for item in node.items)


def _removed_prompts(log: list[Node]) -> list[Node]:
    waiting: deque[Node] = deque()
    removed = []
    for node in sorted(log, key=lambda node: node.offset):
        if node.type == "enqueue":
            waiting.append(node)
        elif node.type == "popAll":
            waiting.clear()
        elif waiting and (prompt := waiting.popleft()).items and node.type == "remove":
            removed.append(replace(prompt, offset=node.offset))
    return removed
