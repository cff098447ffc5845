"""Checks a checkpoint in both directions: what it leaves out, and what it makes up."""

import re
from collections.abc import Iterable, Iterator, Set
from enum import StrEnum
from functools import cached_property
from typing import Literal

from msgspec import Struct

from ctxvet.session.items import Item, Kind, ReadBody
from ctxvet.text import one_line, printable

from . import document as doc
from .evidence import Evidence
from .pastes import verbatim_parts
from .phrasing import changed_entry, run_entry, todo_entry

Subject = Literal["rule", "prompt", "file", "error", "to-do"]

_WORD = re.compile(r"[^\W\u3040-\u9fff]{3,}|(?=([\u3040-\u9fff]{2}))")
_COMMON = frozenset(
    {"the", "and", "for", "that", "this", "with", "you", "are", "not", "can", "but"}
    | {"from", "have", "should", "would", "please", "will", "into", "then", "than", "its"}
)
_PARAPHRASE_SHARE = 0.55
_QUOTE = re.compile(r'(?<![\w=])["“](?! )([^"“”\n]{20,400})(?<! )["”]|「([^」\n]{6,200})」')
_PATH = re.compile(r"(?<![\w/.:~-])(?:\.{0,2}/|~/)?(?:[\w.@-]{1,80}/){1,20}[\w.-]{1,80}\.[A-Za-z]\w{0,5}\b")
_CLAIM = re.compile(
    r"(?:\buser\b (?:\w+ly |has |had |also )?(?:said|says|asked|told|wants?|wanted|requested"
    r"|instructed|approved|confirmed|agreed|authori[sz]ed|prefers)|用户(?:说|要求|同意|确认|希望))"
    r"((?:(?!\. )[^\n。]){0,400})",
    re.IGNORECASE,
)


class Kept(StrEnum):
    VERBATIM = "verbatim"
    PARAPHRASED = "probably paraphrased"
    ABSENT = "absent"


class Check(Struct, frozen=True):
    topic: Subject
    text: str
    kept: Kept
    source: str
    heading: str  # where `entry` puts it back
    entry: str

    @property
    def missing(self) -> bool:
        """Only a rule must be there to the letter."""
        return self.kept is Kept.ABSENT or (self.topic == "rule" and self.kept is not Kept.VERBATIM)


class Unsupported(Struct, frozen=True):
    topic: Literal["quote", "path", "claim"]
    text: str


class SearchableText:
    """A text to look things up in, blind to how it is wrapped."""

    def __init__(self, text: str) -> None:
        self.text, self.flat = text, self._flatten(text)

    def _flatten(self, text: str) -> str:
        return " ".join(text.split())

    def holds(self, needle: str) -> bool:
        return needle in self._bullets or self._flatten(needle) in self.flat

    @cached_property
    def _bullets(self) -> set[str]:
        """Spares a search for each of thousands of rules."""
        return {line.removeprefix("- ") for line in self.text.split("\n")}

    def grade(self, needle: str) -> Kept:
        if all(map(self.holds, verbatim_parts(needle))):
            return Kept.VERBATIM
        wanted = _stems(needle[:2000])
        # A sentence is retold in one place; a long prompt all over a summary.
        places = self._passages if len(wanted) < 40 else [set().union(*self._passages)]
        best = max((len(wanted & place) for place in places), default=0)
        return Kept.PARAPHRASED if wanted and best >= len(wanted) * _PARAPHRASE_SHARE else Kept.ABSENT

    @cached_property
    def _passages(self) -> list[set[str]]:
        lines = [stems for line in self.text.split("\n") if (stems := _stems(line))]
        return [one | two for one, two in zip(lines, [*lines[1:], set()], strict=False)]


class _Sources(SearchableText):
    """Blind to Markdown and to JSON's escapes too, which a faithful quotation may lack."""

    def _flatten(self, text: str) -> str:
        return super()._flatten(re.sub(r"```\w*|[`*\\]", "", text))


def _stems(text: str) -> set[str]:
    words = (found[1] or found[0] for found in _WORD.finditer(text.lower()))
    return {word[:5] for word in words if word not in _COMMON}


def retention(evidence: Evidence, text: str, surviving: Set[str] = frozenset()) -> list[Check]:
    """How `text` keeps each thing that matters. What stands in a `surviving` item needs no keeping."""
    haystack = SearchableText(text)

    def grade(needle: str, source: str) -> Kept:
        return Kept.VERBATIM if source in surviving else haystack.grade(needle)

    checks = [
        Check("rule", rule.text, grade(rule.text, rule.source), rule.source, doc.CONSTRAINTS, f"- {rule.text}")
        for rule in evidence.rules.values()
    ]
    for words, prompt in evidence.prompts.items():
        entry = doc.fenced("user", words)
        checks.append(Check("prompt", words, grade(words, prompt.source), prompt.source, doc.MESSAGES, entry))
    for path, change in evidence.changed.items():
        named = Kept.PARAPHRASED if haystack.holds(re.split(r"[/\\]", path)[-1]) else Kept.ABSENT
        kept = Kept.VERBATIM if change.source in surviving or haystack.holds(path) else named
        checks.append(Check("file", path, kept, change.source, doc.CODE, changed_entry(path, change)))
    for run in evidence.open_errors():
        grades = {grade(line, run.source) for line in run.output.split("\n") if len(line) > 8} or {
            grade(run.command, "")
        }
        kept = next(grade for grade in Kept if grade in grades)
        what = f"{run.command}: {one_line(run.output, 120)}"
        checks.append(Check("error", what, kept, run.source, doc.TOOLS, run_entry(run, evidence)))
    for key, todo in evidence.open_todos().items():
        checks.append(
            Check(
                "to-do",
                todo.text,
                grade(todo.text, todo.source),
                todo.source,
                doc.NEXT,
                todo_entry(key, todo),
            )
        )
    return checks


def source_text(items: Iterable[Item], read: ReadBody, besides: str) -> SearchableText:
    """Everything that a checkpoint may draw on."""
    shown = (item for item in items if item.kind not in (Kind.PREFIX, Kind.THINKING))
    texts = (f"{item.title}\n{read(item).text}" for item in shown)
    return _Sources(printable("\n".join([besides, *texts])))


def unsupported(text: str, evidence: Evidence, transcript: SearchableText, own_folder: str) -> list[Unsupported]:
    """Quotes, paths and claims about the user for which `transcript` has no source."""
    return list(dict.fromkeys(_unsupported(text, evidence, transcript, own_folder)))


def _unsupported(text: str, evidence: Evidence, transcript: SearchableText, own_folder: str) -> Iterator[Unsupported]:
    said = SearchableText(
        "\n".join([*evidence.prompts, *evidence.rules, *(answer.text for answer in evidence.answers)])
    )
    carried = evidence.added.get(doc.CONSTRAINTS, ())
    for heading, entries in doc.parse(text).items():
        for entry in entries:
            if (words := doc.unfenced(entry, "user")) is not None:
                if said.grade(words) is not Kept.VERBATIM:
                    yield Unsupported("claim", one_line(words))
                continue
            rule = entry.removeprefix("- ")
            if heading == doc.CONSTRAINTS and not (said.holds(rule) or rule in carried):
                yield Unsupported("claim", one_line(rule))
            # A fenced block is copied from the transcript by code.
            prose = entry.partition("\n```")[0]
            if entry.startswith("```") or heading == doc.CONSTRAINTS:
                continue
            # An ellipsis joins excerpts, and no quote or claim runs across one.
            for piece in re.split(rf"[…\n]|\.\.\.|{re.escape(own_folder)}\S*", prose):
                found = list(_claims(piece, evidence, said, transcript))
                yield from () if found and transcript.holds(piece.removeprefix("- ")) else found


def _claims(text: str, evidence: Evidence, said: SearchableText, transcript: SearchableText) -> Iterator[Unsupported]:
    for quote in (found[1] or found[2] for found in _QUOTE.finditer(text)):
        if not any(source.holds(quote.rstrip(".,")) for source in (said, transcript)):
            yield Unsupported("quote", quote)
    for path in _PATH.findall(text):
        if not transcript.holds(evidence.relative(path)):
            yield Unsupported("path", path)
    for claim in _CLAIM.finditer(text):
        if said.grade(claim[1]) is Kept.ABSENT and not transcript.holds(claim[0]):
            yield Unsupported("claim", one_line(claim[0]))


def uncovered_sections(text: str, evidence: Evidence) -> list[str]:
    """The parts that this checkpoint lacks, although the history has something for them."""
    sections = doc.parse(text)
    due = {doc.GOAL: evidence.prompts, doc.CODE: evidence.changed, doc.NEXT: evidence.steps or evidence.open_todos()}
    return [heading for heading, reason in due.items() if reason and not doc.section(sections, heading)]
