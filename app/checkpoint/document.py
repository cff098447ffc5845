"""A checkpoint as Markdown: sections of entries, each a bullet, a paragraph or a fenced block."""

import re
from collections.abc import Iterable

from ctxvet.text import fenced as fenced

GOAL, CONSTRAINTS, FACTS, DECISIONS = "Current Goal", "Hard Constraints", "Verified Facts", "Decisions"
CODE, TOOLS, ISSUES, NEXT = "Code State", "Tool State", "Open Issues", "Next Steps"
MESSAGES, PINNED = "All User Messages", "Pinned"
CARRIED = (CONSTRAINTS, MESSAGES, PINNED)  # only code and the person write these
TEMPLATES = {
    "checkpoint": (GOAL, CONSTRAINTS, FACTS, DECISIONS, CODE, TOOLS, ISSUES, NEXT, MESSAGES),
    "nine-section": (
        *(
            "Primary Request and Intent",
            "Key Technical Concepts",
            "Files and Code Sections",
            "Errors and Fixes",
        ),
        *("Problem Solving", MESSAGES, "Pending Tasks", "Current Work", "Optional Next Step"),
    ),
}
KNOWN = frozenset({"", *CARRIED, *TEMPLATES["checkpoint"], *TEMPLATES["nine-section"]})
EMPTY = "(nothing recorded)"

Sections = dict[str, list[str]]

_FENCE = re.compile(r"`{3,}(?=[^`]*$)")
_BULLET = re.compile(r"(?:[-*]|\d+\.) ")
_IN_NINE_SECTIONS = dict(
    zip((GOAL, DECISIONS, CODE, TOOLS, FACTS, MESSAGES, NEXT, ISSUES), TEMPLATES["nine-section"], strict=False)
)


def heading_in(template: str, heading: str) -> str:
    """The section of `template` that does the job of `heading`."""
    names = _IN_NINE_SECTIONS if template == "nine-section" else {v: k for k, v in _IN_NINE_SECTIONS.items()}
    return names.get(heading, heading)


def unfenced(entry: str, kind: str) -> str | None:
    """The text of an entry that ends in a block of this kind."""
    found = re.fullmatch(rf"(?:- [^\n]*\n)?(`{{3,}}){kind}\n(.*)\n\1", entry, re.DOTALL)
    return found[2] if found else None


def parse(text: str) -> Sections:
    """Text before the first heading is filed under ""."""
    sections: dict[str, list[list[str]]] = {"": []}
    entries, fence, is_open = sections[""], "", False
    for line in text.split("\n"):
        if fence:
            closes = line.rstrip() == fence
            entries[-1].append(fence if closes else line)
            if closes:
                fence, is_open = "", False
        elif line.startswith("## "):
            entries, is_open = (
                sections.setdefault(re.sub(r"^\d+\. ", "", line[3:].strip()).rstrip(":"), []),
                False,
            )
        elif line.strip() in ("", EMPTY):
            is_open = False
        else:
            if not is_open or _BULLET.match(line):
                entries.append([])
            fence, is_open = opening[0] if (opening := _FENCE.match(line)) else "", True
            entries[-1].append(line.rstrip() if fence else line)
    if fence:  # left open, it would swallow whatever is put after it
        entries[-1].append(fence)
    return {heading: ["\n".join(lines) for lines in found] for heading, found in sections.items()}


def render(sections: Sections) -> str:
    parts = []
    for heading, entries in sections.items():
        lines = [f"## {heading}"] if heading else []
        for entry in entries or ([EMPTY] if heading else []):
            # A blank line keeps a block or a paragraph from joining the entry before it.
            lines += [entry] if _BULLET.match(entry) or len(lines) <= bool(heading) else ["", entry]
        parts += ["\n".join(lines)] if lines else []
    return "\n\n".join(parts) + "\n"


def with_entries(text: str, heading: str, entries: Iterable[str]) -> str:
    """`text` with entries added at the top of a section. The rest stays as it was typed."""
    if not (added := list(entries)):
        return text
    body = render({"": added}).rstrip("\n")
    fence = ""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if fence:
            fence = "" if line.rstrip() == fence else fence
        elif line.rstrip() == f"## {heading}":
            rest = lines[number + 1 :]
            rest = rest[1:] if rest[:1] == [EMPTY] else rest
            gap = [""] if rest and rest[0] and not _BULLET.match(rest[0]) else []
            return "\n".join([*lines[: number + 1], body, *gap, *rest])
        elif opening := _FENCE.match(line):
            fence = opening[0]
    return f"{text.rstrip()}\n\n## {heading}\n{body}\n"


def with_pins(text: str, pins: Iterable[str]) -> str:
    return with_entries(text, PINNED, [fenced("pinned", pin) for pin in dict.fromkeys(pins) if pin not in text])
