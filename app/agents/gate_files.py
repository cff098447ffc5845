"""What gates share for installing: a client's JSON settings, and command hooks in them."""

import copy
import json
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.store.files import file_name, read_json, read_text, write_json, write_whole

MOVED = "ctxvet has moved or changed since it was installed; run `ctxvet gate install` again"
# Over three weeks, and still within what a JavaScript timer can count.
HOOK_TIMEOUT_SECONDS = 2_000_000
_OUR_HOOK = " -m ctxvet gate hook "
_BOM = "\ufeff"

Json = dict[str, Any]


class _Receipt(Struct):
    """The file as it was before installing; None where there was none."""

    original: str | None
    version: Literal[1] = 1


class _Group(Struct):
    """The hooks of one matcher."""

    hooks: list[Json] = []


class _Shape(Struct):
    """The parts of a settings file that gates edit."""

    env: Json = {}
    hooks: dict[str, list[_Group]] = {}


class SettingsFile:
    """A client's JSON file. It keeps its style, its mode and its link, and gets its very bytes back."""

    def __init__(self, path: Path, data: Path, without_gate: Callable[[Json], Json] | None = None) -> None:
        """`without_gate` gives settings less all that any version of the gate added; by default, less our hooks."""
        self.path = path
        self._without_gate = without_gate or without_hooks
        self._receipt = data / "installs" / f"{file_name(str(path))}.json"

    def read(self) -> Json:
        return self._parse(self._text())

    def install(self, add: Callable[[Json], Json]) -> bool:
        """`add` puts the gate into settings that lack it. False where the file had it all."""
        text = self._text()
        found = self._parse(text)
        bare = self._without_gate(found)
        settings = add(copy.deepcopy(bare))
        if settings == found:
            return False
        if found == bare:
            write_json(self._receipt, _Receipt(text))
        self._write(_styled_like(text, settings))
        return True

    def uninstall(self) -> bool:
        text = self._text()
        found = self._parse(text)
        settings = self._without_gate(found)
        if settings == found:
            return False
        receipt = read_json(self._receipt, _Receipt)
        if not receipt or _pruned(self._parse(receipt.original)) != _pruned(settings):
            self._write(_styled_like(text, settings))
        elif receipt.original is None:
            self.path.resolve().unlink()
        else:
            self._write(receipt.original)
        self._receipt.unlink(missing_ok=True)
        return True

    def _text(self) -> str | None:
        """With its BOM and line ends."""
        if not self.path.exists():
            return None
        read_text(self.path)  # names the fault in a file that is not UTF-8
        return self.path.read_bytes().decode()

    def _parse(self, text: str | None) -> Json:
        try:
            settings: Json = json.loads((text or "").removeprefix(_BOM).strip() or "{}")
            msgspec.convert(settings, _Shape)
        except (ValueError, RecursionError) as error:
            raise CtxvetError(f"{self.path}: {error}; it was left as it is") from None
        return settings

    def _write(self, text: str) -> None:
        target = self.path.resolve()  # a link stays a link
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        write_whole(target, [text.encode(errors="backslashreplace")])
        if mode is not None:
            target.chmod(mode)


def with_hook(settings: Json, event: str, hook: Json, matcher: str = "") -> Json:
    """The settings with one more hook under `hooks.EVENT`."""
    hooks = settings.get("hooks", {})
    groups = [*hooks.get(event, []), {"matcher": matcher, "hooks": [hook]}]
    return settings | {"hooks": hooks | {event: groups}}


def our_hooks(settings: Json, event: str) -> list[Json]:
    groups = settings.get("hooks", {}).get(event, [])
    return [hook for group in groups for hook in group.get("hooks", []) if is_ours(hook)]


def without_hooks(found: Json) -> Json:
    settings = copy.deepcopy(found)
    for event, groups in list(settings.get("hooks", {}).items()):
        for group in [group for group in groups if any(map(is_ours, group.get("hooks", [])))]:
            group["hooks"] = [hook for hook in group["hooks"] if not is_ours(hook)]
            if not group["hooks"]:
                groups.remove(group)
                drop_if_empty(settings, "hooks", event)
    return settings


def drop_if_empty(settings: Json, section: str, key: str) -> None:
    if not settings[section][key]:
        del settings[section][key]
        if not settings[section]:
            del settings[section]


def is_ours(hook: Json) -> bool:
    arguments = hook.get("args")
    words = [hook.get("command"), *(arguments if isinstance(arguments, list) else [])]
    return _OUR_HOOK in " ".join(map(str, words))


def _pruned(settings: Json) -> Json:
    """Taking the gate out also removes sections that were there before, but empty."""
    sections = {
        name: {key: value for key, value in settings.get(name, {}).items() if value not in ("", [])}
        for name in ("env", "hooks")
    }
    return settings | sections


def _styled_like(text: str | None, settings: Json) -> str:
    text = text or ""
    indent = re.search(r'\n([ \t]+)"', text)
    styled = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    return (_BOM if text.startswith(_BOM) else "") + styled.replace("\n", "\r\n" if "\r\n" in text else "\n")
