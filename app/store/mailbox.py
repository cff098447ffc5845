"""The files through which a running client and ctxvet's other processes talk about one session."""

import os
import re
import time
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from ctxvet.compaction.plan import Plan
from ctxvet.errors import CtxvetError
from ctxvet.ledger.thresholds import Thresholds, thresholds_of
from ctxvet.session.reference import UUID_SHAPE, SessionRef
from ctxvet.settings import WindowSettings

from .files import file_name, read_json, write_json
from .places import same_path

# A shim reports every 2 s. The margin is for a loaded machine.
_SILENCE_SECONDS = 15
# A thread of Codex goes on in a file of another name after an approval, and keeps its mailbox.
_ROLLOUT = re.compile(rf"^rollout-[\dT-]{{20}}({UUID_SHAPE}).*")


class Limits(Struct, frozen=True):
    """What a running client says of its own window."""

    window: int  # the one that compaction goes by
    model_window: int = 0
    trigger: int = 0  # 0: it does not compact by itself


class Presence(Struct, frozen=True):
    """Written by a shim for as long as its client runs, or by a hook while it waits."""

    transcript: str  # the text form of the session's reference
    cleared: bool = False  # the client left this session for a new one, and can come back to it
    can_substitute: bool = True
    limits: Limits | None = None
    line: int = 0  # the size from which the gate last said that a fold pays
    version: Literal[1] = 1


class HoldState(StrEnum):
    """Whether a hold keeps the agent from working."""

    ASKING = "asking"  # the agent is stopped until somebody answers
    REQUESTED = "requested"  # the agent asked for a compaction, and works on
    DEFERRED = "deferred"  # the person said "not now"


class Hold(Struct, frozen=True):
    """A compaction that waits for the person."""

    trigger: str  # "auto", "manual" or "agent"
    focus: str
    state: HoldState = HoldState.REQUESTED
    session_id: str = ""
    title: str = ""
    agent: str = ""
    tokens: int = 0
    ask_again_at: int = 0  # the size at which a deferred hold stops the agent again
    deadline: float | None = None  # when the fallback goes ahead
    since: float = field(default_factory=time.time)
    id: str = field(default_factory=lambda: os.urandom(6).hex())  # stable while one hold lasts
    version: Literal[1] = 1


class Order(Struct, frozen=True):
    """What the person decided: a plan, a new session to resume, "not now", or else the client's own compaction."""

    plan: Plan | None = None
    event: str = ""
    needs: tuple[str, ...] = ()  # items that must still be in the conversation
    focus: str = ""
    resume: str = ""  # what to type in the client
    later: bool = False
    version: Literal[1] = 1


class _Notice(Struct, frozen=True):
    """What happened while nobody was there."""

    text: str
    version: Literal[1] = 1


class Memo(Struct, frozen=True):
    """What the gate remembers of a session from one question to the next."""

    # The tokens that a declined fold would have freed, in an offer and before a cold prompt.
    declined: int = 0
    declined_cold: int = 0
    declined_checkpoint: int = 0  # the size of the context at the time
    away_from: int = 0  # where the session ended when a wait went unanswered; 0 once the person is back
    handed_over: str = ""  # the event whose landing is due
    has_folded: bool = False
    version: Literal[1] = 1


class Mailbox:
    """One session's files."""

    def __init__(self, data: Path, session: SessionRef) -> None:
        self.session = session
        self._stem = folder_of(data) / name_of(session)

    def file(self, kind: str) -> Path:
        return self._stem.with_name(f"{self._stem.name}.{kind}")

    def presence(self) -> Presence | None:
        """None unless a client runs on this very session: a copy elsewhere has the same id."""
        found = _fresh(self.file("presence"))
        return found if found and same_path(*map(os.path.realpath, (found.transcript, str(self.session)))) else None

    def put_presence(self, presence: Presence) -> None:
        write_json(self.file("presence"), presence)

    @property
    def gated(self) -> bool:
        """Whether an approval can land in the running session."""
        found = self.presence()
        return found is not None and found.can_substitute and not found.cleared

    def thresholds(self, assumed: Thresholds, settings: WindowSettings) -> Thresholds:
        """The running client's own window and trigger, unless the person named a window."""
        presence = None if settings.size else self.presence()
        if not (presence and (limits := presence.limits)) or limits.window <= 0:
            return assumed
        same_model_window = limits.model_window == assumed.model_window
        return thresholds_of(
            limits.window,
            "the running client",
            settings,
            model_window=limits.model_window,
            trigger=limits.trigger,
            blocking=assumed.blocking if same_model_window else 0,
            automatic=limits.trigger > 0,
            note=assumed.note,
        )

    def held(self) -> Hold | None:
        """A session is held while it has a hold and the client that placed it still runs."""
        hold = self.last_hold()
        presence = self.presence() if hold else None
        return hold if presence and not presence.cleared else None

    def last_hold(self) -> Hold | None:
        """Whether or not its client still runs."""
        return read_json(self.file("hold"), Hold)

    def put_hold(self, hold: Hold) -> Hold:
        write_json(self.file("hold"), hold)
        return hold

    def release(self) -> None:
        self.file("hold").unlink(missing_ok=True)

    def is_reviewed(self) -> bool:
        return _is_fresh(self.file("review"))

    def takes_unasked_fold(self) -> bool:
        """Whether a fold would reach the running session, and would spoil no draft that is under review."""
        return self.gated and not self.is_reviewed()

    def memo(self) -> Memo:
        return read_json(self.file("memo"), Memo) or Memo()

    def remember(self, **changes: object) -> None:
        write_json(self.file("memo"), replace(self.memo(), **changes))

    def put_notice(self, text: str) -> None:
        """A line for whoever opens the session next."""
        write_json(self.file("notice"), _Notice(text))

    def take_notice(self) -> str:
        found = read_json(self.file("notice"), _Notice)
        self.file("notice").unlink(missing_ok=True)
        return found.text if found else ""

    def order(self) -> Order | None:
        return read_json(self.file("order"), Order)

    def put_order(self, order: Order) -> None:
        write_json(self.file("order"), order)

    def take_order(self) -> Order | None:
        """Of any number of takers, one gets it."""
        taken = self.file(os.urandom(6).hex())
        try:
            self.file("order").rename(taken)
        except FileNotFoundError:
            return None
        try:
            return read_json(taken, Order)
        finally:
            taken.unlink()


class Running(Struct, frozen=True):
    """A session whose client reports to the gate."""

    session: str  # the text form of its reference
    name: str
    hold: Hold | None


def folder_of(data: Path) -> Path:
    return data / "gate"


def name_of(session: SessionRef) -> str:
    """The session's key in its database, or else its file's name less the suffix. A shim can work that out too."""
    name = session.key or _ROLLOUT.sub(r"\1", session.location.stem)
    return name if re.fullmatch(r"[\w-]{1,200}", name) else file_name(name)


def running_sessions(data: Path) -> list[Running]:
    """It reads no transcript."""
    found = []
    for path in sorted(folder_of(data).glob("*.presence")):
        with suppress(CtxvetError):  # one damaged file hides no other session
            if (presence := _fresh(path)) and not presence.cleared:
                found.append(Running(presence.transcript, path.stem, read_json(path.with_suffix(".hold"), Hold)))
    return found


def held_sessions(data: Path) -> dict[str, Hold]:
    """Every held session, by the text form of its reference."""
    return {running.session: running.hold for running in running_sessions(data) if running.hold}


def _fresh(path: Path) -> Presence | None:
    return read_json(path, Presence) if _is_fresh(path) else None


def _is_fresh(path: Path) -> bool:
    try:
        return time.time() - path.stat().st_mtime < _SILENCE_SECONDS
    except FileNotFoundError:
        return False
