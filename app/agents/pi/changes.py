"""Says an approved context in pi's own terms: the entries to append to a branch.

A new session and a running one get the same entries. pi can edit a message, omit one, or put a summary first,
but it cannot insert. So the messages that follow an inserted text are omitted, and appended again after it.
So are those from a call that OpenAI ties to reasoning which has left: an edit cannot untie a result's id.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import msgspec

from ctxvet.session.items import Item, Kind
from ctxvet.transcripts.lines import load_exactly
from ctxvet.transcripts.pieces import CLEARED_INPUT
from ctxvet.transcripts.transcript import Part

from .branch import Branch, Slot, is_editable
from .content import PARAGRAPH, blocks_of, call_id
from .entries import APPROVAL, INSERTED, Approval, Fields, Stamp
from .layout import size_key
from .transcript import PiTranscript

_NOTHING = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = _NOTHING | {"totalTokens": 0, "cost": _NOTHING | {"total": 0}}


class Changes:
    """What turns the context of `source` into `parts`."""

    def __init__(self, source: PiTranscript, parts: Sequence[Part]) -> None:
        self._source = source
        self.branch = Branch(source.file, source.end)
        self._slots = {slot.entry.position: slot for slot in self.branch.slots()}
        self._parts = [part for part in parts if _is_message(part.item) and (part.item.recorded or part.text)]
        self._before: dict[int, list[Item]] = defaultdict(list)
        self._after: dict[int, list[Part]] = defaultdict(list)
        for item in source.until(source.end, sized=False).read().items:
            if item.recorded and _is_message(item):
                self._before[item.position].append(item)
        for part in self._parts:
            if part.item.recorded:
                self._after[part.item.position].append(part)
        self._untied = {part.item.tool_use_id for part in self._parts if self._is_tied_to_lost_thinking(part.item)}
        self.uneditable: dict[str, Item] = {}  # by id, the entries for which pi would ignore the edit

    def entries(self) -> list[Fields]:
        """Without ids. A compaction comes last, and its `firstKeptEntryId` is None where it keeps no message."""
        summary_position = self.branch.compaction.position if self.branch.compaction else -1
        opening = list(takewhile(lambda part: part.item.position in (-1, summary_position), self._parts))
        is_summary_new = not self._is_unchanged(summary_position, opening)
        staying, appended = self._split(self._parts[len(opening) :])
        first = staying[0].item.position if staying else self._source.end
        in_reach = (at for at in self._before if at != summary_position and (at >= first or not is_summary_new))
        in_place = {part.item.position for part in staying}
        entries = [*self._edits(in_reach, in_place), *self._appended(appended)]
        if is_summary_new:
            entries.append(self._compaction(opening, self._slots[first].entry.key if staying else None))
        return entries

    def copy(self, position: int, details: Fields | None = None) -> Fields | None:
        """What stays of the entry there, to append. It costs nothing again, so it has no usage."""
        if position not in self._after:
            return None
        slot = self._slots[position]
        entry = self._exactly(slot.entry.position, slot.entry.length)
        message = entry.get("message", entry)
        if is_editable(slot.entry):
            message["content"] = self._content(slot, is_copy=True)
        if slot.entry.role == "toolResult" and (id := call_id(message.get("toolCallId") or "")) in self._untied:
            message["toolCallId"] = id
        message.pop("usage", None)
        if slot.entry.role == "assistant":
            message["usage"] = _NO_USAGE
        if details:
            message["details"] = details
        return entry

    def _is_unchanged(self, position: int, parts: Sequence[Part]) -> bool:
        blocks = [item.block for item in self._before.get(position, ())]
        return [part.item.block for part in parts] == blocks and all(part.text is None for part in parts)

    def _split(self, parts: Sequence[Part]) -> tuple[list[Part], list[Part]]:
        """Those that stay where they are, and those to append. What pi cannot omit keeps an inserted text behind it."""
        free = max((index + 1 for index, part in enumerate(parts) if self._is_fixed(part.item)), default=0)
        tied = {part.item.position for part in parts[free:] if self._is_tied_to_lost_thinking(part.item)}
        moving = (index for index, part in enumerate(parts) if not part.item.recorded or part.item.position in tied)
        cut = max(next(moving, len(parts)), free)
        late = [part for part in parts[:cut] if not part.item.recorded]
        return [part for part in parts[:cut] if part.item.recorded], [*late, *parts[cut:]]

    def _is_fixed(self, item: Item) -> bool:
        return item.recorded and not is_editable(self._slots[item.position].entry)

    def _loses_thinking(self, position: int) -> bool:
        kept = {part.item.block for part in self._after[position]}
        return any(item.kind is Kind.THINKING and item.block not in kept for item in self._before[position])

    def _is_tied_to_lost_thinking(self, item: Item) -> bool:
        if item.kind is not Kind.TOOL_USE or not self._loses_thinking(item.position):
            return False
        message = self._slots[item.position].edited.message
        return message is not None and blocks_of(message.content)[item.block].get("id") != item.tool_use_id

    def _edits(self, positions: Iterable[int], in_place: set[int]) -> Iterator[Fields]:
        for position in positions:
            if position in in_place and self._is_unchanged(position, self._after[position]):
                continue
            slot = self._slots[position]
            if not is_editable(slot.entry):
                self.uneditable[slot.entry.key] = self._before[position][0]
            replacement = {"content": self._content(slot)} if position in in_place else None
            yield {"type": "context_edit", "targetId": slot.entry.key, "replacement": replacement}

    def _appended(self, parts: Sequence[Part]) -> Iterator[Fields]:
        """A copy has none of the `details` from which an extension rebuilds its state: the original has them."""
        last = -1
        for part in parts:
            if not part.item.recorded:
                yield {"type": "custom_message", "customType": INSERTED, "content": part.text, "display": False}
            elif part.item.position != last and (entry := self.copy(part.item.position, _stamped(Stamp()))):
                last = part.item.position
                yield entry

    def _compaction(self, parts: Sequence[Part], first_kept: str | None) -> Fields:
        texts = [part.text or self._source.body(part.item).text for part in parts]
        return {
            "type": "compaction",
            "summary": PARAGRAPH.join(texts),
            "firstKeptEntryId": first_kept,
            "details": _stamped(Stamp(lengths=[len(text) for text in texts])),
        }

    def _content(self, slot: Slot, is_copy: bool = False) -> list[Fields]:
        parts = self._after[slot.entry.position]
        if slot.entry.role == "toolResult" or not is_editable(slot.entry):
            return blocks_of(parts[0].text) or self._blocks(slot)
        blocks = self._blocks(slot)
        kept = [_cleared(blocks[part.item.block], part.text) for part in parts]
        if not self._loses_thinking(slot.entry.position):
            return kept
        if not is_copy and any(self._is_tied_to_lost_thinking(part.item) for part in parts):
            return [*(block for block in blocks if block.get("type") == "thinking"), *kept]  # the API would refuse less
        return [_untied(block) for block in kept]

    def _blocks(self, slot: Slot) -> list[Fields]:
        holder = slot.edit or slot.entry
        entry = self._exactly(holder.position, holder.length)
        return blocks_of((entry.get("replacement") or entry.get("message") or entry).get("content"))

    def _exactly(self, position: int, length: int) -> Fields:
        entry: Fields = load_exactly(self._source.file.read(position, length))
        return entry


def approval_entry(parts: Sequence[Part], before_tokens: int, new_session: bool) -> Fields:
    """It keeps what calls had measured. A new session's origin notes what was unexplained."""
    sizes: dict[str, list[int]] = defaultdict(list)
    prefix = 0
    for part in parts:
        item = part.item
        if item.recorded and part.text is None:
            sizes[size_key(item)].append(part.tokens)
        if item.kind is Kind.PREFIX or item.standing or (item.kind is Kind.UNEXPLAINED and not new_session):
            prefix += part.tokens
    approval = Approval(new_session=new_session, before_tokens=before_tokens, prefix=prefix, sizes=dict(sizes))
    return {"type": "custom", "customType": APPROVAL, "data": msgspec.to_builtins(approval)}


def _is_message(item: Item) -> bool:
    return item.kind is not Kind.PREFIX and not item.standing


def _stamped(stamp: Stamp) -> Fields:
    return {"ctxvet": msgspec.to_builtins(stamp)}


def _cleared(block: Fields, placeholder: str | None) -> Fields:
    if placeholder is None:
        return block
    if block.get("type") == "toolCall":
        return block | {"arguments": {CLEARED_INPUT: placeholder}}
    return {"type": "text", "text": placeholder}


def _untied(block: Fields) -> Fields:
    """Without the item's id, by which OpenAI would ask for the reasoning that came before it."""
    if block.get("type") == "toolCall":
        return block | {"id": call_id(str(block.get("id")))}
    return {key: value for key, value in block.items() if key != "textSignature"}
