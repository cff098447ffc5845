"""What goes with a summary that the agent's client writes, or asks its own model for."""

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.memory import memory_sections
from ctxvet.session import marks
from ctxvet.settings import Settings
from ctxvet.summarizers import prompts

from .drafting import Drafter

_OPENING = (
    f"{marks.MEMORY} Carried through the compaction by ctxvet, and not reviewed by the user. "
    "Text in `user` blocks is the user's own.\n\n"
)
# No approval archives what is cut here, so there is no path to give.
_KEPT_HISTORY = "ctxvet's copy of this session, where its recall tool or `ctxvet search` finds it"
_LEFT_OUT = f"\nOlder messages did not fit here. They are in {_KEPT_HISTORY}.\n"


def summary_prompt(settings: Settings, focus: str = "") -> str:
    """For a model that holds the session. `Drafter.from_summary` takes its answer."""
    instructions = "\n".join(filter(None, [settings.summarizer.instructions, focus]))
    return prompts.session_prompt(settings.checkpoint.template, instructions)


def carried_text(drafter: Drafter, limit: int | None = None) -> str:
    """What a native summary would not keep verbatim, in up to `limit` characters; "" if there is nothing."""
    evidence = drafter.evidence
    sections = doc.joined(
        {
            doc.CONSTRAINTS: [f"- {rule}" for rule in evidence.rules],
            doc.PINNED: [doc.fenced("pinned", pin) for pin in drafter.opened.notes.pins().values()],
            doc.TOOLS: list(evidence.running.values()),
        },
        memory_sections(drafter.material.memory),
        {doc.MESSAGES: drafter.words_archived_by(lambda text: _KEPT_HISTORY).messages},
        evidence.added,
    )
    sections = {heading: list(dict.fromkeys(entries)) for heading, entries in sections.items() if entries}
    fitting = sections if limit is None else _fitting(sections, limit - len(_OPENING) - len(_LEFT_OUT))
    closing = "" if fitting == sections else _LEFT_OUT
    return _OPENING + doc.render(fitting) + closing if sections else ""


def _fitting(sections: doc.Sections, room: int) -> doc.Sections:
    """Earlier sections first, and the newest entries of each."""
    kept: doc.Sections = {}
    for heading, entries in sections.items():
        for entry in reversed(entries):
            size = len(doc.render({"" if heading in kept else heading: [entry]})) + 2
            if size <= room:
                room -= size
                kept.setdefault(heading, []).insert(0, entry)
    return kept
