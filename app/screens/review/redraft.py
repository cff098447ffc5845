"""The questions that lead to another draft. Nothing is sent before the person has seen its size, host and cost."""

from collections.abc import Callable

from msgspec.structs import replace

from ctxvet.checkpoint.document import TEMPLATES
from ctxvet.screens.base import Page
from ctxvet.screens.dialogs import Ask, Choose, Prompt
from ctxvet.summarizers import registry
from ctxvet.summarizers.summarizer import Options, Quote
from ctxvet.text import one_line
from ctxvet.widgets.lines import Line
from ctxvet.workflow.compact.draft_job import DraftJob

from .drafts import Drafts

_TYPED_OPTIONS = {"m": "model", "i": "instructions"}


class Redrafting:
    """Asks which summarizer to use and with which options, and then calls `start`."""

    def __init__(self, page: Page, drafts: Drafts, start: Callable[[str], object], is_free: Callable[[], bool]) -> None:
        """A question is put only while the page `is_free`."""
        self._page, self._drafts, self._start, self._is_free = page, drafts, start, is_free
        settings, hold = drafts.opened.workspace.settings, drafts.hold
        instructions = (hold and hold.focus) or settings.summarizer.instructions
        self._options = Options(settings.checkpoint.template, settings.summarizer.model, instructions)

    def job(self, name: str) -> DraftJob:
        """Reads the session."""
        return DraftJob(self._drafts.drafter(), name, self._options)

    def choose(self) -> None:
        summarizers = list(registry.summarizers().values())
        lines: list[Line] = [[(f"{each.name:<8}", "bold"), (each.description, "")] for each in summarizers]
        lines.append([(f"Switch to the {self._other_template()} template", "muted")])

        def chosen(index: int | None) -> None:
            if index == len(summarizers):
                self._options = replace(self._options, template=self._other_template())
                self.choose()
            elif index is not None:
                self.offer(summarizers[index].name)

        self._page.ask(Choose(f"Draft again, in the {self._options.template} template", lines), chosen)

    def offer(self, name: str) -> None:
        if registry.summarizer(name).sends:
            self._page.background("quote", lambda: self.job(name).quote(), lambda quote: self._confirm(name, quote))
        else:
            self._start(name)

    def _confirm(self, name: str, quote: Quote | None) -> None:
        options = self._options
        lines: list[Line] = [
            [(str(quote), "")],
            [],
            [("template: ", "muted"), (options.template, "")],
            [("instructions: ", "muted"), (one_line(options.instructions) or "none", "")],
        ]
        keys = ("y", "send"), ("m", "model"), ("t", "template"), ("i", "instructions"), ("escape", "cancel")
        if self._is_free():
            self._page.ask(Ask("Send the history to a model?", lines, *keys), lambda key: self._answered(name, key))

    def _answered(self, name: str, key: str | None) -> None:
        if key == "y":
            self._start(name)
        elif key == "t":
            self._change(name, "template", self._other_template())
        elif option := _TYPED_OPTIONS.get(key or ""):
            prompt = Prompt(option.capitalize(), one_line(getattr(self._options, option), 2000))
            self._page.ask(prompt, lambda value: self._change(name, option, value))

    def _change(self, name: str, option: str, value: str | None) -> None:
        if value is not None:
            self._options = replace(self._options, **{option: value})
        self.offer(name)

    def _other_template(self) -> str:
        return next(name for name in TEMPLATES if name != self._options.template)
