"""Fills a checkpoint's room with the recent work: replies, calls and results, each whole and in order of time."""

from collections.abc import Container, Iterable, Sequence
from itertools import chain

from ctxvet.compaction.lasting import pairs
from ctxvet.compaction.references import reference
from ctxvet.compaction.room import RESULT_CHARACTERS
from ctxvet.ledger.estimator import Family, estimate
from ctxvet.session.items import Author, Item, Kind, ReadBody, Topic
from ctxvet.session.tools import ALL_LINES, CallOutcome, Role
from ctxvet.text import without_colours

from . import entries
from .entries import ends, flat, quotation
from .evidence import Evidence, Mask

_ABOUT = "- The latest steps, in order of time. Older ones and some results are left out."
_REPLIES_SHARE, _LINES_SHARE = 0.45, 0.2  # each of what is left by then
_LATEST_CALLS = 10
_MOST_MISSES = 12  # so many pieces that do not fit end a search, so that a long history takes no longer
_FRAME_TOKENS = 2
_SILENT = (Role.TODO, Role.PLAN, Role.SKILL, Role.QUESTION)  # other sections hold what their results say


class RecentWork:
    """Chooses from `items`, less those that stay in the context and reads of the files that are restored."""

    def __init__(
        self, items: Sequence[Item], read: ReadBody, mask: Mask, evidence: Evidence, lineage: str, family: Family
    ) -> None:
        self._items, self._read, self._mask = items, read, mask
        self._evidence, self._lineage, self._family = evidence, lineage, family
        self._results = dict(pairs(items))
        self._chosen: dict[Item | str, str] = {}  # entries, by their item, or by themselves if a checkpoint held them
        self._room = self._limit = 0

    def entries(self, room: int, staying: Container[str], restored: Container[str]) -> list[str]:
        self._room, self._limit = room - self._size(_ABOUT), min(RESULT_CHARACTERS, room)
        newest = [item for item in reversed(self._items) if item.id not in staying]
        calls = [item for item in newest if item.kind is Kind.TOOL_USE and item.tool.role is not Role.TODO]
        spoken = [item for item in newest if _is_spoken(item)]
        earlier = [entry for entry in self._evidence.earlier_work if entry != _ABOUT]
        said_earlier = [(entry, entry) for entry in reversed(earlier) if not entry.startswith(entries.CALLED)]
        said = chain[tuple[Item | str, str]](((item, self._spoken(item)) for item in spoken), said_earlier)
        self._take(said, _REPLIES_SHARE)
        self._take(((call, self._line(call)) for call in calls), _LINES_SHARE)
        self._take(((item, self._output(item)) for item in self._with_output(newest, restored)), 1, _MOST_MISSES)
        self._take(((item, self._spoken(item)) for item in spoken if item not in self._chosen), 1)
        self._take(((entry, entry) for entry in reversed(earlier)), 1)
        keys: dict[Item | str, None] = dict.fromkeys([*earlier, *self._items])
        found = [self._chosen[key] for key in keys if key in self._chosen]
        return [_ABOUT, *found] if found else []

    def _take(self, pieces: Iterable[tuple[Item | str, str]], share: float, misses: int = 0) -> None:
        """Takes entries, each with its key, until they have used this share of the room that is left."""
        floor = self._room * (1 - share)
        for key, entry in pieces:
            cost = self._size(entry) - self._size(self._chosen.get(key, ""))
            if entry and self._room - cost >= floor:
                self._room -= cost
                self._chosen[key] = entry
            elif entry and (misses := misses - 1) < 0:
                return

    def _with_output(self, newest: Sequence[Item], restored: Container[str]) -> list[Item]:
        """Returns reports and the latest call of each request. After the very last, recent short ones lead."""
        latest: dict[object, Item] = {}
        for item in newest:
            result = self._results.get(item)
            if item.topic is Topic.REPORT and item.kind is not Kind.TOOL_RESULT and not item.cleared:
                latest[item] = item
            elif result and _is_telling(result) and item.path not in restored:
                latest.setdefault(item.tool.paths if item.tool.changes_files else item.tool.request or item, item)
        found = list(latest.values())
        return found[:1] + sorted(found[1:_LATEST_CALLS], key=self._is_long) + found[_LATEST_CALLS:]

    def _is_long(self, item: Item) -> bool:
        return len(self._content(item)[1]) > self._limit

    def _content(self, item: Item) -> tuple[Item, str]:
        """Returns the item that shows what a call did, and its text. For an edit, that is what the call wrote."""
        result = self._results.get(item, item)
        if item.tool.changes_files and not (result.failed or item.cleared):
            given = self._read(item).details
            return item, given.content or "\n…\n".join(edit.new for edit in given.edits)
        return result, self._read(result).content

    def _spoken(self, item: Item) -> str:
        body = self._read(item)
        if item.typed:
            return body.words.strip() and entries.ASKED + flat(self._mask(body.words), 160)
        return self._quoted(entries.SAID, "agent", item, body.text, self._limit * 3 // 2)

    def _line(self, call: Item) -> str:
        tool = call.tool
        if tool.paths and tool.role in (Role.READ, Role.WRITE, Role.EDIT):
            target = " ".join(map(self._evidence.relative, tool.paths))
            if tool.line_range != ALL_LINES:
                target += f":{tool.line_range.start}"
        elif call.cleared:
            target = ""
        else:
            body = self._read(call)
            target = body.details.short_target or body.content
        target = entries.command(self._mask(target), 200)
        return f"{entries.CALLED}{flat(tool.name)} {target}{entries.ending(self._results.get(call))}"

    def _output(self, item: Item) -> str:
        shown, text = self._content(item)
        opening = self._line(item) if item.kind is Kind.TOOL_USE else "- A report came in"
        if shown.kind is Kind.TOOL_USE:
            opening += ", with the new text"
        return self._quoted(opening, "output", shown, without_colours(text), self._limit)

    def _quoted(self, opening: str, kind: str, item: Item, text: str, limit: int) -> str:
        text = self._mask(text).strip("\n")
        if len(text) > limit:
            opening += f", whole at REF {reference(item, self._lineage)}"
        return text.strip() and quotation(opening, kind, ends(text, limit))

    def _size(self, entry: str) -> int:
        return estimate(entry, self._family) + _FRAME_TOKENS if entry else 0


def _is_telling(result: Item) -> bool:
    is_receipt = result.tool.role is Role.SUBAGENT and result.tool.outcome is CallOutcome.RUNNING
    return not (result.cleared or result.typed or is_receipt or result.tool.role in _SILENT)


def _is_spoken(item: Item) -> bool:
    is_reply = item.kind is Kind.ASSISTANT and item.author is not Author.CLIENT
    return (is_reply or item.typed) and not item.cleared
