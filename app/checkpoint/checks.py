"""Checks a checkpoint in both directions: what it leaves out, and what it makes up."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from enum import StrEnum
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct

from ctxvet.session.context import Session
from ctxvet.session.items import Item, Kind, ReadBody
from ctxvet.text import one_line, sendable

from . import document as doc
from . import openings
from .evidence import Evidence
from .pastes import verbatim_parts
from .phrasing import changed_entry, rule_in, run_entry, todo_entry
from .sentences import stems

Subject = Literal["rule", "prompt", "file", "error", "to-do"]

_PARAPHRASE_SHARE, _SENTENCE_STEMS = 0.55, 40
_QUOTE = re.compile(r'(?<![\w=])["“](?! )([^"“”\n]{20,400})(?<! )["”]|「([^」\n]{6,200})」')
_EMPHASIS = re.compile(r"[*_\\]")
_ANY_QUOTE = re.compile(r'["“「]([^"“”」]{2,400})')
_BRACKETS = re.compile(r"\[[^\]]{1,200}\]")
_CODE_SPAN = re.compile(r"`[^`]{1,200}`")
_REMARK = re.compile(r" [-–—→] |; | \(|, (?:an?|which) ")
_PATH = re.compile(r"(?<![\w/.:~-])(?:\.{0,2}/|~/)?(?:[\w.@-]{1,80}/){1,20}[\w.-]{1,80}\.[A-Za-z]\w{0,5}\b")
_CLAIM = re.compile(
    r"(?:\buser\b (?:\w+ly |has |had |also )?(?:said|says|asked|told|wants?|wanted|requested"
    r"|instructed|approved|confirmed|agreed|authori[sz]ed|prefers)|用户(?:说|要求|同意|确认|希望))"
    r"((?:(?!\. )[^\n。]){0,400})",
    re.IGNORECASE,
)


class Kept(StrEnum):
    """How a text holds something. The values are those of the documented JSON."""

    VERBATIM = "verbatim"
    PARAPHRASED = "probably paraphrased"
    ABSENT = "absent"


class Check(Struct, frozen=True):
    """One thing that a checkpoint should keep, and whether it does."""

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
    """Something in a checkpoint for which the history has no source."""

    topic: Literal["quote", "path", "claim"]
    text: str


class SearchableText:
    """A text to look things up in, blind to how a formatter wrapped, escaped or emphasised it."""

    def __init__(self, text: str) -> None:
        self.text, self.flat = text, self._flatten(text)

    def _flatten(self, text: str) -> str:
        return " ".join(_EMPHASIS.sub("", text).split())

    def holds(self, needle: str) -> bool:
        return needle in self._bullets or self._flatten(needle) in self.flat

    @cached_property
    def _bullets(self) -> set[str]:
        """Spares a search for each of thousands of rules."""
        return {line.removeprefix("- ") for line in self.text.split("\n")}

    def grade(self, needle: str) -> Kept:
        if all(map(self.holds, verbatim_parts(needle))):
            return Kept.VERBATIM
        wanted = stems(needle[:2000])
        # A sentence is retold in one place; a long prompt all over a summary.
        best = len(wanted & self._places.keys())
        if len(wanted) * _PARAPHRASE_SHARE <= best and len(wanted) < _SENTENCE_STEMS:
            best = max(Counter(place for stem in wanted for place in self._places.get(stem, ())).values(), default=0)
        return Kept.PARAPHRASED if wanted and best >= len(wanted) * _PARAPHRASE_SHARE else Kept.ABSENT

    @cached_property
    def _places(self) -> dict[str, set[int]]:
        """Where each stem stands. A place is two lines in a row."""
        places: dict[str, set[int]] = defaultdict(set)
        for number, found in enumerate(filter(None, map(stems, self.text.split("\n")))):
            for stem in found:
                places[stem].update((number - 1, number))
        return places


class _Sources(SearchableText):
    """Blind to Markdown and to JSON's escapes too, which a faithful quotation may lack."""

    def _flatten(self, text: str) -> str:
        return super()._flatten(re.sub(r"```\w*|`", "", text))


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


def source_text(items: Iterable[Item], read: ReadBody, session: Session, notes: str = "") -> SearchableText:
    """Everything that a checkpoint may draw on."""
    shown = (item for item in items if item.kind not in (Kind.PREFIX, Kind.THINKING))
    texts = ("\n".join([*item.tool.paths, item.name, read(item).text]) for item in shown)
    return _Sources(sendable("\n".join([f"[session {session.id}]", session.title, notes, *texts])))


def unsupported(text: str, evidence: Evidence, transcript: SearchableText, own_folder: str) -> list[Unsupported]:
    """Quotes, paths and claims about the user for which `transcript` has no source."""
    return list(dict.fromkeys(_unsupported(text, evidence, transcript, own_folder)))


def _unsupported(text: str, evidence: Evidence, transcript: SearchableText, own_folder: str) -> Iterator[Unsupported]:
    said = SearchableText(
        "\n".join([*evidence.prompts, *evidence.rules, *(answer.text for answer in evidence.answers), evidence.brief])
    )
    carried = evidence.added.get(doc.CONSTRAINTS, ())
    for heading, entries in doc.parse(text).items():
        for entry in entries:
            if (words := doc.unfenced(entry, "user")) is not None:
                if said.grade(words) is not Kept.VERBATIM:
                    yield Unsupported("claim", one_line(words))
                continue
            rule = rule_in(entry)
            if heading == doc.CONSTRAINTS and not (said.holds(rule) or rule in carried):
                yield Unsupported("claim", one_line(rule))
            # A fenced block or a call is copied from the transcript by code.
            prose = entry.partition("\n```")[0]
            if entry.startswith(("```", *openings.OF_CALLS)) or heading in (doc.CONSTRAINTS, doc.EXCERPTS):
                continue
            # An ellipsis joins excerpts, and no quote or claim runs across one.
            for piece in re.split(rf"[…\n]|\.\.\.|{re.escape(own_folder)}\S*", prose):
                found = list(_claims(piece, evidence, said, transcript))
                yield from () if found and transcript.holds(piece.removeprefix("- ")) else found


def _claims(text: str, evidence: Evidence, said: SearchableText, transcript: SearchableText) -> Iterator[Unsupported]:
    for quote in (found[1] or found[2] for found in _QUOTE.finditer(text)):
        # Brackets stand for what was left out. An odd backtick shows that the marks belong to two code spans.
        parts = [part.rstrip(" .,") for part in _BRACKETS.split(quote)] if quote.count("`") % 2 == 0 else []
        if not all(said.holds(part) or transcript.holds(part) for part in parts):
            yield Unsupported("quote", quote)
    for path in _PATH.findall(text):
        if not (transcript.holds(evidence.relative(path)) or transcript.holds(_own_transcript(path))):
            yield Unsupported("path", path)
    for claim in _CLAIM.finditer(text):
        if not (_was_said(claim[1], said) or transcript.holds(claim[0])):
            yield Unsupported("claim", one_line(claim[0]))


def _own_transcript(path: str) -> str:
    """A client's summary points at the session's file, which no message names."""
    return f"[session {PurePosixPath(path).stem}]"


def _was_said(claimed: str, said: SearchableText) -> bool:
    """What follows a quotation or a dash is the summary's own remark, and no part of the claim."""
    quotes = [quote.rstrip(".,") for quote in _ANY_QUOTE.findall(claimed)]
    parts = [*quotes[:1], _REMARK.split(claimed, 1)[0], claimed, _CODE_SPAN.sub("", claimed)]
    return any(said.grade(part) is not Kept.ABSENT for part in parts if stems(part) or part in quotes)


def uncovered_sections(text: str, evidence: Evidence) -> list[str]:
    """The parts that this checkpoint lacks, although the history has something for them."""
    sections = doc.parse(text)
    due = {doc.GOAL: evidence.prompts, doc.CODE: evidence.changed, doc.NEXT: evidence.steps or evidence.open_todos()}
    return [heading for heading, reason in due.items() if reason and not doc.section(sections, heading)]
