"""ctxvet for an agent loop of one's own: load messages, get the ledger, make a plan, apply it.

Nothing here reads a config, writes a file or reaches the network.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents import registry
from ctxvet.checkpoint.checks import retention
from ctxvet.checkpoint.evidence import Evidence
from ctxvet.checkpoint.gathering import gather
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.cut import check_fresh, covered, last_before, range_of_rounds
from ctxvet.compaction.plan import Checkpoint, Fate, Plan
from ctxvet.compaction.risks import latest_failing_test
from ctxvet.compaction.room import checkpoint_cut
from ctxvet.compaction.strategies import clear, fold
from ctxvet.compaction.strategies.registry import propose
from ctxvet.compaction.strategies.strategy import Context, Selector
from ctxvet.ledger.attribution import account
from ctxvet.ledger.estimator import family_of
from ctxvet.session.context import Origin
from ctxvet.session.items import Kind
from ctxvet.transcripts.transcript import Part, Rewrite

from .errors import CtxvetError
from .settings import Settings, WindowSettings

__all__ = ["Compacted", "Conversation", "CtxvetError", "Fate", "Plan"]


class Compacted(Struct, frozen=True):
    """What `Conversation.apply` returns."""

    messages: list[dict[str, Any]]
    before_tokens: int
    after_tokens: int
    cleared: dict[str, str]  # the text of each cleared tool result, by its tool_use id


class Conversation:
    """A copy of Anthropic API messages at one moment. Make a new one after each turn."""

    def __init__(
        self,
        messages: Iterable[Any],
        *,
        model: str = "",
        system: Any = None,
        tools: Iterable[Any] | None = None,
        window: int = 0,
    ) -> None:
        body = {"system": system, "tools": list(tools or ()), "messages": list(messages)}
        data = json.dumps(body, default=_plain).encode()
        self._transcript = registry.open_request(data, model)
        session = self._transcript.read()
        if session.problems:  # a message that was skipped would be missing from what `apply` returns
            problem = session.problems[0].message.removesuffix("; skipped")
            raise CtxvetError(f"a message cannot be read: {problem}")
        self._settings = Settings(window=WindowSettings(size=window))
        self._family = family_of(session.model)
        self.ledger = account(session)
        self.thresholds = registry.agent(session.agent).limits(session, self._settings.window, None)

    @property
    def state(self) -> str:
        """The gravest threshold reached, or "ok"."""
        return self.thresholds.state(self.ledger.total)

    @property
    def rules(self) -> list[str]:
        """The constraints that the user gave, in their own words."""
        return list(self._evidence().rules)

    def micro(self, keep: int = 5, tools: Iterable[str] | None = None) -> Plan:
        """Clear all but the last `keep` results of these tools, or of any. The last failing test stays."""
        items = self.ledger.session.items
        names = tuple({item.tool.name for item in items} if tools is None else tools)
        settings = replace(self._settings, micro=replace(self._settings.micro, tools=names))
        return self._select(Selector(clear.LAST, max(keep, 0)), settings)

    def fold(self, keep_rounds: int | None = None) -> Plan:
        """Put a line in place of each call and result, but for the latest or for the last `keep_rounds` rounds."""
        if keep_rounds is None:
            return self._select(fold.WORKING_SET.default(self._settings), self._settings)
        return self._select(Selector(fold.ROUNDS, max(keep_rounds, 0)), self._settings)

    def checkpoint(self, summary: str, keep_rounds: int | None = None) -> Plan:
        """Put `summary` in place of all but the last `keep_rounds` API rounds, or all but a short tail."""
        entries = self.ledger.entries
        if not summary.strip():
            raise CtxvetError("the checkpoint is empty")
        if keep_rounds is None:
            last = last_before(entries, checkpoint_cut(entries, self._settings, self.thresholds.auto_compact))
        else:
            last = range_of_rounds(entries, 0, (entries[-1].round if entries else 0) - keep_rounds)[1]
        covered(entries, "", last)  # a cut that leaves nothing to summarise fails here, not in `apply`
        return Plan(checkpoint=Checkpoint(summary, last))

    def missing_rules(self, plan: Plan) -> list[str]:
        """The user's rules that would be in neither the summary nor the messages that stay."""
        result = self._result(plan)
        surviving = {entry.item.id for entry in result.entries if not entry.item.cleared}
        checks = retention(self._evidence(), "\n".join(result.texts.values()), surviving)
        return [check.text for check in checks if check.topic == "rule" and check.missing]

    def apply(self, plan: Plan, *, allow_missing: bool = False) -> Compacted:
        """New messages. The ones that were given are not changed."""
        check_fresh(plan, self.ledger.session.items)
        if not allow_missing and (missing := self.missing_rules(plan)):
            raise CtxvetError(f"the plan loses a rule that the user gave: {missing[0]}")
        result = self._result(plan)
        results = (item for item in result.taken if item.kind is Kind.TOOL_RESULT)
        cleared = {item.tool_use_id: self._transcript.body(item).text for item in results}
        parts = [Part(entry.item, entry.tokens, result.texts.get(entry.item.id)) for entry in result.entries]
        rewrite = Rewrite("", "", Origin(), result.before, [(self._transcript, parts)])
        request = json.loads(b"".join(self._transcript.export(rewrite).chunks))
        return Compacted(request["messages"], result.before, result.after, cleared)

    def _select(self, selector: Selector, settings: Settings) -> Plan:
        failing = latest_failing_test(self.ledger.session.items, self._transcript.body)
        spared = {failing.id} if failing else set()
        context = Context(
            self.ledger.entries,
            settings,
            self._family,
            protected=spared,
            trigger=self.thresholds.auto_compact,
            fate=Fate.DROP,
        )
        return propose(context, selector).plan

    def _result(self, plan: Plan) -> Result:
        verbatim = (item for item in self.ledger.session.items if plan.fates.get(item.id) is Fate.VERBATIM)
        pins = {item.id: self._transcript.body(item).text for item in verbatim}
        return apply(self.ledger.entries, replace(plan, pins=pins | plan.pins), self._family)

    def _evidence(self) -> Evidence:
        return gather(self.ledger.session.items, self._transcript.body, "")


def _plain(value: Any) -> Any:
    """The SDK's response blocks, which a loop appends to its messages as they come."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    raise CtxvetError(f"a message holds a {type(value).__name__}, which is not JSON")
