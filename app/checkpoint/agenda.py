"""What a review must decide, and the edits that decide it."""

import re
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from . import document as doc
from .authorship import fingerprint, packed, unpacked
from .checks import Check, Unsupported
from .draft import Draft
from .evidence import Evidence, Excerpt
from .rules import offers, typed_sentences


class RuleStatus(StrEnum):
    """Why a rule is in the review. They are listed in this order."""

    NEW = "new"  # listed by code or proposed by a model, and no review has seen it yet
    DOUBTFUL = "doubtful"  # it has a rule's cue, and is offered but not listed
    CARRIED = "carried"  # an earlier review kept it


class RuleChoice(Struct, frozen=True):
    """A sentence of the person's, to keep under Hard Constraints or to drop."""

    text: str
    source: str  # the item that it comes from
    status: RuleStatus
    kept: bool  # it stands in the draft now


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
    left_out: list[Excerpt]  # what a budget cut from the person's messages
    unread_tools: list[str]  # not empty if no tool was understood: files, tests and to-dos are then unchecked
    running: list[str]

    @property
    def is_clear(self) -> bool:
        """Whether the checks ran, and found nothing."""
        return not (self.missing or self.uncovered or self.unsupported or self.unread_tools)


def rule_choices(evidence: Evidence, draft: Draft) -> list[RuleChoice]:
    listed = doc.listed_rules(draft.text)
    kept = set(map(fingerprint, listed))
    proposed = typed_sentences(listed, evidence.unreviewed)
    statuses = [
        *((found, RuleStatus.CARRIED) for rule, found in evidence.rules.items() if rule in evidence.reviewed_rules),
        *((found, RuleStatus.NEW) for found in evidence.rules.values()),
        *((found, RuleStatus.DOUBTFUL) for found in offers(evidence.unreviewed)),
        *((found, RuleStatus.NEW) for found in proposed),
    ]
    choices: dict[str, RuleChoice] = {}
    for found, status in statuses:
        choices.setdefault(found.text, RuleChoice(found.text, found.source, status, fingerprint(found.text) in kept))
    return sorted(choices.values(), key=lambda choice: list(RuleStatus).index(choice.status))


def keep_rule(draft: Draft, rule: str) -> Draft:
    """List a rule under Hard Constraints."""
    dropped = set(unpacked(draft.header.dropped)) - {fingerprint(rule)}
    listed = fingerprint(rule) in map(fingerprint, doc.listed_rules(draft.text))
    text = doc.with_entries(draft.text, doc.CONSTRAINTS, [] if listed else [f"- {rule}"])
    return Draft(replace(draft.header, dropped=packed(dropped)), text)


def drop_rule(draft: Draft, rule: str) -> Draft:
    """Takes a rule off the list. That is a decision, so approval does not count it as missing."""
    entries = doc.parse(draft.text).get(doc.CONSTRAINTS, ())
    others = [entry for entry in entries if fingerprint(entry) != fingerprint(rule)]
    dropped = packed([*unpacked(draft.header.dropped), fingerprint(rule)])
    return Draft(replace(draft.header, dropped=dropped), doc.with_section(draft.text, doc.CONSTRAINTS, others))


def with_rules_as_worded(draft: Draft, rules: Iterable[str]) -> Draft:
    """Undo what a Markdown formatter did to a rule, such as `**init**.py` for `__init__.py`."""
    worded = {_unformatted(f"- {rule}"): f"- {rule}" for rule in rules}
    entries = doc.parse(draft.text).get(doc.CONSTRAINTS, [])
    restored = [worded.get(_unformatted(entry), entry) for entry in entries]
    if restored == entries:
        return draft
    return Draft(draft.header, doc.with_section(draft.text, doc.CONSTRAINTS, restored))


def _unformatted(rule: str) -> str:
    unescaped = re.sub(r"\\(?=[*_\[\]<>#])", "", rule)
    return " ".join(unescaped.replace("*", "_").split())
