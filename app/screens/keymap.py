"""The `[keys]` table of the config: other keys for bindings, by their ids."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from textual.app import App
from textual.binding import Binding
from textual.keys import Keys, format_key

from ctxvet.errors import CtxvetError
from ctxvet.widgets.keybar import DECLARED

_SCOPES_OF_EVERY_SCREEN = {"app", "list"}
_MODIFIERS = {"ctrl", "shift", "alt", "super", "meta"}


def all_bindings() -> dict[str, Binding]:
    """Imports every screen, so it is not for the way to the first frame."""
    from pkgutil import walk_packages

    for module in walk_packages(import_module(__package__).__path__, f"{__package__}."):
        import_module(module.name)
    return DECLARED


def checked_keymap(wanted: Mapping[str, str]) -> dict[str, str]:
    """The keymap to give Textual. Raises for an id or a key that does not exist, and for a key taken twice."""
    if not wanted:
        return {}
    usual = {id: _names(binding.key) for id, binding in all_bindings().items()}
    chosen = {id: _checked_keys(id, keys) for id, keys in wanted.items()}
    keymap = dict(chosen)
    for id, keys in chosen.items():
        for other in (other for other in usual if other != id and _can_meet(id, other)):
            shared = set(keys) & set(chosen.get(other, usual[other]))
            if set(usual[id]) & set(usual[other]):
                # They take turns. Textual would unbind the one that stays, unless it is in the keymap too.
                keymap.setdefault(other, usual[other])
            elif shared:
                raise CtxvetError(f"[keys] in the config: `{min(shared)}` would be both `{id}` and `{other}`")
    return {id: ",".join(keys) for id, keys in keymap.items()}


def key_of(app: App[Any], id: str) -> str:
    binding = DECLARED.get(id) or all_bindings()[id]
    keys = getattr(app, "keymap", {}).get(id, binding.key)
    return app.get_key_display(binding.with_key(_names(keys)[0]))


def _names(keys: str) -> list[str]:
    """`"/,ctrl+f"` as `["slash", "ctrl+f"]`."""
    return [binding.key for binding in Binding.make_bindings([Binding(keys, "")])]


def _checked_keys(id: str, keys: str) -> list[str]:
    if id not in DECLARED:
        from difflib import get_close_matches

        near = get_close_matches(id, DECLARED, 1)
        hint = f"did you mean `{near[0]}`?" if near else "the help (?) of each screen lists the ids"
        raise CtxvetError(f"[keys] in the config: there is no binding `{id}`; {hint}")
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
