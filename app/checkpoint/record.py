"""The part of every checkpoint that code writes. It copies and counts, and interprets nothing."""

from itertools import groupby

from ctxvet.compaction.room import LEAST_ROOM

from . import document as doc
from . import entries
from .entries import ends, flat, quotation
from .evidence import Evidence, Mask

_LATEST_REQUESTS, _REQUEST_CHARACTERS = 4, 500


def with_record(
    written: doc.Sections, evidence: Evidence, messages: list[str], template: str, room: int, mask: Mask
) -> doc.Sections:
    """Returns every section in order, empty ones too. The checkpoint's `room`, in tokens, bounds long quotations."""
    headings = [name for name in doc.TEMPLATES[template] if name not in doc.CARRIED]
    order: doc.Sections = {name: [] for name in ("", headings[0], doc.CONSTRAINTS, *headings, *doc.CARRIED)}
    test = [evidence.test.text] if evidence.test else []
    if test and evidence.edited_since_test:
        test.append(entries.EDITED_SINCE)
    record = {
        doc.GOAL: _goal(evidence, room, mask),
        doc.CONSTRAINTS: [f"- {rule}" for rule in evidence.rules],
        doc.CODE: [*map(entries.changed_entry, sorted(evidence.changed)), *evidence.commits],
        doc.TOOLS: [*evidence.running.values(), *test],
        doc.NEXT: [entries.todo_entry(key, todo) for key, todo in evidence.todos.items()],
        doc.MESSAGES: messages,
    }
    parts = (doc.in_template(part, template) for part in (written, record))
    return {name: list(dict.fromkeys(found)) for name, found in doc.joined(order, *parts, evidence.added).items()}


def summary_section(evidence: Evidence, room: int) -> doc.Sections:
    """Returns the last summary as a quotation, for a checkpoint that no model writes."""
    if not evidence.summary:
        return {}
    opening = "- Written at an earlier compaction, and not brought up to date"
    return {doc.SUMMARY: [quotation(opening, "agent", _within(evidence.summary.text, room * 3 // 2))]}


def _goal(evidence: Evidence, room: int, mask: Mask) -> list[str]:
    """A request is masked here, so that a key in it stands only once in the draft, and is easy to remove."""
    briefs = _first_and_latest(evidence.briefs)
    goal = [quotation(entries.BRIEF, "agent", _within(brief, room // 2)) for brief in briefs]
    requests = _first_and_latest(evidence.requests)
    for number, request in enumerate(requests):
        opening = entries.LATEST if number == len(requests) - 1 else entries.LATER
        if number == 0:
            opening = f"{entries.FIRST} on record"
        goal.append(f"{opening}: {flat(mask(request), min(_REQUEST_CHARACTERS, max(room // 5, 200)))}")
    if evidence.plan:
        goal.append(quotation(entries.PLAN, "agent", _within(evidence.plan.text, room * 2 // 3)))
    return goal


def _first_and_latest(texts: list[str]) -> list[str]:
    """A text that came several times counts once, at its latest place."""
    later = list(dict.fromkeys(reversed(texts[1:])))[:_LATEST_REQUESTS]
    return [text for text, _ in groupby(texts[:1] + later[::-1])]


def _within(text: str, limit: int) -> str:
    """A quotation that an earlier checkpoint cut is a little over its limit, and is not cut again for that."""
    limit = max(limit, LEAST_ROOM)
    return ends(text, limit if len(text) > limit + 100 else len(text))
