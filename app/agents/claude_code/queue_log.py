"""Prompts typed in mid-turn, which older clients sent without a record; only the log of their queue has them.

That log does not say which entry left the queue, and task notices pass through it too, some without a trace.
So it is not replayed entry by entry: a removal delivers every prompt that waits, as the client does.
"""

import re
from bisect import bisect_right

from msgspec.structs import replace

from .tree import Node, Tree

_SLASH_COMMAND = re.compile(r"/[\w:-]+(?:\s|\Z)")  # it waits for the end of the turn


class QueueLog:
    """The unrecorded prompts of a tree, each at the offset where it was delivered."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._seen = (0, 0, 0)
        self._delivered: list[Node] = []

    def update(self, root: Node) -> bool:
        """Takes in new records. Returns False where they take back a delivery that was reported before."""
        tree, before = self._tree, self._delivered
        sizes = len(tree.queue), len(tree.prompts), len(tree.recorded_deliveries)
        if sizes == self._seen:
            return True
        self._seen = sizes
        log = [node for node in tree.queue if node.offset > root.offset]
        if any(node.type == "remove" for node in log):
            log += tree.queued_before(root.offset)
            log += [node for node in tree.prompts if node.offset >= root.offset]
            self._delivered = _unrecorded(sorted(log, key=_offset), sorted(tree.recorded_deliveries))
        return [node.uuid for node in before] == [node.uuid for node in self._delivered[: len(before)]]

    def after(self, offset: int) -> list[Node]:
        return self._delivered[bisect_right(self._delivered, offset, key=_offset) :]


def _offset(node: Node) -> int:
    return node.offset


def _unrecorded(log: list[Node], recorded: list[int]) -> list[Node]:
    """A client that records such a prompt does so before the next one is typed."""
    typed = [node.offset for node in log if _enqueues_prompt(node)]
    delivered = []
    for prompt, removed_at in _deliveries(log):
        record = bisect_right(recorded, prompt.offset)
        following = bisect_right(typed, removed_at)
        if record == len(recorded) or (following < len(typed) and recorded[record] > typed[following]):
            delivered.append(replace(prompt, offset=removed_at))
    return delivered


def _deliveries(log: list[Node]) -> list[tuple[Node, int]]:
    waiting: list[Node] = []
    dequeued = False
    deliveries = []
    for node in log:
        if _enqueues_prompt(node):
            waiting.append(node)
        elif node.type == "dequeue":
            dequeued = True
        elif node.type == "user":
            waiting, dequeued = _still_waiting(waiting, node, dequeued), False
        elif node.type == "remove":
            deliveries += [(prompt, node.offset) for prompt in waiting]
            waiting = []
        elif node.type == "popAll":  # back to the input box
            waiting = []
    return deliveries


def _enqueues_prompt(node: Node) -> bool:
    return node.type == "enqueue" and bool(node.items) and not _SLASH_COMMAND.match(node.words)


def _still_waiting(waiting: list[Node], turn: Node, dequeued: bool) -> list[Node]:
    """A prompt that opens a turn of its own has a record like any other."""
    said = {item.checksum for item in turn.items}
    for index, prompt in enumerate(waiting):
        if prompt.items[0].checksum in said:
            return [*waiting[:index], *waiting[index + 1 :]]
    if dequeued:  # the client joined several, or reworded one
        return [prompt for prompt in waiting[1:] if prompt.words[:40] not in turn.words]
    # The person typed at an idle client, so what was queued before that is gone.
    return [prompt for prompt in waiting if prompt.items[0].time > turn.items[0].time]
