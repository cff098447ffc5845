"""The `[keys]` table of the config: other keys for bindings, by their ids."""

from collections.abc import Mapping
from difflib import get_close_matches
from importlib import import_module
from itertools import product
from pkgutil import walk_packages
from typing import Any

from textual.app import App
from textual.binding import Binding
from textual.keys import Keys, format_key

from ctxvet.errors import CtxvetError
from ctxvet.widgets.keybar import DECLARED

_SCOPES_OF_EVERY_SCREEN = {"app", "list"}
_MODIFIERS = {"ctrl", "shift", "alt", "super", "meta"}
_NO_KEY = "none"  # Textual would take an empty string for the usual key.


def all_bindings() -> dict[str, Binding]:
    """Imports every screen, which is slow, and returns their bindings by id."""
    for module in walk_packages(import_module(__package__).__path__, f"{__package__}."):
        import_module(module.name)
    return DECLARED


def checked_keymap(wanted: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Returns the keymap to give Textual, and what the person should know about it.

    An id or a usual key may have changed since the config was written, so only a fault of the config itself raises.
    """
    if not wanted:
        return {}, []
    usual = {id: _names(binding.key) for id, binding in all_bindings().items()}
    chosen = {id: _checked_keys(id, keys) for id, keys in wanted.items() if id in usual}
    notices = [_unknown(id) for id in wanted if id not in usual]
    keymap = usual | chosen
    for id, other in product(chosen, usual):
        shared = set(keymap[id]) & set(keymap[other])
        take_turns = set(usual[id]) & set(usual[other])
        if not shared or take_turns or not _can_meet(id, other):
            continue
        if other in chosen:
            raise CtxvetError(f"[keys] in the config: `{min(shared)}` would be both `{id}` and `{other}`")
        keymap[other] = [key for key in keymap[other] if key not in shared]
        if not keymap[other]:
            notices.append(f"`{min(shared)}` is now `{id}`, so `{other}` has no key")
    return {id: ",".join(keys) or _NO_KEY for id, keys in keymap.items()}, notices


def _unknown(id: str) -> str:
    near = get_close_matches(id, DECLARED, 1, cutoff=0.85)
    hint = f"did you mean `{near[0]}`?" if near else "the help (?) of each screen lists the ids"
    return f"there is no binding `{id}`; {hint}"


def key_of(app: App[Any], id: str) -> str:
    binding = DECLARED.get(id) or all_bindings()[id]
    keys = getattr(app, "keymap", {}).get(id, binding.key)
    return app.get_key_display(binding.with_key(_names(keys)[0]))


def _names(keys: str) -> list[str]:
    """Returns Textual's names for keys, such as `["slash", "ctrl+f"]` for `"/,ctrl+f"`."""
    return [binding.key for binding in Binding.make_bindings([Binding(keys, "")])]


def _checked_keys(id: str, keys: str) -> list[str]:
    for key in keys.split(","):
        if not _is_key(key.strip()):
            raise CtxvetError(
                f"[keys] in the config: `{key}` for `{id}` is not a key; write it like `x`, `comma`, `f2` or `ctrl+x`"
            )
    return _names(keys)


def _is_key(key: str) -> bool:
    if len(key) == 1:
        return True
    *modifiers, name = key.split("+")
    is_named = name in {each.value for each in Keys} or (name == name.lower() and len(format_key(name)) == 1)
    return _MODIFIERS.issuperset(modifiers) and is_named


def _can_meet(id: str, other: str) -> bool:
    scopes = {id.partition(".")[0], other.partition(".")[0]}
    return len(scopes) == 1 or bool(scopes & _SCOPES_OF_EVERY_SCREEN)
