"""Drafts that a model writes. Nothing is sent before `write` or `exact_size` is awaited."""

import asyncio
import re
from collections.abc import Callable
from functools import cached_property

from ctxvet.checkpoint.draft import Draft
from ctxvet.compaction.breaker import Breaker
from ctxvet.compaction.cut import cuts
from ctxvet.errors import CtxvetError, describe
from ctxvet.ledger.estimator import estimate, family_of
from ctxvet.ledger.models import STANDARD_WINDOW, known_window
from ctxvet.store.events import Event
from ctxvet.store.prices import prices_for
from ctxvet.summarizers import api, claude, prompts
from ctxvet.summarizers.answer import model_sections
from ctxvet.text import one_line, plural, short

from .approval import about_session
from .drafting import Drafter, Review

_ROUTES = {"api": (api.summarize, "the API"), "claude": (claude.summarize, "`claude -p`")}
_MODEL_FOR_OTHER_AGENTS = "claude-sonnet-5-6"
_MODEL_NAME = re.compile(r"\w[\w.:/@\[\]-]{0,300}", re.ASCII)
_USABLE_SHARE = 0.85  # of the window, since the history's size is an estimate
_SMALLEST_PART = 10_000


class ModelDraft:
    def __init__(
        self,
        drafter: Drafter,
        route: str,
        model: str | None = None,
        template: str | None = None,
        instructions: str | None = None,
    ) -> None:
        settings = drafter.settings
        self.drafter, self.route, self.settings = drafter, route, settings.summarizer
        self.model = model or self.settings.model or _claude_model(drafter)
        self.template = template or settings.checkpoint.template
        self.instructions = "\n".join(filter(None, [self.settings.instructions, instructions]))

    @cached_property
    def _parts(self) -> list[prompts.Part]:
        # Both would fail only after the call had been paid for.
        if not cuts(self.drafter.snapshot.entries):
            raise CtxvetError("this session has nothing to summarise yet")
        if not _MODEL_NAME.fullmatch(self.model):
            raise CtxvetError(f"{one_line(self.model, 60)}: not the name of a model")
        window = int((known_window(self.model) or STANDARD_WINDOW) * _USABLE_SHARE)
        # A part shares the window with the checkpoint so far and with the answer.
        room = max(window - 2 * self.settings.max_output - self._overhead, _SMALLEST_PART)
        lines = prompts.quoted(self.drafter.items, self.drafter.opened.body)
        return prompts.in_parts(lines, room, family_of(self.model))

    @cached_property
    def _overhead(self) -> int:
        empty = prompts.prompt([], "", self.template, self.instructions)
        return estimate(prompts.SYSTEM + empty, family_of(self.model))

    def quote(self) -> str:
        """What `write` would send, and its cost at list prices."""
        answer = min(self.drafter.settings.simulation.summary_tokens, self.settings.max_output)
        sizes = [part.tokens + self._overhead + answer * bool(i) for i, part in enumerate(self._parts)]
        cost = "Its price is not known."
        if prices := prices_for(self.model):
            dollars = sum(size * prices.at(size).input + answer * prices.at(size).output for size in sizes)
            cost = f"That costs ~${max(dollars / 1e6, 0.01):,.2f} at list prices"
            cost += ", or counts against your plan." if self.route == "claude" else "."
        return (
            f"This sends ~{short(sum(sizes))} tokens in {plural(len(sizes), 'part')} "
            f"to {self.model} through {_ROUTES[self.route][1]}. {cost}"
        )

    async def write(self, on_text: Callable[[str], None], automatic: bool = False) -> Draft:
        opened = self.drafter.opened
        breaker = Breaker(self.settings.breaker_failures, opened.notes.failures() if automatic else 0)
        if breaker.open:
            raise CtxvetError(
                f"automatic drafts are off after {plural(breaker.failures, 'failure')} in a row; "
                "ask for one yourself to turn them on again"
            )
        opened.notes.save_failures(breaker.failures)
        parts = await asyncio.to_thread(lambda: self._parts)
        try:
            summary = ""
            for part in parts:
                if summary:
                    on_text("\n\n")
                prompt = prompts.prompt(part.lines, summary, self.template, self.instructions)
                request = prompts.Request(self.model, prompt, self.settings.max_output)
                summary = await _ROUTES[self.route][0](request, on_text)
        except (CtxvetError, OSError) as error:
            opened.notes.save_failures(breaker.after(succeeded=False).failures if automatic else 0)
            failure = Event(
                event_type="summary_failed",
                trigger="auto" if automatic else "manual",
                summarizer=self.route,
                before_tokens=self.drafter.snapshot.ledger.total,
                reason=describe(error),
            )
            opened.workspace.events.record(about_session(opened, failure))
            raise CtxvetError(f"{describe(error).rstrip('.')}. Nothing was changed.") from None
        opened.notes.save_failures(breaker.after(succeeded=True).failures)
        return await asyncio.to_thread(self._draft, summary)

    def _draft(self, summary: str) -> Draft:
        return self.drafter.finish(model_sections(summary, self.drafter.evidence, self.template), self.route)


async def exact_size(drafter: Drafter, review: Review) -> int:
    """The API's count of what the checkpoint inserts: its text, the notes, and restored files and skills."""
    result = review.result
    inserted = [result.texts.get(entry.item.id, "") for entry in result.entries if not entry.item.recorded]
    return await api.count_tokens(_claude_model(drafter), "\n".join(filter(None, inserted)))


def _claude_model(drafter: Drafter) -> str:
    model = drafter.snapshot.session.model
    return model.removesuffix("[1m]") if known_window(model) else _MODEL_FOR_OTHER_AGENTS
