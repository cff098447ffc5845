"""Estimates which names and lines of a history the agent will use again."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import log1p, sqrt

from msgspec import Struct, field

from .scoring import Features
from .showings import Origin, Showing

SHORTEST_LINE = 25  # a shorter one costs nothing to write again
LONGEST_LINE = 320  # a longer one is offered in pieces

_WORD = re.compile(r"-{0,2}\w[\w.-]{2,119}", re.ASCII)
_FILE = re.compile(
    r"[\w.-]+\.(?:[cm]?[jt]sx?|py|go|rs|exs?|rb|java|kt|swift|[ch](?:pp)?|cs|php|md|txt|jsonl?|ya?ml"
    r"|toml|sh|css|html|sql|csv|xml|lock|log|env|png|svg)"
)
_NUMBER = re.compile(r"v?\d+\.\d+\.\d+|[1-9]\d{2,}(?<!00)")
_HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,64}")
_IDENTIFIER = re.compile(r"[a-z][A-Z]|[^\W_]_[^\W_]|[^\W_]-[^\W_]+-[^\W_]|^--[a-z]")
DEFINES = re.compile(r"\s*(?:\w+ ){0,3}?(?:def|class|func|function|fn|struct|interface|enum|type|const|import|from) ")
_COMMENT = re.compile(r"\s*(?://|#|\*|/\*)")
_BY_THE_AGENT = (Origin.WRITTEN, Origin.COMMAND)
_LATELY = 6  # replies
_NEIGHBOURS = 4  # lines on each side


class Line(Struct):
    """The latest showing of a line."""

    text: str
    key: str  # without its spacing
    showing: Showing
    index: int
    names: frozenset[str]
    times_shown: int = 1
    written: bool = False


class _Use(Struct):
    """Where a name has been seen."""

    ages: dict[Origin, int] = field(default_factory=dict)  # of its last showing of each kind
    showings: Counter[Origin] = field(default_factory=Counter)
    lines: int = 0
    sources: set[str] = field(default_factory=set)
    defined: bool = False


class History:
    """The distinct lines that still hold, and what is known of their names and files."""

    def __init__(self, showings: Sequence[Showing]) -> None:
        self.lines: dict[tuple[str, str], Line] = {}
        self._uses: dict[str, _Use] = defaultdict(_Use)
        self._edited: dict[str, int] = {}  # ages, by path
        self._shown: dict[str, int] = {}
        self._times_shown = Counter(showing.path for showing in showings)
        self._turn = min((showing.age for showing in showings if showing.origin is Origin.TYPED), default=len(showings))
        for showing in showings:
            self._forget_replaced(showing)
            self._take(showing)

    def _forget_replaced(self, showing: Showing) -> None:
        if showing.whole_file and showing.path in self._shown:
            self.lines = {key: line for key, line in self.lines.items() if key[0] != showing.path}
        for text in showing.replaced:
            self.lines.pop((showing.path, " ".join(text.split())), None)

    def _take(self, showing: Showing) -> None:
        if showing.path:
            self._shown[showing.path] = showing.age
        if showing.origin is Origin.WRITTEN:
            self._edited[showing.path] = showing.age
        seen: set[str] = set(names_in(showing.path.rpartition("/")[2]))
        for index, text in _short_lines(showing):
            key = " ".join(text.split())
            names = names_in(key)
            seen |= names
            earlier = self.lines.pop((showing.path, key), None)
            line = self.lines[showing.path, key] = Line(
                text, key, showing, index, names, written=showing.origin in _BY_THE_AGENT
            )
            if earlier:
                line.times_shown += earlier.times_shown
                line.written |= earlier.written
            else:
                self._count(names, key)
        for name in seen:
            use = self._uses[name]
            use.ages[showing.origin] = showing.age
            use.showings[showing.origin] += 1
            use.sources.add(showing.source)

    def _count(self, names: frozenset[str], line: str) -> None:
        defines = bool(names and DEFINES.match(line))
        for name in names:
            self._uses[name].lines += 1
            self._uses[name].defined |= defines

    def holds(self, path: str, lines: list[str]) -> bool:
        """Whether no edit has taken any of them out."""
        return all((path, " ".join(line.split())) in self.lines for line in lines if len(line.strip()) > 3)

    def name_features(self) -> Iterator[tuple[str, Features]]:
        edited = {f"`{path}`": age for path, age in self._edited.items()}
        for name, use in self._uses.items():
            age = min(use.ages.values())
            edit_ages = [edited[source] for source in use.sources if source in edited]
            features: Features = {f"in_{origin}": _freshness(when) for origin, when in use.ages.items()}
            features |= {
                "age": log1p(age),
                "in_this_turn": age <= self._turn,
                "used": log1p(use.showings[Origin.WRITTEN] + use.showings[Origin.COMMAND]),
                "mentioned": log1p(use.showings[Origin.SAID] + use.showings[Origin.TYPED]),
                "showings": log1p(use.showings.total()),
                "lines": log1p(use.lines),
                "sources": log1p(len(use.sources)),
                "in_a_file": Origin.READ in use.ages,
                "in_edited_file": _freshness(min(edit_ages)) if edit_ages else 0,
                "defined": use.defined,
                "length": log1p(len(name)),
                _kind_of(name): True,
            }
            yield name, features

    def line_features(self, needs: Mapping[str, float]) -> Iterator[tuple[Line, Features]]:
        """`needs` holds the chance of each name."""
        warmth = {id(line): max((needs[name] for name in line.names), default=0) for line in self.lines.values()}
        places = {(id(line.showing), line.index): warmth[id(line)] for line in self.lines.values()}
        files = {path: self._file_features(path, needs) for path in self._shown}
        for line in self.lines.values():
            showing = line.showing
            if len(line.key) < SHORTEST_LINE or showing.origin is Origin.TYPED:
                continue
            around = range(line.index - _NEIGHBOURS, line.index + _NEIGHBOURS + 1)
            features: Features = {
                f"from_{showing.origin}": True,
                "age": log1p(showing.age),
                "in_this_turn": showing.age <= self._turn,
                "showing_size": log1p(len(showing.lines)),
                "times_shown": log1p(line.times_shown),
                "written": line.written,
                "names": warmth[id(line)] ** 0.5,
                "names_around": (sum(places.get((id(showing), index), 0) for index in around) / len(around)) ** 0.5,
                "no_names": not line.names,
                "length": log1p(len(line.key)),
                "comment": bool(_COMMENT.match(line.key)),
                "defines": bool(DEFINES.match(line.key)),
            }
            yield line, features | files.get(showing.path, {})

    def _file_features(self, path: str, needs: Mapping[str, float]) -> Features:
        name = path.rpartition("/")[2]
        ages = self._uses[name].ages if name in self._uses else {}
        spoken = [ages[origin] for origin in (Origin.SAID, Origin.TYPED) if origin in ages]
        return {
            "file_edited": _freshness(self._edited[path]) if path in self._edited else 0,
            "file_shown": _freshness(self._shown[path]),
            "file_times_shown": log1p(self._times_shown[path]),
            "file_mentioned": _freshness(min(spoken)) if spoken else 0,
            "file_named": needs.get(name, 0) ** 0.5,
            "file_of_tests": "test" in name.lower(),
            "file_of_prose": name.endswith((".md", ".txt")),
        }


def _freshness(age: int) -> float:
    return sqrt(_LATELY / (_LATELY + age))


def _short_lines(showing: Showing) -> Iterator[tuple[int, str]]:
    for index, text in enumerate(showing.lines):
        if len(text) <= LONGEST_LINE:
            yield from [(index, text.rstrip())] if text.strip() else []
        else:
            yield from ((index, f"…{piece.strip()}…") for piece in re.findall(r".{1,120}[\w.-]{0,100}", text))


@lru_cache(maxsize=2**16)
def _names_of_word(word: str) -> tuple[str, ...]:
    if _FILE.fullmatch(word) or _NUMBER.fullmatch(word):
        return (word,)
    parts = word.split(".")
    hashes = [part[:7] for part in parts if _HASH.fullmatch(part)]
    return (*hashes, *(part for part in parts if len(part) >= 6 and _IDENTIFIER.search(part)))


def names_in(text: str) -> frozenset[str]:
    """What cannot be guessed: file names, identifiers, flags, hashes and numbers."""
    return frozenset(name for word in _WORD.findall(text) for name in _names_of_word(word.rstrip(".-")))


def _kind_of(name: str) -> str:
    if "." in name or name.isdigit():
        return "is_number" if _NUMBER.fullmatch(name) else "is_file"
    if "-" in name:
        return "is_flag" if name.startswith("--") else "is_dashed"
    if name.lower().startswith("test"):
        return "is_test"
    return "is_hash" if _HASH.fullmatch(name) else "is_identifier"
