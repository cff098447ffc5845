"""The summarizers that send nothing."""

import asyncio
from abc import abstractmethod

from ctxvet.agents.model_access import OnText
from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.memory import memory_sections
from ctxvet.checkpoint.record import summary_section
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Kind, Topic

from .answer import model_sections
from .summarizer import Material, Options, Summarizer


class OfflineSummarizer(Summarizer):
    """Needs no event loop: `sections` is all that it does."""

    @abstractmethod
    def sections(self, material: Material, options: Options) -> doc.Sections: ...

    async def write(self, material: Material, options: Options, on_text: OnText) -> doc.Sections:
        return await asyncio.to_thread(self.sections, material, options)


class LocalSummarizer(OfflineSummarizer):
    """Adds nothing to the record but the last summary, as a quotation."""

    name = "local"
    description = "by code alone: no model, key or network"

    def sections(self, material: Material, options: Options) -> doc.Sections:
        return summary_section(material.evidence, material.room)


class MemorySummarizer(OfflineSummarizer):
    """Lets the session's notes stand for the history."""

    name = "memory"
    description = "from the session's notes, with a longer tail"
    summarises = False

    def sections(self, material: Material, options: Options) -> doc.Sections:
        return memory_sections(material.memory)


class NativeSummarizer(OfflineSummarizer):
    """Builds on the summary that the agent's client wrote at its last compaction."""

    name = "native"
    description = "the client's own last summary, with all that code carries"

    def sections(self, material: Material, options: Options) -> doc.Sections:
        summaries = (item for item in material.items if item.kind is Kind.SUMMARY)
        summary = "\n\n".join(material.read(item).content for item in summaries if item.topic is not Topic.CHECKPOINT)
        if not summary.strip():
            raise CtxvetError("this context holds no readable summary by the agent's client: use another summarizer")
        return model_sections(summary, material, recorded=True)
