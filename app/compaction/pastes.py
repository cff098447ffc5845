"""Shortens a long message to its opening, its ending, and the prose between them."""

import re
from collections import Counter
from collections.abc import Container, Iterator

from . import document as doc
from .rules import sentence_spans, shape

_NOTE, _GAP = "[ctxvet left out ", "[…]"
_SEAM = re.compile(rf"\n(?:{re.escape(_NOTE)}[^\n]*|{re.escape(_GAP)})\n")
_PROSE = re.compile(r"(?:(?<!\S)[^\W\d_]{1,20},? ){3}|[\u0e00-\u0e7f\u3040-\u9fff]{4}")
_CODE = re.compile(r"[{;]$|\d\d:\d\d:\d\d| = |=>|^\s*(?:at|File|import|from|def|return) ")
_LONGEST_LINE = 1000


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
    # Where not all of it fits, the lines with the rarest words go first: they are least like the rest.
    words = {span: text[slice(*span)].lower().split() for span in spans}
    usage = Counter(word for found in words.values() for word in set(found))
    chosen = []
    for span in sorted(spans, key=lambda span: -sum(1 / usage[w] for w in words[span]) / len(words[span])):
        if (size := span[1] - span[0] + len(_GAP)) <= room:
            room -= size
            chosen.append(span)
    return sorted(chosen)


def _lines(text: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Whole lines that reach into the middle; an endless one, by sentence."""
    position = 0
    for line in text.split("\n"):
        spans = [(0, len(line))] if len(line) <= _LONGEST_LINE else sentence_spans(line)
        for first, last in spans:
            if start < position + last and position + first < stop and last - first <= _LONGEST_LINE:
                yield position + first, position + last
        position += len(line) + 1
