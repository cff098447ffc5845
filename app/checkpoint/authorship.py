"""Tells what a person added to a checkpoint from what was drafted for them."""

import hashlib
import re
from collections.abc import Set

from . import document as doc
from . import openings

# Drafted entries go on only in indented lines or a block, so any other line was typed below one.
_TYPED_BELOW = re.compile(r"\n(?!  |```)")


def fingerprint(entry: str) -> str:
    """Blind to spacing, which editors change."""
    return hashlib.blake2s(" ".join(entry.split()).encode(errors="replace"), digest_size=6).hexdigest()


def split_by_author(entry: str, drafted: Set[str]) -> tuple[str, str]:
    """The drafted part and the person's part. With no fingerprints on record, the opening decides."""
    if fingerprint(entry) in drafted:
        return entry, ""
    block = entry.find("\n```")
    below = _TYPED_BELOW.search(entry, 0, block + 4 if block >= 0 else len(entry))
    head, rest = (entry[: below.start()], entry[below.end() :]) if below else (entry, "")
    known = fingerprint(head) in drafted if drafted else head.startswith(openings.ALL)
    return (head, rest) if known else ("", entry)


def pin_fingerprint(pin: str) -> str:
    return fingerprint(doc.fenced("pinned", pin))
