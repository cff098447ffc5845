"""A session's whole conversation with the incidents that its records show, and what each call still held."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint.checks import SearchableText
from ctxvet.checkpoint.rules import sentences
from ctxvet.session.context import moment
from ctxvet.session.items import Author, Item, Kind, Topic
from ctxvet.session.tools import CallOutcome
from ctxvet.workflow.recall.record import Found, HeldContext, Identity, SessionRecord, identity

FAILURES_IN_A_ROW = 3
_COPYING_SECONDS = 5  # A compaction writes its copies of kept messages within this time.
_SHOWN_KINDS = (Kind.USER, Kind.ASSISTANT, Kind.TOOL_USE, Kind.IMAGE)
_SHORTEST_SENTENCE, _MOST_SENTENCES = 12, 40
_SHOWN_TOPICS = (Topic.INTERRUPT, Topic.REPORT)


class Incident(StrEnum):
    """A place where the records show that something went wrong, or was taken away."""

    INTERRUPT = "interrupt"
    REJECTION = "rejection"
    REWIND = "rewind"
    REPEATED_FAILURE = "repeated failure"
    COMPACTION = "compaction"


class ConversationStep(Struct, frozen=True):
    """A message, a tool call with its result, or an incident that has no message of its own."""

    context: HeldContext
    call: int  # This call wrote it, or was the first to be sent it.
    item: Item | None = None
    result: Item | None = None
    incident: Incident | None = None
    is_rewound: bool = False

    @property
    def typed(self) -> Item | None:
        """The item that holds words of the person's, if there is one."""
        return next((item for item in (self.item, self.result) if item and item.typed), None)


class Retention(StrEnum):
    """How a call's request held an earlier message."""

    HELD = "held"
    SUMMARISED = "only summarised"
    GONE = "gone"


class EarlierMessage(Struct, frozen=True):
    """One of the person's messages, as a later call had it."""

    step: ConversationStep
    words: str
    retention: Retention
    nearest: str = ""  # This passage of the summary shares the most words with it.
    untraced: tuple[str, ...] = ()  # No passage of the summary shares a third of the words of these sentences.


def whole_conversation(record: SessionRecord) -> list[ConversationStep]:
    """Returns all that was said and done, oldest first, with what was rewound in its place."""
    steps: list[ConversationStep] = []
    for context in reversed(record.contexts):
        if context.earlier and (context.items or context.began):
            steps.append(ConversationStep(context, context.first_call, context.summary, incident=Incident.COMPACTION))
        own = _steps(context, [item for item in context.items if not _is_copy(item, context)])
        steps += sorted([*_rewound(context), *own], key=lambda step: step.call)
    return list(_with_incidents(steps))


@lru_cache(maxsize=4)
def _stamps(context: HeldContext) -> set[tuple[Identity, str]]:
    return {(identity(item), item.time) for item in context.items}


def _is_copy(item: Item, context: HeldContext) -> bool:
    """Whether a compaction carried an item over. The person may also have typed the same words again."""
    earlier = context.earlier
    if not earlier or identity(item) not in earlier.held:
        return False
    if item.time and (identity(item), item.time) in _stamps(earlier):
        return True
    is_at_once = not context.began or moment(item.time) - moment(context.began.time) < _COPYING_SECONDS
    return Found(context, item).call <= context.first_call and (is_at_once or not item.typed)


def _steps(context: HeldContext, items: Sequence[Item]) -> list[ConversationStep]:
    results = {item.tool_use_id: item for item in items if item.kind is Kind.TOOL_RESULT}
    return [
        ConversationStep(
            context,
            Found(context, item).call,
            item,
            results.get(item.tool_use_id) if item.kind is Kind.TOOL_USE else None,
        )
        for item in items
        if item.kind in _SHOWN_KINDS or item.topic in _SHOWN_TOPICS
    ]


def _rewound(context: HeldContext) -> Iterator[ConversationStep]:
    """Yields the branches that were abandoned in a context. Their calls are in the history, and not in it."""
    source = context.source
    known = {item.id for item in context.session.items}
    answered = {source.history.call_of(item) for item in context.session.items if item.reply}
    for last in range(context.next_call - 1, context.first_call - 1, -1):
        if last in answered:
            continue
        transcript = source.transcript.until(source.history.calls[last - 1].end)
        branch = HeldContext(replace(source, transcript=transcript, session=transcript.read()), context.began, None)
        branch.earlier = context.earlier
        steps = _steps(branch, [item for item in branch.items if item.id not in known and not _is_copy(item, branch)])
        known.update(item.id for item in branch.items)
        answered.update(source.history.call_of(item) for item in branch.session.items if item.reply)
        # A file may also hold one session after another.
        if branch.session.id == context.session.id and any(step.item and step.item.reply for step in steps):
            yield from (replace(step, is_rewound=True) for step in steps)
            yield ConversationStep(context, last + 1, incident=Incident.REWIND)


def _with_incidents(steps: Sequence[ConversationStep]) -> Iterator[ConversationStep]:
    failures: Counter[int] = Counter()
    was_stopped = False
    for step in steps:
        incident = step.incident
        if step.item and step.item.topic is Topic.INTERRUPT:
            if was_stopped:  # The client follows a stopped call with a notice of the same thing.
                continue
            incident = Incident.INTERRUPT
        elif step.result:
            tool = step.result.tool
            incident = {CallOutcome.REJECTED: Incident.REJECTION, CallOutcome.INTERRUPTED: Incident.INTERRUPT}.get(
                tool.outcome
            )
            failures[tool.request] = failures[tool.request] + 1 if tool.outcome is CallOutcome.FAILED else 0
            if failures[tool.request] == FAILURES_IN_A_ROW:
                incident = Incident.REPEATED_FAILURE
        was_stopped = incident in (Incident.REJECTION, Incident.INTERRUPT)
        yield replace(step, incident=incident)


def earlier_messages(steps: Sequence[ConversationStep], index: int) -> list[EarlierMessage]:
    """Returns the person's messages from before a step, each as the request of that step's call had it."""
    context = steps[index].context
    opening = [
        item for item in context.items if _stands_for_history(item) and Found(context, item).call <= steps[index].call
    ]
    summary = SearchableText("\n".join(context.source.body(item).text for item in opening))
    has_summary = any(item.kind is Kind.SUMMARY for item in opening)
    has_checkpoint = any(item.topic is Topic.CHECKPOINT for item in opening)
    messages = []
    for step in steps[:index]:
        if item := step.typed:
            words = step.context.source.body(item).words
            # A summary may hold a few words by chance, but a checkpoint quotes every message.
            is_quoted = (len(words) >= _SHORTEST_SENTENCE or has_checkpoint) and summary.holds(words)
            if is_quoted or _is_carried(item, step, context):
                messages.append(EarlierMessage(step, words, Retention.HELD))
            elif has_summary and _was_summarised(item, step):
                messages.append(_summarised(step, words, summary))
            else:
                messages.append(EarlierMessage(step, words, Retention.GONE))
    return messages


def _stands_for_history(item: Item) -> bool:
    return item.kind is Kind.SUMMARY or item.author is Author.CTXVET


def _is_carried(item: Item, step: ConversationStep, context: HeldContext) -> bool:
    """Whether a context holds this very message, and not merely the same words that were typed again."""
    if (identity(item), item.time) in _stamps(context):
        return True
    copy = context.held.get(identity(item))
    return copy is not None and not step.is_rewound and _is_copy(copy, context)


def _was_summarised(item: Item, step: ConversationStep) -> bool:
    """Whether the compaction at which a message left wrote a summary."""
    following = step.context.later
    while following and _is_carried(item, step, following):
        following = following.later
    return bool(following and following.summary) and not step.is_rewound


def _summarised(step: ConversationStep, words: str, summary: SearchableText) -> EarlierMessage:
    texts = [sentence.text for sentence in sentences(words) if len(sentence.text) >= _SHORTEST_SENTENCE]
    passages = {text: summary.nearest(text) for text in texts[:_MOST_SENTENCES]}
    untraced = [sentence for sentence, passage in passages.items() if not passage and not summary.holds(sentence)]
    nearest = next(filter(None, passages.values()), "")
    # An encrypted summary has no text in which to find anything.
    return EarlierMessage(step, words, Retention.SUMMARISED, nearest, tuple(untraced) if summary.text.strip() else ())
