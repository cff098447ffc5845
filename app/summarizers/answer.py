"""Turns a model's summary into sections."""

import re
from textwrap import dedent

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.checks import SearchableText
from ctxvet.checkpoint.rules import typed_sentences
from ctxvet.text import sendable

from .summarizer import Material

# Only code writes these blocks: a model's own would pass for the person's words.
_RESERVED_FENCE = re.compile(r"^([ \t]*`{3,})(?:user|pinned)[ \t]*$", re.MULTILINE)
_NAMES = {name.casefold(): name for name in doc.KNOWN if name} | {"goal": doc.GOAL, "key decisions": doc.DECISIONS}
_HEADING = re.compile(
    rf"^(?:#{{1,4}} )?(?:\*\*)?(?:\d\. )?(?:\*\*)?({'|'.join(_NAMES)})(?:[*:]*[ \t]*$|\**:\** (?=\S))",
    re.MULTILINE | re.IGNORECASE | re.ASCII,
)
_FRAME = re.compile(r"<analysis>.*?</analysis>|</?summary>", re.DOTALL)
_RECORDED = "The client's model wrote the account below at its last compaction, before any later work."
_RETOLD = "The User's Words, as the Summary Retold Them"


def model_sections(summary: str, material: Material, recorded: bool = False) -> doc.Sections:
    """Returns what a model may write. Its rules count only where they are whole sentences that the person typed."""
    evidence, sections = material.evidence, _parsed(material.mask(summary).text)
    proposed = typed_sentences(sections.get(doc.CONSTRAINTS, ()), evidence.unreviewed)
    retold = [entry for heading in doc.CARRIED for entry in sections.pop(heading, ())]
    if recorded:  # the file may have lost messages that the summary's writer still had
        carried = SearchableText("\n".join([*evidence.prompts, *evidence.rules]))
        sections[_RETOLD] = [entry for entry in retold if not carried.nearest(entry)]
        sections[""].insert(0, _RECORDED)
    return sections | {doc.CONSTRAINTS: [f"- {rule.text}" for rule in proposed]}


def _parsed(summary: str) -> doc.Sections:
    text = _RESERVED_FENCE.sub(r"\1text", _FRAME.sub("", sendable(summary)))
    opening, *parts = _HEADING.split(text)
    names = [_NAMES[name.casefold()] for name in parts[::2]]
    if doc.TEMPLATES["nine-section"][0] in names:
        opening = ""  # the client's frame, and the model's thinking
    bodies = (dedent(body).strip("\n") for body in parts[1::2])
    return doc.joined(
        doc.parse(opening), *(doc.parse(f"## {name}\n{body}") for name, body in zip(names, bodies, strict=True))
    )
