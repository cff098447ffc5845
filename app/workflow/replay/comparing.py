"""Compares every policy on one session. A long one is replayed on all cores, and not again until it changes."""

from typing import NamedTuple

from msgspec.structs import replace

from ctxvet.workflow.index import growth
from ctxvet.workflow.index.encoding import digest
from ctxvet.workflow.index.pool import cores, in_parallel
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .contexts import ended_contexts
from .simulator import Comparison, ReplayOptions, Simulator

_KIND = "comparison"


class _Share(NamedTuple):
    """Every `step`-th row from `first` on, for one worker."""

    workspace: Workspace
    session: str
    options: ReplayOptions
    first: int
    step: int


def compare_all(opened: OpenSession, options: ReplayOptions) -> Comparison:
    live = opened.refresh()
    if not growth.is_long(opened):
        return Simulator(opened).compare(options)
    variant = digest((opened.workspace.settings, options, live.thresholds, opened.transcript.end))
    kept: Comparison | None = growth.cached(opened, _KIND, Comparison, variant)
    if kept:
        return kept
    ended_contexts(opened, growth.resumed_history(opened))  # Each worker then finds them in the index.
    shares = [_Share(opened.workspace, str(opened.ref), options, first, cores()) for first in range(cores())]
    parts = list(in_parallel(_compare_share, shares))
    rows = [part.rows[index] for index in range(len(parts[0].rows)) for part in parts if index < len(part.rows)]
    comparison = replace(parts[0], rows=rows)
    growth.put_cached(opened, _KIND, comparison, variant)
    return comparison


def _compare_share(share: _Share) -> Comparison:
    simulator = Simulator(OpenSession.at_path(share.workspace, share.session))
    return simulator.compare(share.options, simulator.row_names[share.first :: share.step])
