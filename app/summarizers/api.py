"""Calls to the Anthropic API, through its SDK."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from ctxvet.agents.model_access import Completion, CompletionRequest, Endpoint, OnText
from ctxvet.errors import CtxvetError
from ctxvet.text import one_line

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic


async def ask(request: CompletionRequest, endpoint: Endpoint, on_text: OnText) -> Completion:
    pieces, stop_reason = [], None
    async with _client(endpoint) as client:
        stream = await client.messages.create(
            model=request.model,
            max_tokens=request.max_output,
            system=request.system,
            messages=[{"role": "user", "content": request.prompt}],
            stream=True,
        )
        async with stream:
            async for event in stream:
                if event.type == "content_block_delta" and event.delta.type == "text_delta":
                    pieces.append(event.delta.text)
                    on_text(event.delta.text)
                elif event.type == "message_delta":
                    stop_reason = event.delta.stop_reason
    return Completion("".join(pieces), stop_reason)


async def count_tokens(model: str, endpoint: Endpoint, text: str) -> int:
    async with _client(endpoint) as client:
        counted = await client.messages.count_tokens(model=model, messages=[{"role": "user", "content": text}])
    return counted.input_tokens


@asynccontextmanager
async def _client(endpoint: Endpoint) -> AsyncIterator["AsyncAnthropic"]:
    # The import takes seconds, and a new client reads certificates and credentials from disk.
    await asyncio.to_thread(importlib.import_module, "anthropic")
    import anthropic
    import httpx2

    try:
        async with await asyncio.to_thread(anthropic.AsyncAnthropic, **_arguments(endpoint)) as client:
            yield client
    except anthropic.APIStatusError as error:
        details = error.body.get("error") if isinstance(error.body, dict) else None
        message = details.get("message") if isinstance(details, dict) else error.message
        status = "broke off" if error.status_code == 200 else f"answered {error.status_code}"
        raise CtxvetError(f"the API {status}: {one_line(str(message))}") from None
    except (anthropic.AnthropicError, httpx2.HTTPError, ValueError) as error:
        raise CtxvetError(f"the API call failed: {one_line(str(error) or type(error).__name__)}") from None
    except TypeError as error:
        if "authentication" not in str(error):
            raise
        raise CtxvetError("no API credentials: set ANTHROPIC_API_KEY, or use another summarizer") from None


def _arguments(endpoint: Endpoint) -> dict[str, Any]:
    """The SDK reads the environment itself. What the client's settings add to it is passed here."""
    variables = endpoint.variables
    headers = (line.partition(":") for line in variables.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
    return {
        "base_url": endpoint.url,
        "api_key": variables.get("ANTHROPIC_API_KEY") or None,
        "auth_token": variables.get("ANTHROPIC_AUTH_TOKEN") or None,
        "default_headers": {name.strip(): value.strip() for name, colon, value in headers if colon},
    }
