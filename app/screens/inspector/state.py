"""All that the inspector shows, as one frozen value."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.plan import Fate
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import History
from ctxvet.views.inspector.messages import Listing
from ctxvet.views.inspector.outline import Outline
from ctxvet.views.inspector.outline import Place as Place
from ctxvet.views.inspector.outline import View as View
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

if TYPE_CHECKING:
    from ctxvet.compaction.strategies.strategy import Selector
    from ctxvet.ledger.cache import Prices
    from ctxvet.store.mailbox import Hold
    from ctxvet.views.inspector.sources import Insights
    from ctxvet.widgets.chart import Series
    from ctxvet.workflow.compact.propose import Preview
    from ctxvet.workflow.explain.cost import MissCost, SessionCost


class Choices(Struct, frozen=True):
    """What the person has decided on the workbench. With a selector, there is a preview."""

    selector: "Selector | None" = None
    fates: dict[str, Fate] = {}
    pins: dict[str, str] = {}


class Surroundings(Struct, frozen=True):
    """What the follower sees besides the session's content."""

    trouble: str = ""  # why the session cannot be read just now
    hold: "Hold | None" = None
    gated: bool = False
    successor: OpenSession | None = None  # a newer session of the same project


class Index(Struct, frozen=True):
    """Every call of the session."""

    history: History
    thresholds: Thresholds
    misses: "dict[int, MissCost]"  # by the call's number
    timeline: "Series"


class Outlook(Struct, frozen=True):
    """What each way of compacting would free."""

    would_free: dict[str, int] = {}  # by strategy
    prices: "Prices | None" = None


class Hits(Struct, frozen=True):
    """What one query found."""

    query: str
    outline: Outline


class State(Struct, frozen=True):
    """Panes draw from this alone. What is None is still being worked out."""

    live: Snapshot
    surroundings: Surroundings = Surroundings()
    grew_at: float = 0

    call: int | None = None  # the past call that was asked for
    past: Snapshot | None = None  # that which is shown meanwhile, if not the present
    view: View = View.MESSAGES
    trail: tuple[str, ...] = ()  # the rows that were drilled into
    listing: Listing = Listing()
    query: str = ""
    sought: str = ""  # the detail opens at this, after a search led here
    reading: bool = False  # the detail has the whole screen
    way_back: Place | None = None  # the view from which a row led to the messages

    choices: Choices = Choices()
    preview: "Preview | None" = None

    indexed: float = 0  # the share of the file, until there is an index
    index: Index | None = None
    insights: "Insights | None" = None
    outlook: Outlook = Outlook()
    cost: "SessionCost | None" = None
    hits: Hits | None = None
    compactions: Outline | None = None
    failures: dict[str, str] = {}  # by the name of the study that failed

    @property
    def snapshot(self) -> Snapshot:
        return self.past or self.live

    @property
    def history(self) -> History | None:
        return self.index.history if self.index else None


class Store:
    """Holds the state. A change is shown at once, so that the next key acts on what the person sees."""

    def __init__(self, state: State, complete: Callable[[State, State], State], show: Callable[[State], None]) -> None:
        """`complete` takes the old state and the new, and fills in what follows. `show` is given the old one."""
        self.state, self._complete, self._show = state, complete, show

    def change(self, **fields: Any) -> None:
        earlier = self.state
        self.state = self._complete(earlier, replace(earlier, **fields))
        self._show(earlier)
