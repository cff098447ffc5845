"""Claude Code behind the `Gate` interface."""

from collections.abc import Callable
from pathlib import Path

from ctxvet.agents.gate import Gate, Installation, Landing
from ctxvet.session.items import Item
from ctxvet.session.reference import SessionRef

from .install import ClientSettings
from .landing import handed_over_since, landing_after
from .messages import record_of


class ClaudeCodeGate(Gate):
    """A plugin that asks in the client and replaces its context, and hooks for a client that runs no plugin."""

    def install(self, hook_only: bool = False) -> list[str]:
        return ClientSettings(self.agent.folder, self.data, self.config).install(not hook_only)

    def uninstall(self) -> bool:
        return ClientSettings(self.agent.folder, self.data, self.config).uninstall()

    def installation(self, project: Path) -> Installation:
        return Installation(str(self.agent.folder / "settings.json"))

    def landing(self, session: SessionRef, position: int, native: bool = False) -> Landing | None:
        return landing_after(session.location, position)

    def repeats(self, session: SessionRef, position: int) -> Callable[[Item], bool]:
        records = handed_over_since(session.location, position)
        return lambda item: record_of(item) in records
