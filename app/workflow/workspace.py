"""The settings and folders that one run of ctxvet works with."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ..settings import Settings
from ..store import places
from ..store.config import load_settings

if TYPE_CHECKING:
    from ..store.archive import Archive
    from ..store.events import EventLog


class Workspace(Struct, frozen=True):
    settings: Settings
    data: Path
    claude: Path
    codex: Path
    out: Path | None = None  # where approved sessions go, if not beside their source

    @classmethod
    def load(cls, window: int | None = None, model: str | None = None, out: Path | None = None) -> "Workspace":
        settings = load_settings(places.config_file())
        given = replace(settings.window, size=window or settings.window.size, model=model or settings.window.model)
        folders = places.data_folder(), places.claude_folder(), places.codex_folder()
        return cls(replace(settings, window=given), *folders, out.absolute() if out else None)

    @property
    def archive(self) -> "Archive":
        from ..store.archive import Archive

        return Archive(self.data / "archive")

    @property
    def events(self) -> "EventLog":
        from ..store.events import EventLog

        return EventLog(self.data)

    def owns(self, path: Path) -> bool:
        """Whether this is a session of the person's own client, as opposed to a file from elsewhere."""
        return path.resolve().parent.parent == (self.claude / "projects").resolve()
