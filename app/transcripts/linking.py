"""Ties a result to its call, and the news of a background job to the call that started it."""

import zlib
from collections import Counter

from msgspec.structs import replace

from ctxvet.session.items import Author, Item, Kind, Topic
from ctxvet.session.tools import NO_TOOL, CallOutcome, Role


class Linker:
    """Takes the items of one context in order, and gives each its id and what earlier items say about it."""

    def __init__(self) -> None:
        self._calls: dict[str, Item] = {}
        self._jobs = Jobs()
        self._seen: Counter[str] = Counter()

    def link(self, item: Item) -> Item:
        """The id goes by content, so that an item keeps it in a fork, after a compaction and in a written session."""
        number = zlib.crc32(item.tool_use_id.encode()) if item.tool_use_id else item.checksum
        name = f"{item.kind}-{number:08x}"
        self._seen[name] += 1
        item = replace(item, id=f"{name}:{self._seen[name]}")
        if item.kind is Kind.TOOL_USE:
            self._calls[item.tool_use_id] = item
        elif item.kind is Kind.TOOL_RESULT and (call := self._calls.get(item.tool_use_id)):
            item = answering(item, call)
        return self._jobs.note(item)


def answering(result: Item, call: Item) -> Item:
    """A result says only which call it answers; this gives it that call's name and facts."""
    facts, ending = call.tool, result.tool
    if ending is not NO_TOOL:
        handle = ending.handle or facts.handle
        facts = replace(facts, outcome=ending.outcome, exit_code=ending.exit_code, handle=handle)
    result = replace(result, label=call.label, title=call.title, tool=facts, name=result.name or call.name)
    if facts.role is Role.SUBAGENT and facts.outcome is CallOutcome.OK and not result.cleared:
        return replace(result, author=Author.OTHER_AGENT, topic=Topic.REPORT)
    return result


class Jobs:
    """The receipts of a context's background jobs, by handle."""

    def __init__(self) -> None:
        self._receipts: dict[str, Item] = {}

    def note(self, item: Item) -> Item:
        """Returns the item as it stands in the context.

        A receipt is live state until news of the job's end replaces it.
        """
        facts = item.tool
        if not facts.handle or item.kind is Kind.TOOL_USE or facts.role is Role.TODO:
            return item
        series = f"job:{facts.handle}"
        running = facts.outcome is CallOutcome.RUNNING
        if receipt := self._receipts.get(facts.handle):
            item = _following_up(item, receipt)
        elif running and item.kind is Kind.TOOL_RESULT:
            item = self._receipts[facts.handle] = replace(item, topic=Topic.LIVE_STATE, series=series)
        ends_it = not running and not facts.never_ran
        return replace(item, series=series) if ends_it else item

    def forget(self, item: Item) -> None:
        if self._receipts.get(item.tool.handle) is item:
            del self._receipts[item.tool.handle]


def _following_up(news: Item, receipt: Item) -> Item:
    started, ending = receipt.tool, news.tool
    name = receipt.name or news.name
    if news.kind is Kind.TOOL_RESULT and ending.outcome is CallOutcome.FAILED and ending.exit_code is None:
        return replace(news, name=name)  # it may be the asking that failed, and not the job
    if news.kind is Kind.TOOL_RESULT:
        facts = replace(ending, program=started.program, runs_tests=started.runs_tests, commits=started.commits)
        return replace(news, tool=facts, name=name)
    facts = replace(started, outcome=ending.outcome, exit_code=ending.exit_code)
    return replace(news, tool=facts, name=name, tool_use_id=receipt.tool_use_id)
