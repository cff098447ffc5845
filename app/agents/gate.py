"""The interface of an agent's gate: what a shim in its client may ask, and what it is told.

A gate is a thin shim (a plugin or a hook) and a `Gate`, which installs it and translates for it. Every decision
is made in `workflow/gate/`. The shim runs `Gate.command()` with one question on standard input, does what the
answer on standard output says, and asks again until the compaction is settled:

    action      the shim                                              then asks
    ask         shows `dialog`, until the person answers,             "choice", with its key, or "typed" and `text`
                or `dialog.seconds` pass,                             "choice", with the key "timeout"
                or the session's order file appears                   "choice", with the key "order"
    summarize   sends `text` to the session's own model               "summary", with the reply ("" if it failed)
    replace     installs `context` as the conversation                "landed", once its client has stored that
    native      lets the client compact, with `text` as instructions, "landed", likewise
                and puts `addition` after the summary
    skip        leaves the context as it is, and shows `text`
    switch      stops the compaction, and shows `text`, which says how to resume the approved session
    say         shows `text`, or returns it as a tool's result
    fetch       starts a compaction, asking "compact" with `fetched`

`shim/talk.js` is that loop. With `--lines` added, one process answers a question on each line. A draft lives only in
that process. A shim that cannot show a dialog sets `can_ask` to false. The command then does the waiting itself, and
answers only once the compaction is settled. If the command fails, the shim lets the client compact.

A shim that can substitute shares two files with ctxvet, in `Gate.mailbox`, named by `store.mailbox.name_of`:
it rewrites `NAME.presence` every 2 s (see `store.mailbox.Presence`), and it watches for `NAME.order`, which
is a decision that waits to be carried out. When one appears between compactions, it acts as for `fetch`.

An early fold is such an order. The shim asks "step", "idle" and "prompt" only once the context has passed the
`lines` of the last answer, and shows the answer's `offer` without blocking. A press is a "choice" with the trigger
"early".
"""

import os
import re
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.session.context import Call
from ctxvet.session.items import Body, Item, ReadBody
from ctxvet.session.reference import SessionRef
from ctxvet.store.mailbox import folder_of

if TYPE_CHECKING:
    from ctxvet.compaction.plan import Plan
    from ctxvet.ledger.entries import Entry
    from ctxvet.transcripts.transcript import Part

    from .agent import Agent

Given = TypeVar("Given")
_CLIENT_SECONDS = 60


class Attendance(StrEnum):
    """How the client treats its own prompts, which is how long the gate waits."""

    ASKS = "asks"  # it waits for the person before it acts
    AUTO = "auto"  # it acts without asking, though somebody may be watching
    HEADLESS = "headless"  # nobody can answer


class Question(Struct, frozen=True, kw_only=True):
    """What a shim asks. Within one compaction, each question repeats the fields of the first."""

    event: Literal[
        "start",  # a session opened: the answer names the agent's `tools`, and its `text` is worth showing
        "prepare",  # a compaction is near: a process with `--lines` reads the session now, to answer at once then
        "compact",  # the client is about to compact
        "menu",  # the person ran the gate's own slash command
        "step",  # a turn is about to make its next request
        "idle",  # a turn has ended
        "prompt",  # a prompt is held before it starts a turn; it is sent afterwards, whatever the answer
        "choice",
        "summary",
        "landed",  # the client has stored a compaction: the answer's `text` says what landed
        "unfetched",  # an order could not be fetched; `text` says why
        "notes",  # the client compacted by itself: `addition` is to follow its summary
        "request",  # the agent's tool, by which it asks for a compaction
        "recall",  # the agent's tool, with its `arguments`
        "outdated",  # the shim of version 0.1 asks: it is renewed, and the answer is "skip"
        "ignored",  # nothing of ours, such as a subagent's compaction: the answer is an empty "say"
    ]
    session: str = ""  # the text form of a `SessionRef`
    trigger: Literal["auto", "manual", "agent", "menu", "early"] = "manual"  # the last two: no compaction is running
    focus: str = ""
    attendance: Attendance = Attendance.ASKS
    can_ask: bool = True
    can_summarize: bool = True  # if not, a checkpoint is drafted without a model
    can_substitute: bool = True  # if not, an approval writes a new session, and the answer is "switch"
    reports: bool = True  # whether a shim that can substitute writes its presence; if not, the command does
    can_stop: bool = True  # whether "switch" ends the running turn; if not, the wait goes on after an approval
    can_defer: bool = True  # whether the task goes on after "skip"; if not, the next compaction is held again
    can_fetch_in_turn: bool = True  # if not, an order lands only between turns
    cold: bool | None = None  # whether the prompt cache has expired, where the client knows
    max_addition: int | None = None  # in characters
    fetched: bool = False  # the shim started this compaction itself, to fetch an order
    choice: str = ""
    text: str = ""
    arguments: dict[str, Any] = {}
    conversation: Any = None  # what the client holds, in the gate's own terms


class Choice(Struct, frozen=True):
    """One answer that a dialog offers."""

    key: str
    label: str
    detail: str = ""


class Dialog(Struct, frozen=True):
    """A question to the person. The first choice is the one that Enter takes; dismissing it is the key "later"."""

    title: str
    lines: tuple[str, ...]
    choices: tuple[Choice, ...]
    document: str = ""  # a draft to read, as Markdown; typed text asks for another with that focus
    seconds: float | None = None  # None: until the person answers
    notification: str = ""


class Offer(Struct, frozen=True):
    """One line that waits for a key, and blocks nothing."""

    text: str
    choices: tuple[Choice, ...]


class Lines(Struct, frozen=True):
    """The sizes of the context, in tokens, below which a shim need not ask."""

    step: int
    quiet: int  # at the end of a turn, at a prompt, or after a commit
    cold: int
    warm_seconds: int  # how long the cache outlives a call


class Tool(Struct, frozen=True):
    """A tool to give the agent. A call to it is the question `event`, with the call's `arguments`."""

    name: str
    event: str
    description: str
    schema: dict[str, Any]


class Answer(Struct, frozen=True):
    """What the shim is to do."""

    action: Literal["ask", "summarize", "replace", "native", "skip", "switch", "say", "fetch"]
    text: str = ""
    dialog: Dialog | None = None
    context: Any = None  # from `Gate.translate`
    addition: str = ""
    notice: str = ""  # a line for the person, who may be away
    prompt: str = ""  # starts a turn once the context is replaced: the hard limit had stopped the task
    tools: tuple[Tool, ...] = ()
    status: str | None = None  # a line to keep on screen; "" removes it, and None leaves it
    offer: Offer | None = None
    lines: Lines | None = None


class Change(Struct, frozen=True):
    """An approved plan, applied to the conversation as the client holds it."""

    plan: "Plan"
    before: Sequence[Item]
    after: "Sequence[Part]"
    read: ReadBody
    keep_media: Callable[[Body], str]  # archives pictures that the client cannot take back, and says where


class Landing(Struct, frozen=True):
    """Where a session shows a context that came through the gate."""

    start: int  # the position at which the old context ends
    end: int  # just past what was handed over; `start` where the client went on without it


class Installation(Struct, frozen=True):
    """What of the gate is in the client's settings."""

    settings: str  # the file or folder that `install` changes
    plugin: bool = False
    hook: bool = False
    problems: tuple[str, ...] = ()  # reasons why the gate would not hold
    notes: tuple[str, ...] = ()  # other plugins and hooks that compete, and what this client cannot do
    route: str = ""  # what this version of the client allows, in a few words


class Reading(Struct, frozen=True):
    """What a client tells its status line."""

    session: SessionRef
    call: Call
    client_version: str = ""
    project: Path | None = None
    window: int = 0
    percent: float | None = None  # of the window that compaction goes by, which may be smaller
    plan_use: dict[str, float] = {}  # of a subscription: the percentage used of each period, by its short name


class Gate(ABC):
    """Installs one agent's shim, and translates between it and ctxvet. It decides nothing."""

    after_install: ClassVar[str] = ""  # what the person still has to do, such as to trust a hook
    client: ClassVar[str] = ""  # the name of the client's executable
    # Arguments and variables with which the client starts, loads the shim and ends, calling no model and storing no
    # session. `gate status` sees the shim's "start" arrive. Without any, it only runs the shim's command.
    probe: ClassVar[tuple[str, ...]] = ()
    probe_env: ClassVar[dict[str, str]] = {}

    def __init__(self, agent: "Agent", data: Path, config: Path) -> None:
        self.agent, self.data, self.config = agent, data, config
        self.mailbox = folder_of(data)

    def command(self, verb: Literal["answer", "hook"] = "answer") -> list[str]:
        """What the shim runs. The verb tells `parse` and `reply` which of two shims is asking."""
        # -P: the client runs this in the project's folder, whose modules must not shadow ours.
        places = ["--data", str(self.data), "--config", str(self.config), "--agent", self.agent.key]
        return [sys.executable, "-P", "-m", "ctxvet", "gate", verb, *places]

    @cached_property
    def version(self) -> tuple[int, ...]:
        """The version of the client on the person's PATH; empty where there is none."""
        found = re.search(r"\d+(\.\d+)+", self.run_client(["--version"]))
        return tuple(map(int, found[0].split("."))) if found else ()

    def run_client(self, arguments: Sequence[str], env: Mapping[str, str] | None = None) -> str:
        """Returns what the client printed; "" where it is not there or does not end."""
        with suppress(OSError, subprocess.TimeoutExpired):
            command, variables = [shutil.which(self.client) or self.client, *arguments], {**os.environ, **(env or {})}
            done = subprocess.run(command, env=variables, input=b"", capture_output=True, timeout=_CLIENT_SECONDS)
            return done.stdout.decode(errors="replace")
        return ""

    def is_present(self) -> bool:
        """Whether the person uses this agent."""
        return self.agent.folder.is_dir()

    @abstractmethod
    def install(self, hook_only: bool = False) -> list[str]:
        """Returns a line for each thing that it added; none where all was there."""

    @abstractmethod
    def uninstall(self) -> bool:
        """Puts the client's files back as they were. False where the gate was not in them."""

    @abstractmethod
    def installation(self, project: Path) -> Installation:
        """What is installed, and what would keep it from working in `project`."""

    def upgrade(self) -> None:  # noqa: B027 (a gate may have nothing to renew)
        """Renews an installed shim that another version wrote. It is called whenever a session starts."""

    def try_upgrade(self) -> None:
        """Settings that cannot be read or written are for `gate status` to report. The shim works on meanwhile."""
        with suppress(CtxvetError, OSError):
            self.upgrade()

    def plugin_folder(self) -> Path | None:
        """A folder that the client can load for one run, made ready."""
        return None

    def parse(self, verb: str, sent: bytes) -> Question:
        return decode(sent, Question)

    def reply(self, verb: str, question: Question, answer: Answer) -> object:
        """What to print, as JSON. None prints nothing."""
        return answer

    def live_entries(self, question: Question, read: "Callable[[], Sequence[Entry]]") -> "Sequence[Entry]":
        """The context as the client holds it. `read` gives the stored one, which may lag or be ahead."""
        return read()

    def translate(self, question: Question, change: Change) -> Any:
        """The new context as the shim needs it. Raises `CtxvetError` where the client cannot take this change."""
        raise CtxvetError(f"{self.agent.name} cannot take a new context while it runs")

    def landing(self, session: SessionRef, position: int, native: bool = False) -> Landing | None:
        """What the client did next from `position` on; None while it has neither compacted nor replied.

        With `native`, the client's own summary counts as what was handed over.
        """
        return None

    def repeats(self, session: SessionRef, position: int) -> Callable[[Item], bool]:
        """Tells the items from `position` on that only repeat or replace earlier ones, and so are not new work."""
        return lambda item: False

    def reading(self, sent: bytes) -> Reading | None:
        """None where the client has no status line."""
        return None


def decode(sent: bytes, kind: type[Given]) -> Given:
    try:
        return msgspec.json.decode(sent.decode("utf-8-sig", "replace"), type=kind)
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"standard input is not what the client sends: {error}") from None
