"""Carries the person's words into a checkpoint. Code does this, never a model."""

from collections.abc import Callable

from msgspec import Struct

from ctxvet.ledger.estimator import Family, estimate
from ctxvet.settings import CheckpointSettings
from ctxvet.text import one_line

from . import document as doc
from .evidence import Evidence, Finding
from .openings import ANSWERED, OLDER
from .pastes import is_shortened, shortened
from .phrasing import rule_entry

ArchiveText = Callable[[str], str]  # stores a text and returns its path

_ENDS_TOKENS = 400
_SIZED = 200_000  # characters; what is longer is cut whatever its exact size


class Words(Struct, frozen=True):
    """The person's words as checkpoint entries."""

    constraints: list[str]
    messages: list[str]
    answers: list[str]
    left_out: list[Finding]  # what the budgets cut, each with its archive path as the detail


def carry_words(evidence: Evidence, settings: CheckpointSettings, family: Family, archive: ArchiveText) -> Words:
    """Rules are outside every budget. Of the prompts, the first and then the newest come first."""
    prompts = [prompt for prompt in evidence.prompts.values() if prompt.text not in evidence.rules or prompt.detail]
    kept: dict[str, str] = {}
    left_out: list[Finding] = []
    unfitted: list[Finding] = []
    # Short prompts are cheap, so that long ones never crowd them out.
    sizes = {prompt.text: _size(prompt.text, family) for prompt in prompts}
    order = sorted([*prompts[:1], *reversed(prompts[1:])], key=lambda prompt: sizes[prompt.text] > 2 * _ENDS_TOKENS)
    room = settings.prompts_budget
    for prompt in order:
        text, size = prompt.text, sizes[prompt.text]
        budget = min(settings.prompt_budget, max(room, 3 * _ENDS_TOKENS))
        if size > budget and not is_shortened(text):
            path, ends = archive(text), min(_ENDS_TOKENS, budget // 3)
            middle = (min(budget, room) - 2 * ends) * 2 // 3
            per_token = len(text) / size
            text = shortened(text, max(int(ends * per_token), 1), int(middle * per_token), evidence.rules, path)
            size = estimate(text, family)
            left_out.append(Finding(f"the middle of: {one_line(prompt.text, 80)}", prompt.source, path))
        if size > room:
            unfitted.append(prompt)
        else:
            room -= size
            kept[prompt.text] = text
    messages = [_message(prompt, kept[prompt.text]) for prompt in prompts if prompt.text in kept]
    older = [entry for entry in evidence.checkpoint.get(doc.MESSAGES, ()) if entry.startswith(OLDER)]
    if unfitted:
        # Each archive names the one before it, so that one reference reaches them all.
        path = archive("\n\n".join([*older, *(_message(p, p.text) for p in prompts if p.text not in kept)]))
        older = [OLDER + path]
        left_out += [Finding(one_line(prompt.text, 80), prompt.source, path) for prompt in unfitted]
    answers = [ANSWERED + "\n  ".join(filter(str.strip, found.text.split("\n"))) for found in evidence.answers]
    constraints = [rule_entry(rule, evidence.revoked.get(rule, "")) for rule in evidence.rules]
    return Words(constraints, older + messages, answers, left_out)


def _size(text: str, family: Family) -> int:
    return estimate(text[:_SIZED], family) * max(len(text), _SIZED) // _SIZED


def _message(prompt: Finding, text: str) -> str:
    return (f"- {prompt.detail}:\n" if prompt.detail else "") + doc.fenced("user", text)


def with_words(sections: doc.Sections, words: Words, evidence: Evidence) -> doc.Sections:
    """Put the words into a draft, and with them whatever a person added to earlier checkpoints."""
    answered = [entry for entries in evidence.checkpoint.values() for entry in entries if entry.startswith(ANSWERED)]
    merged = dict(sections)
    if doc.CONSTRAINTS not in merged:  # the nine-section template has no place for rules, so they lead
        merged = {"": merged.pop("", []), doc.CONSTRAINTS: []} | merged
    merged[doc.CONSTRAINTS] = words.constraints + merged[doc.CONSTRAINTS]
    merged[doc.MESSAGES] = words.messages + merged.get(doc.MESSAGES, [])
    decisions = doc.DECISIONS if doc.DECISIONS in merged else doc.MESSAGES
    merged[decisions] = answered + words.answers + merged[decisions]
    for heading, entries in evidence.added.items():
        merged[heading] = merged.get(heading, []) + entries
    merged = {"": merged.pop("", [])} | merged
    own_headings = {heading for heading, entries in evidence.added.items() if not entries}
    return {
        heading: list(dict.fromkeys(found)) for heading, found in merged.items() if found or heading in own_headings
    }
