"""The samples, opened in a scratch folder so that nothing of the person's is read or written."""

import shutil
import tempfile
import threading
from pathlib import Path
from typing import Self

from ctxvet.sample_sessions import FOLDER
from ctxvet.settings import Settings
from ctxvet.workflow.workspace import Workspace

from .open_session import OpenSession

_LINE_SECONDS = 0.25
_LINES_AT_START = 12


class Demo:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ctxvet-demo-"))
        own = Workspace.load().settings
        settings = Settings(theme=own.theme, keys=own.keys)
        folder = self.folder
        self.workspace = Workspace(settings, folder / "data", folder / "approved", folder)
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        if not (self.folder / "approved").exists():  # what was approved stays, for a look afterwards
            shutil.rmtree(self.folder, ignore_errors=True)

    def open(self, name: str, live: bool = False) -> OpenSession:
        path = FOLDER / f"{name}.jsonl"
        opened = OpenSession.at_path(self.workspace, self._play(path) if live else path)
        opened.glance()
        return opened

    def _play(self, sample: Path) -> Path:
        lines = sample.read_bytes().splitlines(keepends=True)
        path = Path(tempfile.mkdtemp(dir=self.folder)) / sample.name
        path.write_bytes(b"".join(lines[:_LINES_AT_START]))
        file = path.open("ab", buffering=0)

        def append() -> None:
            with file:
                for line in lines[_LINES_AT_START:]:
                    if self._stop.wait(_LINE_SECONDS):
                        return
                    file.write(line)

        threading.Thread(target=append, daemon=True).start()
        return path
