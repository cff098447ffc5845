"""Which files and skills go back into the context after a checkpoint."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from ctxvet.compaction.room import Room
from ctxvet.ledger.entries import Entry
from ctxvet.ledger.estimator import Family, estimate
from ctxvet.session import marks
from ctxvet.session.items import Item, Kind, ReadBody, Topic
from ctxvet.session.tools import Role
from ctxvet.settings import RestoreSettings
from ctxvet.text import one_line, sendable

from . import document as doc
from .document import fenced, unfenced

ReadFile = Callable[[str], str | None]

_SMALLEST_USEFUL, _NAME = 50, 250  # tokens; characters
_LINE_NUMBER = re.compile(r"^ *(\d{1,7})(?:→|\t|: )", re.MULTILINE)


class Restored(Struct, frozen=True):
    """A file or a skill that can follow a checkpoint."""

    kind: Literal["file", "skill"]
    name: str
    text: str  # marked and ready to insert
    tokens: int

    @property
    def entry(self) -> str:
        """How a draft shows it."""
        return fenced("restored", self.text)


def restorable(
    removed: Sequence[Entry],
    kept: Sequence[Entry],
    read: ReadBody,
    read_file: ReadFile,
    settings: RestoreSettings,
    family: Family,
) -> list[Restored]:
    items = [entry.item for entry in removed]
    in_view = {entry.item.path for entry in kept if entry.item.tool.role is Role.READ}
    failed = {item.tool_use_id for item in items if item.failed}
    views: dict[str, Item | None] = {}  # newest first
    skills: dict[str, Item] = {}
    for item in reversed(items):
        if item.topic is Topic.INVOKED_SKILL:
            skills.setdefault(item.name, item)
        elif item.topic is Topic.RESTORED_FILE:
            views.setdefault(item.name, item)
        elif item.path and item.tool.role in (Role.READ, Role.WRITE, Role.EDIT) and item.tool_use_id not in failed:
            holds_text = item.tool.role is Role.WRITE if item.kind is Kind.TOOL_USE else item.tool.role is Role.READ
            views[item.path] = views.get(item.path) or (item if holds_text and not item.cleared else None)

    found: list[Restored] = []
    room = settings.files_budget
    for path, view in views.items():
        if len(found) == settings.files or room < _SMALLEST_USEFUL:
            break
        current = None if path in in_view else read_file(path)
        if path not in in_view and (content := current or (view and _content(view, read))):
            note = (
                "As it is on disk now." if current else "As the transcript last showed it; possibly stale or partial."
            )
            opening = f"{marks.RESTORED_FILE} {one_line(path, _NAME)}\n{note}\n"
            text, tokens = _fitted(opening, content, min(settings.file_tokens, room), family)
            found.append(Restored("file", path, text, tokens))
            room -= tokens
    # Skills are cut to an equal share rather than dropped.
    share = min(settings.skill_tokens, settings.skills_budget // max(len(skills), 1))
    for name, item in skills.items() if share >= _SMALLEST_USEFUL else ():
        opening = f"{marks.RESTORED_SKILL} {one_line(name, _NAME)}\nInvoked earlier in this session.\n"
        found.append(Restored("skill", name, *_fitted(opening, _content(item, read), share, family)))
    return found


def within(offered: Sequence[Restored], room: Room) -> list[Restored]:
    """Returns as many as fit."""
    left, chosen = {"skill": room.skills, "file": room.files}, []
    for one in offered:
        if one.tokens <= left[one.kind]:
            left[one.kind] -= one.tokens
            chosen.append(one)
    return chosen


def split_off(text: str, names: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """Returns a draft's text without its restored files and skills, and those of them that are named."""
    section = {entry: unfenced(entry, "restored") for entry in doc.parse(text).get(doc.RESTORED, ())}
    wanted = {one_line(name, _NAME) for name in names}
    restored = tuple(one for one in section.values() if one and marks.heading(one) in wanted)
    return doc.with_section(text, doc.RESTORED, [entry for entry, one in section.items() if not one]), restored


def _content(item: Item, read: ReadBody) -> str:
    body = read(item)
    if item.kind is Kind.TOOL_USE:
        return body.details.content
    if marks.inserted_as(body.text):
        block = body.text.split("\n", 2)[-1]
        return unfenced(block, "output") or unfenced(block, "skill") or ""
    text = body.content
    return text if item.topic is Topic.INVOKED_SKILL else _without_line_numbers(text)


def _without_line_numbers(text: str) -> str:
    """Returns a file as a tool showed it, with only its first line's number, and that only if it is not 1."""
    numbers = list(map(int, _LINE_NUMBER.findall(text)))
    # Numbers that do not count up are the file's own data.
    if len(numbers) * 2 <= text.count("\n") or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        return text
    opening = f"… line {numbers[0]}\n" if numbers[0] > 1 else ""
    return opening + _LINE_NUMBER.sub("", text)


def _fitted(opening: str, content: str, budget: int, family: Family) -> tuple[str, int]:
    kind = "skill" if opening.startswith(marks.RESTORED_SKILL) else "output"
    size = min(len(content), budget * 8)
    while True:
        text = opening + fenced(kind, sendable(content[:size]) + ("\n[cut here to fit]" if size < len(content) else ""))
        if (tokens := estimate(text, family)) <= budget or size == 0:
            return text, tokens
        size = size * budget * 98 // (tokens * 100)
