"""The settings with which Claude Code leaves MCP servers and skills out of its requests."""

from collections.abc import Sequence

from ctxvet.agents.agent import Switches
from ctxvet.ledger.sources import IDENTIFIER, Source, SourceKind

# These ship with the client. It needs the server `ide`, and may send a skill's text elsewhere once that is off.
_BUNDLED = frozenset(
    {"artifact-design", "claude-api", "code-review", "dataviz", "deep-research", "fewer-permission-prompts", "init"}
    | {"insights", "keybindings-help", "loop", "plugin-authoring", "review", "run", "schedule", "security-review"}
    | {"simplify", "statusline", "team-onboarding", "update-config", "verify", "workflow-authoring", "ide"}
)


def switches_for(sources: Sequence[Source]) -> Switches:
    # A plugin's skill has a colon in its name, and no setting turns it off alone.
    chosen = [one for one in sources if IDENTIFIER.fullmatch(one.name) and one.name not in _BUNDLED]
    skills = {one.name for one in chosen if one.kind is SourceKind.SKILL}
    servers = {one.name for one in chosen if one.kind is SourceKind.MCP_SERVER}
    # Tools spell any sign in their server's name as "_". Its true name is then unknown, so a rule denies its tools.
    by_tools = {name for name in servers if "_" in name}
    settings: dict[str, object] = {}
    if by_tools:
        settings["permissions"] = {"deny": [f"mcp__{name}" for name in sorted(by_tools)]}
    if by_name := servers - by_tools:
        settings["deniedMcpServers"] = [{"serverName": name} for name in sorted(by_name)]
    if skills:
        settings["skillOverrides"] = dict.fromkeys(sorted(skills), "user-invocable-only")
    return Switches(chosen, settings, "~/.claude/settings.json", ".claude/settings.local.json")
