"""The whole conversation on one screen, and what the agent still had of it at any call."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.session.items import Item
from ctxvet.text import one_line, plural
from ctxvet.views.content import readable
from ctxvet.views.conversation import RETENTION_SIGNS, held_tally, stands_close, step_lines, summary_notes
from ctxvet.views.inspector.outline import Place
from ctxvet.views.items import label_of
from ctxvet.views.overview import identity
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.lines import Line
from ctxvet.widgets.scroller import Scroller
from ctxvet.workflow.explain.cost import SessionCost
from ctxvet.workflow.explain.incidents import ConversationStep, EarlierMessage, earlier_messages, whole_conversation
from ctxvet.workflow.recall.record import SessionRecord
from ctxvet.workflow.sessions.open_session import OpenSession

from .base import Page, explain
from .panes import Block, Outline, TitleBar
from .reader import ReaderScreen


class ConversationScreen(Page):
    """Answers with the place that the person wants to inspect, if any."""

    HELP_TEXT = (
        "All that was said and done, across compactions. ⚑ marks what the records show: an interrupt, a rejected "
        "call, a rewind, and a call that failed again and again. ▼ is a compaction.\n"
        "To tell a message that the agent ignored from one that it had lost, go to where it went wrong and ask what "
        "that call held."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("conversation.next_mark", "n,right_square_bracket", "The next mark", "marks", action="mark(1)"),
        bind("conversation.previous_mark", "N,left_square_bracket", "The previous mark", "marks", action="mark(-1)"),
        bind("conversation.held", "w", "Show which of your earlier messages this call held", "what it held"),
        bind(
            "conversation.previous_prompt",
            "left_curly_bracket",
            "Your previous message",
            "prompts",
            action="prompt(-1)",
        ),
        bind("conversation.next_prompt", "right_curly_bracket", "Your next message", "prompts", action="prompt(1)"),
        bind("conversation.inspect", "i", "Show this call's context in the inspector", "inspect"),
    ]

    def __init__(self, opened: OpenSession, cost: SessionCost | None = None, at: Place | None = None) -> None:
        """It opens at the item or the call of `at`, or else at the end."""
        super().__init__()
        self._opened, self._at = opened, at or Place()
        self._costs = {turn.prompt.id: turn for turn in cost.prompts if turn.prompt} if cost else {}
        self.steps: list[ConversationStep] = []
        self._marks: list[int] = []
        self.title_bar, self.scroller = TitleBar("Conversation"), Scroller()

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.scroller, KeyBar(enter="open"))

    def on_mount(self) -> None:
        self.background("conversation", lambda: whole_conversation(SessionRecord(self._opened)), self._show, self._say)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self.steps) or action not in ("mark", "prompt", "held", "inspect")

    @property
    def step(self) -> ConversationStep:
        return self.steps[self.scroller.block]

    def _say(self, message: str) -> None:
        self.scroller.show_blocks(1, lambda block, width: [[(one_line(message), "italic muted")]])

    def _show(self, steps: list[ConversationStep]) -> None:
        if not steps:
            self._say("No messages yet.")
            return
        self.steps = steps
        self._marks = [index for index, step in enumerate(steps) if step.incident]
        self.scroller.show_blocks(len(steps), self._lay_out)
        wanted = [index for index, step in enumerate(steps) if self._is_first_place(step)]
        self.scroller.go_to(wanted[-1] if wanted else len(steps) - 1)
        self.refresh_bindings()

    def _is_first_place(self, step: ConversationStep) -> bool:
        if self._at.item:
            return any(item and item.id == self._at.item for item in (step.item, step.result))
        return step.call == self._at.call

    def _lay_out(self, index: int, width: int) -> list[Line]:
        step = self.steps[index]
        try:
            lines = step_lines(step, self._costs.get(step.item.id) if step.item else None, width)
        except Exception as error:  # The file may have gone, and a failure while painting would end the app.
            lines = [[(one_line(explain(error)), "warn")]]
        is_close = index + 1 < len(self.steps) and stands_close(step, self.steps[index + 1])
        return lines if is_close else [*lines, []]

    def on_scroller_moved(self) -> None:
        status = ""
        if self.steps:
            status = plural(len(self._marks), "mark")
            if self.step.incident:
                status = f"mark {self._marks.index(self.scroller.block) + 1:,} of {len(self._marks):,}"
            status += f" · call {self.step.call:,}"
        self.title_bar.show_title(identity(self._opened.snapshot), status=[(status, "muted")])

    def on_scroller_chosen(self) -> None:
        if self.steps:
            _read(self, self.step, [item for item in (self.step.item, self.step.result) if item])

    def _go_to_next(self, indexes: Sequence[int], direction: int, none: str) -> None:
        """Goes round at either end."""
        ahead = [index for index in indexes[::direction] if (index - self.scroller.block) * direction > 0]
        if indexes:
            self.scroller.go_to((ahead or indexes[::direction])[0])
        else:
            self.tell(none)

    def action_mark(self, direction: int) -> None:
        self._go_to_next(self._marks, direction, "The records show no interrupt, rejection, rewind or compaction.")

    def action_prompt(self, direction: int) -> None:
        typed = [index for index, step in enumerate(self.steps) if step.typed]
        self._go_to_next(typed, direction, "You typed nothing in this session.")

    def action_held(self) -> None:
        index, call = self.scroller.block, self.step.call
        self.app.push_screen(HeldScreen(call, lambda: earlier_messages(self.steps, index)))

    def action_inspect(self) -> None:
        step = self.step
        if step.context.source.name != str(self._opened.ref):
            self.tell("That call is of an earlier session, which this one continues.")
        else:
            is_made = step.call <= len(step.context.source.history.calls)
            self.dismiss(Place(call=step.call if is_made else None, item=step.item.id if step.item else ""))


class HeldScreen(Page):
    """Lists the person's earlier messages, each with how one call's request had it."""

    HELP_TEXT = (
        "A message that was held stood in the request word for word. One that was summarised had been replaced by a "
        "summary, and one that was gone had left with no summary of it.\n"
        "Passages are compared by their words alone. A summary may say the same in other words, or the opposite in "
        "the same words."
    )

    def __init__(self, call: int, find: Callable[[], list[EarlierMessage]]) -> None:
        super().__init__()
        self._call, self._find = call, find
        self.title_bar = TitleBar("Your earlier messages")
        self.messages = Outline[EarlierMessage](empty="Reading the session…")

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.messages, KeyBar(enter="read"))

    def on_mount(self) -> None:
        self.background("held", self._find, self._show, self.messages.say)

    def _show(self, messages: list[EarlierMessage]) -> None:
        blocks: list[Block[EarlierMessage]] = []
        for message in messages:
            sign = RETENTION_SIGNS[message.retention]
            blocks.append(Block([(one_line(message.words, 400), "")], [sign], message, most_rows=3))
            blocks += [Block(note, [(" " * len(sign[0]), "")], most_rows=2) for note in summary_notes(message)]
            blocks.append(Block([]))
        self.title_bar.show_title(held_tally(self._call, messages))
        self.messages.say("You had typed nothing before this call.")
        self.messages.show_blocks(blocks)

    def on_outline_opened(self) -> None:
        if (message := self.messages.subject) and message.step.typed:
            _read(self, message.step, [message.step.typed])


def _read(page: Page, step: ConversationStep, items: Sequence[Item]) -> None:
    """Opens the whole text of a message, or of a call and its result."""

    def find() -> tuple[str, str, str]:
        texts = [readable(item, step.context.source.body(item)) for item in items]
        return label_of(items[0]), "\n\n".join(text for text, _ in texts), texts[-1][1]

    if items:
        page.background("read", find, lambda found: page.open_unless_left(ReaderScreen(*found)))
