"""The plugin's folder, made for this installation of ctxvet."""

import json
import sys
from importlib import metadata, resources
from pathlib import Path

from ctxvet.store.files import make_folder, write_whole
from ctxvet.store.mailbox import folder_of


def plugin_folder(data: Path) -> Path:
    return data / "plugin"


def command(verb: str, data: Path, config: Path) -> list[str]:
    # -P: the client runs this in the project's folder, whose modules must not shadow ours.
    return [sys.executable, "-P", "-m", "ctxvet", "gate", verb, "--data", str(data), "--config", str(config)]


def outdated_files(data: Path, config: Path) -> dict[Path, bytes]:
    """What the folder should hold, and does not."""
    manifest = {
        "name": "ctxvet",
        "version": metadata.version("ctxvet"),
        "description": "Holds compaction until you approve it in ctxvet.",
    }
    places = {"COMMAND": command("answer", data, config), "MAILBOX": folder_of(data).as_posix()}
    files = {
        ".claude-plugin/plugin.json": json.dumps(manifest),
        "hooks/where.js": "".join(f"export const {name} = {json.dumps(at)};\n" for name, at in places.items()),
        "hooks/register.js": resources.files(__package__).joinpath("register.js").read_text(encoding="utf-8"),
        "hooks/hooks.json": json.dumps({"modules": ["./register.js"]}),
    }
    wanted = {plugin_folder(data) / name: text.encode() for name, text in files.items()}
    return {path: content for path, content in wanted.items() if not path.is_file() or path.read_bytes() != content}


def write_plugin(data: Path, config: Path) -> Path:
    """A running client reloads a plugin that changes, so only what differs is written."""
    make_folder(folder_of(data))
    for path, content in outdated_files(data, config).items():
        write_whole(path, [content])
    return plugin_folder(data)
