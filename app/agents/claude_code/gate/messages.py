"""Turns the result of `apply` into the messages that a running client takes.

The client hands over only user and assistant lines. Its attachments (reminders, skills, prompts typed
mid-turn) ride on the line before them: they stay where that line stays, and vanish where it is rebuilt
or dropped. So whatever the plan keeps of them is then put back as a message of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec

from ctxvet.agents.claude_code.content import KEPT
from ctxvet.checkpoint.document import fenced
from ctxvet.session import marks
from ctxvet.session.items import Body, Item, Kind, ReadBody
from ctxvet.transcripts.transcript import Part

from .protocol import Message, Row

KeepMedia = Callable[[Body], str]


def record_of(item: Item) -> str:
    return item.id.rpartition(":")[0]


def client_messages(
    rows: Sequence[Row], before: Sequence[Item], after: Sequence[Part], read: ReadBody, keep_media: KeepMedia
) -> list[int | Message]:
    """`keep_media` archives pictures, which a rebuilt message cannot hold, and says where they went."""
    return _Handover(rows, before, after, read, keep_media).messages()


class _Handover:
    def __init__(
        self,
        rows: Sequence[Row],
        before: Sequence[Item],
        after: Sequence[Part],
        read: ReadBody,
        keep_media: KeepMedia,
    ) -> None:
        self.rows, self.read, self.keep_media = rows, read, keep_media
        self.kept = {part.item.id: part for part in after}
        self.inserts = [part.text for part in after if not part.item.recorded and part.text is not None]
        self.own: dict[int, list[Item]] = defaultdict(list)
        self.riders: dict[int, list[Item]] = defaultdict(list)  # -1: ahead of every row
        index_of, carrier = {row.handle: index for index, row in enumerate(rows)}, -1
        for item in sorted(before, key=lambda item: (item.position, item.block)):
            if not item.recorded or item.kind is Kind.PREFIX:
                continue
            if record_of(item) in index_of:
                carrier = index_of[record_of(item)]
                self.own[carrier].append(item)
            elif not item.reply and item.kind is not Kind.TOOL_RESULT:
                self.riders[carrier].append(item)

    def messages(self) -> list[int | Message]:
        summarised = self._summarised()
        # Lines of one reply are rebuilt together, or the client would take them for several replies.
        rebuilt_replies = {
            items[0].reply for index, items in self.own.items() if items[0].reply and self._needs_rebuild(index)
        }
        replies: dict[str, Message] = {}
        messages: list[int | Message] = []
        if summarised.start == 0 and self.inserts:
            messages += [Message("user", text) for text in self.inserts]
        if not self._stays(0):
            messages += self._carried(-1)
        for index, row in enumerate(self.rows):
            items = self.own.get(index, [])
            if index and index == summarised.start:
                messages += [Message("user", text) for text in self.inserts]
            if not items:  # newer than the transcript, or nothing that is sent
                messages += [] if row.blank or index in summarised else [index]
                continue
            reply, parts = items[0].reply, self._parts(items)
            if self._stays(index) and reply not in rebuilt_replies:
                messages.append(index)
                continue
            if parts and reply:
                if reply not in replies:
                    messages.append(replies.setdefault(reply, Message("assistant", "")))
                self._fill(replies[reply], parts)
            elif parts:
                messages.append(self._fill(Message("user", ""), parts))
            messages += self._carried(index)
        return messages

    def _summarised(self) -> range:
        """The rows that a checkpoint stands in for."""
        gone = [
            index
            for index, items in self.own.items()
            if any(item.id not in self.kept and item.kind is not Kind.THINKING for item in items)
        ]
        if not gone:
            return range(0)
        opens = not any(self._parts(self.own.get(index, [])) for index in range(min(gone)))
        return range(0 if opens else min(gone), max(gone) + 1)

    def _parts(self, items: Sequence[Item]) -> list[Part]:
        return [self.kept[item.id] for item in items if item.id in self.kept]

    def _stays(self, index: int) -> bool:
        items = [*self.own.get(index, []), *self.riders.get(index, [])]
        items += self.riders.get(-1, []) if index == 0 else []
        return all(item.id in self.kept and self.kept[item.id].text is None for item in items)

    def _needs_rebuild(self, index: int) -> bool:
        return bool(self._parts(self.own[index])) and not self._stays(index)

    def _carried(self, index: int) -> list[Message]:
        """The client sends what is standing again by itself."""
        parts = self._parts([item for item in self.riders.get(index, []) if not item.standing])
        return [Message("user", self._text(part, rides=True)) for part in parts]

    def _fill(self, message: Message, parts: Sequence[Part]) -> Message:
        for part in parts:
            item = part.item
            if item.kind is Kind.TOOL_USE:
                given = {"cleared": part.text} if part.text else msgspec.json.decode(self.read(item).text)
                message.tool_uses.append({"tool_use_id": item.tool_use_id, "tool": item.label, "input": given})
            elif item.kind is Kind.TOOL_RESULT:
                result = {"tool_use_id": item.tool_use_id, "text": self._text(part), "isError": item.failed}
                message.tool_results = [*(message.tool_results or []), result]
            elif item.kind is not Kind.THINKING:
                message.text = "\n".join(filter(None, [message.text, self._text(part)]))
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
            opening = f"{marks.RESTORED_SKILL} {item.title}\nInvoked earlier in this session.\n"
            return opening + fenced("skill", text)
        inner = text.removeprefix(KEPT).removeprefix("<system-reminder>").removesuffix("</system-reminder>")
        return f"{KEPT}\n{inner.strip()}\n</system-reminder>"
