"""A tree of old history, in which only records that may hold the person's words, an edit or a commit are decoded."""

import re
from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ctxvet.session.tools import Role
from ctxvet.transcripts.lines import LineFile

from .results import WORDS_IN_RESULT
from .tools import TOOLS
from .tree import Node, Tree

_OPENING_BYTES = 200
_MAY_COMMIT = re.compile(rb"commit|cherry-pick|revert|--continue")


class _Block(Struct, gc=False):
    """A content block, with its content left undecoded."""

    type: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    content: Raw = Raw(b'""')


class _Message(Struct, gc=False):
    """A message's id and blocks."""

    id: str | None = None
    content: list[_Block] | str = ""


class _Attachment(Struct, gc=False):
    """An attachment, by its type alone."""

    type: str = ""


class _Skeleton(Struct, rename="camel", gc=False):
    """A record's place in the tree, and enough to tell whether the person speaks in it."""

    type: str
    uuid: str
    parent_uuid: str | None
    is_sidechain: bool = False
    copy_of: Any = None
    holds_persons_words: Any = None
    message: _Message = msgspec.field(default_factory=_Message)
    attachment: _Attachment | None = None

    def is_wordless(self) -> bool:
        if self.type == "user":
            blocks = self.message.content
            return not (
                self.copy_of or self.holds_persons_words or isinstance(blocks, str) or any(map(_may_hold_words, blocks))
            )
        if self.attachment:
            return self.attachment.type != "queued_command"
        return self.type in ("assistant", "progress")


_decode = msgspec.json.Decoder(_Skeleton).decode


def _may_hold_words(block: _Block) -> bool:
    if block.type != "tool_result":
        return True
    opening = bytes(memoryview(block.content)[:_OPENING_BYTES]).decode(errors="replace")
    return WORDS_IN_RESULT.search(opening) is not None


class SkimmedTree(Tree):
    """Its other nodes have their links, and no items."""

    def __init__(self, file: LineFile, end: int) -> None:
        super().__init__(file, end, None)
        self._skimmed: dict[str, list[Node]] = defaultdict(list)  # a call and its result, by the call's id
        self._changes: set[str] = set()  # the calls that edit a file, or may commit

    def complete_calls(self) -> None:
        """A result counts only beside its call."""
        wanted = {node for call_id in (*self.results, *self._changes) for node in self._skimmed[call_id]}
        for node in wanted:
            super()._load(node.offset, self.file.read(node.offset, node.length))

    def _load(self, offset: int, line: bytes) -> list[Node]:
        try:
            record = _decode(line)
        except (ValueError, RecursionError):
            return super()._load(offset, line)
        if not (record.uuid and record.is_wordless()):
            return super()._load(offset, line)
        node = Node(record.uuid, record.parent_uuid, record.type, offset, len(line), (), record.is_sidechain)
        if record.type == "assistant":
            node.reply = record.message.id or node.uuid
        for block in record.message.content:
            if isinstance(block, _Block) and (call_id := block.id or block.tool_use_id):
                self._skimmed[call_id].append(node)
                role = TOOLS.roles.get(block.name)
                if role in (Role.EDIT, Role.WRITE) or (role is Role.SHELL and _MAY_COMMIT.search(line)):
                    self._changes.add(call_id)
        return [node] if self._index(node) else []
