"""Reads the edits in a patch of Codex's `apply_patch` format."""

import re
from collections.abc import Iterator

from ctxvet.session.tools import Edit

BEGIN = "*** Begin Patch"
_END = "\n*** End Patch"
_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)
_MOVE = re.compile(r"^\*\*\* Move to: (.+)$", re.MULTILINE)
_HUNK = re.compile(r"^@@.*$", re.MULTILINE)


def edits_in(patch: str) -> Iterator[Edit]:
    """One for each hunk. A file that is deleted or only moved has an empty one."""
    sections = _FILE.split(patch)[1:]
    for path, body in zip(sections[::2], sections[1::2], strict=True):
        body = body.partition(_END)[0]
        if moved := _MOVE.search(body):
            yield Edit(path.strip(), "", "")
            path = moved[1]
        edits = [Edit(path.strip(), _side(hunk, "-"), _side(hunk, "+")) for hunk in _HUNK.split(body)]
        yield from [edit for edit in edits if edit.old != edit.new] or edits[:1]


def _side(hunk: str, sign: str) -> str:
    return "\n".join(line[1:] for line in hunk.split("\n") if line.startswith((" ", sign)))
