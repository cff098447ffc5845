"""The context of a replay as it stands between two calls, with its prompt cache and its bill."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.apply import Result
from ctxvet.compaction.plan import Plan, Recall
from ctxvet.compaction.timing import PriceList
from ctxvet.ledger.entries import Entry
from ctxvet.ledger.estimator import Family, family_of
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Call, Session
from ctxvet.session.items import Body, Item, ReadBody
from ctxvet.settings import Settings

from .epoch import Epoch
from .policies import Policy
from .recording import Recording
from .reliance import Reliance


class Setup(Struct, frozen=True, kw_only=True):
    """All that a replay needs besides its policy."""

    recording: Recording
    thresholds: Thresholds
    settings: Settings
    session: Session  # the live context, for its model, provider and folder
    read: ReadBody
    prices_of: PriceList
    reliance: Reliance
    rules_in: Callable[[], Mapping[str, Sequence[str]]] = dict  # the person's rules, by the item that holds them
    archive_folder: str = ""
    failures: int = 0  # the summariser fails this many times before it works

    @property
    def family(self) -> Family:
        return family_of(self.session.model)


class SimulatedContext:
    """Holds what the next request would send, and remembers what has left it."""

    def __init__(self, setup: Setup, policy: Policy) -> None:
        self.setup = setup
        self.policy = policy
        self.plan = Plan(
            placeholder=policy.rules.placeholder or setup.settings.micro.placeholder,
            archive_folder=setup.archive_folder,
            recall=Recall(""),
            cwd=setup.session.cwd,
            provider=setup.session.provider,
        )
        self.epoch = Epoch()
        self.frame = 0  # the index of the step that is being taken
        self.cached = setup.recording.steps[0].cache_held or 0
        self.gone: dict[str, Entry] = {}  # as they were, by id
        self.folded: list[Entry] = []  # since the last summary
        self.texts: dict[str, str] = {}  # of the items that the replay inserted

    @property
    def total(self) -> int:
        return self.epoch.total

    def read(self, item: Item) -> Body:
        if item.id in self.texts:
            return Body(self.texts[item.id])
        return self.setup.read(item)

    def note(self, result: Result, cached: int) -> None:
        """Takes note of an edit, after which at most `cached` tokens are still in the cache."""
        self.cached = min(self.cached, cached)
        for entry in (*result.replaced, *result.removed):
            self.gone.setdefault(entry.item.id, entry)

    def billed(self, like: Call, output: int, caching: bool = True) -> Call:
        """Returns a call that sends this context, at the prices of `like`."""
        read = min(self.cached, self.total)
        fresh = self.total - read
        written = fresh if caching else 0
        long = written if like.long_cache_write else 0
        call = Call(like.id, like.model, fresh - written, read, written, output, long_cache_write=long)
        return replace(call, time=like.time, speed=like.speed, us_only=like.us_only)
