"""What is worth changing, ranked by what it cost. A cost is what the ledger booked, and not a promised saving."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.advice import remedy_for
from ctxvet.ledger.cache import MissKind
from ctxvet.ledger.sources import Source, SourceKind
from ctxvet.session.items import Layer
from ctxvet.workflow.workspace import Workspace

from .tally import Use
from .totals import Seen, Total, Usage, median_size

_USE_LAYERS = (Layer.TOOL_CALLS, Layer.TOOL_RESULTS, Layer.IMAGES)
_HEAVY_SHARE = 0.005  # of the cost, or of the tokens sent
_LEAST_GROWTH, _LEAST_GROWN_TOKENS = 1.25, 500
_MOST_HEAVY = 8
_ADDED_BY_CLIENT = (SourceKind.HOOK, SourceKind.MEMORY_FILE, SourceKind.SKILL, SourceKind.NOTICE, SourceKind.MCP_SERVER)

_UNUSED_SERVER_FIX = "turn it off in the projects that do not need it"
_UNUSED_SKILLS_FIX = "remove or turn off those that you do not need, or keep them in the one project that does"
_FETCHED_AGAIN_FIX = "compact between tasks, and keep the files in use when you approve a checkpoint"
_MISS_FIXES = {
    MissKind.EXPIRED: "compact before a long break, or start a new session after it",
    MissKind.MODEL: "choose the model at the start, or compact before you switch",
    MissKind.PREFIX: "turn tools, servers and modes on or off between sessions, not within one",
    MissKind.MESSAGES: "rewind and clear old messages in few large steps, not many small ones",
    MissKind.OTHER: "open the call, and look for a hook or a notice whose text changes from call to call",
}


class FindingKind(StrEnum):
    """What a finding is about."""

    UNUSED_SERVER = "unused_mcp_server"
    UNUSED_SKILLS = "unused_skills"
    GROWN_MEMORY = "memory_file_grew"
    HEAVY_SOURCE = "heavy_source"
    FLOOD = "flood"
    FETCHED_AGAIN = "fetched_again"
    CACHE_MISSES = "cache_misses"


class Finding(Struct, frozen=True):
    """One thing to change. Its total names the session and the call that show it."""

    kind: FindingKind
    total: Total
    fix: str
    source: Source | None = None
    names: tuple[str, ...] = ()  # of the unused skills, the dearest first
    sizes: tuple[int, int] | None = None  # of a file that grew, at first and at last
    miss: MissKind | None = None


def findings(workspace: Workspace, usage: Usage) -> list[Finding]:
    """The dearest first."""
    specific = [*_unused_servers(usage), *_unused_skills(usage), *_grown_memory(usage)]
    found = [*specific, *_heavy_sources(usage, specific)]
    agents = {agent.key: agent for agent in workspace.agents()}
    for index, finding in enumerate(found):
        if finding.source and finding.total.seen_in:
            by_agent = agents[finding.total.seen_in.ref.agent].remedy
            fix = by_agent(finding.source) or finding.fix or remedy_for(finding.source)
            found[index] = replace(finding, fix=fix)
    if usage.fetched_again.count:
        found.append(Finding(FindingKind.FETCHED_AGAIN, usage.fetched_again, _FETCHED_AGAIN_FIX))
    for kind, total in usage.misses.items():
        if kind in _MISS_FIXES:
            found.append(Finding(FindingKind.CACHE_MISSES, total, _MISS_FIXES[kind], miss=kind))
    return sorted(found, key=_by_cost)


def _unused_servers(usage: Usage) -> Iterator[Finding]:
    servers: dict[str, list[Source]] = defaultdict(list)
    for source in usage.sources:
        if source.kind is SourceKind.MCP_SERVER:
            servers[source.name].append(source)
    for name, sources in servers.items():
        if name not in usage.used_servers:
            total = _joined(usage.sources[source] for source in sources)
            yield Finding(FindingKind.UNUSED_SERVER, total, _UNUSED_SERVER_FIX, sources[0])


def _unused_skills(usage: Usage) -> Iterator[Finding]:
    used = {_bare(name) for name in usage.used_skills} | {Layer.SKILLS.value}  # that is the rest of a listing
    unused = [one for one in usage.sources if one.kind is SourceKind.SKILL and _bare(one.name) not in used]
    if unused:
        total = _joined(usage.sources[source] for source in unused)
        names = tuple(dict.fromkeys(source.name for source in unused))
        yield Finding(FindingKind.UNUSED_SKILLS, total, _UNUSED_SKILLS_FIX, names=names)


def _bare(skill: str) -> str:
    """A plugin's skill may be listed with the plugin's name, and called without."""
    return skill.rpartition(":")[2].lstrip("/")


def _grown_memory(usage: Usage) -> Iterator[Finding]:
    """The cost is that of the part beyond the first size. Medians keep one odd estimate from counting as growth."""
    for name, uses in usage.memory_files.items():
        by_time = sorted(uses, key=lambda use: use[0])
        sizes, few = [use.largest for _, use, _ in by_time], min(max(len(uses) // 3, 1), 3)
        first, last = median_size(sizes[:few]), median_size(sizes[-few:])
        if last >= max(first * _LEAST_GROWTH, first + _LEAST_GROWN_TOKENS):
            total = _beyond(first, ((use, session) for _, use, session in by_time))
            source = Source(Layer.MEMORY, SourceKind.MEMORY_FILE, name)
            yield Finding(FindingKind.GROWN_MEMORY, total, "", source, sizes=(first, last))


def _beyond(size: int, uses: Iterable[tuple[Use, Seen]]) -> Total:
    total = Total()
    for use, session in uses:
        if (share := 1 - size / use.largest) > 0:
            total.add(replace(use, cost=use.cost * share, carried_tokens=use.carried_tokens * share), session)
    return total


def _heavy_sources(usage: Usage, specific: Iterable[Finding]) -> list[Finding]:
    """No dollar is in two findings about sources."""
    named = {(one.source.kind, one.source.name) for one in specific if one.source}
    named |= {(SourceKind.SKILL, name) for one in specific for name in one.names}
    least_cost, least_tokens = usage.cost * _HEAVY_SHARE, usage.carried_tokens * _HEAVY_SHARE
    heavy = [
        Finding(kind, total, "", source)
        for kind, totals in ((FindingKind.HEAVY_SOURCE, usage.sources), (FindingKind.FLOOD, usage.floods))
        for source, total in totals.items()
        if (total.cost > least_cost or total.carried_tokens > least_tokens)
        and (source.kind, source.name) not in named
        and kind is _judged_by(source)
        and not _is_single_notice(source, total)
    ]
    return sorted(heavy, key=_by_cost)[:_MOST_HEAVY]


def _is_single_notice(source: Source, total: Total) -> bool:
    """One that mostly comes once in a session does not add up, and no compaction can drop it."""
    return source.kind is SourceKind.NOTICE and total.count < 2 * total.sessions


def _judged_by(source: Source) -> FindingKind | None:
    """A tool that runs often and returns little is just work, so only its large outputs count."""
    if source.layer in _USE_LAYERS and source.kind is not SourceKind.OTHER:
        return FindingKind.FLOOD
    return FindingKind.HEAVY_SOURCE if source.kind in _ADDED_BY_CLIENT else None


def _by_cost(finding: Finding) -> tuple[float, float]:
    return -finding.total.cost, -finding.total.carried_tokens


def _joined(totals: Iterable[Total]) -> Total:
    """The first is the dearest, and gives the evidence."""
    first, *others = totals
    joined = replace(first)
    for total in others:
        joined.cost += total.cost
        joined.carried_tokens += total.carried_tokens
        joined.sessions = max(joined.sessions, total.sessions)
    return joined
