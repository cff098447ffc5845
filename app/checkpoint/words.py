"""Carries the person's messages into a checkpoint. Code does this, never a model."""

import re
from collections.abc import Callable, Container

from msgspec import Struct

from ctxvet.ledger.estimator import Family, estimate
from ctxvet.text import cut_at

from . import document as doc
from .authorship import fingerprint
from .entries import OLDER
from .evidence import Evidence, Excerpt
from .rules import cued_lines

ArchiveText = Callable[[str], str]  # stores a text and returns its path

_NOTE, _GAP = "[ctxvet left out ", "[…]"
_SEAM = re.compile(rf"\n(?:{re.escape(_NOTE)}[^\n]*|{re.escape(_GAP)})\n")
_NUMBER = re.compile(r"[0-9][0-9a-f]*")
_ENDS_TOKENS = 400
_SIZED = 200_000  # characters; what is longer is cut whatever its exact size


class Words(Struct, frozen=True):
    """The person's messages as checkpoint entries."""

    messages: list[str]
    archived: dict[str, str]  # the archive path of each message that is not there whole

    def left_out(self, evidence: Evidence, text: str, surviving: Container[str]) -> list[Excerpt]:
        """Returns the messages that are neither whole in a draft's `user` blocks nor stay in the context."""
        blocks = (doc.unfenced(entry, "user") for found in doc.parse(text).values() for entry in found)
        whole = {fingerprint(block) for block in blocks if block}
        return [
            Excerpt(words, prompt.source, self.archived.get(words, ""))
            for words, prompt in evidence.prompts.items()
            if prompt.source not in surviving and (words in self.archived or fingerprint(words) not in whole)
        ]


def carry_words(evidence: Evidence, each: int, room: int, family: Family, archive: ArchiveText) -> Words:
    """Fits the messages into `room` tokens, with at most `each` for one."""
    prompts = list(evidence.prompts.values())
    sizes = {prompt.text: _size(prompt.text, family) for prompt in prompts}
    # The first and the latest request go first. Short messages come next, so that long ones never crowd them out.
    goal = {*evidence.requests[:1], *evidence.requests[-1:]}
    order = prompts[::-1]
    order.sort(key=lambda one: (one.text not in goal, sizes[one.text] > 2 * _ENDS_TOKENS))
    each = min(each, room // 2) or 1
    kept: dict[str, str] = {}
    archived: dict[str, str] = {}
    for prompt in order:
        text, size = prompt.text, sizes[prompt.text]
        if size > max(each, _ENDS_TOKENS // 4) and len(verbatim_parts(text)) == 1:
            path = archived[text] = archive(text)
            ends = max(min(_ENDS_TOKENS, each // 4) * len(text) // size, 1)
            text = shortened(text, ends, each * len(text) // size - 3 * ends, evidence.rules, path)
            size = estimate(text, family)
        if size <= room or prompt.text in goal:
            room -= size
            kept[prompt.text] = text
    older = evidence.older_messages
    if unfitted := [prompt for prompt in prompts if prompt.text not in kept]:
        # Each archive names the one before it, so that one reference reaches them all.
        path = archive("\n\n".join([*older, *(message_entry(prompt, prompt.text) for prompt in unfitted)]))
        older = [OLDER + path]
        archived |= {prompt.text: path for prompt in unfitted}
    messages = [message_entry(prompt, kept[prompt.text]) for prompt in prompts if prompt.text in kept]
    return Words(older + messages, archived)


def message_entry(prompt: Excerpt, text: str) -> str:
    block = doc.fenced("user", text)
    return f"- {prompt.detail}:\n{block}" if prompt.detail else block


def shortened(text: str, ends: int, middle: int, rules: Container[str], path: str) -> str:
    """Keeps `ends` characters of each end, and up to `middle` characters of the lines between that have a cue."""
    start = max(text.rfind("\n", ends // 2, ends), 0) or cut_at(text, ends)[0]
    stop = text.find("\n", len(text) - ends, len(text) - ends // 2) + 1 or cut_at(text, len(text) - ends)[1]
    kept: dict[str, str] = {}  # by shape, since a log repeats one line with other numbers
    for line in cued_lines(text, start, stop):
        if line not in rules and len(line) <= middle and (shape := _NUMBER.sub("0", line)) not in kept:
            kept[shape] = line
            middle -= len(line) + len(_GAP)
    omitted = max(stop - start - sum(map(len, kept.values())), 0)
    note = f"{_NOTE}{omitted:,} characters. The whole is at {path}]"
    return f"{text[:start]}\n{note}\n" + f"\n{_GAP}\n".join([*kept.values(), text[stop:]])


def verbatim_parts(message: str) -> list[str]:
    """Returns a carried message, less the notes that stand for what was left out."""
    return _SEAM.split(message) if f"\n{_NOTE}" in message else [message]


def is_copy(carried: str, message: str) -> bool:
    """Tells whether a checkpoint's message is this one, whole or shortened."""
    parts = verbatim_parts(carried)
    return carried == message or (len(parts) > 1 and all(part in message for part in parts))


def _size(text: str, family: Family) -> int:
    return estimate(text[:_SIZED], family) * max(len(text), _SIZED) // _SIZED
