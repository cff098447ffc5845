"""The findings of `ctxvet usage`, in words."""

from ctxvet.ledger.cache import MissKind
from ctxvet.ledger.sources import SourceKind, source_name
from ctxvet.session.items import Layer
from ctxvet.text import one_line, plural, short
from ctxvet.workflow.usage.findings import Finding, FindingKind
from ctxvet.workflow.usage.tally import FLOOD_TOKENS
from ctxvet.workflow.usage.totals import Usage

MISS_CAUSES = {
    MissKind.COMPACTION: "a compaction",
    MissKind.EXPIRED: "the cache expired during a pause",
    MissKind.MODEL: "the model changed",
    MissKind.PREFIX: "the tools or the system prompt changed",
    MissKind.MESSAGES: "earlier messages changed",
    MissKind.OTHER: "something in the middle changed",
}
_HEAVY = {
    SourceKind.FILE: "{name} is read in large pieces",
    SourceKind.COMMAND: "`{name}` prints a lot",
    SourceKind.TOOL: "The tool {name} returns a lot",
    SourceKind.MCP_SERVER: "The MCP server {name} takes a lot of room",
    SourceKind.SKILL: "The skill {name} takes a lot of room",
    SourceKind.HOOK: "The hook {name} adds a lot",
    SourceKind.NOTICE: "Notices of “{name}” add up",
    SourceKind.SUBAGENT: "The subagent “{name}” reports at length",
    SourceKind.MEMORY_FILE: "{name} is sent with every call",
}
_HEAVY_INPUT = {SourceKind.FILE: "{name} is written in large pieces", SourceKind.COMMAND: "`{name}` gets long scripts"}
_SKILLS_NAMED = 6


def finding_title(finding: Finding) -> str:
    source, session = finding.source, finding.total.seen_in
    name = one_line(source_name(source, session.cwd), 80) if source and session else ""
    if finding.miss:
        return f"Cache misses: {MISS_CAUSES[finding.miss]}"
    if finding.kind is FindingKind.UNUSED_SERVER:
        return f"The MCP server {name} is loaded and never used"
    if finding.sizes:
        return f"{name} grew from ~{short(finding.sizes[0])} to ~{short(finding.sizes[1])} tokens"
    if source:
        wordings = _HEAVY_INPUT if source.layer is Layer.TOOL_CALLS else _HEAVY
        return wordings.get(source.kind, "The calls of {name} are long").format(name=name)
    if finding.names:
        return f"{plural(len(finding.names), 'skill')} loaded and never used"
    return "Compactions made the agent fetch things again"


def finding_detail(finding: Finding, usage: Usage) -> str:
    total = finding.total
    sessions = plural(total.sessions, "session")
    sent = f"{short(total.carried_tokens)} tokens sent in {sessions}"
    if finding.miss:
        return f"{plural(total.count, 'call')} in {sessions} wrote {short(total.tokens)} tokens to the cache again."
    if finding.kind is FindingKind.FETCHED_AGAIN:
        return f"{plural(total.count, 'tool call')} brought back {short(total.tokens)} tokens; {sent}."
    if finding.kind is FindingKind.GROWN_MEMORY:
        return f"The growth alone: {sent}."
    if finding.kind in (FindingKind.HEAVY_SOURCE, FindingKind.FLOOD):
        over = f" over {short(FLOOD_TOKENS)} tokens" if finding.kind is FindingKind.FLOOD else ""
        return f"{plural(total.count, 'time')}{over}, ~{short(total.tokens / max(total.count, 1))} on average; {sent}."
    named = ", ".join(one_line(name, 40) for name in finding.names[:_SKILLS_NAMED])
    more = f" and {len(finding.names) - _SKILLS_NAMED:,} more" if len(finding.names) > _SKILLS_NAMED else ""
    unseen = " What subagents used is not checked." if usage.subagent_calls else ""
    return f"{named}{more}{': ' if named else ''}{sent}.{unseen}"


def finding_text(finding: Finding, usage: Usage) -> str:
    """To copy: it can go to an agent as it is."""
    return f"{finding_title(finding)}. {finding_detail(finding, usage)}\nFix: {finding.fix}"
