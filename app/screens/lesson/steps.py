"""The lesson's text, and the screen that each step is told on.

In a text, {name} is a figure from `facts.py`, and [scope.name] is the key of a binding.
"""

from collections.abc import Callable
from typing import NamedTuple

from ctxvet.screens.base import Page
from ctxvet.screens.inspector.screen import InspectorScreen
from ctxvet.screens.reader import ReaderScreen
from ctxvet.screens.replay.compare import CompareScreen
from ctxvet.screens.replay.screen import ReplayScreen
from ctxvet.screens.review.screen import ReviewScreen
from ctxvet.views.inspector.outline import Place, View
from ctxvet.workflow.replay.simulator import ReplayOptions

from .facts import LOST_RULE, Facts


class Task(NamedTuple):
    """Something for the learner to do, and what the step says once it is done."""

    is_done: Callable[[Facts, Page], bool]
    afterwards: str


class Step(NamedTuple):
    """One screen, and a few sentences about it."""

    title: str
    text: str
    screen: Callable[[Facts], Page]
    task: Task | None = None


def _reads_the_lost_rule(facts: Facts, page: Page) -> bool:
    return isinstance(page, ReaderScreen) and LOST_RULE in page.text


def _has_approved(facts: Facts, page: Page) -> bool:
    return any(event.event_type == "checkpoint" for event in facts.opened.workspace.events.read()[0])


STEPS = (
    Step(
        "Tokens",
        "A model reads and bills text in tokens, which are pieces of words. This is the first call of a made-up "
        "coding session. The prompt under the cursor has {prompt_words} words and takes {prompt_tokens} tokens. Yet "
        "the call sends {first_call}: the agent's instructions and the description of every tool go with it.",
        lambda facts: InspectorScreen(facts.opened, at=Place(call=1, item=facts.first_prompt.id)),
    ),
    Step(
        "The window",
        "A model remembers nothing, so each call sends the whole conversation again. That is the context: the bar "
        "at the top. It must fit the model's window, here {window} tokens. At {auto_compact}, the auto-compact line, "
        "the client makes room without asking. Press [inspector.call_after] a few times to see the next calls grow.",
        lambda facts: InspectorScreen(facts.opened, at=Place(call=1)),
    ),
    Step(
        "The cache",
        "This session's {calls} sent {sent} tokens in all, most of them repeats. The provider keeps the start of a "
        "recent request in a cache, and bills it at a tenth. {cached} came from there, which saved {saved}. "
        "A long pause, or a change to an early message, loses the cache.",
        lambda facts: InspectorScreen(facts.opened, at=Place(view=View.COST)),
    ),
    Step(
        "Watch it fill",
        "Here is the morning again, call by call. Each file that the agent reads and each command that it runs adds "
        "its output, and nothing leaves. The replay stops one call short of the auto-compact line. "
        "[replay.back] and [replay.forward] step through it.",
        lambda facts: ReplayScreen(facts.opened, facts.filling),
    ),
    Step(
        "What filled it",
        "The same moment, by source. Of {fullest} tokens, {results_share} are tool results: files, logs and test "
        "runs, most of them long since used. All that the person typed is {typed} tokens. There are three ways to "
        "make room, and the next three steps show one each.",
        lambda facts: InspectorScreen(facts.opened, at=Place(call=facts.fullest_call, view=View.SOURCES)),
    ),
    Step(
        "First way: clear old results",
        "Micro-compact (✂) swaps old tool results for a placeholder. It needs no model, and here it frees "
        "{clearing_frees} tokens. It is not free: the edit loses the cache, and this call pays {clearing_cache} "
        "to fill it again. And the agent must fetch again any result that it still needs.",
        lambda facts: ReplayScreen(facts.opened, facts.clearing),
    ),
    Step(
        "Second way: a summary",
        "This is what the client really did (▼). A model wrote {summary_size} tokens about the conversation, and "
        "the rest was dropped. That frees the most, {summary_frees}, and writing it costs {summary_cost}. The larger "
        "cost is that a model chose what to keep, and nobody checked.",
        lambda facts: ReplayScreen(facts.opened, facts.summarising),
    ),
    Step(
        "Third way: session memory",
        "Notes are kept outside the conversation and put back after every summary, so they never wear away. In "
        "this replay the person's rules come through the summary that way. They cost {memory_size} tokens in every "
        "later call. What nobody noted is not saved.",
        lambda facts: ReplayScreen(facts.opened, facts.remembering),
    ),
    Step(
        "What it all costs",
        "Each row is this session under one policy. Some look cheaper, but a replay leaves out the work that an "
        "agent would redo. On real sessions, summarising early or under review cost about as much as leaving it to "
        "the client. The reason to take charge is what is kept.",
        lambda facts: CompareScreen(facts.simulator, facts.simulator.native_policy, ReplayOptions()),
    ),
    Step(
        "Find the lost rule",
        "Real summaries are good, and keep most of what was asked. So does this one, which was written to be "
        "like them; [inspector.zoom] shows it. But it lost one rule. Your turn: move to the rule marked ✗, and press "
        "[list.choose] to see where it was said.",
        lambda facts: InspectorScreen(facts.opened, at=Place(view=View.COMPACTIONS)),
        Task(
            _reads_the_lost_rule,
            "That is it. The rule was the second sentence of a prompt, and the summary quoted only the first. "
            "Nothing in the summary shows that anything is missing.",
        ),
    ),
    Step(
        "What that led to",
        "After the summary the agent did not know the rule. It limited the webhook routes too, and committed. The "
        "message under the cursor is the person finding out. The context is now nearly full again.",
        lambda facts: InspectorScreen(facts.opened, at=Place(item=facts.complaint.id)),
    ),
    Step(
        "Approve a checkpoint",
        "A checkpoint is a summary that you see first. Code copies your words into it, so the lost rule is back. "
        "Your turn: move down to it; [review.decide] drops or keeps a rule. Then approve with [review.approve], "
        "and confirm. The sample itself is never changed.",
        lambda facts: ReviewScreen(facts.opened, {}),
        Task(_has_approved, "Approved. A new session was written in a scratch folder, and the agent could resume it."),
    ),
    Step(
        "Your own sessions",
        "Every approval is listed here, and [inspector.undo] undoes one. Run `ctxvet` in a project to "
        "open your own sessions, and `ctxvet gate install` to be asked before your agent compacts. "
        "[app.help] on any screen explains its keys and words.",
        lambda facts: InspectorScreen(facts.opened, at=Place(view=View.COMPACTIONS)),
    ),
)
