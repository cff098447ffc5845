"""Picks the sentences of the agent's prose that carry its conclusions."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from ctxvet.checkpoint.phrasing import code
from ctxvet.checkpoint.rules import sentences
from ctxvet.text import one_line

FINDING = re.compile(
    r"\b(?:root cause|the (?:real |actual )?(?:problem|issue|bug|cause|fix|reason) (?:is|was)|turns out"
    r"|because|confirm(?:s|ed)|that explains|I found|found (?:it|the)|caused by)\b"
    r"|原因|根因|问题[在是出]|因为|因為",
    re.IGNORECASE,
)
DECISION = re.compile(
    r"\b(?:decided|I chose|going with|I['’]ll (?:keep|use|leave|go with)"
    r"|(?:I|we|let me|use|switch)\b.{0,200}(?:instead of|rather than))\b|决定|決定|改用|而不是",
    re.IGNORECASE,
)
GUESS = re.compile(r"\b(?:might|maybe|probably|likely|perhaps|I suspect|seems?|could be)\b|可能|也许|大概", re.I)
_OUTCOME = re.compile(
    r"\b(?:fix(?:ed|es)?|added|removed|changed|renamed|now|pass(?:es|ed)?|fail(?:s|ed)?|not|never|only|bug)\b",
    re.IGNORECASE,
)
_SPECIFIC = re.compile(r"`[^`]+`|https?://|\w\.\w{1,4}\b|\d")
_FILLER = re.compile(
    r"(?:(?:Now|Next|First),? )?(?:let me|let['’]s|I['’]ll (?:check|look|read|run))\b"
    r"|you['’]re (?:absolutely )?right|good (?:point|catch|question)|here['’]s|now I (?:see|have|understand)",
    re.IGNORECASE,
)
_NARRATION = re.compile(r"I['’]m \w+ing\b|If you want")
_MARKER = re.compile(r"(?:[-*>•]|\d+\.) +")
_SUMMARY_HEADING = re.compile(
    r"^#+ .{0,20}(?:summary|conclusion|verdict|findings|总结|總結|结论|結論)", re.IGNORECASE | re.MULTILINE
)
_READ, _PARAGRAPH = 8000, 400


def statements(text: str) -> list[str]:
    """Sentences that stand by themselves: no table, heading, question, lead-in or pleasantry."""
    parts = (part[found.end() :] if (found := _MARKER.match(part)) else part for part in sentences(_prose(text)))
    return [
        one_line(part, 300)
        for part in parts
        if len(part.encode()) > 24
        and not (part.startswith(("#", "|")) or part.endswith((":", "：")) or _is_filler(part))
    ]


def digest(text: str, room: int) -> list[str]:
    """The most telling paragraphs that fit in `room` characters, in their own order."""
    found = list(dict.fromkeys(_paragraphs(text)))

    def worth(part: str) -> float:
        cues = 3 * bool(FINDING.search(part)) + bool(_OUTCOME.search(part)) + bool(_SPECIFIC.search(part))
        return cues + 2 * (part == found[0]) + (part == found[-1]) - len(part) / _PARAGRAPH

    chosen = set()
    for part in sorted(found, key=worth, reverse=True):
        if len(part) <= room:
            room -= len(part)
            chosen.add(part)
    return [part for part in found if part in chosen]


def _paragraphs(text: str) -> Iterator[str]:
    """A list stays with the line that leads into it: alone, an option would read like a fact."""
    lead = ""
    for paragraph in _prose(text).split("\n\n"):
        lines = [line for line in paragraph.split("\n") if not line.lstrip().startswith(("|", "---"))]
        parts = list(dropwhile(_is_filler, sentences("\n".join(lines))))
        while parts and _is_filler(parts[-1]):
            parts.pop()
        if not parts:
            lead = ""
        elif parts[-1].endswith((":", "：")) or parts[-1].startswith("#"):
            lead = " ".join(parts).lstrip("# ").removesuffix(":") + ": "
        else:
            if len(whole := lead + " ".join(parts).removeprefix("- ").lstrip("# ")) > 24:
                yield one_line(whole, _PARAGRAPH)
            lead = ""


def _prose(text: str) -> str:
    """A short code block stays, since the sentence before it needs it."""
    pieces = text[:_READ].replace("**", "").split("```")
    for index in range(1, len(pieces), 2):
        block = pieces[index].partition("\n")[2]
        pieces[index] = code(one_line(block, 120)) if block.strip() else ""
    return "".join(pieces)


def _is_filler(sentence: str) -> bool:
    return sentence.endswith(("?", "？")) or bool(
        (len(sentence) < 70 and _FILLER.match(sentence)) or _NARRATION.match(sentence)
    )


def closing_question(text: str) -> str:
    last = sentences(text[-600:].replace("**", ""))[-2:]
    return next((one_line(part, 240) for part in reversed(last) if part.endswith(("?", "？"))), "")


def from_its_summary(report: str) -> str:
    """A report from its own summary on, if it has one."""
    return report[found.start() :] if (found := _SUMMARY_HEADING.search(report)) else report
