"""The changes to a draft that one key makes."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.agenda import RuleChoice, drop_rule, keep_rule
from ctxvet.checkpoint.checks import Check
from ctxvet.checkpoint.draft import Draft
from ctxvet.checkpoint.restore import Restored
from ctxvet.compaction.cut import covered, cuts, last_before
from ctxvet.ledger.entries import Entry


def toggled(draft: Draft, choice: RuleChoice | Check | Restored) -> Draft:
    """Judged by the draft, since `choice` may be a keystroke behind it."""
    if isinstance(choice, Restored):
        restore = tuple(sorted({*draft.header.restore} ^ {choice.name}))
        section = doc.parse(draft.text).get(doc.RESTORED, [])
        entries = [entry for entry in section if choice.text.partition("\n")[0] not in entry.split("\n", 2)[:2]]
        if choice.name in restore:
            entries.append(choice.entry)
        return Draft(replace(draft.header, restore=restore), doc.with_section(draft.text, doc.RESTORED, entries))
    if isinstance(choice, RuleChoice) or choice.topic == "rule":
        kept = keep_rule(draft, choice.text)
        return drop_rule(draft, choice.text) if kept.text == draft.text else kept
    lacking = [] if choice.entry in draft.text else [choice.entry]
    return Draft(draft.header, doc.with_entries(draft.text, choice.heading, lacking))


def with_cut_moved(draft: Draft, entries: Sequence[Entry], direction: int) -> Draft:
    """By one round, if there is one."""
    span = covered(entries, draft.header.first, draft.header.cut)
    further = [cut for cut in cuts(entries) if cut > span.start and (cut - span.stop) * direction > 0]
    if not further:
        return draft
    cut = last_before(entries, further[0] if direction > 0 else further[-1])
    return Draft(replace(draft.header, cut=cut), draft.text)
