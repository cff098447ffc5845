"""Which files and skills go back into the context after a checkpoint."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from ctxvet.ledger.entries import Entry
from ctxvet.ledger.estimator import Family, estimate
from ctxvet.session import marks
from ctxvet.session.items import Item, Kind, ReadBody, Topic
from ctxvet.session.tools import Role
from ctxvet.settings import RestoreSettings
from ctxvet.text import one_line

from .document import fenced, unfenced
from .showings import without_line_numbers

ReadFile = Callable[[str], str | None]

_SMALLEST_USEFUL = 50


class Restored(Struct, frozen=True):
    """A file or a skill that can follow a checkpoint."""

    kind: Literal["file", "skill"]
    name: str
    text: str  # marked and ready to insert
    tokens: int
    from_disk: bool = False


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
            opening = f"{marks.RESTORED_FILE} {one_line(path, 250)}\n{note}\n"
            text, tokens = _fitted(opening, content, min(settings.file_tokens, room), family)
            found.append(Restored("file", path, text, tokens, bool(current)))
            room -= tokens
    # Skills are cut to an equal share rather than dropped.
    share = min(settings.skill_tokens, settings.skills_budget // max(len(skills), 1))
    for name, item in skills.items() if share >= _SMALLEST_USEFUL else ():
        opening = f"{marks.RESTORED_SKILL} {name}\nInvoked earlier in this session.\n"
        found.append(Restored("skill", name, *_fitted(opening, _content(item, read), share, family)))
    return found


def _content(item: Item, read: ReadBody) -> str:
    body = read(item)
    if item.kind is Kind.TOOL_USE:
        return body.details.content
    if marks.inserted_as(body.text):
        block = body.text.split("\n", 2)[-1]
        return unfenced(block, "output") or unfenced(block, "skill") or ""
    text = body.content
    return text if item.topic is Topic.INVOKED_SKILL else without_line_numbers(text)


def _fitted(opening: str, content: str, budget: int, family: Family) -> tuple[str, int]:
    kind = "skill" if opening.startswith(marks.RESTORED_SKILL) else "output"
    size = min(len(content), budget * 8)
    while True:
        text = opening + fenced(kind, content[:size] + ("\n[cut here to fit]" if size < len(content) else ""))
        if (tokens := estimate(text, family)) <= budget or size == 0:
            return text, tokens
        size = size * budget * 98 // (tokens * 100)
