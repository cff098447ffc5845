"""Turns the result of `apply` into the messages that a running client takes.

The client hands over only user and assistant lines. Its attachments (reminders, skills, prompts typed
mid-turn) ride on the line before them: they stay where that line stays, and vanish where it is rebuilt
or dropped. So whatever the plan keeps of them is then put back as a message of its own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec
from msgspec import Struct

from ctxvet.agents.gate import Change
from ctxvet.session import marks
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.text import fenced
from ctxvet.transcripts.transcript import Part

from .kept import as_kept, unlisted
from .protocol import HeldMessage, NewMessage

_AHEAD_OF_ALL = -1
_TRIFLING_TOKENS = 40


def record_of(item: Item) -> str:
    return item.id.rpartition(":")[0]


def client_messages(rows: Sequence[HeldMessage], change: Change, in_turn: bool) -> list[int | NewMessage]:
    """A number is the index of a row that stays as it is."""
    builder, layout = _Builder(change), _Layout(rows, change)
    messages: list[int | NewMessage] = []
    if in_turn:
        messages += map(builder.user_message, layout.lost_environment())
    for is_reply, run in groupby(layout.slots(), key=lambda slot: slot.is_reply):
        slots = list(run)
        messages += builder.replies(slots) if is_reply else map(builder.user_message, slots)
    return messages


class _Slot(Struct, frozen=True):
    """One message of the new context."""

    parts: Sequence[Part]
    row: int | None = None  # where that row can stay
    rides: bool = False  # it was an attachment
    has_riders: bool = False  # which stand between it and the next

    @property
    def is_reply(self) -> bool:
        return bool(self.parts and self.parts[0].item.reply) and not self.has_riders


class _Layout:
    """Works out which of the client's rows stay, which are rebuilt, and where inserted texts go."""

    def __init__(self, rows: Sequence[HeldMessage], change: Change) -> None:
        self.rows, self.read = rows, change.read
        self.folds = change.plan.checkpoint is None
        self.kept = {part.item.id: part for part in change.after}
        self.own: dict[int, list[Item]] = defaultdict(list)
        self.riders: dict[int, list[Item]] = defaultdict(list)
        self._assign(change.before)
        self.last_reply = max((index for index, items in self.own.items() if items[0].reply), default=0)
        self.inserted_before = self._anchors(change.after)

    def slots(self) -> Iterator[_Slot]:
        removed, last_known = self._removed_rows(), max(self.own, default=0)
        yield from self._riders(_AHEAD_OF_ALL, put_back=not self._stays(0))
        for index, row in enumerate(self.rows):
            if index in self.own:
                yield from self._row(index)
            elif not row.blank and index not in removed:  # newer than the transcript, or nothing that is sent
                yield _Slot((), index)
            if index == last_known:
                yield from self._inserted("")

    def lost_environment(self) -> list[_Slot]:
        """In a turn, the client would say where the agent works only one request later."""
        carriers = {item: index for index, items in self.riders.items() for item in items if item.standing}
        lost = [
            item for item, index in carriers.items() if item.name == "environment" and not self._stays(max(index, 0))
        ]
        return [_Slot([Part(item, item.estimate)], rides=True) for item in lost]

    def _assign(self, before: Sequence[Item]) -> None:
        index_of = {row.handle: index for index, row in enumerate(self.rows)}
        carrier = _AHEAD_OF_ALL
        for item in sorted(before, key=lambda item: (item.position, item.block)):
            if not item.recorded or item.kind is Kind.PREFIX:
                continue
            if record_of(item) in index_of:
                carrier = index_of[record_of(item)]
                self.own[carrier].append(item)
            elif not item.reply and item.kind is not Kind.TOOL_RESULT:
                self.riders[carrier].append(item)

    def _anchors(self, after: Sequence[Part]) -> dict[str, list[Part]]:
        """Each inserted text, by the id of the kept item that follows it; "" for the end."""
        placed = {item.id for items in (*self.own.values(), *self.riders.values()) for item in items}
        anchors: dict[str, list[Part]] = {}
        waiting: list[Part] = []
        for part in after:
            if not part.item.recorded and part.text is not None:
                waiting.append(part)
            elif waiting and part.item.id in placed:
                anchors[part.item.id], waiting = waiting, []
        return anchors | {"": waiting}

    def _removed_rows(self) -> range:
        gone = [
            index
            for index, items in self.own.items()
            if any(item.id not in self.kept and item.kind is not Kind.THINKING for item in items)
        ]
        if not gone:
            return range(0)
        opens = not any(self._parts(self.own.get(index, [])) for index in range(min(gone)))
        return range(0 if opens else min(gone), max(gone) + 1)

    def _row(self, index: int) -> Iterator[_Slot]:
        parts, stays = self._parts(self.own[index]), self._stays(index)
        for part in parts:
            yield from self._inserted(part.item.id)
        if stays:
            yield _Slot(parts, index, has_riders=bool(self.riders.get(index)))
        elif parts:
            yield _Slot(parts)
        yield from self._riders(index, put_back=not stays)

    def _riders(self, index: int, put_back: bool) -> Iterator[_Slot]:
        for part in self._parts(self.riders.get(index, [])):
            yield from self._inserted(part.item.id)
            if put_back and not part.item.standing:  # which the client sends again by itself
                yield _Slot([part], rides=True)

    def _inserted(self, id: str) -> Iterator[_Slot]:
        return (_Slot([part]) for part in self.inserted_before.get(id, ()))

    def _parts(self, items: Sequence[Item]) -> list[Part]:
        return [self.kept[item.id] for item in items if item.id in self.kept]

    def _stays(self, index: int) -> bool:
        """A stale notice may stay with its row, where rebuilding would lose more than it frees.

        A rebuilt row has no picture and no loaded tool, and in mid-turn the client sends what is standing again only
        one request later.
        """
        own = self.own.get(index, [])
        riders = [*self.riders.get(index, []), *(self.riders.get(_AHEAD_OF_ALL, []) if index == 0 else [])]
        if not all(map(self._is_unchanged, own)) or self._would_be_listed_again(index, riders):
            return False
        going = [item for item in riders if not self._is_unchanged(item)]
        if not all(map(self._is_stale_notice, going)):
            return False
        is_trifling = sum(item.estimate for item in going) <= _TRIFLING_TOKENS
        return is_trifling or any(item.standing for item in riders) or any(map(self._cannot_be_rebuilt, own))

    def _would_be_listed_again(self, index: int, riders: Sequence[Item]) -> bool:
        """/rewind lists each copy of a prompt, and only the original can restore code. It skips a rebuilt one.

        A prompt that awaits its reply, or that has a picture, is worth more as it is.
        """
        own = self.own.get(index, [])
        if not (self.folds and len(own) == 1 and index < self.last_reply):
            return False
        is_prompt = own[0].kind is Kind.USER and own[0].typed
        is_command = own[0].kind is Kind.REMINDER and self.read(own[0]).text.startswith("<command-")
        return (is_prompt or is_command) and not any(self.read(item).media for item in (*own, *riders))

    def _cannot_be_rebuilt(self, item: Item) -> bool:
        loads_tools = item.kind is Kind.TOOL_RESULT and item.topic is Topic.LIVE_STATE
        is_native_summary = item.kind is Kind.SUMMARY and item.topic is not Topic.CHECKPOINT
        return loads_tools or is_native_summary or bool(self.read(item).media)

    def _is_unchanged(self, item: Item) -> bool:
        return item.id in self.kept and self.kept[item.id].text is None

    def _is_stale_notice(self, item: Item) -> bool:
        return item.id not in self.kept and item.kind is Kind.REMINDER


class _Builder:
    """Builds the messages that cannot stay as they are."""

    def __init__(self, change: Change) -> None:
        self.read, self.keep_media = change.read, change.keep_media

    def replies(self, slots: Sequence[_Slot]) -> list[int | NewMessage]:
        """Where one row of a reply must be rebuilt, all are. The blocks of a tool that the API ran are then lost."""
        rows: list[int | NewMessage] = [slot.row for slot in slots if slot.row is not None]
        if len(rows) == len(slots):
            return rows
        return [self._message(NewMessage("assistant", ""), [part for slot in slots for part in slot.parts])]

    def user_message(self, slot: _Slot) -> int | NewMessage:
        if slot.row is not None:
            return slot.row
        message = self._message(NewMessage("user", ""), slot.parts, slot.rides)
        first = slot.parts[0].item
        if not (first.cleared or first.kind in (Kind.SUMMARY, Kind.TOOL_RESULT)):
            message.text = unlisted(message.text)
        return message

    def _message(self, message: NewMessage, parts: Sequence[Part], rides: bool = False) -> NewMessage:
        for part in parts:
            item = part.item
            if item.kind is Kind.TOOL_USE:
                given = {"cleared": part.text} if part.text else msgspec.json.decode(self.read(item).text)
                message.tool_uses.append({"tool_use_id": item.tool_use_id, "tool": item.tool.name, "input": given})
            elif item.kind is Kind.TOOL_RESULT:
                result = {"tool_use_id": item.tool_use_id, "text": self._text(part), "isError": item.failed}
                message.tool_results = [*(message.tool_results or []), result]
            elif item.kind is not Kind.THINKING and item.topic is not Topic.SERVER_TOOL:
                message.text = "\n\n".join(filter(None, [message.text, self._text(part, rides)]))
        return message

    def _text(self, part: Part, rides: bool = False) -> str:
        """A rebuilt message carries no flags, so its text must say when it is not the person's."""
        if part.text is not None:
            return part.text
        item, body = part.item, self.read(part.item)
        text = body.words if rides and item.typed else body.text
        if body.media:
            text = f"{text}\n{self.keep_media(body)}".lstrip("\n")
        if item.typed or item.reply or item.kind is Kind.TOOL_RESULT or marks.inserted_as(text):
            return text
        if item.kind is Kind.SKILL:
            return f"{marks.RESTORED_SKILL} {item.name}\nInvoked earlier in this session.\n{fenced('skill', text)}"
        return as_kept(item, text)
