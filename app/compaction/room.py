"""Where a checkpoint cuts and how large it is. Drafts are filled to these budgets, so the estimate reads no body."""

from collections.abc import Sequence

from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.settings import Settings

from .cut import cuts, last_before
from .plan import Checkpoint

RESULT_CHARACTERS = 4000  # a longer result is quoted by its two ends
_RESULT_TOKENS, _LINE_TOKENS, _FRAME_TOKENS = 1400, 30, 250
LEAST_ROOM = 600


class Room(Struct, frozen=True):
    """The budgets of one checkpoint, in tokens."""

    text: int  # the text and the restored files are filled up to this
    messages: int  # the person's messages, which may take the text past its room
    files: int
    skills: int

    @property
    def least_work(self) -> int:
        """The recent work gets this much, however long the rest of the text is."""
        return self.text // 2


def room_for(entries: Sequence[Entry], replaced: Sequence[Entry], settings: Settings, trigger: int) -> Room:
    """The budgets follow the trigger, so that a checkpoint on a small window leaves most of it free."""
    share = _headroom(entries, trigger) // 5
    size = sum(entry.tokens for entry in replaced if not _is_fixed(entry.item))
    text = min(settings.checkpoint.room_tokens, max(min(share, size // 3), LEAST_ROOM))
    skills = min(share, size // 4)
    return Room(
        text=text,
        messages=min(settings.checkpoint.prompts_budget, max(share, LEAST_ROOM)),
        files=text // 5 or skills,  # recent work shows more for its size, unless the config allows none
        skills=skills,
    )


def checkpoint_cut(entries: Sequence[Entry], settings: Settings, trigger: int) -> int:
    """Returns where the kept tail starts.

    No model has seen the last round's results yet, so that round stays if the next request can hold it at all.
    Earlier rounds stay while the tail is small beside what is summarised.
    """
    if not (options := cuts(entries)):
        raise CtxvetError("this session has nothing to summarise yet")
    headroom = _headroom(entries, trigger)
    last_round = headroom - 2 * min(settings.checkpoint.room_tokens, headroom // 5)
    conversation = sum(entry.tokens for entry in entries if not _is_fixed(entry.item))
    small = min(settings.checkpoint.tail_tokens, conversation // 5, headroom // 5)
    chosen, tail = options[-1], 0
    for cut in reversed(options):
        tail += sum(entry.tokens for entry in entries[cut:chosen] if entry.item.kind is not Kind.THINKING)
        if tail > (last_round if chosen == len(entries) else small):
            break
        chosen = cut
    return chosen


def assumed_checkpoint(entries: Sequence[Entry], settings: Settings, trigger: int) -> Checkpoint:
    """Returns a checkpoint with no text, of the size and at the cut that a real draft would have."""
    cut = checkpoint_cut(entries, settings, trigger)
    room = room_for(entries, entries, settings, trigger)
    removed = [entry for entry in entries[:cut] if not _is_fixed(entry.item)]
    typed = sum(min(entry.tokens, settings.checkpoint.prompt_budget) for entry in entries if entry.item.typed)
    messages = min(typed + _carried_messages(removed, room), room.messages)
    work = min(sum(map(_quoted_tokens, removed)), max(room.text - messages, room.least_work))
    skills = {entry.item.name: entry.tokens for entry in removed if entry.item.topic is Topic.INVOKED_SKILL}
    restored = sum(min(tokens, settings.restore.skill_tokens) for tokens in skills.values())
    size = _FRAME_TOKENS + messages + work + min(restored, room.skills, settings.restore.skills_budget)
    return Checkpoint("", last_before(entries, cut), assumed_tokens=size)


def _headroom(entries: Sequence[Entry], trigger: int) -> int:
    """Returns the tokens between the trigger and what no compaction can free."""
    return max(trigger - sum(entry.tokens for entry in entries if _is_fixed(entry.item)), 0)


def _is_fixed(item: Item) -> bool:
    return item.kind is Kind.PREFIX or item.standing


def _carried_messages(entries: Sequence[Entry], room: Room) -> int:
    """Only the person's messages take a checkpoint past its room, and the next one carries them too."""
    size = sum(entry.tokens for entry in entries if entry.item.topic is Topic.CHECKPOINT)
    files = sum(entry.tokens for entry in entries if entry.item.topic is Topic.RESTORED_FILE)
    size += min(files, room.files)
    return size - room.least_work if size > room.text + _FRAME_TOKENS else 0


def _quoted_tokens(entry: Entry) -> int:
    """Returns the most that an entry can add to a checkpoint's recent work."""
    if entry.item.kind in (Kind.ASSISTANT, Kind.SUMMARY):
        return entry.tokens
    if entry.item.kind is Kind.TOOL_RESULT or entry.item.topic is Topic.REPORT:
        return min(entry.tokens, _RESULT_TOKENS) + _LINE_TOKENS
    return 0
