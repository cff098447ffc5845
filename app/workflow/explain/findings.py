"""What is worth changing in one session or in many. A finding has a cause from the records, and a fix to paste."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from enum import StrEnum
from math import inf
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.expenses import LARGE_OUTPUT, Account, Example, Expense
from ctxvet.ledger.sources import Source, SourceKind, source_name
from ctxvet.session.items import Layer
from ctxvet.session.reference import SessionRef
from ctxvet.store.shell import command_line
from ctxvet.text import one_line, plural, short
from ctxvet.workflow.workspace import Workspace

Action = Literal["fold", "clear", "checkpoint", "copy"]

_LISTED_SHARE = 0.005  # of the cost, or of the tokens sent where no price is known
_LEADING_SHARE, _LEADING_DOLLARS = 0.02, 0.10
_MOST_LEADING = 2
_LONGEST_LIST = 160  # characters
_HEAVY_MEMORY = 2000  # tokens
_INSTALL = "ctxvet gate install"


class FindingKind(StrEnum):
    """What a finding is about. The last two are of a session's present context, and have no dollars."""

    LONG_CONTEXTS = "long_contexts"
    CACHE_MISSES = "cache_misses"
    FLOOD = "flood"
    HEAVY_SOURCE = "heavy_source"
    UNUSED_SERVERS = "unused_mcp_server"
    UNUSED_SKILLS = "unused_skills"
    OVERSIZED_RESULT = "oversized_result"
    SOFT_THRESHOLD = "soft_threshold"


_UNUSED_KINDS = (FindingKind.UNUSED_SERVERS, FindingKind.UNUSED_SKILLS)


class SessionName(Struct, frozen=True, gc=False):
    """All that a finding says of a session."""

    ref: SessionRef
    id: str
    title: str
    cwd: str

    @property
    def in_shell(self) -> str:
        """What opens it, if it is in its agent's own store. A subagent's or a renamed file is not found by its id."""
        return self.id if self.id in (self.ref.key or self.ref.location.name) else str(self.ref)


class Total(Expense):
    """An expense over many sessions. Its example is from the session in which it cost the most."""

    sessions: int = 0
    session: SessionName | None = None
    peak: tuple[float, float] = (-inf, 0)  # its cost and carried tokens in that session

    def add_session(self, expense: Expense, session: SessionName) -> None:
        example, size = self.example, (expense.cost, expense.carried_tokens)
        self.add(expense)
        self.sessions += 1
        if size > self.peak:
            example, self.session, self.peak = expense.example, session, size
        self.example = example

    @property
    def commonest_line(self) -> tuple[str, int]:
        return next(iter(Counter(self.openings).most_common(1)), ("", 0))


class Finding(Struct, frozen=True, kw_only=True):
    """One thing to change."""

    kind: FindingKind
    name: str = ""
    title: str
    detail: str
    fix: str  # what to do with `paste`
    paste: str
    total: Total
    action: Action = "copy"
    source: Source | None = None

    @property
    def call(self) -> int:
        return self.total.example.call

    @property
    def item(self) -> str:
        return self.total.example.item


class Verdict(Struct, frozen=True):
    """What one session or many cost, and what to do about it. Dollars are list prices."""

    cost: float
    saved: float  # by the folds that were made, as an estimate
    findings: list[Finding]  # the dearest first
    leading: list[Finding]  # the few that are worth a line of their own
    session: str = ""  # what names it in a command, where it is of one session
    is_partial: bool = False  # it covers only the calls since the last compaction

    @classmethod
    def of(cls, cost: float, carried_tokens: float, saved: float, found: Iterable[Finding]) -> "Verdict":
        def share(finding: Finding) -> float:
            return finding.total.cost / cost if cost else finding.total.carried_tokens / max(carried_tokens, 1)

        def leads(finding: Finding) -> bool:
            return share(finding) >= _LEADING_SHARE and not 0 < finding.total.cost < _LEADING_DOLLARS

        ranked = sorted(found, key=share, reverse=True)
        # A snippet covers every unused source, so each is listed. What can be done now keeps its line at any cost.
        listed = [
            one for one in ranked if one.action != "copy" or one.kind in _UNUSED_KINDS or share(one) >= _LISTED_SHARE
        ]
        chosen = [one for one in listed if one.action != "copy"]
        chosen += [one for one in listed if one.action == "copy" and leads(one)]
        return cls(cost, saved, listed, sorted(chosen[:_MOST_LEADING], key=share, reverse=True))


def findings_in(
    totals: Mapping[Account, Mapping[str, Total]], name_of: Callable[[Source], str] | None = None
) -> Iterator[Finding]:
    """Yields a finding for each expense that has a fix. `name_of` stands in for the names from the transcript."""
    yield from map(_long_contexts, totals.get(Account.LONG_CONTEXT, {}).values())
    yield from map(_pauses, totals.get(Account.PAUSE, {}).values())
    for account, (layer, kind, describe) in _ABOUT_SOURCES.items():
        for name, total in totals.get(account, {}).items():
            source = Source(layer, kind, name)
            shown = name_of(source) if name_of else source_name(source, total.session.cwd if total.session else "")
            if finding := describe(one_line(shown, 80), total):
                yield replace(finding, name=name, source=source)


def _long_contexts(total: Total) -> Finding:
    return Finding(
        kind=FindingKind.LONG_CONTEXTS,
        title="Long contexts: folding when it pays would save this",
        detail=f"Every call read the whole context again, and that grew to {short(total.example.weight)} tokens. "
        "The saving is from a replay, which charges for cache writes and for what the agent would fetch again.",
        fix="The gate offers a fold when one pays. To install it:",
        paste=_INSTALL,
        total=total,
    )


def _pauses(total: Total) -> Finding:
    return Finding(
        kind=FindingKind.CACHE_MISSES,
        name="expired",
        title=f"{plural(total.count, 'pause')} outlasted the prompt cache",
        detail=f"So {short(total.tokens)} tokens were written to the cache again.",
        fix="The gate offers a fold before a large context is sent cold. To install it:",
        paste=_INSTALL,
        total=total,
    )


def _noisy_command(name: str, total: Total) -> Finding | None:
    """Output that differs each time may be just what the agent sought."""
    _, count = total.commonest_line
    return _long_output(name, total) if count > max(total.count / 2, 1) else None


def _long_output(name: str, total: Total) -> Finding:
    line, count = total.commonest_line
    detail = f"That was in {plural(total.count, 'run')} of over {short(LARGE_OUTPUT)} tokens each."
    return Finding(
        kind=FindingKind.FLOOD,
        title=f"`{name}` printed {short(total.tokens)} tokens",
        detail=f"{detail} Among the first lines of {count:,} of them: “{line}”" if count > 1 else detail,
        fix="Add this to the agent's memory file:",
        paste=f"Send the output of `{name}` to a file. Read its last 20 lines, and search it only on a failure.",
        total=total,
    )


def _hook(name: str, total: Total) -> Finding:
    line, _ = total.commonest_line
    return Finding(
        kind=FindingKind.HEAVY_SOURCE,
        title=f"The hook {name} added {short(total.tokens)} tokens",
        detail=f"It printed {plural(total.count, 'time')}, and every later call carried that: “{line}”",
        fix="Ask the agent:",
        paste=f"Find the {name} hook that prints “{line}”, and show me how to shorten it or turn it off.",
        total=total,
    )


def _memory_file(name: str, total: Total) -> Finding | None:
    if total.example.weight < _HEAVY_MEMORY:
        return None
    return Finding(
        kind=FindingKind.HEAVY_SOURCE,
        title=f"{name} adds {short(total.example.weight)} tokens to a call",
        detail=f"It was sent for {short(total.carried_tokens)} tokens in all.",
        fix="Ask the agent:",
        paste=f"Propose a shorter {name}: keep what every task needs, and move the rest to files of their own.",
        total=total,
    )


_ABOUT_SOURCES: dict[Account, tuple[Layer, SourceKind, Callable[[str, Total], Finding | None]]] = {
    Account.TESTS: (Layer.TOOL_RESULTS, SourceKind.COMMAND, _long_output),
    Account.COMMAND: (Layer.TOOL_RESULTS, SourceKind.COMMAND, _noisy_command),
    Account.HOOK: (Layer.REMINDERS, SourceKind.HOOK, _hook),
    Account.MEMORY_FILE: (Layer.MEMORY, SourceKind.MEMORY_FILE, _memory_file),
}


def unused_findings(
    workspace: Workspace, sources: Mapping[Source, Total], used: Set[str], everywhere: bool
) -> Iterator[Finding]:
    """Yields, for each agent, the servers and the skills that no session used and that a setting turns off."""
    used = {name.rpartition(":")[2].lstrip("/") for name in used} | {Layer.SKILLS.value}  # that is a list's heading
    idle = [source for source in sources if source.kind in _UNUSED and source.name not in used]
    for agent in workspace.agents():
        seen_here = [one for one in idle if (session := sources[one].session) and session.ref.agent == agent.key]
        switches = agent.switches_for(seen_here)
        if not switches:
            continue
        for kind, (finding_kind, noun) in _UNUSED.items():
            chosen = [source for source in switches.sources if source.kind is kind]
            if names := list(dict.fromkeys(source.name for source in chosen)):
                yield Finding(
                    kind=finding_kind,
                    name=", ".join(names),
                    title=f"{plural(len(names), noun)} loaded and never used",
                    detail=one_line(", ".join(names), _LONGEST_LIST),
                    fix=f"Merge this into {switches.user_file if everywhere else switches.project_file}:",
                    paste=json.dumps(switches.settings),
                    total=_joined([sources[source] for source in chosen]),
                )


_UNUSED = {
    SourceKind.MCP_SERVER: (FindingKind.UNUSED_SERVERS, "MCP server"),
    SourceKind.SKILL: (FindingKind.UNUSED_SKILLS, "skill"),
}


def _joined(totals: list[Total]) -> Total:
    """The first is the dearest, and names the session."""
    return replace(
        totals[0],
        cost=sum(total.cost for total in totals),
        carried_tokens=sum(total.carried_tokens for total in totals),
        sessions=max(total.sessions for total in totals),
        example=Example(call=1),
    )


def command_for(words: str, session: str) -> str:
    """Returns a command of ctxvet's with the session's name, quoted for the shell, after its first word."""
    first, *options = words.split()
    return command_line(["ctxvet", first, session, *options])
