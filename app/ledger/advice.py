"""Why a context is filling, how much each cause holds, and what to change."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from typing import Literal

from msgspec import Struct

from ctxvet.session.items import Item, Kind, Layer
from ctxvet.session.tools import Outcome, Role
from ctxvet.settings import MicroSettings
from ctxvet.text import one_line, plural, short

from .cache import misses
from .duplicates import duplicates
from .entries import Entry, Ledger
from .sources import Source, SourceKind, SourceTotal, across_layers, by_source, source_name, source_of
from .thresholds import Thresholds

_RECENT_ROUNDS, _RECENT_RESULTS = 5, 50
_RECENT_CALLS, _RISING_MISSES = 10, 2
_HEAVY_SHARE = 0.08  # of the context
_ALWAYS_HEAVY = 20_000
_MOST_SOURCES = 4


class Signal(StrEnum):
    SOFT_THRESHOLD = "soft_threshold"
    LIVE_RESULTS = "live_results"
    TOOL_INPUTS = "tool_inputs"
    HEAVY_SOURCE = "heavy_source"
    OVERSIZED_RESULT = "oversized_result"
    REPEATED = "repeated"
    CACHE_MISSES = "cache_misses"
    PHASE_ENDED = "phase_ended"
    SUBTASK_FINISHED = "subtask_finished"


class Advice(Struct, frozen=True):
    """One cause, with its size in the sentence and in `tokens`."""

    signal: Signal
    cause: str
    remedy: str
    action: Literal["show", "micro", "checkpoint"]
    item: str = ""
    tokens: int = 0
    source: Source | None = None


SourceText = Callable[[Source], str]

_CAUSES = {
    SourceKind.FILE: "{name} holds {size}, in {count}",
    SourceKind.COMMAND: "`{name}` holds {size}, in {count}",
    SourceKind.TOOL: "the tool {name} holds {size}, in {count}",
    SourceKind.MCP_SERVER: "the MCP server {name} holds {size}",
    SourceKind.SKILL: "the skill {name} holds {size}",
    SourceKind.HOOK: "the hook {name} added {size}, in {count}",
    SourceKind.NOTICE: "notices of “{name}” hold {size}, in {count}",
    SourceKind.SUBAGENT: "the brief and report of “{name}” hold {size}",
    SourceKind.MEMORY_FILE: "{name} adds {size} to every call",
}
_REMEDIES = {
    SourceKind.FILE: "have the agent search it and read line ranges, or split the file",
    SourceKind.COMMAND: "make it print less: a quiet flag, a narrower scope, or `| tail`",
    SourceKind.TOOL: "ask for less in each call, or leave that work to a subagent",
    SourceKind.MCP_SERVER: "ask it for less in each call, and turn it off where it is not needed",
    SourceKind.SKILL: "shorten it, and move its details to files that are read on demand",
    SourceKind.HOOK: "make the hook print only when something is wrong",
    SourceKind.NOTICE: "a deep micro-compact drops those that a later one replaced",
    SourceKind.SUBAGENT: "ask for short reports, with the details in a file",
    SourceKind.MEMORY_FILE: "trim it to the rules that every task needs",
}
_WRITING_REMEDY = "have the agent edit it in small steps, or generate it with a script"
_SCRIPT_REMEDY = "have the agent save long scripts to a file once, and run that"


def remedy_for(source: Source, by_agent: SourceText | None = None) -> str:
    """What to change for next time. The agent may know the very setting."""
    if by_agent and (remedy := by_agent(source)):
        return remedy
    if source.layer is Layer.TOOL_CALLS and source.kind is SourceKind.FILE:
        return _WRITING_REMEDY
    if source.layer is Layer.TOOL_CALLS and source.kind is SourceKind.COMMAND:
        return _SCRIPT_REMEDY
    return _REMEDIES.get(source.kind, "")


def advise(
    ledger: Ledger,
    thresholds: Thresholds,
    settings: MicroSettings,
    by_agent: SourceText | None = None,
    name_of: SourceText | None = None,
) -> list[Advice]:
    """Largest first. A healthy session gets none."""
    name_of = name_of or partial(source_name, cwd=ledger.session.cwd)
    results = [entry for entry in ledger.entries if entry.item.kind is Kind.TOOL_RESULT]
    oversized = list(_oversized_result(results, settings, name_of))
    found = [
        *_past_soft_line(ledger, thresholds),
        *_tool_traffic(ledger, results, settings),
        *_heavy_sources(ledger, settings, oversized, by_agent, name_of),
        *oversized,
        *_repeated(ledger, settings),
        *_cache_misses(ledger),
    ]
    # A good moment to compact is no news while there is little to compact.
    if found or ledger.total >= thresholds.soft // 2:
        found += _good_moments(ledger, results)
    return sorted(found, key=lambda advice: -advice.tokens)


def _past_soft_line(ledger: Ledger, thresholds: Thresholds) -> Iterator[Advice]:
    if ledger.total >= thresholds.soft:
        cause = f"{short(ledger.total)} is past the soft line"
        yield Advice(Signal.SOFT_THRESHOLD, cause, "checkpoint now", "checkpoint", tokens=ledger.total)


def _tool_traffic(ledger: Ledger, results: Sequence[Entry], settings: MicroSettings) -> Iterator[Advice]:
    live = sum(entry.tokens for entry in results if not entry.item.cleared)
    if live > settings.live_budget:
        listed = {name.lower() for name in settings.tools}
        eligible = sum(entry.tokens for entry in results if not entry.item.cleared and entry.item.tool.is_among(listed))
        remedy = "micro-compact" if eligible * 2 > live else "deep micro-compact"
        yield Advice(Signal.LIVE_RESULTS, f"tool results hold {short(live)}", remedy, "micro", tokens=live)
    inputs = ledger.layers.get(Layer.TOOL_CALLS, 0)
    if inputs > settings.live_budget:
        cause = f"the inputs of tool calls hold {short(inputs)}"
        yield Advice(Signal.TOOL_INPUTS, cause, "a deep micro-compact folds old calls", "micro", tokens=inputs)


def _heavy_sources(
    ledger: Ledger, settings: MicroSettings, named: Sequence[Advice], by_agent: SourceText | None, name_of: SourceText
) -> Iterator[Advice]:
    least = _heavy(ledger, settings)
    totals = across_layers(by_source(ledger))
    heavy = [total for total in totals if total.tokens > least and total.source.kind in _CAUSES]
    for total in heavy[:_MOST_SOURCES]:
        if not any(_says_the_same(advice, total) for advice in named):
            yield _about_source(total, name_of, by_agent)


def _heavy(ledger: Ledger, settings: MicroSettings) -> float:
    return max(settings.result_budget, min(ledger.total * _HEAVY_SHARE, _ALWAYS_HEAVY))


def _says_the_same(advice: Advice, total: SourceTotal) -> bool:
    return advice.source == total.source and advice.tokens * 4 > total.tokens * 3


def _about_source(total: SourceTotal, name_of: SourceText, by_agent: SourceText | None) -> Advice:
    source = total.source
    uses = {entry.item.tool_use_id or entry.item.id for entry in total.entries}
    count = plural(len(uses), "call" if total.largest.item.tool_use_id else "message")
    name = one_line(name_of(source), 60)
    cause = _CAUSES[source.kind].format(name=name, size=short(total.tokens), count=count)
    remedy = remedy_for(source, by_agent)
    return Advice(Signal.HEAVY_SOURCE, cause, remedy, "show", total.largest.item.id, total.tokens, source)


def _oversized_result(results: Sequence[Entry], settings: MicroSettings, name_of: SourceText) -> Iterator[Advice]:
    largest = max(results, key=lambda entry: entry.tokens, default=None)
    if largest and largest.tokens > settings.result_budget:
        source = source_of(largest.item)
        cause = f"one result of {one_line(name_of(source), 60)} is {short(largest.tokens)}"
        remedy = "; next time, ".join(filter(None, ["archive it", remedy_for(source)]))
        yield Advice(Signal.OVERSIZED_RESULT, cause, remedy, "show", largest.item.id, largest.tokens, source)


def _repeated(ledger: Ledger, settings: MicroSettings) -> Iterator[Advice]:
    found = duplicates(ledger.entries)
    tokens = sum(duplicate.repeated_tokens for duplicate in found)
    if tokens > _heavy(ledger, settings):
        cause = f"~{short(tokens)} repeats text that the context already holds"
        remedy = "micro-compact clears the older copies"
        yield Advice(Signal.REPEATED, cause, remedy, "show", found[0].entries[0].item.id, tokens)


def _cache_misses(ledger: Ledger) -> Iterator[Advice]:
    calls = ledger.session.calls[-_RECENT_CALLS - 1 :]
    missed = misses(calls)
    if len(missed) < _RISING_MISSES:
        return
    latest = max(missed)
    tokens = sum(miss.tokens for miss in missed.values())
    item = next((entry.item.id for entry in reversed(ledger.entries) if entry.item.reply == calls[latest].id), "")
    cause = f"{len(missed)} recent cache misses sent {short(tokens)} again"
    yield Advice(Signal.CACHE_MISSES, cause, f"see what changed ({missed[latest].cause})", "show", item, tokens)


def _good_moments(ledger: Ledger, results: Sequence[Entry]) -> Iterator[Advice]:
    since = ledger.entries[-1].round - _RECENT_ROUNDS if ledger.entries else 0
    newest_first = reversed(results[-_RECENT_RESULTS:])
    recent = [entry.item for entry in newest_first if entry.round > since and entry.item.tool.outcome is Outcome.OK]
    if ended := next(filter(_phase_end, recent), None):
        yield Advice(Signal.PHASE_ENDED, _phase_end(ended), "checkpoint now", "checkpoint", ended.id)
    if finished := next(filter(_finishes_subtask, recent), None):
        yield Advice(Signal.SUBTASK_FINISHED, "a subtask finished", "put it in the decisions", "show", finished.id)


def _phase_end(item: Item) -> str:
    if item.tool.commits:
        return "a commit was made"
    if item.tool.role is Role.PLAN:
        return "a plan was accepted"
    return "the to-do list is done" if item.tool.completes_all_todos else ""


def _finishes_subtask(item: Item) -> bool:
    return item.tool.role is Role.SUBAGENT or item.tool.completes_todo
