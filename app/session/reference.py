"""How a session is named, whether it is a file or rows in a database."""

from pathlib import Path

from msgspec import Struct

KEY_SEPARATOR = "#"
UUID_SHAPE = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class SessionRef(Struct, frozen=True):
    """Names one session. Its text form is what events and drafts store, and what a person may type."""

    agent: str
    location: Path  # a transcript, or a database that holds many
    key: str = ""  # which session, where the location holds many

    def __str__(self) -> str:
        return f"{self.location}{KEY_SEPARATOR}{self.key}" if self.key else str(self.location)
