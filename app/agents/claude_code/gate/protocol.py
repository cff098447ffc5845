"""What the plugin asks on standard input, and what it is told on standard output."""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from ctxvet.errors import CtxvetError

Given = TypeVar("Given")


class Row(Struct, frozen=True):
    """One message that the client holds. Its handle is its uuid in the transcript."""

    handle: str
    blank: bool = False  # a reply's line that holds nothing but thinking


class Question(Struct, frozen=True):
    version: Literal[1]
    event: Literal["compact", "request", "unfetched", "landed"]
    transcript: str
    trigger: Literal["auto", "manual", "agent"] = "manual"
    focus: str = ""
    fetched: bool = False  # the plugin ran /compact itself, because it saw an order
    rows: tuple[Row, ...] = ()
    reason: str = ""


class Message(Struct, rename="camel"):
    """A message that the client builds anew."""

    role: Literal["user", "assistant"]
    text: str
    tool_uses: list[dict[str, Any]] = []
    tool_results: list[dict[str, Any]] | msgspec.UnsetType = msgspec.UNSET


class Answer(Struct, frozen=True):
    action: Literal["skip", "replace", "native"]
    text: str = ""  # why, or the instructions for a native summary
    # The new context, a number being the index of a row that stays; or what follows a native summary.
    messages: tuple[int | Message, ...] = ()


class HookInput(Struct, frozen=True):
    """What the client gives a command hook."""

    hook_event_name: str
    transcript_path: str
    trigger: str = "manual"
    custom_instructions: str | None = None
    agent_id: str | None = None


def decode(sent: bytes, kind: type[Given]) -> Given:
    try:
        return msgspec.json.decode(sent.decode("utf-8-sig", "replace"), type=kind)
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"standard input is not what Claude Code sends: {error}") from None
