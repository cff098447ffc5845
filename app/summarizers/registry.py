"""The summarizers that ctxvet knows."""

from functools import cache

from ctxvet.agents import registry as agents
from ctxvet.errors import CtxvetError
from ctxvet.text import one_line

from .models import ApiSummarizer, ClientSummarizer
from .offline import LocalSummarizer, MemorySummarizer, NativeSummarizer
from .summarizer import Summarizer

LOCAL, MEMORY, NATIVE = LocalSummarizer(), MemorySummarizer(), NativeSummarizer()
_BUILT_IN = {found.name: found for found in (LOCAL, NATIVE, MEMORY, ApiSummarizer())}


@cache
def summarizers() -> dict[str, Summarizer]:
    """By name. Each agent whose client can be asked for a summary adds one."""
    accesses = (agent.model_access() for agent in agents.agents())
    clients = [ClientSummarizer(access) for access in accesses if access and access.program]
    return _BUILT_IN | {client.name: client for client in clients}


def summarizer(name: str) -> Summarizer:
    if found := _BUILT_IN.get(name) or summarizers().get(name):
        return found
    raise CtxvetError(f"{one_line(name, 60)}: not a summarizer. Choose from {', '.join(summarizers())}")
