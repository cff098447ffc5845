"""Turns a model's summary into sections. What code knows for certain, code adds."""

import re
from textwrap import dedent

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint import openings
from ctxvet.checkpoint.checks import Kept, SearchableText
from ctxvet.text import sendable

from .local import account_sections, with_record
from .summarizer import Material

# Only code writes these blocks: a model's own would pass for the person's words.
_RESERVED_FENCE = re.compile(r"^([ \t]*`{3,})(?:user|pinned)[ \t]*$", re.MULTILINE)
_NAMES = {name.casefold(): name for name in doc.KNOWN if name} | {"goal": doc.GOAL, "key decisions": doc.DECISIONS}
_HEADING = re.compile(
    rf"^(?:#{{1,4}} )?(?:\*\*)?(?:\d\. )?(?:\*\*)?({'|'.join(_NAMES)})(?:[*:]*[ \t]*$|\**:\** (?=\S))",
    re.MULTILINE | re.IGNORECASE | re.ASCII,
)
_FRAME = re.compile(r"<analysis>.*?</analysis>|</?summary>", re.DOTALL)
_RETOLD = "The User's Words, as the Summary Retold Them"


def model_sections(summary: str, material: Material, template: str = "", recorded: bool = False) -> doc.Sections:
    """With no `template`, the summary's own. A `recorded` one is in the history, and work may have followed it."""
    evidence = material.evidence
    sections = _parsed(summary)
    own_template = "nine-section" if doc.TEMPLATES["nine-section"][0] in sections else "checkpoint"
    template = template or own_template
    retold = [entry for heading in doc.CARRIED for entry in sections.pop(heading, ())]
    if recorded:  # the file may have lost messages that the summary's writer still had
        carried = SearchableText("\n".join([*evidence.prompts, *evidence.rules]))
        sections[_RETOLD] = [entry for entry in retold if carried.grade(entry) is Kept.ABSENT]
    sections = doc.in_template(sections, template)
    ours, _ = account_sections(material, evidence.said_before_summary if recorded else len(evidence.said))
    worked_since = recorded and len(evidence.said) > evidence.said_before_summary
    if worked_since:
        for heading in doc.headings_for(doc.NEXT):
            sections[heading] = [openings.STALE + entry.removeprefix("- ") for entry in sections.get(heading, ())]
    else:
        ours = _beside_a_model(ours, sections)
    return with_record(doc.joined(sections, doc.in_template(ours, template)), evidence, template)


def _beside_a_model(ours: doc.Sections, theirs: doc.Sections) -> doc.Sections:
    """What a model tends to retell loosely, and any goal or next step that it left out."""
    exact = (openings.LATEST, openings.BRIEF, openings.PLAN, openings.REJECTED, openings.STEPS)
    lacking = [heading for heading in (doc.GOAL, doc.NEXT) if not doc.section(theirs, heading)]
    return {
        heading: [entry for entry in entries if heading in lacking or entry.startswith(exact)]
        for heading, entries in ours.items()
    }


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
