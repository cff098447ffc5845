"""The live branch of the tree: the chain of records that the client would resume."""

from ctxvet.session.items import Kind

from .tree import Node, Tree


class LiveBranch:
    """The chain of records from the root to the leaf, kept up to date as the file grows."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.chain: list[Node] = []
        self.position: dict[str, int] = {}
        self.cyclic = False  # where such a chain starts depends on its leaf

    @property
    def broken(self) -> bool:
        """The oldest record names a parent that cannot be reached."""
        return bool(self.chain and self.chain[0].parent)

    @property
    def notes(self) -> dict[int, str]:
        if not self.broken:
            return {}
        root = self.chain[0]
        fault = "parents form a cycle" if root.parent in self.position else "parent is not in the file"
        return {root.offset: f"its {fault}; what is reachable is shown"}

    def follow(self, leaf_uuid: str | None = None) -> int:
        """Moves to the present leaf. Returns how many records at the start of the chain are unchanged."""
        if leaf_uuid and (leaf := self.tree.find(leaf_uuid)):
            return self._move_to(leaf)
        start, shared = self.tree.start, self._move_to(self._leaf())
        # The walk may have loaded what moves the leaf: a child written before its parent, or `last-prompt`.
        return shared if self.tree.start == start else min(shared, self._move_to(self._leaf()))

    def _move_to(self, leaf: Node | None) -> int:
        fresh, shared = self._walk(leaf)
        for node in self.chain[shared:]:
            self.position.pop(node.uuid, None)
        if not shared and fresh and fresh[0].preserved:
            fresh = self._with_preserved(fresh)
        self.chain[shared:] = fresh
        self.position.update((node.uuid, index) for index, node in enumerate(fresh, shared))
        return shared

    def tip(self, node: Node) -> Node:
        """Returns the end of the newest line of descent from `node`."""
        seen = {node.uuid}
        while (child := self.tree.last_child.get(node.uuid)) and child.uuid not in seen:
            if child.sidechain != node.sidechain:
                break
            seen.add(child.uuid)
            node = child
        return node

    def _leaf(self) -> Node | None:
        tree = self.tree
        while False not in tree.newest and tree.load_older():
            pass
        # A subagent's file holds nothing but its sidechain.
        newest = tree.newest.get(False) or tree.newest.get(True)
        if newest is None:
            return None
        return self.tip(self._named_leaf(newest) or newest)

    def _named_leaf(self, newest: Node) -> Node | None:
        """`last-prompt` names the leaf to resume, which wins over a sibling branch."""
        tree, node = self.tree, newest
        while not tree.latest("leaf") and node.parent and not self.chain and node.offset >= tree.start:
            # The record may lie further back, and loading that far is due anyway.
            parent = tree.find(node.parent)
            if parent is None or parent.offset >= node.offset:
                break
            node = parent
        named = tree.find(tree.latest("leaf")) if self._names_record() else None
        if named is None or named.sidechain or tree.last_root > named.offset:
            return None
        anchor: Node | None = named
        for _ in range(len(tree.nodes)):
            if anchor is None or anchor.is_message or not anchor.parent:
                break
            anchor = tree.find(anchor.parent)
        return None if anchor is None or self._descends(newest, anchor) else named

    def _names_record(self) -> bool:
        # After a rewind the client names a uuid of zeros: no need to search the file for that.
        return bool(self.tree.latest("leaf").strip("0-"))

    def _descends(self, node: Node, ancestor: Node) -> bool:
        """Also returns True where `ancestor` is a parallel result of a reply that `node` descends from."""
        call_line = self.tree.nodes.get(ancestor.parent or "")
        reply = call_line.reply if call_line and any(item.kind is Kind.TOOL_RESULT for item in ancestor.items) else ""
        seen: set[str] = set()
        current: Node | None = node
        while current and current.uuid not in seen:
            if current is ancestor or (reply and current.reply == reply):
                return True
            if current.uuid in self.position and ancestor.uuid in self.position:
                return self.position[ancestor.uuid] <= self.position[current.uuid]
            seen.add(current.uuid)
            current = self.tree.find(current.parent) if current.parent else None
        return False

    def _walk(self, node: Node | None) -> tuple[list[Node], int]:
        """Walks from `node` up to a root, or to the part of the chain that is already known."""
        fresh: dict[str, Node] = {}
        while node:
            index = self.position.get(node.uuid)
            if index is not None and self.chain[index] is node and not self._before_splice(index):
                return list(reversed(fresh.values())), index + 1
            if node.uuid in fresh:
                self.cyclic = True
                break
            fresh[node.uuid] = node
            node = self._parent(node)
        return list(reversed(fresh.values())), 0

    def _before_splice(self, index: int) -> bool:
        """Preserved messages are spliced in on a full walk, so a join at or before them needs one."""
        preserved = self.chain[0].preserved
        if preserved is None:
            return False
        return self.chain[index].offset < self.chain[0].offset or index <= self.position.get(
            preserved.anchor_uuid, index
        )

    def _parent(self, node: Node) -> Node | None:
        if not node.parent:
            return None
        tree = self.tree
        if parent := tree.find(node.parent):
            for boundary in tree.boundaries:
                kept = boundary.preserved
                if (
                    kept
                    and parent.offset < boundary.offset < node.offset
                    and node.parent in (*kept.uuids, kept.tail_uuid)
                ):
                    return tree.nodes.get(kept.anchor_uuid, boundary)
            return parent
        return self._across_damage(node)

    def _across_damage(self, node: Node) -> Node | None:
        """Returns the record before a damaged line that swallowed the node's parent."""
        damage = max((offset for offset in self.tree.lost if offset <= node.offset), default=-1)
        before = (other for other in self.tree.nodes.values() if other.offset < damage)
        return max((n for n in before if n.sidechain == node.sidechain), key=lambda n: n.offset, default=None)

    def _with_preserved(self, chain: list[Node]) -> list[Node]:
        """The tail that a compaction kept stays before its boundary in the file, and follows the summary."""
        kept = chain[0].preserved
        assert kept
        tail = [node for uuid in kept.uuids if (node := self.tree.find(uuid))]
        if not kept.uuids:
            node = self.tree.find(kept.tail_uuid) if kept.tail_uuid else None
            while node and len(tail) < len(self.tree.nodes):
                tail.append(node)
                node = self.tree.find(node.parent) if node.parent and node.uuid != kept.head_uuid else None
            tail.reverse()
        present = {node.uuid for node in chain}
        at = next((i + 1 for i, node in enumerate(chain) if node.uuid == kept.anchor_uuid), len(chain))
        return [*chain[:at], *(node for node in tail if node.uuid not in present), *chain[at:]]
