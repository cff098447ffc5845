"""Writes a new session: the whole tree of the original in today's format, and then the approved changes."""

import os
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from ctxvet.errors import CtxvetError
from ctxvet.session.context import now
from ctxvet.session.items import Item
from ctxvet.transcripts.fields import Fields
from ctxvet.transcripts.lines import dump_line
from ctxvet.transcripts.transcript import Part, Rewrite

from .branch import ContextEntry
from .changes import Changes, approval_entry, inserted
from .content import PARAGRAPH, text_of
from .entries import APPROVAL, ORIGIN, Link, SessionEntry, between
from .transcript import PiTranscript

_FORMAT = 3
_ROOT = "ctxvet-origin"
_OF_THE_ORIGINAL = ("parentSession", "branchedFrom")
_OF_THE_CONTEXT = ("compaction", "context_edit", "branch_summary", "custom_message", "usage", "session_info")


def session_lines(rewrite: Rewrite) -> Iterator[bytes]:
    try:
        yield from _Writer(rewrite).lines()
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"an entry cannot be copied as it is ({error}); nothing was written") from None


class _Writer:
    """Keeps the tree whole while it is written."""

    def __init__(self, rewrite: Rewrite) -> None:
        self._rewrite, self._time = rewrite, now()
        self._leaf = _ROOT
        self._ids = {_ROOT}
        self._new_ids: dict[str, str] = {}  # of the copies of later work

    def lines(self) -> Iterator[bytes]:
        runs = self._rewrite.runs_of(PiTranscript)
        (source, parts), *later = runs
        changes = Changes(source, parts)
        entries = changes.entries()
        yield dump_line(self._header(source))
        origin = {"type": "custom", "customType": ORIGIN, "data": msgspec.to_builtins(self._rewrite.origin)}
        yield dump_line(origin | {"id": _ROOT, "parentId": None, "timestamp": self._time})
        yield from self._tree(source, changes.uneditable)
        every_part = [part for _, run in runs for part in run]
        yield self._append(approval_entry(every_part, self._rewrite.before_tokens, new_session=True))
        approval = self._leaf
        for entry in entries:
            yield self._append(self._completed(entry, approval, changes) if entry["type"] == "compaction" else entry)
        for transcript, work in later:
            yield from map(self._append, self._later_work(transcript, work))
        yield self._append({"type": "session_info", "name": self._rewrite.title})

    def _header(self, source: PiTranscript) -> Fields:
        first = next(between(Link, source.file, 0, source.end), None)
        old = source.exactly(first) if first and first.type == "session" else {"cwd": ""}
        new = {"type": "session", "version": _FORMAT, "id": self._rewrite.session_id, "timestamp": self._time}
        return new | {key: value for key, value in old.items() if key not in (*new, *_OF_THE_ORIGINAL)}

    def _tree(self, source: PiTranscript, uneditable: Mapping[str, Item]) -> Iterator[bytes]:
        """Damaged lines are left out. An entry whose parent is lost follows the one before it, as the reader has it."""
        keys: list[str] = []
        lost: dict[str, str] = {}  # the child of each lost parent
        for link in between(Link, source.file, 0, source.end):
            keys.append(link.key)
            if link.type == "session" or link.custom_type == ORIGIN:
                continue
            entry = _migrated(source.exactly(link), link, keys)
            parent = link.parent_id or (_ROOT if link.id else self._leaf)
            if parent not in self._ids:
                lost[parent], parent = link.key, self._leaf
            if link.type == "compaction" and (child := lost.get(str(entry.get("firstKeptEntryId")))):
                entry["firstKeptEntryId"] = child
            if item := uneditable.get(link.key):
                entry = inserted(source.body(item).text) | {"timestamp": entry.get("timestamp"), "display": True}
            yield self._line(entry, link.key, parent)

    def _completed(self, compaction: Fields, approval: str, changes: Changes) -> Fields:
        """Adds what pi adds to a compaction that an extension hands it."""
        added: Fields = {"tokensBefore": self._rewrite.before_tokens, "fromHook": True}
        added["firstKeptEntryId"] = compaction["firstKeptEntryId"] or approval
        if system := _system_message(changes.branch.slots()):
            added["systemMessage"] = system
        return compaction | added

    def _later_work(self, source: PiTranscript, parts: Sequence[Part]) -> Iterator[Fields]:
        """Yields the messages of `parts`, and every change of state since their context began."""
        changes = Changes(source, parts)
        entries = changes.branch.entries
        first = min(part.item.position for part in parts)
        start = max(
            (entry.position for entry in entries if entry.is_boundary and entry.position <= first), default=first
        )
        for entry in entries:
            is_state = entry.position >= start and _is_state(entry)
            if copied := source.exactly(entry) if is_state else changes.copy(entry.position):
                yield copied

    def _append(self, entry: Fields) -> bytes:
        id = next(id for id in iter(lambda: os.urandom(4).hex(), None) if id and id not in self._ids)
        self._new_ids[str(entry.get("id"))] = id
        if entry["type"] == "label":
            entry["targetId"] = self._new_ids.get(str(entry.get("targetId")), entry.get("targetId"))
        return self._line({"timestamp": self._time} | entry, id, self._leaf)

    def _line(self, entry: Fields, id: str, parent: str) -> bytes:
        self._leaf = id
        self._ids.add(id)
        place = {"type": entry["type"], "id": id, "parentId": parent}
        return dump_line(place | entry | place)


def _migrated(entry: Fields, link: Link, keys: Sequence[str]) -> Fields:
    """`keys` are those of the file's entries so far."""
    if (index := link.first_kept_entry_index) is not None:
        del entry["firstKeptEntryIndex"]
        entry["firstKeptEntryId"] = keys[index] if index < len(keys) else link.key
    if isinstance(message := entry.get("message"), dict) and message.get("role") == "hookMessage":
        message["role"] = "custom"
    return entry


def _is_state(entry: SessionEntry) -> bool:
    is_ours = entry.custom_type in (ORIGIN, APPROVAL)
    return entry.role == "system" or not (entry.message or entry.type in _OF_THE_CONTEXT or is_ours)


def _system_message(slots: Sequence[ContextEntry]) -> Fields | None:
    """Returns the prompt and the tools after all their changes."""
    found = (slot.entry.system_message or slot.entry.message for slot in slots)
    messages = [message for message in found if message and message.role == "system"]
    sections: dict[str, str | None] = {}
    tools: dict[str, Fields] = {}
    for message in messages:
        sections |= message.sections or {}
        sections = {name: text for name, text in sections.items() if text is not None}
        for tool in message.tools_removed or ():
            tools.pop(str(tool.get("name")), None)
        tools |= {str(tool.get("name")): tool for tool in message.tools_added or ()}
    content = PARAGRAPH.join(filter(None, (text_of(message.content) for message in messages)))
    merged = {"role": "system", "content": content, "sections": sections, "toolsAdded": list(tools.values())}
    return merged | {"timestamp": 0} if messages else None
