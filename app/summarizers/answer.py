"""Turns a model's summary into sections. What code knows for certain, code adds."""

import re

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.phrasing import record_sections

from .summarizer import Material

# Only code writes these blocks: a model's own would pass for the person's words.
_RESERVED_FENCE = re.compile(r"^(`{3,})(?:user|pinned)$", re.MULTILINE)


def model_sections(summary: str, material: Material, template: str = "", recorded: bool = False) -> doc.Sections:
    evidence = material.evidence
    template = template or ("nine-section" if doc.TEMPLATES["nine-section"][0] in summary else "checkpoint")
    headings = doc.TEMPLATES[template]
    names = {name.casefold(): name for name in (*headings, *doc.CARRIED)}
    text = re.sub(
        rf"^(?:#{{1,4}} )?(?:\*\*)?(?:\d\. )?(?:\*\*)?({'|'.join(names)})[*:]*[ \t]*$",
        lambda found: f"## {names[found[1].casefold()]}",
        _RESERVED_FENCE.sub(r"\1text", doc.verbatim(summary)),
        flags=re.MULTILINE | re.IGNORECASE | re.ASCII,
    )
    sections: doc.Sections = {heading: [] for heading in ("", *headings)}
    sections |= {heading: entries for heading, entries in doc.parse(text).items() if heading not in doc.CARRIED}
    for heading, entries in record_sections(evidence).items():
        sections[doc.heading_in(template, heading)] += entries
    return sections
