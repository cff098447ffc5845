"""Gathers a draft's evidence. What the person said long ago in a long session is judged only once."""

from collections.abc import Sequence, Set
from itertools import takewhile

from msgspec import Struct

from ctxvet.checkpoint.evidence import Evidence, gather, gather_onto
from ctxvet.session.items import Item, ReadBody
from ctxvet.workflow.index.encoding import digest
from ctxvet.workflow.index.growth import is_long, keep, recalled
from ctxvet.workflow.lineage import is_words
from ctxvet.workflow.sessions.open_session import OpenSession

_WORTH_KEEPING = 50  # messages


class _Gathered(Struct):
    """The evidence of the first so many items."""

    count: int
    basis: str
    evidence: Evidence


def gathered(opened: OpenSession, items: Sequence[Item], read: ReadBody) -> Evidence:
    cwd, drafted = opened.snapshot.session.cwd, set(opened.notes.drafted())
    old = list(takewhile(is_words, items))
    if len(old) < _WORTH_KEEPING or not is_long(opened):
        return gather(items, read, cwd, drafted)
    known: _Gathered | None = recalled(opened, "evidence", _Gathered)
    if not known or known.basis != _basis(old[: known.count], cwd, drafted):
        known = _Gathered(0, "", Evidence(cwd))
    if known.count < len(old):
        evidence = gather_onto(known.evidence, old[known.count :], read, drafted)
        known = _Gathered(len(old), _basis(old, cwd, drafted), evidence)
        keep(opened, "evidence", known)
    return gather_onto(known.evidence, items[len(old) :], read, drafted)


def _basis(items: Sequence[Item], cwd: str, drafted: Set[str]) -> str:
    return digest((items, cwd, sorted(drafted)))
