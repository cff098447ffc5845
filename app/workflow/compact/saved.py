"""What the folds that were made have saved, from the event log and a session's calls."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import inf
from pathlib import Path

from ctxvet.compaction import timing
from ctxvet.compaction.strategies.registry import FOLD
from ctxvet.session.context import Call, History, Session, moment
from ctxvet.store.events import EventLog
from ctxvet.store.prices import prices_of
from ctxvet.workflow.sessions.open_session import OpenSession


def saved_by_folds(opened: OpenSession, live: Session, history: History, since: float = 0, until: float = inf) -> float:
    """Returns the dollars that the folds of this session saved on its calls of that period, as an estimate."""
    if not (live.origin or history.compactions):
        return 0

    def saved_before(end: float) -> float:
        calls = [call for call in history.calls if moment(call.time) < end]
        return sum(saved_by_each_fold(opened, live, calls).values())

    return saved_before(until) - saved_before(since)


def saved_by_each_fold(opened: OpenSession, live: Session, calls: Sequence[Call]) -> dict[str, float]:
    """Returns the dollars that each fold of this session saved on these calls, by the id of its event."""
    folder = opened.workspace.events.folder
    folds = folder.is_dir() and _made_folds(opened.workspace.data, folder.stat().st_mtime_ns).get(live.id)
    if not folds:
        return {}
    dollars = timing.saved(list(folds.values()), calls, prices_of, opened.thresholds(live).auto_compact)
    return dict(zip(folds, dollars, strict=True))


@lru_cache(maxsize=1)
def _made_folds(data: Path, modified: int) -> dict[str, dict[str, timing.MadeFold]]:
    """Returns the folds by the id of the session that they reached. `modified` only renews the cache."""
    events, _ = EventLog(data).read()
    taken_back = {event.about for event in events}
    folds: dict[str, dict[str, timing.MadeFold]] = defaultdict(dict)
    for event in events:
        is_in_force = event.route == "file" or event.event_id not in taken_back
        if event.strategy == FOLD.key and not event.about and is_in_force:
            freed = event.before_tokens - event.after_tokens
            folds[event.target_id][event.event_id] = timing.MadeFold(moment(event.time), freed)
    return folds
