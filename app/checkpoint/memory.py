"""Session memory: notes that outlive any number of compactions."""

from collections.abc import Iterable

from ctxvet.session import marks

from . import document as doc
from .checks import SearchableText

# Marks a decision that the next approval replaces. Every other note stays until a person removes it.
_LATEST = "- (last checkpoint) "


def remember(notes: str, checkpoint: str, retired: Iterable[str] = ()) -> str:
    """`notes` with an approved checkpoint's rules and decisions, and without the `retired` rules."""
    notes = _without_latest(notes)
    if gone := {f"- {rule}" for rule in retired}:
        notes = doc.render(
            {heading: [e for e in entries if e not in gone] for heading, entries in doc.parse(notes).items()}
        )
    known, sections = SearchableText(notes), doc.parse(checkpoint)
    rules = [entry for entry in sections.get(doc.CONSTRAINTS, ()) if not known.holds(entry.removeprefix("- "))]
    # Plans stand in fenced blocks. They are working material, and too long for notes.
    decisions = [
        _LATEST + " ".join(entry.removeprefix("- ").split())
        for entry in sections.get(doc.DECISIONS, ())
        if "```" not in entry and not known.holds(entry)
    ]
    notes = doc.with_entries(doc.with_entries(notes, doc.CONSTRAINTS, rules), doc.DECISIONS, decisions)
    return notes.lstrip("\n")


def injection(notes: str, context: str) -> str:
    """The notes that `context` does not hold already, ready to insert; "" if there are none."""
    known = SearchableText(context)
    sections = {
        heading: new
        for heading, entries in doc.parse(_without_latest(notes)).items()
        if (new := [entry for entry in entries if not known.holds(entry.removeprefix("- "))])
    }
    opening = f"{marks.MEMORY} Notes that the user keeps for this session\n\n"
    return opening + doc.render(sections) if sections else ""


def memory_sections(notes: str) -> doc.Sections:
    """The notes as the body of a checkpoint."""
    return doc.parse(notes.replace(_LATEST, "- "))


def _without_latest(notes: str) -> str:
    return "\n".join(line for line in notes.split("\n") if not line.startswith(_LATEST))
