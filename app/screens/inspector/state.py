"""All that the inspector shows, as one frozen value."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.plan import Fate
from ctxvet.compaction.strategies.strategy import Selector, Strategy
from ctxvet.ledger.sources import SourceTotal
from ctxvet.session.context import History
from ctxvet.store.mailbox import Hold
from ctxvet.views.inspector.messages import MessageFilter
from ctxvet.views.inspector.outline import Listing, Place, View
from ctxvet.workflow.compact.propose import Preview
from ctxvet.workflow.explain.cost import MissCost, SessionCost
from ctxvet.workflow.explain.findings import Verdict
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot


class Choices(Struct, frozen=True):
    """What the person has chosen to take out of the context. With a selector, there is a preview."""

    selector: Selector | None = None
    fates: dict[str, Fate] = {}


class LiveStatus(Struct, frozen=True):
    """What the follower sees besides the session's content."""

    trouble: str = ""  # It says why the session cannot be read just now.
    hold: Hold | None = None
    gated: bool = False
    successor: OpenSession | None = None  # This is a newer session of the same project.


class IndexedCalls(Struct, frozen=True):
    """Every call of the session, and the cache misses by the number of their call."""

    history: History
    misses: dict[int, MissCost]


class InspectorState(Struct, frozen=True):
    """Panes draw from this alone. What is None is still being worked out."""

    live: Snapshot
    status: LiveStatus = LiveStatus()
    is_read: bool = False  # The live context has been read whole.
    grew_at: float = 0

    call: int | None = None  # The person asked for this past call.
    past: Snapshot | None = None  # It is shown in place of the present.
    view: View = View.MESSAGES
    trail: tuple[str, ...] = ()  # These rows were opened.
    filter: MessageFilter = MessageFilter()
    query: str = ""
    sought: str = ""  # The detail opens at this, after a search led here.
    browsing: bool = False  # The cursor has moved, so the timeline gives rows to the detail.
    zoomed: bool = False  # The detail has the whole screen.
    way_back: Place | None = None  # From this view a row led to the messages.

    pins: dict[str, str] = {}
    choices: Choices = Choices()
    preview: Preview | None = None
    approvals: int = 0  # It counts those that were made or undone here.

    indexed: float = 0  # This share of the file has been indexed.
    index: IndexedCalls | None = None
    sources: list[SourceTotal] | None = None
    frees: dict[Strategy, int] = {}
    cost: SessionCost | None = None
    verdict: Verdict | None = None
    search: tuple[str, Listing] | None = None  # It comes with its query.
    compactions: Listing | None = None
    failures: dict[str, str] = {}  # The keys name the analyses that failed.

    @property
    def snapshot(self) -> Snapshot:
        return self.past or self.live

    @property
    def history(self) -> History | None:
        return self.index.history if self.index else None


class Store:
    """Holds the state. A change is shown at once, so that the next key acts on what the person sees."""

    def __init__(self, state: InspectorState, changed: Callable[[InspectorState], None]) -> None:
        """`changed` is given the earlier state."""
        self.state, self._changed = state, changed

    def change(self, **fields: Any) -> None:
        earlier = self.state
        self.state = replace(earlier, **fields)
        self._changed(earlier)
