"""How text that ctxvet puts into a context is told apart when it is read back."""

import re

from .items import Kind, Topic

CHECKPOINT = "[ctxvet checkpoint]"
FOLD = "[ctxvet fold]"
MEMORY = "[ctxvet memory]"
RESTORED_FILE = "[ctxvet restored file]"
RESTORED_SKILL = "[ctxvet restored skill]"
BRIDGE = "Noted."  # the agent's reply to an inserted text, where roles must alternate
ARCHIVED = " Archived at "
CLEARED = " [cleared by ctxvet]"  # follows a placeholder of the person's own wording that nothing else marks
PLACEHOLDER_STARTS = ("[Old tool result content cleared]", "[Previous: used ")
_ARCHIVE_PATH = re.compile(rf"{ARCHIVED}.*[/\\][0-9a-f]{{20}}(?:\.\w+)+\Z")
SAMPLE_NAME = "/5e0c9a71d43b8f26a7c1.txt"  # stands in for an archived file's name, which is a hash of the same length

INSERTED = {
    CHECKPOINT: (Kind.SUMMARY, "checkpoint", Topic.CHECKPOINT),
    FOLD: (Kind.REMINDER, "fold", Topic.FOLD),
    MEMORY: (Kind.MEMORY, "memory", Topic.NOTES),
    RESTORED_FILE: (Kind.REMINDER, "restored", Topic.RESTORED_FILE),
    RESTORED_SKILL: (Kind.SKILL, "skill", Topic.INVOKED_SKILL),
}


def inserted_as(text: str) -> tuple[Kind, str, Topic] | None:
    """Returns the kind, label and topic of text that ctxvet inserted, or None for any other."""
    return INSERTED.get(text[: text.find("]", 0, 30) + 1])


def is_placeholder(text: str, kind: Kind = Kind.USER) -> bool:
    """A person may quote an archive's path, so the path alone marks only a tool result."""
    if kind is Kind.TOOL_RESULT and text.startswith(FOLD):
        return True
    if len(text) >= 600 or ("[" not in text and ARCHIVED not in text):
        return False
    wording = _ARCHIVE_PATH.sub("", text)
    is_archived = wording != text and (kind is Kind.TOOL_RESULT or (text.startswith("[") and wording.endswith("]")))
    return is_archived or text.startswith(PLACEHOLDER_STARTS) or wording.endswith(CLEARED)


def heading(text: str) -> str:
    """Returns what an inserted text is, in a few words."""
    if text.startswith(CHECKPOINT):
        return "stands for the earlier messages"
    if text.startswith(FOLD):
        return "old tool calls, a line each"
    return text[:300].partition("] ")[2].partition("\n")[0]
