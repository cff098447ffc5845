"""Tells what a person added to a checkpoint from what was drafted for them.

A draft's header lists what was drafted. Approval compares the text with it, and records the result in the
checkpoint's first line, so that the session itself says who wrote what.
"""

import hashlib
import re
from collections.abc import Iterable, Set

from msgspec import Struct

from ctxvet.text import sendable

from . import document as doc

_DIGITS = 6
# Drafted entries go on only in indented lines or a block, so any other line was typed below one.
_TYPED_BELOW = re.compile(r"\n(?!  |```)")
_STAMP = re.compile(r"<!-- ctxvet 2(?: added=([0-9a-f]+))?(?: reviewed=([0-9a-f]+))? -->\n")
_MARKUP = re.compile(r"^[ \t]*\d+[.)] |[\s*_+\\`'\"|:-]+", re.MULTILINE)
# Version 0.1 opened its entries with these. A test result that passed for the person's would contradict later ones.
_FIRST_RESULTS = ("- Last test run", "- Failed: ")
_FIRST_OPENINGS = re.compile(
    r"- (?:\[(?:current|stale|guess)\] |(?:First|Latest) request: |Task: |The (?:agent|approved|client|user)"
    r"|Changed |Commit |To do|Read: |Subagent report|Tests are failing|Last edit, |Continue |Older messages)"
)
_QUOTED_BLOCK = re.compile(r"\n`{3,}(?:output|agent)\n.*", re.DOTALL)


class Stamp(Struct, frozen=True):
    """What an approval knew. Both are fingerprints."""

    added: tuple[str, ...] = ()  # the entries that the person wrote or changed
    reviewed: tuple[str, ...] = ()  # their messages in the kept tail, whose rules were decided in the review

    def line(self) -> str:
        fields = {"added": self.added, "reviewed": self.reviewed}
        return (
            "<!-- ctxvet 2" + "".join(f" {key}={''.join(value)}" for key, value in fields.items() if value) + " -->\n"
        )


def split_stamp(checkpoint: str) -> tuple[Stamp | None, str]:
    """A checkpoint's stamp, and its text. Those of version 0.1 have none."""
    if found := _STAMP.match(checkpoint):
        return Stamp(unpacked(found[1] or ""), unpacked(found[2] or "")), checkpoint[found.end() :]
    return None, checkpoint


def fingerprint(text: str) -> str:
    """Blind to what editors and formatters change."""
    return hashlib.blake2s(_MARKUP.sub("", sendable(text)).encode(errors="replace")).hexdigest()[:_DIGITS]


def entry_fingerprint(entry: str) -> str:
    """Cutting lines from a quoted block does not make it the person's own."""
    return fingerprint(_QUOTED_BLOCK.sub("", entry))


def packed(fingerprints: Iterable[str]) -> str:
    return "".join(sorted(set(fingerprints)))


def unpacked(text: str) -> tuple[str, ...]:
    text = "".join(text.split())
    return tuple(text[start : start + _DIGITS] for start in range(0, len(text), _DIGITS))


def authored_entries(sections: doc.Sections) -> list[str]:
    """Those whose author matters: rules and messages are the person's in any case."""
    return [
        entry
        for heading, entries in sections.items()
        for entry in entries
        if doc.unfenced(entry, "user") is None and not (heading == doc.CONSTRAINTS and entry.startswith("- "))
    ]


def drafted_fingerprints(text: str, added_earlier: doc.Sections) -> str:
    """For a fresh draft's header. What the person added to earlier checkpoints stays theirs."""
    theirs = {entry_fingerprint(entry) for entries in added_earlier.values() for entry in entries}
    drafted = set(map(entry_fingerprint, authored_entries(doc.parse(text)))) - theirs
    return packed(drafted or [fingerprint("")])


def additions(text: str, drafted: Set[str]) -> tuple[str, ...]:
    """Fingerprints of what the person wrote in a draft: whole entries, and lines typed below a drafted one."""
    added = []
    for entry in authored_entries(doc.parse(text)):
        head, below = _typed_below(entry)
        if entry_fingerprint(entry) not in drafted:
            added.append(entry_fingerprint(below if entry_fingerprint(head) in drafted else entry))
    return tuple(added)


def split_by_author(entry: str, stamp: Stamp | None, drafted_before: Set[str]) -> tuple[str, str]:
    """The drafted part and the person's part. `drafted_before` decides for a checkpoint with no stamp."""
    head, below = _typed_below(entry)
    if stamp is not None:
        if entry_fingerprint(entry) in stamp.added:
            return "", entry
        return (head, below) if below and entry_fingerprint(below) in stamp.added else (entry, "")
    if _first_fingerprint(entry) in drafted_before:
        return entry, ""
    known = head.startswith(_FIRST_RESULTS) or _first_fingerprint(head) in drafted_before
    if not drafted_before:
        known |= _FIRST_OPENINGS.match(head) is not None
    return (head, below) if known else ("", entry)


def _typed_below(entry: str) -> tuple[str, str]:
    block = entry.find("\n```")
    below = _TYPED_BELOW.search(entry, 0, block + 4 if block >= 0 else len(entry))
    return (entry[: below.start()], entry[below.end() :]) if below else (entry, "")


def _first_fingerprint(entry: str) -> str:
    """As version 0.1 kept them in the data folder."""
    return hashlib.blake2s(" ".join(entry.split()).encode(errors="replace"), digest_size=6).hexdigest()
