"""The help of a screen: what it is for, its keys, and the words that the app uses."""

from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.widgets.keybar import KeyBar, bind, commands
from ctxvet.widgets.lines import Line, wrap
from ctxvet.widgets.rows import Rows

from .base import Page

_MARGIN = 18
_WIDEST_TEXT = 100

# The words are in the order in which a newcomer meets them.
GLOSSARY = {
    "token": "The unit in which a model reads, writes and bills: about three quarters of an English word.",
    "call": "One request to the model, and its answer. One prompt of yours usually leads to many calls.",
    "context": "All that is sent with a call: instructions, tool definitions and the whole conversation so far.",
    "window": "The most tokens that a call can hold.",
    "cache": "The provider remembers the start of a request for some minutes, and bills it at about a tenth when it "
    "comes again unchanged.",
    "cache miss": "A call that paid in full for text that was sent before, after a pause or a change near the start.",
    "round": "One answer of the model with the tool results that it asked for. Cuts fall between rounds.",
    "layer": "A kind of content in the context, such as the system prompt, your prompts or tool results.",
    "source": "Where tokens came from: a file, a command, a tool, a server, a hook or a kind of notice.",
    "notice": "Text that the client adds to the conversation: reminders, hook output, lists of tools and skills.",
    "subagent": "A helper with a context of its own. Only its report enters this one.",
    "~": "An estimate. A figure without it was recorded by the provider.",
    "list prices": "What the API would charge, by its price list or yours. A subscription is billed otherwise.",
    "compaction": "Any way of making a context smaller. ctxvet has three: clear, fold and checkpoint.",
    "auto-compact": "The size at which the client has a model summarise the conversation, and drops the original.",
    "native summary": "The summary that the client's own compaction writes. You do not see it first.",
    "clear": "Replaces old tool results with short references. It needs no model, and is also called micro-compact.",
    "fold": "Replaces each old tool call and its result with one line. Your words and the replies stay.",
    "recall": "The agent's tool for reading back what was cleared or folded.",
    "soft line": "The size from which a fold pays for itself.",
    "archive": "ctxvet's copy of whatever it took out of a context. `ctxvet show` and `ctxvet search` find it again.",
    "checkpoint": "A summary that you review and approve. Code carries your own words into it unchanged.",
    "cut": "Where a checkpoint ends. The rounds after it stay as they are.",
    "verbatim": "Word for word.",
    "rule": "An instruction of yours that should outlast the task, such as “never push to main”.",
    "pin": "A message that stays word for word through every compaction by ctxvet.",
    "session memory": "Notes kept beside the transcript. What a checkpoint lacks of them is added after it.",
    "policy": "In a replay: when to clear results, when to summarise, and what to keep.",
    "gate": "A plugin that offers a fold when it pays, and holds the agent's own compaction for your answer.",
    "fallback": "What the gate does when nobody answers in time. The list of compactions marks it as unreviewed.",
    "transcript": "The file in which the client records a session. ctxvet never changes it.",
}


class HelpScreen(Page):
    """Lists the bindings that apply on the screen that asked for it."""

    BINDINGS: ClassVar[list[BindingType]] = [bind("help.glossary", "g", "Go to the glossary", "glossary")]

    def __init__(self, about: Page) -> None:
        super().__init__()
        self._text = about.HELP_TEXT
        self._commands = commands(about)
        self._glossary_row = 0
        self.pager = Rows(title="Help", cursor=False).add_class("pager")
        self.keybar = KeyBar()

    def compose(self) -> ComposeResult:
        yield from (self.pager, self.keybar)

    def on_mount(self) -> None:
        self.keybar.rename("app.help", "")

    def on_rows_resized(self) -> None:
        width = min(self.pager.row_width, _WIDEST_TEXT)
        about = list(self._screen_lines(width))
        self._glossary_row = len(about) + 1
        self.pager.show_lines([*about, [], *_glossary_lines(width)])

    def action_glossary(self) -> None:
        self.pager.scroll_to(y=self._glossary_row, animate=False)

    def _screen_lines(self, width: int) -> Iterator[Line]:
        for paragraph in self._text.splitlines():
            yield from wrap([(paragraph, "")], width)
            yield []
        yield [("Keys", "bold"), ("  each with its id for [keys] in the config", "muted")]
        for command in self._commands:
            meaning = [(command.binding.tooltip, ""), (f"  {command.id}", "faint")]
            yield from _defined(" ".join(command.keys), meaning, width)


def _glossary_lines(width: int) -> Iterator[Line]:
    yield [("Glossary", "bold"), ("  taught by: ctxvet demo --lesson", "muted")]
    for word, meaning in GLOSSARY.items():
        yield from _defined(word, [(meaning, "")], width)


def _defined(term: str, meaning: Line, width: int) -> Iterator[Line]:
    for number, row in enumerate(wrap(meaning, width - _MARGIN)):
        yield [(f"{'' if number else term:>{_MARGIN - 2}}  ", "bold accent"), *row]
