"""The steps from a plan to a new context that the commands and the Python API share. None of them does I/O."""

from collections.abc import Iterable, Mapping

from ctxvet.compaction.apply import Result
from ctxvet.compaction.cut import StaleCutError
from ctxvet.compaction.plan import Plan
from ctxvet.session.items import Item
from ctxvet.transcripts.transcript import Part


def check_fresh(plan: Plan, items: Iterable[Item]) -> None:
    """Refuses a plan that names items which the context does not hold."""
    named = {*plan.fates, *plan.fold}.difference(plan.pins)
    if named.difference(item.id for item in items):
        raise StaleCutError


def cleared_items(result: Result) -> list[Item]:
    """Those that a placeholder or the fold stands for."""
    return [entry.item for entry in (*result.replaced, *result.folded)]


def lay_out(result: Result, texts: Mapping[str, str]) -> list[Part]:
    return [Part(entry.item, entry.tokens, texts.get(entry.item.id)) for entry in result.entries]
