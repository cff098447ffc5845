"""Reads an approved checkpoint back into the evidence. It speaks for everything before it."""

import re
from collections.abc import Set

from ctxvet.session.tools import TodoStatus

from . import document as doc
from . import entries
from .authorship import split_by_author, split_stamp
from .evidence import Evidence, Excerpt, OpenTodo

_TODO = re.compile(rf"{entries.TODO}(?: #(\w+))?( \(in progress\))?: (.*)")
_CODE = re.compile(r"(`+) ?(.+?) ?\1(?!`)")
_ANSWERED = "- The user answered: "  # earlier versions kept answers apart from the messages
# Each draft makes these afresh: from the messages, the store or the disk.
_REMADE_SECTIONS = (doc.PINNED, doc.NOTES, doc.RESTORED, doc.EXCERPTS)
_REMADE = (entries.FIRST, entries.LATER, entries.LATEST, "- Request before that")
_STEPS = (entries.SAID, entries.CALLED, entries.ASKED)
# Earlier versions guessed these, and they held only at the moment of drafting.
_OUTDATED = (
    *("- Next: ", "- Continue ", "- Waiting for the user", "- The agent's last steps", "- Last edit, "),
    *("- Tests are failing", "- Commands that work", "- The agent's latest full reply"),
)


def take_in(checkpoint: str, source: str, evidence: Evidence, drafted: Set[str]) -> list[str]:
    """Returns the fingerprints of the messages in the checkpoint's tail, whose rules its review decided."""
    stamp, text = split_stamp(checkpoint)
    written: doc.Sections = {}  # by a model
    for heading, found in doc.parse(text).items():
        if not found and heading not in doc.KNOWN:  # a heading of the person's own
            evidence.added.setdefault(heading, [])
        for entry in found:
            if _take_words(heading, entry, source, evidence):
                continue
            ours, theirs = split_by_author(entry, stamp, drafted)
            # A step from which the person took a name is no note of theirs.
            if heading == doc.RECENT and theirs.startswith(_STEPS):
                ours, theirs = entry, ""
            if theirs:
                evidence.added.setdefault(heading, []).append(theirs)
            is_dropped = heading in _REMADE_SECTIONS or ours.startswith((*_REMADE, *_OUTDATED))
            if (
                ours
                and not is_dropped
                and not (_take_quotation(heading, ours, source, evidence) or _take_state(ours, source, evidence))
            ):
                written.setdefault(heading, []).append(ours)
    if written:
        evidence.summary = Excerpt(doc.render(written), source)
    return list(stamp.reviewed) if stamp else []


def _take_words(heading: str, entry: str, source: str, evidence: Evidence) -> bool:
    if (message := doc.unfenced(entry, "user")) is not None:
        occasion = doc.prose(entry)[2:].rstrip(":") if entry.startswith("- ") else ""
        evidence.add_prompt(Excerpt(message, source, occasion))
    elif entry.startswith(_ANSWERED):
        evidence.add_prompt(Excerpt(entry.removeprefix(_ANSWERED), source, "answering the agent's questions"))
    elif heading == doc.CONSTRAINTS and not entry.startswith("```"):
        evidence.add_reviewed_rule(entry.removeprefix("- "), source)
    else:
        return False
    return True


def _take_quotation(heading: str, entry: str, source: str, evidence: Evidence) -> bool:
    quoted = doc.unfenced(entry, "agent")
    if heading == doc.RECENT:
        evidence.earlier_work.append(entry)
    elif quoted and heading == doc.SUMMARY:
        evidence.summary = Excerpt(quoted, source)
    elif quoted and entry.startswith(entries.BRIEF):
        evidence.briefs.append(quoted)
    elif quoted and entry.startswith(entries.PLAN):
        evidence.plan = Excerpt(quoted, source)
    else:
        return False
    return True


def _take_state(entry: str, source: str, evidence: Evidence) -> bool:
    """Takes in the state of the work, which later calls keep up to date."""
    line = doc.prose(entry)
    span = _CODE.search(line)
    if span and line.startswith(entries.CHANGED + "`"):
        evidence.changed[span[2]] = source
    elif span and line.startswith(entries.RUNNING):
        evidence.running[span[2]] = entry
    elif todo := _TODO.fullmatch(line):
        status = TodoStatus.IN_PROGRESS if todo[2] else TodoStatus.PENDING
        evidence.todos[todo[1] or todo[3]] = OpenTodo(todo[3], status, source)
    elif line.startswith(entries.COMMIT):
        evidence.commits.append(line)
    elif line.startswith(entries.TEST_RUN):
        evidence.test, evidence.edited_since_test = Excerpt(entry, source), False
    elif line == entries.EDITED_SINCE:
        evidence.edited_since_test = True
    elif line.startswith(entries.OLDER):
        evidence.older_messages.append(line)
    else:
        return False
    return True
