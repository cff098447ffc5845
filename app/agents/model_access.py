"""How an agent's own client reaches its model, so that a model draft goes the same way."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

from msgspec import Struct

_ANTHROPIC_URL = "https://api.anthropic.com"

OnText = Callable[[str], None]


class CompletionRequest(Struct, frozen=True):
    """One question to a model, with no tools."""

    model: str
    system: str
    prompt: str
    max_output: int


class Completion(Struct, frozen=True):
    """All the text that a model gave, and why it stopped."""

    text: str
    stop_reason: str | None


class Endpoint(Struct, frozen=True):
    """Where requests go."""

    url: str
    cloud: str = ""  # the name of a cloud provider that only the client can sign in to
    variables: dict[str, str] = {}  # what the client's settings add to the environment
    settings: dict[str, object] = {}  # other settings that the client needs to sign in

    @property
    def host(self) -> str:
        """Without any user name or password in the URL."""
        return urlsplit(self.url).netloc.rpartition("@")[2] or self.url or self.cloud

    @property
    def is_custom(self) -> bool:
        return self.url != _ANTHROPIC_URL


def anthropic_url(variables: Mapping[str, str]) -> str:
    return variables.get("ANTHROPIC_BASE_URL") or _ANTHROPIC_URL


class ModelAccess:
    """For an agent that calls the Anthropic SDK, which the environment alone directs."""

    program: ClassVar[str] = ""  # a client that can be asked for a summary; it names that summarizer
    command: ClassVar[str] = ""  # as a person knows it

    def endpoint(self, project: Path | None) -> Endpoint:
        """Where the client would send a request if it were started in `project`."""
        return Endpoint(anthropic_url(os.environ))

    async def ask(self, request: CompletionRequest, endpoint: Endpoint, on_text: OnText) -> Completion:
        """Through the client and its login. Only for an agent with a `program`."""
        raise NotImplementedError
