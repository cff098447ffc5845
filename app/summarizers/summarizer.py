"""What every summarizer is given, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from ctxvet.agents.agent import Agent
from ctxvet.agents.model_access import OnText
from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.evidence import Evidence
from ctxvet.secrets import Masked
from ctxvet.session.context import Session
from ctxvet.session.items import Item, ReadBody
from ctxvet.settings import Settings
from ctxvet.text import plural, short


class Options(Struct, frozen=True):
    """What a person chose for one draft. The config decides what is left empty."""

    template: str = ""
    model: str = ""
    instructions: str = ""


class Material(Struct, frozen=True, kw_only=True):
    """What a checkpoint is written from."""

    session: Session
    items: Sequence[Item]  # the part of the context that the checkpoint speaks for
    read: ReadBody
    mask: Callable[[str], Masked]
    evidence: Evidence
    memory: str
    room: int  # the checkpoint's size, in tokens
    settings: Settings
    agent: Agent
    project: Path | None  # the session's folder, where its settings may be believed

    def template(self, options: Options) -> str:
        return options.template or self.settings.checkpoint.template


class Quote(Struct, frozen=True, kw_only=True):
    """What a draft would send, where, and at what cost."""

    tokens: int
    parts: int
    model: str
    host: str
    route: str  # "the API", or a client's command
    dollars: float | None  # at list prices; None where they are not known
    by_plan: bool  # a subscription may cover it
    masked: int  # places where a secret was masked

    def __str__(self) -> str:
        size = f"~{short(self.tokens)} tokens in {plural(self.parts, 'part')}"
        sentences = [f"This sends {size} to {self.model} at {self.host} through {self.route}."]
        if self.dollars is None:
            sentences.append("Its price is not known.")
        else:
            plan = ", or counts against your plan" if self.by_plan else ""
            sentences.append(f"That costs ~${max(self.dollars, 0.01):,.2f} at list prices{plan}.")
        if self.masked:
            sentences.append(f"{plural(self.masked, 'secret')} in it will be masked.")
        return " ".join(sentences)


class Summarizer(ABC):
    """One way to write the account in a checkpoint. The person's words are added by code, whichever it is."""

    name: str
    description: str
    sends = False  # the history leaves the machine
    summarises = True  # if not, a longer tail is kept

    def quote(self, material: Material, options: Options) -> Quote | None:
        """None if nothing is sent."""
        return None

    @abstractmethod
    async def write(self, material: Material, options: Options, on_text: OnText) -> doc.Sections:
        """`on_text` is given a model's answer as it arrives."""
