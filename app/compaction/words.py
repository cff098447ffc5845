"""Carries the person's words into a checkpoint. Code does this, never a model."""

from collections.abc import Callable

from msgspec import Struct

from ..ledger.estimator import Family, estimate
from ..settings import CheckpointSettings
from ..text import one_line
from . import document as doc
from .evidence import Evidence, Finding

ArchiveText = Callable[[str], str]  # stores a text and returns its path

_OMISSION = "[ctxvet left out "
_ANSWERED = "- The user answered: "
_ENDS_TOKENS = 400
_OLDER = "- Older messages that did not fit are archived at "


class Words(Struct, frozen=True):
    constraints: list[str]
    messages: list[str]
    answers: list[str]
    left_out: list[Finding]  # what the budgets cut, each with its archive path as the detail


def carry_words(
    evidence: Evidence, settings: CheckpointSettings, family: Family, archive: ArchiveText
) -> Words:
    """Rules are outside every budget. Of the prompts, the first and then the newest come first."""
    prompts = [
        prompt for prompt in evidence.prompts.values() if prompt.text not in evidence.rules or prompt.detail
    ]
    kept: dict[str, str] = {}
    left_out: list[Finding] = []
    unfitted: list[Finding] = []
    # Short prompts are cheap, so that long ones never crowd them out.
    sizes = {prompt.text: estimate(prompt.text, family) for prompt in prompts}
    order = sorted(
        [*prompts[:1], *reversed(prompts[1:])], key=lambda prompt: sizes[prompt.text] > 2 * _ENDS_TOKENS
    )
    room = settings.prompts_budget
    for prompt in order:
        text, size = prompt.text, sizes[prompt.text]
        if size > min(settings.prompt_budget, max(room, 3 * _ENDS_TOKENS)) and _OMISSION not in text:
            path = archive(text)
            text = _ends(text, size, min(_ENDS_TOKENS, settings.prompt_budget // 3), path)
            size = estimate(text, family)
            left_out.append(Finding(f"the middle of: {one_line(prompt.text, 80)}", prompt.source, path))
        if size > room:
            unfitted.append(prompt)
        else:
            room -= size
            kept[prompt.text] = text
    messages = [_message(prompt, kept[prompt.text]) for prompt in prompts if prompt.text in kept]
    if unfitted:
        path = archive("\n\n".join(doc.fenced("user", p.text) for p in prompts if p.text not in kept))
        messages.insert(0, _OLDER + path)
        left_out += [Finding(one_line(prompt.text, 80), prompt.source, path) for prompt in unfitted]
    answers = [_ANSWERED + answer.text.replace("\n", "\n  ") for answer in evidence.answers]
    return Words([f"- {rule}" for rule in evidence.rules], list(dict.fromkeys(messages)), answers, left_out)


def _message(prompt: Finding, text: str) -> str:
    return (f"- {prompt.detail}:\n" if prompt.detail else "") + doc.fenced("user", text)


def _ends(text: str, tokens: int, keep: int, path: str) -> str:
    size = max(len(text) * keep // tokens, 1)
    opening, ending = text[:size], text[-size:]
    opening = opening[: opening.rfind("\n")] if "\n" in opening[size // 2 :] else opening
    ending = ending[ending.find("\n") + 1 :] if "\n" in ending[: size // 2] else ending
    omitted = len(text) - len(opening) - len(ending)
    note = (
        f"{_OMISSION}{omitted:,} characters. Their rules are under {doc.CONSTRAINTS}; the whole is at {path}]"
    )
    return f"{opening}\n{note}\n{ending}"


def verbatim_parts(message: str) -> list[str]:
    """A carried message, less the note that stands for its middle."""
    opening, found, rest = message.partition(f"\n{_OMISSION}")
    return [opening, rest.partition("\n")[2]] if found else [message]


def with_words(sections: doc.Sections, words: Words, evidence: Evidence) -> doc.Sections:
    """Put the words into a draft. What a person added to these sections last time stays."""
    earlier = evidence.checkpoint
    decisions = doc.DECISIONS if doc.DECISIONS in sections else doc.MESSAGES
    answered = [entry for entries in earlier.values() for entry in entries if entry.startswith(_ANSWERED)]
    merged = {heading: list(entries) for heading, entries in sections.items()}
    # Only code fills these two: a model's own list would be a paraphrase, or an invention.
    merged[doc.CONSTRAINTS] = words.constraints + earlier.get(doc.CONSTRAINTS, [])
    merged[doc.MESSAGES] = words.messages + earlier.get(doc.MESSAGES, []) + earlier.get(doc.PINNED, [])
    merged[decisions] = answered + words.answers + merged[decisions]
    return {heading: list(dict.fromkeys(entries)) for heading, entries in merged.items()}
