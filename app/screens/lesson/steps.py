"""The lesson's text, and the screen that each step is told on.

In a text, {name} is a figure from `facts.py`, and [scope.name] is the key of a binding.
"""

from collections.abc import Callable
from typing import NamedTuple

from ctxvet.screens.base import Page
from ctxvet.screens.conversation import ConversationScreen, HeldScreen
from ctxvet.screens.inspector.screen import InspectorScreen
from ctxvet.screens.memory import MemoryScreen
from ctxvet.screens.reader import ReaderScreen
from ctxvet.screens.replay.compare import CompareScreen
from ctxvet.screens.replay.screen import ReplayScreen
from ctxvet.screens.review.screen import ReviewScreen
from ctxvet.views.inspector.outline import Place, View
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator

from .facts import NOTE, QUERY, LessonFacts


class Exercise(NamedTuple):
    """Something for the learner to do, and what the step says once it is done."""

    is_done: Callable[[LessonFacts, Page], bool]
    afterwards: str


class LessonStep(NamedTuple):
    """One screen, and a few sentences about it."""

    title: str
    text: str
    screen: Callable[[LessonFacts], Page]
    exercise: Exercise | None = None


def _memory_with_a_note(facts: LessonFacts) -> Page:
    notes = facts.opened.notes
    if not notes.memory():
        notes.edit_memory("", NOTE)
    return MemoryScreen(facts.opened)


def _has_approved(facts: LessonFacts, page: Page) -> bool:
    return any(event.event_type == "checkpoint" for event in facts.opened.workspace.events.read()[0])


def _comparison(facts: LessonFacts) -> Page:
    simulator = Simulator(facts.long)
    return CompareScreen(simulator, simulator.native_policy, ReplayOptions())


STEPS = (
    LessonStep(
        "Tokens",
        "A model reads and bills text in tokens, which are pieces of words. This is the first call of a made-up "
        "coding session. The prompt under the cursor has {prompt_words} words and takes {prompt_tokens} tokens. Yet "
        "the call sends {first_call}: the agent's instructions and the description of every tool go with it.",
        lambda facts: InspectorScreen(facts.opened, at=Place(call=1, item=facts.first_prompt.id)),
    ),
    LessonStep(
        "The window",
        "A model remembers nothing, so each call sends the whole conversation again. That is the context: the "
        "coloured bar. It must fit the model's window, here {window} tokens. At {auto_compact}, the auto-compact line, "
        "the client makes room without asking. Press [inspector.call_after] a few times to see the next calls grow.",
        lambda facts: InspectorScreen(facts.opened, at=Place(call=1)),
    ),
    LessonStep(
        "The cache",
        "This session's {calls} sent {sent} tokens in all, most of them repeats. The provider keeps the start of a "
        "recent request in a cache, and bills it at a tenth. {cached} came from there, which saved {saved}.",
        lambda facts: InspectorScreen(facts.opened, at=Place(view=View.COST)),
    ),
    LessonStep(
        "Watch it fill",
        "Here is the morning again, call by call. Each file that the agent reads and each command that it runs adds "
        "its output, and nothing leaves. The replay stops one call short of the auto-compact line.",
        lambda facts: ReplayScreen(facts.opened, facts.filling),
    ),
    LessonStep(
        "What filled it",
        "The same moment, by source. Of {fullest} tokens, {results_share} are tool results: files, logs and test "
        "runs, most of them long since used. All that the person typed is {typed} tokens. Agents make room in three "
        "layers, and the next three steps show one each.",
        lambda facts: InspectorScreen(facts.opened, at=Place(call=facts.fullest_call, view=View.SOURCES)),
    ),
    LessonStep(
        "Layer 1: clear old results",
        "A clear (✂) swaps old tool results for a placeholder. It needs no model, and here it frees "
        "{clearing_frees} tokens. It is not free: the edit loses the cache, and this call pays {clearing_cache} "
        "to fill it again.",
        lambda facts: ReplayScreen(facts.opened, facts.clearing),
    ),
    LessonStep(
        "Layer 2: a summary",
        "This is what the client really did (▼). A model wrote {summary_size} tokens about the conversation, and "
        "the rest was dropped. That frees the most, {summary_frees}, and writing it costs {summary_cost}. The larger "
        "cost is that a model chose what to keep, and nobody checked.",
        lambda facts: ReplayScreen(facts.opened, facts.summarising),
    ),
    LessonStep(
        "Layer 3: session memory",
        "These notes are kept outside the conversation. They go back in after every checkpoint, so they "
        "never wear away. Press [memory.edit] to add one of your own.",
        _memory_with_a_note,
    ),
    LessonStep(
        "What a summary can lose",
        "After the summary, the agent limited the webhook routes, and here the person finds out. They had forbidden "
        "it. Did the agent ignore that, or forget it? Your turn: press [conversation.held].",
        lambda facts: ConversationScreen(facts.opened, at=Place(item=facts.complaint.id)),
        Exercise(
            lambda facts, page: isinstance(page, HeldScreen),
            "It forgot. The rule was the second sentence of a prompt, and the summary quoted only the first.",
        ),
    ),
    LessonStep(
        "A checkpoint",
        "A checkpoint is a summary that you see first. Code copies your words into it, so the lost rule is back. "
        "Your turn: approve it with [review.approve], and confirm. The sample itself is never changed.",
        lambda facts: ReviewScreen(facts.opened, {}),
        Exercise(_has_approved, "Approved. A new session was written in a scratch folder, for the agent to resume."),
    ),
    LessonStep(
        "Why a long context is dear",
        "This session has a window of a million tokens, so its client never made room. But every call pays for the "
        "whole context again. A call cost {early_call} near the start, and {late_call} at the end.",
        lambda facts: InspectorScreen(facts.long, at=Place(view=View.COST)),
    ),
    LessonStep(
        "A pause",
        "The cache lasts an hour at most. This call came the next morning, and had to write all {pause_tokens} "
        "tokens to the cache again. It cost {pause_cost}, for one short prompt.",
        lambda facts: InspectorScreen(facts.long, at=Place(call=facts.pause_call)),
    ),
    LessonStep(
        "The fold",
        "A fold swaps each old tool call and its result for one line. Every word of yours and every reply stays, and "
        "no model is asked. Here it would take the context from {long_tokens} to {folded_tokens}. Your turn: press "
        "[inspector.deep] to preview it.",
        lambda facts: InspectorScreen(facts.long),
    ),
    LessonStep(
        "Recall",
        "What was folded is not lost. ctxvet gives the agent a tool, recall, that searches all that the session ever "
        "held. This is its answer after that fold, to an agent that asks about an old error.",
        lambda facts: ReaderScreen(f"recall “{QUERY}”", facts.recalled),
    ),
    LessonStep(
        "Folding when it pays",
        "A fold costs one cache write, and then every call is cheaper. The first row is the session as it ran. The "
        "second replays it with a fold whenever that pays, and charges for what the agent would fetch again.",
        _comparison,
    ),
    LessonStep(
        "Your own sessions",
        "You now know ctxvet's three ways to make room: fold, clear and checkpoint. Run `ctxvet usage` to see what "
        "folding would have saved you, and `ctxvet gate install` to be offered a fold when it pays. "
        "[app.help] on any screen explains its keys and words.",
        lambda facts: InspectorScreen(facts.long),
    ),
)
