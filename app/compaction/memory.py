"""Session memory: notes that outlive any number of compactions."""

from collections.abc import Iterable

from ..session import marks
from . import document as doc
from .checks import Haystack

_KEPT_SECTIONS = (doc.CONSTRAINTS, doc.DECISIONS)


def remember(notes: str, checkpoint: str, retired: Iterable[str] = ()) -> str:
    """`notes` with an approved checkpoint's rules and decisions added, and the `retired` rules taken out."""
    if gone := {f"- {rule}" for rule in retired}:
        kept = {
            heading: [e for e in entries if e not in gone] for heading, entries in doc.parse(notes).items()
        }
        notes = doc.render(kept)
    known, sections = Haystack(notes), doc.parse(checkpoint)
    for heading in _KEPT_SECTIONS:
        # Plans and reports stand in fenced blocks. They are working material, and too long for notes.
        new = [
            entry for entry in sections.get(heading, ()) if "\n```" not in entry and not known.holds(entry)
        ]
        notes = doc.with_entries(notes, heading, new)
    return notes.lstrip("\n")


def injection(notes: str, context: str) -> str:
    """The notes that `context` does not hold already, ready to insert; "" if there are none."""
    known = Haystack(context)
    sections = {
        heading: new
        for heading, entries in doc.parse(notes).items()
        if (new := [entry for entry in entries if not known.holds(entry.removeprefix("- "))])
    }
    return (
        f"{marks.MEMORY} Notes that the user keeps for this session\n\n{doc.render(sections)}"
        if sections
        else ""
    )
