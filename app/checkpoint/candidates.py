"""Finds the sentences of a message that may be rules. It would rather find one too many."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from .cues import cues_in
from .sentences import merged, sentence_spans, shape

_RULE_HEADING = re.compile(
    r"\W*(?:\w+ ){0,2}(?:rules|constraints|requirements|restrictions|conventions|non-goals|out of scope"
    r"|规则|規則|约束|約束|要求|注意事[项項])\W*",
    re.IGNORECASE,
)
_LIST_ITEM = re.compile(r"(?:[-*•]\s+|\d{1,3}(?:[.)]\s+|、))(?:\[.\] )?")
_QUESTION = re.compile(
    r"(?:(?:so|and|but|or|hm+|ok)\W+)?"
    r"(?:why|what(?!ever)|how(?!ever)|where|which|who|is|are|was|does|did|do(?! not)|should|isn|shouldn)\b"
    r"|.*(?:为什么|為什麼|是不是|要不要|是否)",
    re.IGNORECASE,
)
_CLAUSE_START = re.compile(r"(?:^|[,;—-] ?|\b(?:and|but|please|you|we|just|also) )$")
_LOG_LINE = re.compile(r"\d\d:\d\d:\d\d|\b(?:INFO|WARN|WARNING|ERROR|DEBUG|TRACE)\b|(?:error|warning)\b.{0,12}:")
_FIELD_BREAK = re.compile(r"\n|\\n|\t| \| ")
_MARKERS = ("# ", "##", "// ", "> ")
_LONGEST, _REACH = 600, 250
# How often a line may recur with other numbers before it counts as a program's output.
_LOG_REPEATS, _REPEATS = 5, 100


class Candidate(Struct, frozen=True):
    """A verbatim part of a message."""

    text: str
    position: int
    under_heading: bool = False  # it stands in a list of rules
    clipped: bool = False  # from an endless line


def candidates(message: str) -> list[Candidate]:
    found = {candidate.text: candidate for candidate in _candidates(message)}
    counts = Counter(map(shape, found))
    return [
        candidate
        for text, candidate in found.items()
        if counts[shape(text)] <= (_LOG_REPEATS if _LOG_LINE.search(text) else _REPEATS)
    ]


def _candidates(message: str) -> Iterator[Candidate]:
    listing = False  # an earlier line introduced a list of rules
    cued: dict[str, bool] = {}  # by shape, since a log repeats a few shapes many times
    for start, end in sentence_spans(message):
        if not (sentence := message[start:end].strip()):
            continue
        marker = _LIST_ITEM.match(sentence)
        text = sentence[marker.end() :] if marker else sentence
        if not marker and (start == 0 or message[start - 1] == "\n"):
            listing = len(text) < 80 and _RULE_HEADING.fullmatch(text) is not None
            if listing:
                continue
        if len(text) > _LONGEST:
            yield from (Candidate(part, start, clipped=True) for part in _around_cues(text))
            continue
        if (form := shape(text)) not in cued:
            cued[form] = _has_cue(text)
        if text and (cued[form] or listing):
            yield Candidate(text.lstrip("#/> ") if text.startswith(_MARKERS) else text, start, listing)
            listing |= text.endswith((":", "：")) and len(text) < 40


def _has_cue(sentence: str) -> bool:
    """In a question it must open a clause, as in "Can you fix it, and never touch the API?"."""
    if not sentence.endswith(("?", "？")):
        return any(cues_in(sentence))
    return not _QUESTION.match(sentence) and any(
        not cue[0].isascii() or _CLAUSE_START.search(sentence[: cue.start()].lower()) for cue in cues_in(sentence)
    )


def _around_cues(text: str) -> Iterator[str]:
    """An endless sentence, such as a pasted log, gives up the words around each cue."""
    spans = sorted(_around(text, *cue.span()) for cue in cues_in(text))
    forms = [tuple(shape(text[cue : cue + 60]).split()[:3]) for _, _, cue in spans]
    counts = Counter(forms)
    wanted = merged(span[:2] for span, form in zip(spans, forms, strict=True) if counts[form] <= _REPEATS)
    return (text[start:end].strip().replace("\n", " ") for start, end in wanted)


def _around(text: str, cue: int, cue_end: int) -> tuple[int, int, int]:
    earliest, latest = max(cue - _REACH, 0), cue_end + _REACH
    start = max((found.end() for found in _FIELD_BREAK.finditer(text, earliest, cue)), default=earliest)
    # The end of the sentence is better than the end of a line that may be wrapped.
    following = _FIELD_BREAK.search(text, cue_end, latest) if latest < len(text) else None
    return start, following.start() if following else latest, cue
