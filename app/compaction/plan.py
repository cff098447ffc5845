"""A plan says what should become of a context. Policies and key presses both make them."""

from enum import StrEnum

from msgspec import Struct

from ctxvet.session.context import Provider
from ctxvet.settings import MicroSettings


class Fate(StrEnum):
    """What becomes of one item."""

    VERBATIM = "verbatim"
    SUMMARISE = "summarise"  # stays until a checkpoint covers it
    ARCHIVE = "archive"
    DROP = "drop"


class Checkpoint(Struct, frozen=True):
    """Replaces the items from `first` (or the start) to `last`. Whatever follows `last` is kept."""

    text: str
    last: str
    first: str = ""
    extras: tuple[str, ...] = ()  # marked texts that follow it: memory, restored files and skills
    assumed_tokens: int = 0  # the size of a summary that is only simulated


class Recall(Struct, frozen=True):
    """How the agent gets back what leaves its context."""

    lineage: str
    command: str = "ctxvet"  # as a shell would run it


class Plan(Struct, frozen=True):
    """Items are named by their ids. Orders for the gate store a plan, so a new field needs a default."""

    fates: dict[str, Fate] = {}
    checkpoint: Checkpoint | None = None
    pins: dict[str, str] = {}
    placeholder: str = MicroSettings().placeholder
    archive_folder: str = ""
    server_side: bool = False  # the API's own editing leaves later thinking valid
    fold: frozenset[str] = frozenset()  # calls with their results, thinking and notices that leave the context
    recall: Recall | None = None
    cwd: str = ""  # a fold gives paths relative to it
    lacking_pins: tuple[str, ...] = ()  # pinned texts that the context does not hold; a fold puts them back
    provider: Provider = Provider()
