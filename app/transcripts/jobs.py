"""Ties the news of a background job to the call that started it."""

from msgspec.structs import replace

from ctxvet.session.items import Item, Kind, Topic
from ctxvet.session.tools import Outcome, Role


class Jobs:
    """The receipts of a context's background jobs, by handle."""

    def __init__(self) -> None:
        self._receipts: dict[str, Item] = {}

    def note(self, item: Item) -> Item:
        """The item as it stands in the context. A receipt is live state until news of the job's end replaces it."""
        facts = item.tool
        if not facts.handle or item.kind is Kind.TOOL_USE or facts.role is Role.TODO:
            return item
        series = f"job:{facts.handle}"
        running = facts.outcome is Outcome.RUNNING
        if receipt := self._receipts.get(facts.handle):
            item = _following_up(item, receipt)
        elif running and item.kind is Kind.TOOL_RESULT:
            item = self._receipts[facts.handle] = replace(item, topic=Topic.LIVE_STATE, series=series)
        ends_it = not running and facts.outcome is not Outcome.REFUSED
        return replace(item, series=series) if ends_it else item

    def forget(self, item: Item) -> None:
        if self._receipts.get(item.tool.handle) is item:
            del self._receipts[item.tool.handle]


def _following_up(news: Item, receipt: Item) -> Item:
    started, ending = receipt.tool, news.tool
    name = receipt.name or news.name
    if news.kind is Kind.TOOL_RESULT and ending.outcome is Outcome.FAILED and ending.exit_code is None:
        return replace(news, name=name)  # it may be the asking that failed, and not the job
    if news.kind is Kind.TOOL_RESULT:
        facts = replace(ending, program=started.program, runs_tests=started.runs_tests, commits=started.commits)
        return replace(news, tool=facts, name=name)
    facts = replace(started, outcome=ending.outcome, exit_code=ending.exit_code)
    return replace(news, tool=facts, name=name, tool_use_id=receipt.tool_use_id)
