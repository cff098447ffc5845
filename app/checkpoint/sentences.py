"""Splits prose into sentences, and a sentence into word stems."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

# A sentence ends at its mark or with its line, unless the text was wrapped and the next line goes on.
_BREAK = re.compile(
    r"[\n.!?。！？](?:(?<=\n)(?:(?<![\w,]\n)|(?! {0,4}[a-z]))|(?<=[。！？])"
    r"|(?<!\n)(?=[ \t])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!^\d\.)(?<!^\d\d\.))",
    re.MULTILINE,
)
_NUMBER = re.compile(r"[0-9][0-9a-f]*")
_WORD = re.compile(r"[^\W\u3040-\u9fff]{3,}|(?=([\u3040-\u9fff]{2}))")
_COMMON = frozenset(
    {"the", "and", "for", "that", "this", "with", "you", "are", "not", "can", "but"}
    | {"from", "have", "should", "would", "please", "will", "into", "then", "than", "its"}
)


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


@lru_cache(maxsize=2048)
def stems(text: str) -> frozenset[str]:
    """The first letters of each telling word. Chinese and Japanese go by pairs of characters."""
    words = (found[1] or found[0] for found in _WORD.finditer(text.lower()))
    return frozenset(word[:5] for word in words if word not in _COMMON)
