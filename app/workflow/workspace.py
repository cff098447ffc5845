"""The settings and folders that one run of ctxvet works with."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.settings import Settings
from ctxvet.store import places, prices
from ctxvet.store.config import load_settings

if TYPE_CHECKING:
    from ctxvet.agents.agent import Agent
    from ctxvet.secrets import Masked
    from ctxvet.store.archive import Archive
    from ctxvet.store.events import EventLog
    from ctxvet.store.removed import RemovedSecrets


class Workspace(Struct, frozen=True):
    settings: Settings
    data: Path
    out: Path | None = None  # where approved sessions go, if not beside their source
    agent_root: Path | None = None  # holds stand-ins for the agents' folders, as in the demo

    @classmethod
    def load(cls, window: int | None = None, model: str | None = None, out: Path | None = None) -> "Workspace":
        settings = load_settings(places.config_file())
        prices.forget_own()
        given = replace(settings.window, size=window or settings.window.size, model=model or settings.window.model)
        return cls(replace(settings, window=given), places.data_folder(), out.absolute() if out else None)

    @property
    def archive(self) -> "Archive":
        from ctxvet.store.archive import Archive

        return Archive(self.data / "archive")

    @property
    def events(self) -> "EventLog":
        from ctxvet.store.events import EventLog

        return EventLog(self.data)

    @property
    def removed(self) -> "RemovedSecrets":
        from ctxvet.store.removed import RemovedSecrets

        return RemovedSecrets(self.data)

    def mask(self, text: str) -> "Masked":
        """The one step that text passes on its way to an agent, a model or a page. Cut it only afterwards."""
        from ctxvet.secrets import mask_secrets

        return mask_secrets(self.removed.blank(text))

    def agent(self, key: str) -> "Agent":
        from ctxvet.agents import registry

        return registry.agent(key, self.agent_root)

    def agents(self) -> "list[Agent]":
        from ctxvet.agents import registry

        return list(registry.agents(self.agent_root))
