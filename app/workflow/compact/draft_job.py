"""One draft by any summarizer. Nothing is sent before `write` or `exact_size` is awaited."""

import asyncio
from typing import NoReturn

from msgspec.structs import replace

from ctxvet.agents.model_access import OnText
from ctxvet.checkpoint.draft import Draft
from ctxvet.compaction.breaker import Breaker
from ctxvet.errors import CtxvetError, describe
from ctxvet.store.events import Event
from ctxvet.summarizers import api, registry
from ctxvet.summarizers.destination import destination
from ctxvet.summarizers.summarizer import Options, Quote
from ctxvet.text import plural

from .deliver import about_session
from .drafting import Drafter, Review


class DraftJob:
    """Quotes a draft and writes it. A failed call is logged, and counts towards the breaker."""

    def __init__(self, drafter: Drafter, name: str = "", options: Options | None = None) -> None:
        """With no `name`, the config's summarizer."""
        self.drafter = drafter
        self.summarizer = registry.summarizer(name or drafter.settings.summarizer.default)
        self.options = options or Options()

    def quote(self) -> Quote | None:
        """None if nothing would be sent. It reads the whole history, and raises what would stop the call."""
        self.drafter.cut(self.summarizer)  # or it would fail once the call was paid
        return self.summarizer.quote(self.drafter.material, self.options)

    async def write(self, on_text: OnText = lambda text: None, automatic: bool = False) -> Draft:
        """`automatic`: nobody asked for this very draft."""
        sends = self.summarizer.sends
        if sends:
            self._check_breaker(automatic)
        await asyncio.to_thread(self.quote)
        material = await asyncio.to_thread(lambda: self.drafter.material)
        try:
            sections = await self.summarizer.write(material, self.options, on_text)
        except (CtxvetError, OSError) as error:
            if not sends:
                raise
            self._fail(error, automatic)
        if sends:
            self._reset_breaker()
        return await asyncio.to_thread(self.drafter.finish, sections, self.summarizer, self.options.template)

    def _check_breaker(self, automatic: bool) -> None:
        breaker = Breaker(self.drafter.settings.summarizer.breaker_failures, self.drafter.opened.notes.failures())
        if not automatic:
            self._reset_breaker()
        elif breaker.open:
            raise CtxvetError(
                f"automatic drafts are off after {plural(breaker.failures, 'failure')} in a row; "
                "ask for one yourself to turn them on again"
            )

    def _reset_breaker(self) -> None:
        notes = self.drafter.opened.notes
        if notes.failures():
            notes.update(lambda content: replace(content, failures=0))

    def _fail(self, error: CtxvetError | OSError, automatic: bool) -> NoReturn:
        opened = self.drafter.opened
        if automatic:
            opened.notes.update(lambda content: replace(content, failures=content.failures + 1))
        failure = Event(
            event_type="summary_failed",
            trigger="auto" if automatic else "manual",
            summarizer=self.summarizer.name,
            before_tokens=self.drafter.snapshot.ledger.total,
            reason=describe(error),
        )
        opened.workspace.events.record(about_session(opened, failure))
        raise CtxvetError(f"{describe(error).rstrip('.')}. Nothing was changed.") from None


def counting_host(drafter: Drafter) -> str:
    """Where `exact_size` sends the text."""
    return destination(drafter.material)[1].host


async def exact_size(drafter: Drafter, review: Review) -> int:
    """The API's count of what the checkpoint inserts: its text, the notes, and restored files and skills."""
    result = review.result
    inserted = [result.texts.get(entry.item.id, "") for entry in result.entries if not entry.item.recorded]
    model, endpoint = destination(drafter.material)
    masked = await asyncio.to_thread(drafter.opened.workspace.mask, "\n".join(filter(None, inserted)))
    return await api.count_tokens(model, endpoint, masked.text)
