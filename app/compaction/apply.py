"""The one function that turns a context and a plan into the next context.

The preview, the file writer, the gate and the simulator all call it, so they cannot disagree.
"""

import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.entries import Basis, Entry
from ctxvet.ledger.estimator import Family, estimate, framing
from ctxvet.session import marks
from ctxvet.session.items import Author, Item, Kind, Topic, unrecorded
from ctxvet.text import one_line

from .cut import covered
from .inserts import checkpoint_text, fold_line, fold_text, pins_text, placeholder_text
from .lasting import in_force, pairs
from .plan import Checkpoint, Fate, Plan

_CLEARING = (Fate.ARCHIVE, Fate.DROP)


class Result(Struct, frozen=True):
    """The next context, and how it differs from the last."""

    entries: tuple[Entry, ...]
    texts: dict[str, str]  # of the placeholders and inserted items, by id
    archived: tuple[Entry, ...]  # their placeholders still want the archive's path
    replaced: tuple[Entry, ...]  # as they were before
    removed: tuple[Entry, ...]
    before: int
    after: int
    untouched: int  # tokens ahead of the first edit, which the prompt cache keeps
    thinking: int  # tokens of thinking that an edit before it invalidated
    folded: tuple[Entry, ...] = ()  # those of `removed` that the fold took
    lines: dict[str, str] = {}  # the fold's line for each result, by id

    @property
    def freed(self) -> int:
        return self.before - self.after

    @property
    def changed(self) -> bool:
        return bool(self.texts or self.removed)


def can_clear(item: Item) -> bool:
    return item.recorded and not (item.cleared or item.standing) and item.kind not in (Kind.PREFIX, Kind.SUMMARY)


def placeholder(item: Item, fate: Fate, plan: Plan, family: Family) -> tuple[str, int]:
    """What stands in for a cleared item, less any archive path, and its size with that path. It reads no body."""
    text = placeholder_text(item, fate, plan)
    path = marks.ARCHIVED + plan.archive_folder + marks.SAMPLE_NAME if fate is Fate.ARCHIVE else ""
    return text, _size(text + path, item.kind, family)


def apply(entries: Sequence[Entry], plan: Plan, family: Family) -> Result:
    return _Edit(entries, plan, family).result()


class _Edit:
    """One pass over a context, which decides on each entry in turn."""

    def __init__(self, entries: Sequence[Entry], plan: Plan, family: Family) -> None:
        self.entries, self.plan, self.family = entries, plan, family
        checkpoint = plan.checkpoint
        self.span = covered(entries, checkpoint.first, checkpoint.last) if checkpoint else range(0)
        self.lasting = in_force([entry.item for entry in entries]) if checkpoint else set()
        self.folding = _foldable(entries, plan, self.span)
        self.fold_after = _fold_place(entries, self.folding)
        self.after: list[Entry] = []
        self.carried: list[Entry] = []  # what outlasts the checkpoint, and follows it
        self.archived: list[Entry] = []
        self.replaced: list[Entry] = []
        self.removed: list[Entry] = []
        self.folded: list[Entry] = []
        self.texts: dict[str, str] = {}
        self.lines: dict[str, tuple[int, str]] = {}  # each with the number of the person's messages before it
        self.untouched = self.thinking = self.standing = self.prompts = 0
        self.edited = self.kept_thinking = False

    def result(self) -> Result:
        for index, entry in enumerate(self.entries):
            self._decide(index, entry)
            if self.plan.checkpoint and index == self.span.stop - 1:
                self._insert_checkpoint(self.plan.checkpoint, entry)
            if index == self.fold_after:
                self._insert_fold(entry)
        return Result(
            entries=tuple(self.after),
            texts=self.texts,
            archived=tuple(self.archived),
            replaced=tuple(self.replaced),
            removed=tuple(self.removed),
            before=sum(entry.tokens for entry in self.entries),
            after=sum(entry.tokens for entry in self.after),
            untouched=self.untouched,
            thinking=self.thinking,
            folded=tuple(self.folded),
            lines={id: line for id, (_, line) in self.lines.items()},
        )

    def _decide(self, index: int, entry: Entry) -> None:
        item = entry.item
        fate = self._clearing_fate(item)
        if index in self.span and item.kind is not Kind.PREFIX:
            self._summarise(entry, fate)
        elif item.id in self.folding or self._is_rest_of_folded(index):
            self._fold(entry)
        elif item.kind is Kind.THINKING and (fate or (self.edited and not self.plan.server_side)):
            self._drop_thinking(entry, chosen=fate is not None)
        elif fate:
            self._clear(entry, fate)
        else:
            self._keep(entry)

    def _is_rest_of_folded(self, index: int) -> bool:
        """What a step measured beyond its items' estimates is booked after them, and leaves with them."""
        is_rest = index > 0 and self.entries[index].item.kind is Kind.UNEXPLAINED
        return is_rest and self.entries[index - 1].item.id in self.folding

    def _clearing_fate(self, item: Item) -> Fate | None:
        fate = self.plan.fates.get(item.id)
        return fate if fate in _CLEARING and item.id not in self.plan.pins and can_clear(item) else None

    def _summarise(self, entry: Entry, fate: Fate | None) -> None:
        self.edited = True
        item = entry.item
        is_paired = item.kind in (Kind.TOOL_USE, Kind.TOOL_RESULT)
        if item.standing:
            self.standing += entry.tokens
        elif item.id in self.lasting and not fate:
            self.carried.append(entry)
        elif item.id in self.lasting and fate and is_paired:
            self.carried.append(self._cleared(entry, fate))
        else:
            self.removed.append(entry)
            if fate is Fate.ARCHIVE:
                self.archived.append(entry)

    def _fold(self, entry: Entry) -> None:
        self.edited = True
        self.removed.append(entry)
        self.folded.append(entry)
        if _gets_a_line(entry.item):
            self.lines[entry.item.id] = self.prompts, fold_line(entry.item, self.plan)

    def _drop_thinking(self, entry: Entry, chosen: bool) -> None:
        # The oldest blocks may go without harm to later ones; a gap may not be left.
        self.edited |= self.kept_thinking
        self.removed.append(entry)
        if not chosen:
            self.thinking += entry.tokens

    def _clear(self, entry: Entry, fate: Fate) -> None:
        self.edited = True
        self.after.append(self._cleared(entry, fate))

    def _cleared(self, entry: Entry, fate: Fate) -> Entry:
        item = entry.item
        self.texts[item.id], tokens = placeholder(item, fate, self.plan, self.family)
        if entry.basis is Basis.SHRUNK and entry.tokens <= tokens < item.estimate:
            tokens = tokens * entry.tokens // item.estimate  # on the same scale as what it replaces
        self.replaced.append(entry)
        if fate is Fate.ARCHIVE:
            self.archived.append(entry)
        return Entry(replace(item, cleared=True, estimate=tokens), tokens, Basis.ESTIMATE, entry.round)

    def _keep(self, entry: Entry) -> None:
        self.kept_thinking |= entry.item.kind is Kind.THINKING
        self.prompts += entry.item.kind is Kind.USER
        if not (self.edited or self.removed):
            self.untouched += entry.tokens
        self.after.append(entry)

    def _insert_checkpoint(self, checkpoint: Checkpoint, last: Entry) -> None:
        if self.standing:
            title = "sent again by the client"
            resent = unrecorded(f"resent:{last.item.id}", Kind.PREFIX, "prefix", title, self.standing)
            self.after.append(Entry(resent, self.standing, Basis.CARRIED, last.round))
        text = checkpoint_text(checkpoint, self._lost_pins(), self.plan.recall)
        self._insert(text, checkpoint.last, 0, last.round, checkpoint.assumed_tokens)
        for number, extra in enumerate(checkpoint.extras, 1):
            self._insert(extra, checkpoint.last, number, last.round)
        self.after += [replace(entry, round=last.round) for entry in self.carried]

    def _lost_pins(self) -> list[str]:
        """The pinned texts that the next context would otherwise lack."""
        if not self.plan.pins:
            return []
        staying = (*self.after, *self.carried, *self.entries[self.span.stop :])
        held = {entry.item.id for entry in staying if entry.item.kind is not Kind.THINKING}
        return [text for id, text in self.plan.pins.items() if id not in held]

    def _insert_fold(self, last: Entry) -> None:
        is_first = not any(entry.item.topic is Topic.FOLD for entry in self.after)
        self._insert(fold_text(self.lines.values(), self.plan.recall, is_first), last.item.id, 0, last.round)
        if self.plan.lacking_pins:
            self._insert(pins_text(self.plan.lacking_pins), last.item.id, 1, last.round)

    def _insert(self, text: str, after_id: str, number: int, round: int, assumed_tokens: int = 0) -> None:
        kind, label, topic = marks.inserted_as(text) or marks.INSERTED[marks.RESTORED_FILE]
        tokens = assumed_tokens or _size(text, kind, self.family)
        id = f"{label}-{zlib.crc32(after_id.encode()):x}:{number}"
        name = marks.heading(text)
        item = replace(unrecorded(id, kind, label, one_line(name), tokens, topic), name=name, author=Author.CTXVET)
        self.texts[id] = text
        self.after.append(Entry(item, tokens, Basis.ESTIMATE, round))


def _foldable(entries: Sequence[Entry], plan: Plan, summarised: range) -> set[str]:
    """The part of the plan's fold that leaves a valid request, and takes none of the conversation's words."""
    if not plan.fold:
        return set()
    items = [entry.item for index, entry in enumerate(entries) if index not in summarised]
    named = {item.id for item in items if item.id in plan.fold and item.id not in plan.pins and _can_fold(item)}
    whole = [(call, result) for call, result in pairs(items) if call.id in named and result.id in named]
    replies = {call.reply for call, _ in whole}
    return {item.id for pair in whole for item in pair} | set(_lone_items(items, named, replies))


def _lone_items(items: Sequence[Item], named: set[str], replies: set[str]) -> Iterator[str]:
    """Named notices and thinking, and the thinking of `replies`, which could be left with nothing else."""
    for item in items:
        is_named = item.id in named and item.kind not in (Kind.TOOL_USE, Kind.TOOL_RESULT)
        if is_named or (item.kind is Kind.THINKING and item.reply in replies):
            yield item.id


def _can_fold(item: Item) -> bool:
    is_conversation = item.typed or item.kind in (Kind.USER, Kind.ASSISTANT, Kind.SUMMARY, Kind.PREFIX)
    return item.recorded and not (item.standing or is_conversation)


def _gets_a_line(item: Item) -> bool:
    return item.kind is Kind.TOOL_RESULT or item.topic is Topic.RESTORED_FILE


def _fold_place(entries: Sequence[Entry], folding: set[str]) -> int | None:
    """The index that the fold follows: its last item, or that round's last result, as results must come first."""
    listed = [index for index, entry in enumerate(entries) if entry.item.id in folding and _gets_a_line(entry.item)]
    if not listed:
        return None
    place = listed[-1]
    for index in range(place + 1, len(entries)):
        if entries[index].round != entries[place].round:
            break
        if entries[index].item.kind is Kind.TOOL_RESULT:
            place = index
    return place


@lru_cache(maxsize=64)
def _size(text: str, kind: Kind, family: Family) -> int:
    return estimate(text, family) + framing(kind, family)
