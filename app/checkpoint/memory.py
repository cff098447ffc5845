"""Session memory: notes that outlive any number of compactions."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection
from difflib import SequenceMatcher

from . import document as doc
from .checks import SearchableText

# Marks a decision that the next approval replaces. Every other note stays until a person removes it.
_LATEST = "- (last checkpoint) "
_BULLET = re.compile(r"^[-*+] ")


def rule_fingerprint(rule: str) -> str:
    """Names a rule without holding its words. Blind to a bullet and to spacing."""
    words = " ".join(_BULLET.sub("", rule).split())
    return hashlib.blake2s(words.encode(errors="replace"), digest_size=8).hexdigest()


def without_rules(notes: str, retired: Collection[str]) -> str:
    """`notes` less the entries with these fingerprints."""
    sections = doc.parse(notes)
    kept = {
        heading: [entry for entry in entries if rule_fingerprint(entry) not in retired]
        for heading, entries in sections.items()
    }
    return notes if kept == sections else doc.render(kept)


def remember(notes: str, checkpoint: str, retired: Collection[str] = ()) -> str:
    """`notes` with an approved checkpoint's rules and decisions, less the rules with the `retired` fingerprints."""
    notes = without_rules(_without_latest(notes), retired)
    known, sections = SearchableText(notes), doc.parse(checkpoint)
    rules = [entry for entry in sections.get(doc.CONSTRAINTS, ()) if not known.holds(entry.removeprefix("- "))]
    # Plans stand in fenced blocks. They are working material, and too long for notes.
    decisions = [
        _LATEST + " ".join(_BULLET.sub("", entry).split())
        for entry in sections.get(doc.DECISIONS, ())
        if "```" not in entry and not known.holds(entry)
    ]
    notes = doc.with_entries(notes, doc.CONSTRAINTS, rules)
    notes = doc.with_entries(notes, doc.DECISIONS, decisions)
    return notes.lstrip("\n")


def notes_lacking(notes: str, text: str) -> list[str]:
    """Returns the notes that a checkpoint's `text` does not hold already."""
    known = SearchableText(text)
    entries = (entry for found in doc.parse(_without_latest(notes)).values() for entry in found)
    return [entry for entry in entries if not known.holds(_BULLET.sub("", entry))]


def memory_sections(notes: str) -> doc.Sections:
    """The notes as the body of a checkpoint."""
    return doc.parse(notes.replace(_LATEST, "- "))


def merge(base: str, ours: str, theirs: str) -> str:
    """Both changes to `base`, line by line. Where both rewrote a line, both versions stay."""
    if base in (ours, theirs):
        return theirs if base == ours else ours
    lines = base.split("\n")
    our_removed, our_added = _line_changes(lines, ours.split("\n"))
    their_removed, their_added = _line_changes(lines, theirs.split("\n"))
    removed = our_removed | their_removed
    merged: list[str] = []
    for index in range(len(lines) + 1):
        merged += our_added[index]
        merged += [line for line in their_added[index] if line not in our_added[index] or not line]
        if index < len(lines) and index not in removed:
            merged.append(lines[index])
    return "\n".join(merged)


def _line_changes(old: list[str], new: list[str]) -> tuple[set[int], dict[int, list[str]]]:
    """The indexes of the lines that went, and the new lines by the index that they stand before."""
    removed: set[int] = set()
    added: dict[int, list[str]] = defaultdict(list)
    for kind, start, stop, new_start, new_stop in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            removed.update(range(start, stop))
            added[start] = new[new_start:new_stop]
    return removed, added


def _without_latest(notes: str) -> str:
    return "\n".join(line for line in notes.split("\n") if not line.startswith(_LATEST))
