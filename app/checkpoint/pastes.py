"""Shortens a long message to its opening, its ending, and the prose between them."""

import re
from collections import Counter
from collections.abc import Container, Iterator

from . import document as doc
from .rules import rules_in
from .sentences import merged, sentence_spans, shape

_NOTE, _GAP = "[ctxvet left out ", "[…]"
_SEAM = re.compile(rf"\n(?:{re.escape(_NOTE)}[^\n]*|{re.escape(_GAP)})\n")
_PROSE = re.compile(r"(?<!\S)[^\W\d_]{1,20}[,:]? [^\W\d_]{2}|[\u0e00-\u0e7f\u3040-\u9fff]{4}")
_CODE = re.compile(r"[{;]$| = |=>|^\s*(?:at|File|import|from|def|return) ")
_WORD = re.compile(r"(?<![^\s>])[^\W\d_]{2,200}(?![\w=\"])")
_LONGEST_LINE, _REACH, _RARE = 1000, 60, 3


def shortened(text: str, ends: int, middle: int, rules: Container[str], path: str) -> str:
    """Keeps `ends` characters of each end, and up to `middle` characters of prose."""
    start, stop = ends, len(text) - ends
    start = found if (found := text.rfind("\n", start // 2, start)) > 0 else start
    stop = found + 1 if (found := text.find("\n", stop, stop + ends // 2)) > 0 else stop
    pieces: list[list[int]] = []
    for first, last in _prose(text, start, stop, middle, rules):
        if pieces and not text[pieces[-1][1] : first].strip():
            pieces[-1][1] = last
        else:
            pieces.append([first, last])
    kept = [text[first:last].strip("\n") for first, last in pieces]
    omitted = stop - start - sum(map(len, kept))
    note = f"{_NOTE}{omitted:,} characters. Their rules are under {doc.CONSTRAINTS}; the whole is at {path}]"
    return f"{text[:start]}\n{note}\n" + f"\n{_GAP}\n".join([*kept, text[stop:]])


def verbatim_parts(message: str) -> list[str]:
    """A carried message, less the notes that stand for what was left out."""
    return _SEAM.split(message) if is_shortened(message) else [message]


def is_shortened(message: str) -> bool:
    return f"\n{_NOTE}" in message


def _prose(text: str, start: int, stop: int, room: int, rules: Container[str]) -> list[tuple[int, int]]:
    """What a person wrote amid a log or code, in any language, whether or not it reads like a rule."""
    lines = [(span, shape(text[slice(*span)])) for span in _lines(text, start, stop)]
    counts = Counter(form for _, form in lines)
    spans = [
        span
        for span, form in lines
        if counts[form] <= 2
        and _PROSE.search(form)
        and not _CODE.search(line := text[slice(*span)].strip())
        and line.lstrip("-*#/> ") not in rules
    ]
    # The lines with the rarest words go first, being least like the rest. One with none is more of the same.
    words = {span: _WORD.findall(text[slice(*span)]) for span in spans}
    usage = Counter(word for found in words.values() for word in set(found))
    rarity = {
        span: sum(1 / usage[word] for word in found) / len(found)
        for span, found in words.items()
        if any(usage[word] <= _RARE for word in found)
    }
    chosen = []
    rarest_first = sorted(rarity, key=lambda span: -rarity[span])
    for span in dict.fromkeys([*_unlisted_rules(text, start, stop, rules), *rarest_first]):
        if (size := span[1] - span[0] + len(_GAP)) <= room:
            room -= size
            chosen.append(span)
    return merged(sorted(chosen))


def _unlisted_rules(text: str, start: int, stop: int, listed: Container[str]) -> Iterator[tuple[int, int]]:
    """What reads like a rule in a marked paste is not listed, and so must stay in its message."""
    for rule in rules_in(text):
        if rule not in listed and (position := text.find(rule, start, stop)) >= 0:
            yield position, position + len(rule)


def _lines(text: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The lines that reach into the middle. An endless one comes in pieces."""
    position = 0
    for line in text.split("\n"):
        for first, last in [(0, len(line))] if len(line) <= _LONGEST_LINE else _pieces(line):
            if start < position + last and position + first < stop:
                yield position + first, position + last
        position += len(line) + 1


def _pieces(line: str) -> Iterator[tuple[int, int]]:
    """Its sentences. Of an endless sentence, the stretches around words that the line seldom uses."""
    usage = Counter(_WORD.findall(line))
    for start, end in sentence_spans(line):
        if end - start <= _LONGEST_LINE:
            yield start, end
            continue
        rare = (word for word in _WORD.finditer(line, start, end) if usage[word[0]] <= _RARE)
        yield from merged((max(word.start() - _REACH, start), min(word.end() + _REACH, end)) for word in rare)
