"""The summarizers that send the history to a model."""

import asyncio
import re
from abc import abstractmethod

from msgspec import Struct

from ctxvet.agents.model_access import Completion, CompletionRequest, Endpoint, ModelAccess, OnText
from ctxvet.checkpoint import document as doc
from ctxvet.errors import CtxvetError
from ctxvet.ledger.estimator import estimate, family_of
from ctxvet.ledger.models import STANDARD_WINDOW, known_window
from ctxvet.store.prices import prices_for
from ctxvet.text import one_line

from . import api, prompts
from .answer import model_sections
from .destination import destination
from .summarizer import Material, Options, Quote, Summarizer

_MODEL_NAME = re.compile(r"\w[\w.:/@\[\]-]{0,300}", re.ASCII)
_USABLE_SHARE = 0.85  # of the window, since the history's size is an estimate
_SMALLEST_PART = 10_000


class _Order(Struct, frozen=True):
    """All that is settled before anything is sent."""

    model: str
    endpoint: Endpoint
    instructions: str
    overhead: int  # tokens that each part carries beside the history
    parts: list[prompts.Chunk]
    masked: int


class ModelSummarizer(Summarizer):
    """Sends the history in as many parts as the model's window needs."""

    sends = True
    route: str
    access: ModelAccess | None = None  # of the client that makes the call

    @abstractmethod
    async def ask(self, request: CompletionRequest, endpoint: Endpoint, on_text: OnText) -> Completion: ...

    def quote(self, material: Material, options: Options) -> Quote:
        job, settings = self._job(material, options), material.settings
        answer = min(settings.simulation.summary_tokens, settings.summarizer.max_output)
        sizes = [part.tokens + job.overhead + answer * bool(number) for number, part in enumerate(job.parts)]
        dollars = None
        if prices := prices_for(job.model):
            dollars = sum(size * prices.at(size).input + answer * prices.at(size).output for size in sizes) / 1e6
        return Quote(
            tokens=sum(sizes),
            parts=len(sizes),
            model=job.model,
            host=one_line(job.endpoint.host),
            route=self.route,
            dollars=dollars,
            by_plan=self.access is not None,
            masked=job.masked,
        )

    async def write(self, material: Material, options: Options, on_text: OnText) -> doc.Sections:
        job = await asyncio.to_thread(self._job, material, options)
        template, summary = material.template(options), ""
        for part in job.parts:
            if summary:
                on_text("\n\n")
            prompt = prompts.prompt(part.lines, summary, template, job.instructions)
            request = CompletionRequest(job.model, prompts.SYSTEM, prompt, material.settings.summarizer.max_output)
            summary = prompts.accepted(await self.ask(request, job.endpoint, on_text))
        return await asyncio.to_thread(model_sections, summary, material)

    def _job(self, material: Material, options: Options) -> _Order:
        settings = material.settings.summarizer
        model, endpoint = destination(material, options.model, self.access)
        if not _MODEL_NAME.fullmatch(model):
            raise CtxvetError(f"{one_line(model, 60)}: not the name of a model")
        instructions = "\n".join(filter(None, [settings.instructions, options.instructions]))
        family = family_of(model)
        overhead = estimate(prompts.SYSTEM + prompts.prompt([], "", material.template(options), instructions), family)
        window = int((known_window(model) or STANDARD_WINDOW) * _USABLE_SHARE)
        # A part shares the window with the checkpoint so far and with the answer.
        room = max(window - 2 * settings.max_output - overhead, _SMALLEST_PART)
        lines, masked = prompts.quoted(material)
        return _Order(model, endpoint, instructions, overhead, prompts.in_parts(lines, room, family), masked)


class ApiSummarizer(ModelSummarizer):
    """Through the Anthropic SDK."""

    name = "api"
    description = "by a model, through the Anthropic API"
    route = "the API"

    async def ask(self, request: CompletionRequest, endpoint: Endpoint, on_text: OnText) -> Completion:
        return await api.ask(request, endpoint, on_text)


class ClientSummarizer(ModelSummarizer):
    """Through an agent's own client and its login."""

    def __init__(self, access: ModelAccess) -> None:
        self.access = self._client = access
        self.name = access.program
        self.route = f"`{access.command}`"
        self.description = f"by a model, through {self.route}"

    async def ask(self, request: CompletionRequest, endpoint: Endpoint, on_text: OnText) -> Completion:
        return await self._client.ask(request, endpoint, on_text)
