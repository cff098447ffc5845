"""The plugin's folder, made for this installation of ctxvet."""

import json
from pathlib import Path

from ctxvet.agents.gate import Gate
from ctxvet.agents.gate_files import outdated, write_files
from ctxvet.store.files import make_folder

_SHIM = Path(__file__).with_name("shim")


class Plugin:
    """The shim, and a file that tells it where ctxvet is."""

    def __init__(self, folder: Path, gate: Gate) -> None:
        self.folder, self._gate = folder, gate

    def exists(self) -> bool:
        return (self.folder / "hooks" / "where.js").is_file()

    def is_outdated(self) -> bool:
        return bool(outdated(self._files()))

    def write(self) -> bool:
        make_folder(self._gate.mailbox)
        return write_files(self._files())

    def _files(self) -> dict[Path, str]:
        manifest = {"name": "ctxvet", "version": "2.0.0", "description": "Asks you before the context is compacted."}
        constants = {"COMMAND": self._gate.command(), "MAILBOX": self._gate.mailbox.as_posix()}
        where = "".join(f"export const {name} = {json.dumps(value)};\n" for name, value in constants.items())
        # A running client reloads as soon as `register.js` changes, so what it imports is written first.
        scripts = sorted(_SHIM.glob("*.js"), key=lambda path: path.name == "register.js")
        return {
            self.folder / "hooks" / "where.js": where,
            **{self.folder / "hooks" / path.name: path.read_text("utf-8") for path in scripts},
            self.folder / "hooks" / "hooks.json": json.dumps({"modules": ["./register.js"]}),
            self.folder / ".claude-plugin" / "plugin.json": json.dumps(manifest),
        }
