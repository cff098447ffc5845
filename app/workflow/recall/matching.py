"""How well a text answers a query, and which of its lines show that. It knows nothing of sessions."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import groupby, islice

from msgspec import Struct

from ctxvet.errors import CtxvetError

MAX_QUERY = 1000
_TERM = re.compile(r'"([^"]+)"(?!\S)|(\S+)')
_WORD_CHARACTER = "[a-z0-9_]"  # Chinese has no spaces, so any of its characters may end a word
_MOST_COUNTED = 5
_STRETCH = 500_000  # characters that are compared at a time, so that a huge text is never copied whole
_LINES_SHOWN, _LINES_WEIGHED, _LINE_WIDTH = 3, 200, 240
# Letters and signs that people type in place of one another, after lower case and composition.
_ALIKE = {"i\u0307": "i", "ς": "σ", "’": "'", "‘": "'", "ʼ": "'", "“": '"', "”": '"'}


def comparable(text: str) -> str:
    """Returns the form in which a query and a text are compared."""
    text = text.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
        for one, other in _ALIKE.items():
            text = text.replace(one, other)
    return text


class Closeness(IntEnum):
    """How a text holds the words of a query, from worst to best."""

    SCATTERED = 1
    ONE_LINE = 2
    PHRASE = 3  # in a row, perhaps inside a longer word
    WHOLE = 4  # in a row, and no part of a longer word


class Match(Struct, frozen=True):
    """A text holds every word of a query."""

    closeness: Closeness
    same_case: bool
    count: int

    @property
    def score(self) -> float:
        """Closeness decides. What is added stays below 0.5, which leaves room for a caller's own preferences."""
        return self.closeness + 0.3 * self.same_case + 0.02 * self.count


class MatchingLine(Struct, frozen=True):
    """A line of a text, counted from 1. A long one is cut to the part around the match."""

    number: int
    text: str


class Query:
    """Words that a text must all hold, in any case and anywhere. Double quotes keep words in a row."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_QUERY:
            raise CtxvetError(f"a query can be at most {MAX_QUERY:,} characters long")
        typed = [" ".join((quoted or bare).split()) for quoted, bare in _TERM.findall(text)]
        self.terms = [comparable(term) for term in typed if term]
        if not self.terms:
            raise CtxvetError("the query is empty")
        self._as_typed = " ".join(typed)
        self._patterns = [re.compile(_spaced(term)) for term in self.terms]
        phrase = r'[\s"]+'.join(map(_spaced, self.terms))
        self._phrase = re.compile(phrase)
        self._whole = re.compile(f"(?<!{_WORD_CHARACTER}){phrase}(?!{_WORD_CHARACTER})")

    @property
    def stored_words(self) -> list[str]:
        """The parts of the terms that a file holds as they are, whatever it escapes. The longest come first."""
        runs = ("".join(run) for term in self.terms for plain, run in groupby(term, _is_stored_plainly) if plain)
        return sorted(dict.fromkeys(runs), key=lambda run: -len(run.encode()))

    def match(self, text: str) -> Match | None:
        if len(text) > 2 * _STRETCH:
            text = "\n".join(dict.fromkeys(text[stretch] for stretch in self.stretches(text)))
        lowered = comparable(text)
        if not all(pattern.search(lowered) for pattern in self._patterns):
            return None
        count = len(list(islice(self._phrase.finditer(lowered), _MOST_COUNTED)))
        return Match(self._closeness(lowered, count), self._as_typed in text, count)

    def stretches(self, text: str) -> list[slice]:
        """Returns the parts of a huge text that decide its match, the best first. Any other text is one part."""
        if len(text) <= 2 * _STRETCH:
            return [slice(0, len(text))]
        patterns = [self._whole, self._phrase, *self._patterns]
        first: dict[int, slice] = {}
        for start in range(0, len(text), _STRETCH):
            stretch = slice(start, start + _STRETCH + 4 * MAX_QUERY)
            lowered = comparable(text[stretch])
            if any(pattern.search(lowered) for pattern in self._patterns):
                found = (rank for rank, pattern in enumerate(patterns) if pattern.search(lowered))
                first = dict.fromkeys(found, stretch) | first
            if 0 in first:
                break
        return [first[rank] for rank in sorted(first)]

    def lines(self, text: str) -> list[MatchingLine]:
        """Returns the few lines that show the match best, in their order."""
        weighed = islice(self._weighed_lines(text), _LINES_WEIGHED)
        best = sorted(weighed, key=lambda pair: -pair[0])[:_LINES_SHOWN]
        return sorted((line for _, line in best), key=lambda line: line.number)

    def _closeness(self, lowered: str, phrases: int) -> Closeness:
        if phrases:
            return Closeness.WHOLE if self._whole.search(lowered) else Closeness.PHRASE
        together = any(all(term in line for term in self.terms) for line in lowered.split("\n"))
        return Closeness.ONE_LINE if together else Closeness.SCATTERED

    def _weighed_lines(self, text: str) -> Iterator[tuple[float, MatchingLine]]:
        """Yields those with the phrase if any has it, or else those with any of its words."""
        lines = list(enumerate(text.split("\n"), 1))
        phrases = [(number, line) for number, line in lines if self._phrase.search(comparable(line))]
        words = " ".join(self.terms).split()
        for number, line in phrases or lines:
            lowered = comparable(line)
            if places := [lowered.find(word) for word in words if word in lowered]:
                whole = self._whole.search(lowered)
                phrase = whole or self._phrase.search(lowered)
                weight = len(places) + bool(whole) + 0.5 * (self._as_typed in line)
                yield weight, MatchingLine(number, _around(line, phrase.start() if phrase else min(places)))


def may_hold(chunks: Iterable[bytes], stored_words: Sequence[str]) -> bool:
    """Whether a file has each word somewhere, as it is or in JSON's escapes."""
    lacking = list(stored_words)
    for chunk in chunks:
        lowered = chunk.lower().replace("İ".encode(), b"i").replace(rb"\u0130", b"i")
        lacking = [word for word in lacking if word.encode() not in lowered]
        lacking = [word for word in lacking if word.isascii() or json.dumps(word)[1:-1].encode() not in lowered]
        if not lacking:
            return True
    return False


def _spaced(term: str) -> str:
    return r"\s+".join(map(re.escape, term.split()))


def _is_stored_plainly(character: str) -> bool:
    """A search of bytes can ignore the case of ASCII only, and JSON writers escape punctuation as they like."""
    if character.isascii():
        return character.isalnum() or character in "_-."
    return character.isalnum() and character.upper() == character and unicodedata.is_normalized("NFD", character)


def _around(line: str, place: int) -> str:
    line = line.rstrip()
    start = max(min(place - _LINE_WIDTH // 3, len(line) - _LINE_WIDTH), 0)
    stop = start + _LINE_WIDTH
    return ("…" if start else "") + line[start:stop] + ("…" if stop < len(line) else "")
