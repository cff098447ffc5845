"""How text that ctxvet puts into a context is told apart when it is read back."""

from .items import Kind, Topic

CHECKPOINT = "[ctxvet checkpoint]"
MEMORY = "[ctxvet memory]"
RESTORED_FILE = "[ctxvet restored file]"
RESTORED_SKILL = "[ctxvet restored skill]"
ARCHIVED = " Archived at "
PLACEHOLDER_STARTS = ("[Old tool result content cleared]", "[Previous: used ")

INSERTED = {
    CHECKPOINT: (Kind.SUMMARY, "checkpoint", Topic.CHECKPOINT),
    MEMORY: (Kind.MEMORY, "memory", Topic.NOTES),
    RESTORED_FILE: (Kind.REMINDER, "restored", Topic.RESTORED_FILE),
    RESTORED_SKILL: (Kind.SKILL, "skill", Topic.INVOKED_SKILL),
}


def inserted_as(text: str) -> tuple[Kind, str, Topic] | None:
    """The kind, label and topic of text that ctxvet inserted; None for any other."""
    return INSERTED.get(text[: text.find("]", 0, 30) + 1])


def is_placeholder(text: str) -> bool:
    return len(text) < 600 and (text.startswith(PLACEHOLDER_STARTS) or "]" + ARCHIVED in text)


def heading(text: str) -> str:
    """What an inserted text is, in a few words."""
    if text.startswith(CHECKPOINT):
        return "stands for the earlier messages"
    return text[:300].partition("] ")[2].partition("\n")[0]
