"""A checkpoint as Markdown: sections of entries, each a bullet, a paragraph or a fenced block."""

import re
from collections.abc import Iterable

from ctxvet.text import fenced as fenced

GOAL, CONSTRAINTS, FACTS, DECISIONS = "Current Goal", "Hard Constraints", "Verified Facts", "Decisions"
CODE, TOOLS, ISSUES, NEXT = "Code State", "Tool State", "Open Issues", "Next Steps"
MESSAGES, PINNED, NOTES, RESTORED = "All User Messages", "Pinned", "Session Notes", "Restored"
SUMMARY, RECENT = "Earlier Summary", "Recent Work"
EXCERPTS = "Excerpts"  # only version 0.2 wrote this section
CARRIED = (CONSTRAINTS, PINNED, NOTES, MESSAGES, SUMMARY, RECENT, RESTORED, EXCERPTS)  # no model writes these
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
EMPTY = "(nothing recorded)"  # stands for an empty draft, and in version 0.1 for an empty section

Sections = dict[str, list[str]]

_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}(?=(?:output|agent|user|pinned|restored)\s*$)")
_BULLET = re.compile(r"(?:[-*+]|\d+\.) ")
_OTHER_BULLET = re.compile(r"^[-*+] +")
_QUOTING_FENCE = re.compile(r"[`~]{3,}(?:output|agent|user)\s*")
_IN_NINE_SECTIONS = dict(
    zip((GOAL, DECISIONS, CODE, TOOLS, FACTS, MESSAGES, NEXT, ISSUES), TEMPLATES["nine-section"], strict=False)
)


def heading_in(template: str, heading: str) -> str:
    """The section of `template` that does the job of `heading`."""
    names = _IN_NINE_SECTIONS if template == "nine-section" else {v: k for k, v in _IN_NINE_SECTIONS.items()}
    return names.get(heading, heading)


def template_of(sections: Sections) -> str:
    """Returns the template whose first heading is among `sections`, or "" if there is none."""
    return next((name for name, headings in reversed(TEMPLATES.items()) if headings[0] in sections), "")


def in_template(sections: Sections, template: str) -> Sections:
    return joined(*({heading_in(template, heading): entries} for heading, entries in sections.items()))


def section(sections: Sections, heading: str) -> list[str]:
    """Returns the entries of the sections that do the job of `heading`, in either template."""
    names = [heading, heading_in("nine-section", heading)]
    if heading == NEXT:
        names.append(TEMPLATES["nine-section"][-1])
    return [entry for name in dict.fromkeys(names) for entry in sections.get(name, ())]


def joined(*parts: Sections) -> Sections:
    """Each section with the entries of every part, in order."""
    sections: Sections = {}
    for part in parts:
        for heading, entries in part.items():
            sections.setdefault(heading, []).extend(entries)
    return sections


def prose(entry: str) -> str:
    """An entry without its block, on one line however a formatter wrapped it."""
    return " ".join(entry.partition("\n```")[0].split())


def unfenced(entry: str, kind: str) -> str | None:
    """The text of an entry that ends in a block of this kind."""
    found = re.fullmatch(rf"(?:- [^\n]*\n(?:  [^\n]*\n)*)?(`{{3,}}){kind}\n(.*)\n\1", entry, re.DOTALL)
    return found[2] if found else None


def parse(text: str) -> Sections:
    """Text before the first heading is filed under "". Bullets and blank lines may be a formatter's."""
    parser = _Parser()
    for line in text.split("\n"):
        parser.take(line)
    if parser.fence:  # left open, it would swallow whatever is put after it
        parser.take(parser.fence)
    return {heading: ["\n".join(lines) for lines in found] for heading, found in parser.sections.items()}


class _Parser:
    """Sorts lines into entries."""

    def __init__(self) -> None:
        self.sections: dict[str, list[list[str]]] = {"": []}
        self.entries = self.sections[""]
        self.fence = ""
        self.fence_start = 0  # in the last entry
        self.is_open = False  # the next line goes on with the last entry

    def take(self, line: str) -> None:
        if self.fence:
            self._fenced(line)
        elif line.startswith("## "):
            heading = re.sub(r"^\d+\. ", "", line[3:].strip()).rstrip(":")
            self.entries = self.sections.setdefault(heading, [])
            self.is_open = False
        elif line.strip() in ("", EMPTY):
            self.is_open = False
        else:
            self._text(line)

    def _fenced(self, line: str) -> None:
        lines = self.entries[-1]
        if line.rstrip() != self.fence:
            lines.append(line)
            return
        if self.fence.startswith("~"):  # a formatter's choice
            kind, *block = lines[self.fence_start :]
            lines[self.fence_start :] = fenced(kind.lstrip("~"), "\n".join(block)).split("\n")
        else:
            lines.append(self.fence)
        self.fence, self.is_open = "", False

    def _text(self, line: str) -> None:
        if _BULLET.match(line) or not (self.is_open or self._belongs_to_last(line)):
            self.entries.append([])
        opening = _FENCE.match(line)
        self.fence = opening[0] if opening else ""
        self.fence_start = len(self.entries[-1])
        self.is_open = True
        self.entries[-1].append(line.rstrip() if opening else _OTHER_BULLET.sub("- ", line))

    def _belongs_to_last(self, line: str) -> bool:
        """A formatter parts a bullet from its block, or from the list below it, with a blank line."""
        last = self.entries[-1] if self.entries else [""]
        if not last[0].startswith("- ") or last[-1].startswith("```"):
            return False
        if _QUOTING_FENCE.fullmatch(line):
            return "user" not in line or (last[-1].rstrip().endswith(":") and len(self.entries[-1]) < 4)
        return line.startswith("  ")


def render(sections: Sections) -> str:
    parts = []
    for heading, entries in sections.items():
        lines = [f"## {heading}"] if heading else []
        for entry in entries:
            # A blank line keeps a block or a paragraph from joining the entry before it.
            lines += [entry] if _BULLET.match(entry) or len(lines) <= bool(heading) else ["", entry]
        parts += ["\n".join(lines)] if lines else []
    return "\n\n".join(parts) + "\n"


def _section_lines(lines: list[str], heading: str) -> range | None:
    """The lines below a heading."""
    fence, start = "", None
    for number, line in enumerate(lines):
        if fence:
            fence = "" if line.rstrip() == fence else fence
        elif line.startswith("## ") and start is not None:
            return range(start, number)
        elif line.rstrip() == f"## {heading}":
            start = number + 1
        elif opening := _FENCE.match(line):
            fence = opening[0]
    return None if start is None else range(start, len(lines))


def with_entries(text: str, heading: str, entries: Iterable[str]) -> str:
    """`text` with entries added at the top of a section. The rest stays as it was typed."""
    if not (added := list(entries)):
        return text
    body = render({"": added}).rstrip("\n")
    lines = text.split("\n")
    if (span := _section_lines(lines, heading)) is None:
        if heading == CONSTRAINTS and (goal := _section_lines(lines, GOAL)):  # rules stay near the top
            return "\n".join([*lines[: goal.stop], f"## {heading}", body, "", *lines[goal.stop :]])
        return f"{text.rstrip()}\n\n## {heading}\n{body}\n"
    rest = lines[span.start :]
    rest = rest[1:] if rest[:1] == [EMPTY] else rest
    gap = [""] if rest and rest[0] and not _BULLET.match(rest[0]) else []
    return "\n".join([*lines[: span.start], body, *gap, *rest])


def with_section(text: str, heading: str, entries: list[str]) -> str:
    """`text` with these entries in place of a section's own. With none, the section goes."""
    lines = text.split("\n")
    if (span := _section_lines(lines, heading)) is None:
        return with_entries(text, heading, entries)
    section = [render({heading: entries})] if entries else []
    return "\n".join([*lines[: span.start - 1], *section, *lines[span.stop :]])


def listed_rules(text: str) -> list[str]:
    return [entry.removeprefix("- ") for entry in parse(text).get(CONSTRAINTS, ()) if not entry.startswith("```")]
