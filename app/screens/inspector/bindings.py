"""The inspector's keys, which of them apply in a state, and which the footer offers."""

from textual.binding import BindingType

from ctxvet.compaction.strategies.registry import API_EDITING
from ctxvet.views.inspector.messages import MessageFilter
from ctxvet.views.inspector.outline import View
from ctxvet.widgets.keybar import bind

from .state import InspectorState

BINDINGS: list[BindingType] = [
    bind("inspector.successor", "N", "Follow the new session", "new session"),
    bind("inspector.approve", "a", "Approve what is previewed", "approve"),
    bind("inspector.deep", "f,D", "Preview a fold, or stop", "fold", action="make_room('fold')"),
    bind("inspector.micro", "m", "Preview a clear, or stop", "clear", action="make_room('clear')"),
    bind("inspector.checkpoint", "c", "Draft a checkpoint (of the selection, if extended)", "checkpoint"),
    bind("inspector.line_1", "1", "Act on the verdict's first line", action="verdict(0)"),
    bind("inspector.line_2", "2", "Act on the verdict's second line", action="verdict(1)"),
    bind("inspector.line_3", "3", "Act on the verdict's third line", action="verdict(2)"),
    bind("inspector.sources", "S", "Sources: what fills the context", "sources", action="view('sources')"),
    bind("inspector.cost", "dollar_sign", "Cost: where the money went", "cost", action="view('cost')"),
    bind("inspector.conversation", "C", "Conversation: read it, and find where it went wrong", "conversation"),
    bind(
        "inspector.compactions",
        "h,H,A",
        "Compactions: what each lost; undo",
        "compactions",
        action="view('compactions')",
    ),
    bind("inspector.search", "slash", "Search the full text of the whole session", "search", priority=True),
    bind("inspector.rule", "w", "Choose which rule selects results", "rule"),
    bind("inspector.lower", "minus", "Lower the rule's number", "number", action="adjust(-1)"),
    bind("inspector.raise", "plus,equals_sign", "Raise the rule's number", "number", action="adjust(1)"),
    bind("inspector.toggle", "space", "Clear or keep the selection", "clear/keep", action="toggle_marked"),
    bind("inspector.undo", "u", "Undo a choice or, among the compactions, an approval", "undo"),
    bind("inspector.redo", "U,ctrl+r", "Redo a choice"),
    bind("inspector.toggle_tool", "T", "Clear or keep every result of this tool"),
    bind("inspector.summarise", "2", "Keep until a checkpoint summarises it", action="fate('summarise')"),
    bind("inspector.archive", "3", "Archive, leaving a reference", action="fate('archive')"),
    bind("inspector.drop", "4", "Drop, leaving no copy", action="fate('drop')"),
    bind("inspector.export", "x", "Export the API rule as context_management JSON", "export JSON"),
    bind("inspector.pin", "p", "Pin: keep verbatim through every compaction", "pin"),
    bind("inspector.zoom", "z", "Give the detail the whole screen", "zoom"),
    bind("inspector.copy", "y", "Copy the item", "copy"),
    bind(
        "inspector.call_before", "left_square_bracket,left", "The call before", "call", action="step(-1)", priority=True
    ),
    bind(
        "inspector.call_after", "right_square_bracket,right", "The call after", "call", action="step(1)", priority=True
    ),
    bind("inspector.go_to_call", "colon", "Go to a call by its number", "go to", priority=True),
    bind("inspector.ten_calls_back", "left_curly_bracket", "Ten calls back", action="step(-10)"),
    bind("inspector.ten_calls_on", "right_curly_bracket", "Ten calls on", action="step(10)"),
    bind("inspector.previous_compaction", "less_than_sign", "The previous compaction", action="compaction(-1)"),
    bind("inspector.next_compaction", "greater_than_sign", "The next compaction", action="compaction(1)"),
    bind("inspector.biggest_jump", "B", "Go to the biggest jump between calls"),
    bind("inspector.largest", "L", "Jump to the largest item"),
    bind("inspector.sort", "s", "Sort by size, or in order", action="flip('by_size')"),
    bind("inspector.filter", "F", "Filter by layer or tool"),
    bind("inspector.group", "g", "Group by round", action="flip('by_round')"),
    bind("inspector.duplicates", "d", "Show duplicates", action="flip('duplicates')"),
    bind("inspector.replay", "r", "Replay under a policy, and compare policies"),
    bind("inspector.memory", "M", "Session memory and pins"),
    bind("inspector.problems", "exclamation_mark", "Show what is wrong with the file"),
    bind("inspector.samples", "o", "Open another sample"),
]


def inapplicable(state: InspectorState) -> set[str]:
    """Returns the actions that mean nothing in this state."""
    actions = set()
    if not state.preview:
        actions |= {"rule", "adjust", "approve", "toggle_tool", "fate"}
    if not (state.preview and state.preview.strategy is API_EDITING):
        actions.add("export")
    if not state.verdict or state.preview or state.call or state.view is not View.MESSAGES:
        actions.add("verdict")
    if not state.live.session.problems:
        actions.add("problems")
    if not state.status.successor:
        actions.add("successor")
    return actions


def offered(state: InspectorState) -> list[str]:
    """Returns the ids of the few keys that are of use now. The help and the palette have the rest."""
    if state.zoomed:
        names = "copy pin"
    elif state.view is View.COMPACTIONS:
        names = "undo zoom copy"
    elif state.view is not View.MESSAGES:
        names = "sources cost conversation compactions search zoom copy"
    elif state.preview:
        names = "approve rule lower raise toggle undo export pin"
    elif state.call:
        names = "sources call_before call_after go_to_call"
    else:
        names = "deep micro checkpoint sources cost conversation compactions search"
    return [f"inspector.{name}" for name in ("successor", *names.split())]


def has_way_back(state: InspectorState) -> bool:
    is_elsewhere = state.zoomed or state.way_back or state.view is not View.MESSAGES or state.call
    return bool(is_elsewhere or state.preview or state.filter != MessageFilter())
