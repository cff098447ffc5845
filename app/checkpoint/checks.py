"""Checks a checkpoint in both directions: what it leaves out, and what it makes up. Only words are compared."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from enum import StrEnum
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct

from ctxvet.session.context import Session
from ctxvet.session.items import Item, Kind, ReadBody
from ctxvet.text import one_line

from . import document as doc
from . import entries
from .evidence import Evidence
from .words import message_entry, verbatim_parts

Subject = Literal["rule", "pin", "prompt", "file", "error", "to-do"]

_QUOTE = re.compile(r'(?<![\w=])["“](?! )([^"“”\n]{20,400})(?<! )["”]|「([^」\n]{6,200})」')
_BRACKETS = re.compile(r"\[[^\]]{1,200}\]")
_PATH = re.compile(r"(?<![\w/.:~-])(?:\.{0,2}/|~/)?(?:[\w.@-]{1,80}/){1,20}[\w.-]{1,80}\.[A-Za-z]\w{0,5}\b")
# Chinese and Japanese have no spaces, so they go by pairs of characters.
_WORD = re.compile(r"[^\W\u3040-\u9fff]{4,}|(?=([\u3040-\u9fff]{2}))")
_MARKUP = "*_\\`"
# Code copies these from the records.
_COPIED = (
    *("```", entries.FIRST, entries.LATER, entries.LATEST, entries.CHANGED, entries.COMMIT),
    *(entries.TEST_RUN, entries.RUNNING, entries.TODO),
)


class Kept(StrEnum):
    """Whether a text holds something word for word. The values are those of the documented JSON."""

    VERBATIM = "verbatim"
    ABSENT = "not verbatim"


class Check(Struct, frozen=True):
    """One thing that a checkpoint should keep, and whether it does."""

    topic: Subject
    text: str
    kept: Kept
    source: str
    heading: str  # where `entry` puts it back
    entry: str
    nearest: str = ""  # the passage that shares the most words with it, which may say the opposite

    @property
    def missing(self) -> bool:
        return self.kept is Kept.ABSENT


class Unsupported(Struct, frozen=True):
    """Something in a checkpoint for which the history has no source."""

    topic: Literal["quote", "path", "claim"]
    text: str


class SearchableText:
    """A text to look things up in, blind to how a formatter wrapped, escaped or emphasised it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def holds(self, needle: str) -> bool:
        if needle in self._lines or needle in self.text:
            return True
        # No formatter shrinks a text to a tenth, and flattening a huge paste is slow.
        return len(needle) < 10 * len(self.text) and _prepared(needle)[0] in self._flat

    def grade(self, needle: str) -> Kept:
        return Kept.VERBATIM if all(map(self.holds, verbatim_parts(needle))) else Kept.ABSENT

    def nearest(self, needle: str) -> str:
        """Returns the line that shares the most words with `needle`, if one shares a third of them."""
        wanted = _prepared(needle)[1]
        shared = Counter(chain.from_iterable(filter(None, map(self._lines_by_word.get, wanted))))
        for line, count in shared.most_common(1):
            if 3 * count >= len(wanted):
                return one_line(line, 300)
        return ""

    @cached_property
    def _flat(self) -> str:
        return _flattened(self.text)

    @cached_property
    def _lines(self) -> dict[str, None]:
        """These spare a search for each of thousands of rules."""
        return dict.fromkeys(line.removeprefix("- ") for line in self.text.split("\n"))

    @cached_property
    def _lines_by_word(self) -> dict[str, list[str]]:
        lines = defaultdict(list)
        for line in self._lines:
            for word in _words(line):
                lines[word].append(line)
        return lines


class Sources(SearchableText):
    """Everything that a checkpoint may draw on. It is read only if there is something to look up."""

    def __init__(self, items: Iterable[Item], read: ReadBody, session: Session, notes: str = "") -> None:
        shown = (item for item in items if item.kind not in (Kind.PREFIX, Kind.THINKING))
        texts = ("\n".join([*item.tool.paths, item.name, read(item).text]) for item in shown)
        self._parts = chain([f"[session {session.id}]", session.title, notes], texts)

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        return "\n".join(self._parts)

    def holds(self, needle: str) -> bool:
        """Flattening megabytes is slow, so it is left for a passage whose longest word is there."""
        if (is_exact := needle in self.text) or " " not in needle:
            return is_exact
        longest = max(re.findall(r"[^\W_]+", needle), key=len, default="")
        return longest in self.text and _flattened(needle) in self._flat


@lru_cache(maxsize=512)  # an audit meets a message again at each later compaction
def _prepared(needle: str) -> tuple[str, list[str]]:
    return _flattened(needle), sorted(_words(needle[:600]))


def _flattened(text: str) -> str:
    for mark in _MARKUP:
        text = text.replace(mark, "")
    return " ".join(text.split())


def _words(text: str) -> set[str]:
    return {found[1] or found[0] for found in _WORD.finditer(text.lower())}


def retention(
    evidence: Evidence, text: str, surviving: Set[str] = frozenset(), pins: Mapping[str, str] = {}
) -> list[Check]:
    """Checks how `text` keeps each thing that matters. What stands in a `surviving` item needs no keeping."""
    haystack = SearchableText(text)

    def check(topic: Subject, needle: str, source: str, heading: str, entry: str) -> Check:
        kept = Kept.VERBATIM if source in surviving else haystack.grade(needle)
        nearest = haystack.nearest(needle) if kept is Kept.ABSENT else ""
        return Check(topic, needle, kept, source, heading, entry, nearest)

    checks = [check("rule", rule, found.source, doc.CONSTRAINTS, f"- {rule}") for rule, found in evidence.rules.items()]
    for id, pin in pins.items():
        kept = Kept.VERBATIM if pin in text else Kept.ABSENT
        checks.append(Check("pin", pin, kept, id, doc.PINNED, doc.fenced("pinned", pin)))
    for words, prompt in evidence.prompts.items():
        checks.append(check("prompt", words, prompt.source, doc.MESSAGES, message_entry(prompt, words)))
    for path, source in evidence.changed.items():
        checks.append(check("file", path, source, doc.CODE, entries.changed_entry(path)))
    if (test := evidence.test) and test.detail:
        checks.append(check("error", test.detail, test.source, doc.TOOLS, test.text))
    for key, todo in evidence.todos.items():
        checks.append(check("to-do", todo.text, todo.source, doc.NEXT, entries.todo_entry(key, todo)))
    return checks


def unsupported(text: str, evidence: Evidence, sources: SearchableText, own_folder: str) -> list[Unsupported]:
    """Returns the quotes and paths for which `sources` has none, and the messages that the person never typed."""
    said = SearchableText("\n".join(evidence.prompts))
    found: list[Unsupported] = []
    for heading, section in doc.parse(text).items():
        for entry in section:
            words = doc.unfenced(entry, "user")
            if words is not None and said.grade(words) is Kept.ABSENT:
                found.append(Unsupported("claim", one_line(words)))
            if heading in doc.CARRIED or entry.startswith(_COPIED):
                continue
            # An ellipsis joins excerpts, and no quote runs across one.
            for piece in re.split(rf"[…\n]|\.\.\.|{re.escape(own_folder)}\S*", entry.partition("\n```")[0]):
                found += _without_source(piece, evidence, said, sources)
    return list(dict.fromkeys(found))


def _without_source(
    text: str, evidence: Evidence, said: SearchableText, sources: SearchableText
) -> Iterator[Unsupported]:
    for quote in map("".join, _QUOTE.findall(text)):
        # Brackets stand for what was left out. An odd backtick shows that the marks belong to two code spans.
        parts = [part.rstrip(" .,") for part in _BRACKETS.split(quote)]
        if quote.count("`") % 2 == 0 and not all(said.holds(part) or sources.holds(part) for part in parts):
            yield Unsupported("quote", quote)
    for path in _PATH.findall(text):
        # A client's summary points at the session's own file, which no message names.
        if not (sources.holds(evidence.relative(path)) or sources.holds(f"[session {PurePosixPath(path).stem}]")):
            yield Unsupported("path", path)
