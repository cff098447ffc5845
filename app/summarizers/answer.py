"""Turns a model's summary into sections. What code knows for certain, code adds."""

import re

from ..compaction import document as doc
from ..compaction.evidence import Evidence
from ..compaction.phrasing import record_sections

# Code alone fills these, and writes these blocks: a model's own would pass for the person's words.
_RESERVED = (doc.CONSTRAINTS, doc.MESSAGES, doc.PINNED)
_RESERVED_FENCE = re.compile(r"^(`{3,})(?:user|pinned)$", re.MULTILINE)


def model_sections(summary: str, evidence: Evidence, template: str) -> doc.Sections:
    headings = doc.TEMPLATES[template]
    names = "|".join(map(re.escape, (*headings, *_RESERVED)))
    text = re.sub(
        rf"^(?:#{{1,4}} )?(?:\*\*)?(?:\d\. )?(?:\*\*)?({names})[*:]*[ \t]*$",
        r"## \1",
        _RESERVED_FENCE.sub(r"\1text", summary),
        flags=re.MULTILINE,
    )
    sections: doc.Sections = {heading: [] for heading in ("", *headings)}
    sections |= {heading: entries for heading, entries in doc.parse(text).items() if heading not in _RESERVED}
    for heading, entries in record_sections(evidence).items():
        sections[doc.heading_in(template, heading)] += entries
    return sections
