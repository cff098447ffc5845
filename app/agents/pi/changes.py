"""Says an approved context in pi's own terms: the entries to append to a branch.

A new session and a running one get the same entries. pi can edit a message, omit one, or put a summary first,
but it cannot insert. So the messages that follow an inserted text are omitted, and appended again after it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

import msgspec

from ctxvet.session.items import Item, Kind
from ctxvet.session.tools import Role
from ctxvet.transcripts.fields import Fields
from ctxvet.transcripts.pieces import CLEARED_INPUT
from ctxvet.transcripts.transcript import Part

from .branch import ContextPath, is_editable
from .content import PARAGRAPH, blocks_of
from .entries import APPROVAL, INSERTED, Approval, ApprovalDetails, binds_thinking
from .layout import size_key
from .transcript import PiTranscript

_NOTHING = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = _NOTHING | {"totalTokens": 0, "cost": _NOTHING | {"total": 0}}


class Changes:
    """The entries that turn the context of `source` into `parts`."""

    def __init__(self, source: PiTranscript, parts: Sequence[Part]) -> None:
        self._source = source
        self.branch = ContextPath(source.file, source.end)
        self._slots = {slot.entry.position: slot for slot in self.branch.slots()}
        self._parts = [part for part in parts if _is_message(part.item) and (part.item.recorded or part.text)]
        self._before: dict[int, list[Item]] = defaultdict(list)
        self._after: dict[int, list[Part]] = defaultdict(list)
        for item in source.until(source.end, sized=False).read().items:
            if item.recorded and _is_message(item):
                self._before[item.position].append(item)
        # pi sends a result whose call is gone, and every provider refuses it.
        calls = {part.item.tool_use_id for part in parts if part.item.kind is Kind.TOOL_USE}
        self._parts = [part for part in self._parts if not part.item.tool_use_id or part.item.tool_use_id in calls]
        for part in self._parts:
            self._after[part.item.position].append(part)
        self.uneditable: dict[str, Item] = {}  # by id, the entries for which pi would ignore the edit

    def entries(self) -> list[Fields]:
        """The entries have no ids. A compaction comes last, with no `firstKeptEntryId` if no message stays in place."""
        summary_at = self.branch.compaction.position if self.branch.compaction else -1
        opening = list(takewhile(lambda part: _opens(part.item, summary_at), self._parts))
        rest = self._parts[len(opening) :]
        staying = [part.item.position for part in takewhile(lambda part: part.item.recorded, rest)]
        appended = self._appended(rest[len(staying) :])
        if self._is_unchanged(summary_at, opening):
            return [*self._edits(0, set(staying)), *appended]
        if not staying:
            return [*appended, self._compaction(opening, None)]
        compaction = self._compaction(opening, self._slots[staying[0]].entry.key)
        return [*self._edits(staying[0], set(staying)), *appended, compaction]

    def copy(self, position: int) -> Fields | None:
        """Returns what stays of the entry there, to append. It costs nothing again, so it has no usage."""
        if position not in self._after:
            return None
        slot = self._slots[position]
        entry = self._source.exactly(slot.entry)
        if slot.entry.type == "branch_summary":
            return inserted(entry["summary"])
        message = entry.get("message", entry)
        if is_editable(slot.entry):
            message["content"] = self._content(position)
        message.pop("usage", None)
        if slot.entry.role == "assistant":
            message["usage"] = _NO_USAGE
        return entry

    def _is_unchanged(self, position: int, parts: Sequence[Part]) -> bool:
        blocks = [item.block for item in self._before.get(position, ())]
        return [part.item.block for part in parts] == blocks and all(part.text is None for part in parts)

    def _edits(self, start: int, staying: set[int]) -> Iterator[Fields]:
        for position, items in self._before.items():
            entry = self._slots[position].entry
            is_kept = position in staying and self._is_unchanged(position, self._after[position])
            if is_kept or position < start or entry.type == "compaction":
                continue
            if not is_editable(entry):
                self.uneditable[entry.key] = items[0]
            replacement = {"content": self._content(position)} if position in staying else None
            yield {"type": "context_edit", "targetId": entry.key, "replacement": replacement}

    def _appended(self, parts: Sequence[Part]) -> Iterator[Fields]:
        last = -1
        for part in parts:
            item = part.item
            if item.recorded and item.position != last and (entry := self.copy(item.position)):
                last = item.position
                message = entry.get("message", entry)
                # An extension rebuilds its state from the original's `details`. A person's answers are there too.
                answers = message.get("details") if item.tool.role is Role.QUESTION else None
                message["details"] = (answers if isinstance(answers, dict) else {}) | _stamped(ApprovalDetails())
                yield entry
            elif not item.recorded:
                yield self._reply(part.text) if item.kind is Kind.ASSISTANT else inserted(part.text)

    def _reply(self, text: str | None) -> Fields:
        provider, model = self._source.selected
        about = {"provider": provider, "model": model, "usage": _NO_USAGE, "stopReason": "stop", "timestamp": 0}
        message = {"role": "assistant", "content": blocks_of(text), "details": _stamped(ApprovalDetails())}
        return {"type": "message", "message": message | about}

    def _compaction(self, parts: Sequence[Part], first_kept: str | None) -> Fields:
        texts = [part.text or self._source.body(part.item).text for part in parts]
        return {
            "type": "compaction",
            "summary": PARAGRAPH.join(texts),
            "firstKeptEntryId": first_kept,
            "details": _stamped(ApprovalDetails(lengths=[len(text) for text in texts])),
        }

    def _content(self, position: int) -> list[Fields]:
        slot, parts = self._slots[position], self._after[position]
        stored = self._source.exactly(slot.edit or slot.entry)
        blocks = blocks_of((stored.get("replacement") or stored.get("message") or stored).get("content"))
        if slot.entry.role == "toolResult" or not is_editable(slot.entry):
            return blocks_of(parts[0].text) or blocks
        kept = {part.item.block: _cleared(blocks[part.item.block], part.text) for part in parts}
        thoughts = {index: block for index, block in enumerate(blocks) if block.get("type") == "thinking"}
        keeps_a_call = any(part.item.kind is Kind.TOOL_USE for part in parts)
        if keeps_a_call and not binds_thinking(slot.entry.selected_model):
            kept = thoughts | kept  # The provider wants a call back with the reasoning that led to it.
        if thoughts.keys() - kept.keys():
            for block in kept.values():
                block.pop("textSignature", None)  # By this id, OpenAI would ask for the reasoning.
        return [kept[index] for index in sorted(kept)]


def approval_entry(parts: Sequence[Part], before_tokens: int, new_session: bool) -> Fields:
    """The entry keeps what calls had measured. A new session's origin notes what was unexplained."""
    sizes: dict[str, list[int]] = defaultdict(list)
    prefix = 0
    for part in parts:
        item = part.item
        if item.recorded and part.text is None:
            sizes[size_key(item.checksum)].append(part.tokens)
        if not _is_message(item) or (item.kind is Kind.UNEXPLAINED and not new_session):
            prefix += part.tokens
    approval = Approval(new_session=new_session, before_tokens=before_tokens, prefix=prefix, sizes=dict(sizes))
    return {"type": "custom", "customType": APPROVAL, "data": msgspec.to_builtins(approval)}


def inserted(text: str | None) -> Fields:
    return {"type": "custom_message", "customType": INSERTED, "content": text, "display": False}


def _is_message(item: Item) -> bool:
    return item.kind is not Kind.PREFIX and not item.standing


def _opens(item: Item, summary_at: int) -> bool:
    """Tells what can be part of the summary that pi puts first."""
    return item.position in (-1, summary_at) and item.kind is not Kind.ASSISTANT


def _stamped(stamp: ApprovalDetails) -> Fields:
    return {"ctxvet": msgspec.to_builtins(stamp)}


def _cleared(block: Fields, placeholder: str | None) -> Fields:
    if placeholder is None:
        return block
    if block.get("type") == "toolCall":
        return block | {"arguments": {CLEARED_INPUT: placeholder}}
    return {"type": "text", "text": placeholder}
