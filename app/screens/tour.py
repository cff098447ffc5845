"""The guided tour: a few steps, told on the real screens."""

from typing import TYPE_CHECKING, NamedTuple

from ctxvet.session.items import Kind
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.lines import wrap
from ctxvet.workflow.sessions.demo import Demo

from .audit import AuditScreen

if TYPE_CHECKING:
    from ctxvet.screens.inspector.screen import InspectorScreen


class Step(NamedTuple):
    title: str
    text: str
    action: str = ""


STEPS = (
    Step(
        "What fills a context",
        "An agent sends its whole conversation again with every call. The bar above is that request, by layer. "
        "What you typed is a sliver of it: most is files and logs that tools returned.",
    ),
    Step(
        "The lines",
        "The window is finite. At the auto-compact line the client has a model summarise everything and throws "
        "the rest away, without asking you. The columns show the context growing toward it, call by call.",
    ),
    Step(
        "Micro-compact",
        "The cheapest remedy needs no model: old tool results (✂) become a one-line reference to an archive. "
        "░ on the bar is what that frees. Try + and - to keep more or fewer.",
        "micro",
    ),
    Step(
        "A summary that drops a rule",
        "This is another sample, after the client compacted it. The summary lost a rule that the user gave (✗), "
        "and the agent went on to break it. Enter shows where the rule was said.",
    ),
    Step(
        "Pinning and approving",
        "In a ctxvet checkpoint, code carries your words and the checklist proves it. Your first prompt is now "
        "pinned, so it stays whole in every round. e edits; nothing changes until a approves.",
        "checkpoint",
    ),
    Step(
        "Memory",
        "Notes and pins live outside the transcript and return after each compaction. That is all of it: "
        "r in the inspector replays a session under other policies, and o opens the other samples.",
        "memory",
    ),
)
_AUDIT_STEP, _AUDITED_SAMPLE = 3, "ratelimit"


class Tour:
    def __init__(self, inspector: "InspectorScreen", demo: Demo) -> None:
        self.inspector, self.demo, self.number = inspector, demo, -1

    async def advance(self) -> bool:
        """Show the next step. False once the tour is over."""
        await self.clear()
        self.number += 1
        if self.number == len(STEPS):
            return False
        inspector, step = self.inspector, STEPS[self.number]
        if self.number == _AUDIT_STEP:
            await inspector.app.push_screen(AuditScreen(self.demo.open(_AUDITED_SAMPLE)))
        elif step.action == "checkpoint":
            self._pin_first_prompt()
        if step.action:
            await inspector.run_action(step.action)
        coach = Canvas(id="coach")
        coach.border_title = f"Tour {self.number + 1} of {len(STEPS)}: {step.title}"
        coach.border_subtitle = "n next · t end the tour"
        coach.show(lambda width, height: wrap([(step.text, "")], width))
        screen = inspector.app.screen.add_class("touring")
        screen.call_later(screen.mount, coach)
        return True

    async def clear(self) -> None:
        """Back to the plain inspector."""
        inspector = self.inspector
        while inspector in inspector.app.screen_stack[:-1]:
            await inspector.app.pop_screen()
        await inspector.remove_class("touring").query("#coach").remove()
        if inspector.preview:
            inspector.action_micro()

    def _pin_first_prompt(self) -> None:
        inspector = self.inspector
        first = next((item for item in inspector.snapshot.session.items if item.kind is Kind.USER), None)
        if first and first.id not in inspector.choices.pins:
            inspector.jump_to(first.id)
            inspector.action_pin()
