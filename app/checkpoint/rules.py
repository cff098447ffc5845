"""Finds the sentences of a prompt that read like rules. It would rather keep one too many."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from .cues import cues_in

_RULE_HEADING = re.compile(
    r"\W*(?:\w+ ){0,2}(?:rules|constraints|requirements|restrictions|conventions|non-goals|out of scope"
    r"|规则|規則|约束|約束|要求|注意事[项項])\W*",
    re.IGNORECASE,
)
_LIST_ITEM = re.compile(r"(?:[-*•]\s+|\d{1,3}(?:[.)]\s+|、))(?:\[.\] )?")
# A sentence ends at its mark or with its line, unless the text was wrapped and the next line goes on.
_BREAK = re.compile(
    r"[\n.!?。！？](?:(?<=\n)(?:(?<![\w,]\n)|(?! {0,4}[a-z]))|(?<=[。！？])"
    r"|(?<!\n)(?=[ \t])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!^\d\.)(?<!^\d\d\.))",
    re.MULTILINE,
)
_QUESTION = re.compile(
    r"(?:(?:so|and|but|or|hm+|ok)\W+)?"
    r"(?:why|what(?!ever)|how(?!ever)|where|which|who|is|are|was|does|did|do(?! not)|should|isn|shouldn)\b"
    r"|.*(?:为什么|為什麼|是不是|要不要|是否)",
    re.IGNORECASE,
)
_CLAUSE_START = re.compile(r"(?:^|[,;—-] ?|\b(?:and|but|please|you|we|just|also) )$")
_LOG_LINE = re.compile(r"\d\d:\d\d:\d\d|\b(?:INFO|WARN|WARNING|ERROR|DEBUG|TRACE)\b|(?:error|warning)\b.{0,12}:")
_NUMBER = re.compile(r"[0-9][0-9a-f]*")
_FIELD_BREAK = re.compile(r"\n|\\n|\t| \| ")
_LONGEST, _REACH = 600, 250
# How often a line may recur with other numbers before it counts as a program's output.
_LOG_REPEATS, _REPEATS = 5, 100


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for found in _BREAK.finditer(text):
        yield start, found.end()
        start = found.end()
    yield start, len(text)


def sentences(text: str) -> list[str]:
    return [part for start, end in sentence_spans(text) if (part := text[start:end].strip())]


def merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sorted spans, with those that overlap made one."""
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def shape(line: str) -> str:
    """Equal for lines that differ only in their numbers."""
    return _NUMBER.sub("0", line)


def rules_in(prompt: str) -> list[str]:
    """Each is a verbatim part of the prompt."""
    shapes = {rule: shape(rule) for rule in _rules(prompt)}
    counts = Counter(shapes.values())
    return [
        rule for rule, form in shapes.items() if counts[form] <= (_LOG_REPEATS if _LOG_LINE.search(rule) else _REPEATS)
    ]


def opens_with_cue(sentence: str) -> bool:
    """It is a rule and nothing else, unlike "Fix the cart, but don't touch the API"."""
    return any(cue.start() < 12 for cue in cues_in(sentence[:200]))


def _rules(prompt: str) -> Iterator[str]:
    listing = False  # an earlier line introduced a list of rules
    cued: dict[str, bool] = {}  # by shape, since a log repeats a few shapes many times
    for start, end in sentence_spans(prompt):
        if not (sentence := prompt[start:end].strip()):
            continue
        marker = _LIST_ITEM.match(sentence)
        text = sentence[marker.end() :] if marker else sentence
        if not marker and (start == 0 or prompt[start - 1] == "\n"):
            listing = len(text) < 80 and _RULE_HEADING.fullmatch(text) is not None
            if listing:
                continue
        if len(text) > _LONGEST:
            yield from _around_cues(text)
            continue
        if (form := shape(text)) not in cued:
            cued[form] = _asks_for_rule(text) if text.endswith(("?", "？")) else any(cues_in(text))
        if text and (cued[form] or listing):
            listing |= text.endswith((":", "："))
            yield text.lstrip("#/> ") if text.startswith(("# ", "##", "// ", "> ")) else text


def _asks_for_rule(question: str) -> bool:
    """As in "Can you fix it, and never touch the API?", where the cue opens a clause."""
    return not _QUESTION.match(question) and any(
        not cue[0].isascii() or _CLAUSE_START.search(question[: cue.start()].lower()) for cue in cues_in(question)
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
