"""Charges a replay for what its policy took out and the agent went on to use."""

from ctxvet.ledger.entries import Basis, Entry
from ctxvet.session.context import Call
from ctxvet.session.items import LAYER_OF, Item, Kind
from ctxvet.session.tools import Role, ToolFacts

from .context import SimulatedContext
from .recording import Step
from .reliance import to_fetch

_CALL_TOKENS = 100  # of the reply that asks for it
_RECALL = ToolFacts("recall", Role.READ)


class Refetching:
    """Each such thing costs one more call, and comes back into the context."""

    def __init__(self, context: SimulatedContext) -> None:
        self.context = context
        self.calls: list[Call] = []
        self._copies: dict[str, str] = {}  # the id of the latest copy of each item

    def take(self, step: Step, like: Call, restored_paths: set[str]) -> None:
        """Fetches what the step's reply draws on, before that reply enters the context."""
        context = self.context

        def is_gone(id: str) -> bool:
            entry = context.gone.get(self._copies.get(id, id))
            return entry is not None and entry.item.path not in restored_paths

        calls = [entry for entry in step.added if entry.item.kind is Kind.TOOL_USE]
        for call in calls if context.gone else ():
            for id in to_fetch(context.setup.reliance.needs(call.item), is_gone):
                self._fetch(context.gone[id], call.round, like)

    def _fetch(self, original: Entry, round: int, like: Call) -> None:
        context = self.context
        name = f"refetch:{len(self.calls)}"
        call = _copy(original.item, f"{name}:call", Kind.TOOL_USE, name, _CALL_TOKENS)
        result = _copy(original.item, f"{name}:result", Kind.TOOL_RESULT, name, original.tokens)
        context.epoch.extend(Entry(item, item.estimate, Basis.ESTIMATE, round) for item in (call, result))
        context.texts |= {call.id: "", result.id: ""}
        self._copies[original.item.id] = result.id
        self.calls.append(context.billed(like, _CALL_TOKENS))
        context.cached = context.total


def _copy(item: Item, id: str, kind: Kind, tool_use_id: str, tokens: int) -> Item:
    layer = LAYER_OF[kind]
    return Item(id, kind, layer, _RECALL.name, item.title, tokens, item.position, tool_use_id=tool_use_id, tool=_RECALL)
