"""Which keys apply in a state, and which of them the footer offers."""

from ctxvet.screens.base import Page
from ctxvet.views.inspector.messages import Listing
from ctxvet.views.inspector.outline import View
from ctxvet.widgets.keybar import DECLARED, KeyBar

from .state import State

_NEED_A_PREVIEW = frozenset({"rule", "adjust", "approve", "toggle_tool"})
_ALWAYS_OFFERED = ("successor", "export")
_READING = ("copy", "pin")
_PREVIEWING = ("approve", "rule", "lower", "raise", "toggle", "undo", "pin", "deep", "toggle_tool")
_IN_A_VIEW = ("search", "zoom", "copy", "call_before", "call_after", "go_to_call")
_IN_MESSAGES = (
    "micro",
    "checkpoint",
    "search",
    "copy",
    "call_before",
    "call_after",
    "go_to_call",
    "pin",
    "sort",
    "filter",
    "replay",
    "audit",
    "memory",
    "log",
)


def applies(action: str, state: State) -> bool:
    if action == "export":
        return bool(state.preview and state.preview.selector.rule.is_the_apis)
    if action == "problems":
        return bool(state.live.session.problems)
    if action == "successor":
        return state.surroundings.successor is not None
    return state.preview is not None or action not in _NEED_A_PREVIEW


class Footer:
    """Keeps the key bar to what is of use now. The help and the palette have the rest."""

    def __init__(self, page: Page, keybar: KeyBar) -> None:
        self._page, self._keybar = page, keybar
        self._shown: tuple[object, ...] = ()

    def present(self, state: State) -> None:
        offered = [f"inspector.{name}" for name in (*_ALWAYS_OFFERED, *_offered(state))]
        way_back = _way_back(state) or ("back" if len(self._page.app.screen_stack) > 1 else "")
        shown = (offered, way_back, [applies(action, state) for action in ("export", "problems", "successor", "rule")])
        if shown == self._shown:
            return
        self._shown = shown
        for id, binding in DECLARED.items():
            if id.startswith("inspector."):
                self._keybar.rename(id, binding.description if id in offered else "")
        self._keybar.rename("app.back", way_back)
        self._page.refresh_bindings()


def _offered(state: State) -> tuple[str, ...]:
    if state.reading:
        return _READING
    if state.preview:
        return _PREVIEWING
    return _IN_MESSAGES if state.view is View.MESSAGES else _IN_A_VIEW


def _way_back(state: State) -> str:
    if state.reading or state.way_back or state.view is not View.MESSAGES:
        return "back"
    if state.listing != Listing():
        return "show all"
    return "back" if state.preview else "the present" if state.call else ""
