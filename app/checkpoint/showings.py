"""The lines that a history has shown, each under the file or the command that it is from."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import pairwise

from msgspec import Struct

from ctxvet.session.items import Item, Kind, ReadBody, Topic
from ctxvet.session.tools import Outcome, Role
from ctxvet.text import one_line, sendable, without_colours

from . import document as doc
from . import openings
from .findings import Evidence
from .phrasing import code

_TOKENS_READ = 200_000  # the latest, so that a long history takes no longer
_CHARACTERS_OF_ONE = 60_000
_NUMBERED = re.compile(r" *(\d{1,7})(?:→|\t|[:-](?![\d-]))")


class Origin(StrEnum):
    """How a text came into the context."""

    READ = "read"
    WRITTEN = "written"  # by the agent, into a file
    COMMAND = "command"
    OUTPUT = "output"
    SEARCH = "search"
    SAID = "said"  # by the agent
    TYPED = "typed"
    REPORT = "report"
    OTHER = "other"


class Showing(Struct):
    """Some lines, as one item of the history showed them."""

    source: str  # as the excerpt names it
    origin: Origin
    lines: list[str]
    numbers: list[int]  # of the lines in their file; 0 where that is not known
    age: int  # in the agent's replies
    path: str = ""
    replaced: tuple[str, ...] = ()  # lines of that file which this edit took out
    whole_file: bool = False  # written afresh, so that nothing earlier holds


def showings(items: Sequence[Item], read: ReadBody, evidence: Evidence) -> list[Showing]:
    """Oldest first."""
    recent, room = [], _TOKENS_READ
    for item in reversed(items):
        if item.recorded and not (item.standing or item.cleared or item.kind is Kind.THINKING):
            recent.append(item)
            room -= min(item.estimate, _CHARACTERS_OF_ONE // 4)
        if room < 0:
            break
    calls = {item.tool_use_id: item for item in recent if item.kind is Kind.TOOL_USE}
    failed = {item.tool_use_id for item in recent if item.kind is Kind.TOOL_RESULT and item.failed}
    found: list[Showing] = []
    replies: set[str] = set()
    for item in recent:
        replies.add(item.reply)
        if not (item.tool.changes_files and item.tool_use_id in failed):
            found += reversed(list(_showings_of(item, calls.get(item.tool_use_id), read, evidence, len(replies))))
    return [*_carried(evidence, len(replies) + 1), *reversed(found)]


def _showings_of(item: Item, call: Item | None, read: ReadBody, evidence: Evidence, age: int) -> Iterator[Showing]:
    if item.kind is Kind.TOOL_USE:
        yield from _call_showings(item, read, evidence, age)
    elif item.kind is Kind.TOOL_RESULT and call:
        yield from _result_showings(item, call, read, evidence, age)
    elif item.kind is Kind.ASSISTANT:
        yield _showing("the agent's replies", Origin.SAID, read(item).text, age)
    elif item.typed:
        yield _showing("", Origin.TYPED, read(item).words, age)
    elif item.topic in (Topic.RESTORED_FILE, Topic.ATTACHED_FILE) and item.name:
        path = evidence.relative(item.name)
        text = read(item).text
        yield _showing(code(path), Origin.READ, doc.unfenced(text.split("\n", 2)[-1], "output") or text, age, path)
    elif item.topic is Topic.REPORT:
        yield _showing("a report", Origin.REPORT, read(item).content, age)


def _call_showings(call: Item, read: ReadBody, evidence: Evidence, age: int) -> Iterator[Showing]:
    body, role = read(call), call.tool.role
    given = body.details
    if role is Role.WRITE and call.path:
        path = evidence.relative(call.path)
        showing = _showing(code(path), Origin.WRITTEN, given.content, age, path)
        showing.whole_file = True
        yield showing
    elif call.tool.changes_files:
        for edit in given.edits:
            path = evidence.relative(edit.path or call.path)
            showing = _showing(code(path), Origin.WRITTEN, edit.new, age, path)
            showing.replaced = tuple(edit.old.split("\n"))
            yield showing
    elif role is Role.SHELL:
        yield _showing("the agent's commands", Origin.COMMAND, evidence.local(given.target), age)
    elif role is not Role.TODO:
        targets = [*map(evidence.relative, call.tool.paths), given.target, given.content]
        text = "\n".join(filter(None, targets)) or body.text
        yield _showing(f"the arguments of {one_line(call.tool.name)}", Origin.COMMAND, text, age)


def _result_showings(result: Item, call: Item, read: ReadBody, evidence: Evidence, age: int) -> Iterator[Showing]:
    role, body = call.tool.role, read(result)
    if role is Role.TODO or result.typed or result.tool.outcome is Outcome.REFUSED:
        return
    text = body.content
    if role is Role.READ and call.path:
        path = evidence.relative(call.path)
        yield _showing(code(path), Origin.READ, text, age, path)
    elif call.tool.changes_files:
        # Some clients answer an edit with the lines around it.
        path, numbered = evidence.relative(call.path), "\n".join(filter(_NUMBERED.match, text.split("\n")))
        yield from [_showing(code(path), Origin.READ, numbered, age, path)] if path and numbered else []
    else:
        target = one_line(evidence.local(read(call).details.target) or call.title, 70)
        source = code(target) if role is Role.SHELL and target else f"{one_line(call.tool.name)} {target}".strip()
        if len(evidence.cwd) > 1:
            text = text[:_CHARACTERS_OF_ONE].replace(f"{evidence.cwd}/", "")
        yield _showing(source, _ORIGINS.get(role, Origin.OTHER), text, age)


_ORIGINS = {Role.SHELL: Origin.OUTPUT, Role.GREP: Origin.SEARCH, Role.GLOB: Origin.SEARCH, Role.SUBAGENT: Origin.REPORT}


def _carried(evidence: Evidence, age: int) -> Iterator[Showing]:
    """The last checkpoint's excerpts compete with what came since."""
    for entry in evidence.checkpoint.get(doc.EXCERPTS, ()):
        source = doc.prose(entry).removeprefix(openings.EXCERPT).removesuffix(":")
        path = source.strip("`") if source.strip("`") in evidence.changed.keys() | evidence.viewed.keys() else ""
        text = re.sub(r"(?m)^….*$", "", doc.unfenced(entry, "output") or "")
        yield _showing(source, Origin.READ if path else Origin.OUTPUT, text, age, path)


def without_line_numbers(text: str) -> str:
    """A file as a tool showed it, with only its first line's number, and that only if it is not 1."""
    shown = _showing("", Origin.READ, text, 0)
    if not shown.numbers[0]:
        return text
    opening = [f"… line {shown.numbers[0]}"] if shown.numbers[0] > 1 else []
    return "\n".join([*opening, *shown.lines])


def _showing(source: str, origin: Origin, text: str, age: int, path: str = "") -> Showing:
    lines = sendable(without_colours(text[:_CHARACTERS_OF_ONE])).split("\n")
    marks = filter(None, map(_NUMBERED.match, lines if origin is Origin.READ else ()))
    numbered = [(mark.string[mark.end() :], int(mark[1])) for mark in marks]
    numbers = [number for _, number in numbered]
    # Numbers that do not count up are the file's own data.
    counting = 1 + sum(after == before + 1 for before, after in pairwise(numbers))
    if not numbered or counting * 2 < len(lines):
        return Showing(source, origin, lines, [0] * len(lines), age, path)
    return Showing(source, origin, [line for line, _ in numbered], numbers, age, path)
