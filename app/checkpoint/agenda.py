"""What a review must decide, and the edits that decide it."""

import re
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from . import document as doc
from . import openings
from .authorship import entry_fingerprint, fingerprint, packed, unpacked
from .checks import Check, Unsupported
from .draft import Draft
from .evidence import Evidence, Finding
from .phrasing import rule_entry, rule_in

_VERBATIM_OPENINGS = (openings.READ, openings.CHANGED, openings.COMMIT, openings.MOVED, openings.WORKS)


class RuleStatus(StrEnum):
    """Why a rule is in the review. They are listed in this order."""

    REVOKED = "revoked"  # a later message seems to take it back
    NEW = "new"  # listed, and no review has seen it yet
    DOUBTFUL = "doubtful"  # perhaps a rule, or one for a single task: offered, not listed
    CARRIED = "carried"  # an earlier review kept it


class RuleChoice(Struct, frozen=True):
    """A sentence of the person's, to keep under Hard Constraints or to drop."""

    text: str
    source: str  # the item that it comes from
    status: RuleStatus
    kept: bool  # it stands in the draft now
    revoked_by: str = ""  # the later words


class Entry(Struct, frozen=True):
    """An entry of a checkpoint, as Markdown."""

    heading: str
    text: str


class Agenda(Struct, frozen=True, kw_only=True):
    """A draft as a reviewer needs it, the decisions first."""

    before_tokens: int
    after_tokens: int
    goal: list[str]  # entries, as Markdown
    next_steps: list[str]
    rules: list[RuleChoice]
    missing: list[Check]  # each can be put back, as its `entry` under its `heading`
    uncovered: list[str]  # headings
    unsupported: list[Unsupported]
    left_out: list[Finding]  # what a budget cut from the person's messages
    unread_tools: list[str]  # not empty if no tool was understood: files, tests and to-dos are then unchecked
    running: list[str]
    added: list[Entry]  # since the last checkpoint; both are empty if there was none
    removed: list[Entry]
    verbatim: list[Entry]  # merely copied by code, so a view may fold them

    @property
    def is_clear(self) -> bool:
        """Whether the checks ran, and found nothing."""
        return not (self.missing or self.uncovered or self.unsupported or self.unread_tools)


def listed_rules(text: str) -> list[str]:
    return [rule_in(entry) for entry in doc.parse(text).get(doc.CONSTRAINTS, ())]


def rule_choices(evidence: Evidence, text: str) -> list[RuleChoice]:
    listed = set(map(fingerprint, listed_rules(text)))
    choices = []
    for rule in (*evidence.rules.values(), *evidence.doubtful.values()):
        revoked_by = evidence.revoked.get(rule.text, "")
        status = RuleStatus.REVOKED if revoked_by else _status(rule.text, evidence)
        choices.append(RuleChoice(rule.text, rule.source, status, fingerprint(rule.text) in listed, revoked_by))
    return sorted(choices, key=lambda choice: list(RuleStatus).index(choice.status))


def _status(rule: str, evidence: Evidence) -> RuleStatus:
    if rule not in evidence.rules:
        return RuleStatus.DOUBTFUL
    return RuleStatus.CARRIED if rule in evidence.reviewed_rules else RuleStatus.NEW


def keep_rule(draft: Draft, rule: str) -> Draft:
    """List a rule under Hard Constraints."""
    dropped = set(unpacked(draft.header.dropped)) - {fingerprint(rule)}
    listed = fingerprint(rule) in map(fingerprint, listed_rules(draft.text))
    text = doc.with_entries(draft.text, doc.CONSTRAINTS, [] if listed else [rule_entry(rule)])
    return Draft(replace(draft.header, dropped=packed(dropped)), text)


def drop_rule(draft: Draft, rule: str) -> Draft:
    """Take a rule off the list. That is a decision, so approval does not count it as missing."""
    entries = doc.parse(draft.text).get(doc.CONSTRAINTS, ())
    others = [entry for entry in entries if fingerprint(rule_in(entry)) != fingerprint(rule)]
    dropped = packed([*unpacked(draft.header.dropped), fingerprint(rule)])
    return Draft(replace(draft.header, dropped=dropped), doc.with_section(draft.text, doc.CONSTRAINTS, others))


def with_rules_as_worded(draft: Draft, rules: Iterable[str]) -> Draft:
    """Undo what a Markdown formatter did to a rule, such as `**init**.py` for `__init__.py`."""
    worded = {_unformatted(rule): rule for rule in rules}
    entries = doc.parse(draft.text).get(doc.CONSTRAINTS, [])
    restored = [entry.replace(rule := rule_in(entry), worded.get(_unformatted(rule), rule), 1) for entry in entries]
    if restored == entries:
        return draft
    return Draft(draft.header, doc.with_section(draft.text, doc.CONSTRAINTS, restored))


def _unformatted(rule: str) -> str:
    unescaped = re.sub(r"\\(?=[*_\[\]<>#])", "", rule)
    return " ".join(unescaped.replace("*", "_").split())


def entries_of(sections: doc.Sections) -> list[Entry]:
    return [Entry(heading, entry) for heading, entries in sections.items() for entry in entries]


def is_verbatim(entry: Entry) -> bool:
    """Whether code copied it from the history or a pin, with no judgement that a person could correct."""
    return entry.heading in (doc.MESSAGES, doc.PINNED, doc.EXCERPTS) or entry.text.startswith(_VERBATIM_OPENINGS)


def not_among(entries: Iterable[Entry], others: Iterable[Entry]) -> list[Entry]:
    """Excerpts are chosen afresh for each checkpoint, so a change in them is no news."""
    known = {entry_fingerprint(entry.text) for entry in others}
    return [entry for entry in entries if entry.heading != doc.EXCERPTS and entry_fingerprint(entry.text) not in known]
