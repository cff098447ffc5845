"""Puts a shim's files into a folder that its client loads, and takes them out again."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ctxvet.agents.gate import Gate
from ctxvet.errors import CtxvetError
from ctxvet.store.files import file_name, make_folder, read_json, remove, write_json, write_whole


class _MadeFolders(Struct):
    """How many of the folders above the shim's were made for it."""

    folders_made: int = 1
    version: Literal[1] = 1


class ShimFolder:
    """A folder with the shared scripts, an agent's own, and `where.js`, which says where ctxvet is."""

    def __init__(
        self,
        gate: Gate,
        folder: Path,
        source: Path,
        entries: Sequence[str],
        scripts: str = "",
        manifests: Mapping[str, object] | None = None,
    ) -> None:
        """The client loads `entries` of `source`. Scripts go into the subfolder `scripts`; `manifests` are JSON."""
        self.folder, self._gate, self._source, self._entries = folder, gate, source, entries
        self._scripts, self._manifests = folder / scripts, manifests or {}
        self._receipt = gate.data / "installs" / f"{file_name(str(folder))}.json"

    def exists(self) -> bool:
        where = self._scripts / "where.js"
        return where.is_file() and b'"ctxvet", "gate"' in where.read_bytes()

    def is_outdated(self) -> bool:
        return self.exists() and bool(self._differing())

    def install(self) -> bool:
        """Returns whether anything changed. A running client reloads what is written, so only what differs is."""
        if not self.exists():
            if self.folder.exists() and any(self.folder.iterdir()):
                raise CtxvetError(f"{self.folder} is in the way, and is not ctxvet's; it was left as it is")
            write_json(self._receipt, _MadeFolders(sum(not folder.exists() for folder in self.folder.parents)))
        make_folder(self._gate.mailbox)
        differing = self._differing()
        for path, content in differing.items():
            write_whole(path, [content])
        for stale in set(self._scripts.glob("*.js")) - self._files().keys():
            stale.unlink()
        return bool(differing)

    def renew(self) -> None:
        if self.exists():
            self.install()

    def uninstall(self) -> bool:
        if not self.exists():
            return False
        remove(self.folder)
        receipt = read_json(self._receipt, _MadeFolders) or _MadeFolders()
        with suppress(OSError):  # the person has put something there since
            for folder in self.folder.parents[: receipt.folders_made]:
                folder.rmdir()
        self._receipt.unlink(missing_ok=True)
        return True

    def _differing(self) -> dict[Path, bytes]:
        files = self._files().items()
        return {path: content for path, content in files if not path.is_file() or path.read_bytes() != content}

    def _files(self) -> dict[Path, bytes]:
        constants = {"COMMAND": self._gate.command(), "MAILBOX": self._gate.mailbox.as_posix()}
        where = "".join(f"export const {name} = {json.dumps(value)};\n" for name, value in constants.items())
        files = {self._scripts / "where.js": where.encode()}
        # The client loads an entry as soon as it changes, so what that imports is written first.
        scripts = [*Path(__file__).parent.glob("*.js"), *self._source.glob("*.js")]
        for script in sorted(scripts, key=lambda path: path.name in self._entries):
            files[self._scripts / script.name] = script.read_bytes()
        return files | {self.folder / name: json.dumps(value).encode() for name, value in self._manifests.items()}
