"""The inspector's keys. The footer has room for the first few that apply."""

from textual.binding import BindingType

from ctxvet.widgets.keybar import bind

BINDINGS: list[BindingType] = [
    bind("inspector.successor", "N", "Follow the new session", "new session"),
    bind("inspector.approve", "a", "Approve the micro-compact", "approve"),
    bind("inspector.rule", "w", "Choose which rule selects results", "rule"),
    bind("inspector.lower", "minus", "Lower the rule's number", "number", action="adjust(-1)"),
    bind("inspector.raise", "plus,equals_sign", "Raise the rule's number", "number", action="adjust(1)"),
    bind("inspector.toggle", "space", "Clear or keep the selection", "toggle", action="toggle_marked"),
    bind("inspector.undo", "u", "Undo a choice", "undo"),
    bind("inspector.micro", "m", "Preview micro-compact, or stop", "micro-compact"),
    bind("inspector.checkpoint", "c", "Draft a checkpoint (of the selection, if extended)", "checkpoint"),
    bind("inspector.search", "slash", "Search the full text of the whole session", "search", priority=True),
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
    bind("inspector.sources", "S", "Sources: what fills the context", action="toggle_view('sources')"),
    bind("inspector.conversation", "C", "Conversation: what each prompt set off", action="toggle_view('conversation')"),
    bind("inspector.cost", "dollar_sign", "Cost: where the money went", action="toggle_view('cost')"),
    bind(
        "inspector.compactions",
        "H",
        "Compactions: what the agent had to fetch again",
        action="toggle_view('compactions')",
    ),
    bind("inspector.pin", "p,1", "Pin: keep verbatim through every compaction", "pin"),
    bind("inspector.sort", "s", "Sort by size, or in order", "sort", action="flip('by_size')"),
    bind("inspector.filter", "f", "Filter by layer or tool", "filter"),
    bind("inspector.group", "g", "Group by round", action="flip('by_round')"),
    bind("inspector.duplicates", "d", "Show duplicates", action="flip('duplicates')"),
    bind("inspector.largest", "L", "Jump to the largest item"),
    bind("inspector.deep", "D", "Preview the deep micro-compact", "deep"),
    bind("inspector.toggle_tool", "T", "Clear or keep every result of this tool", "whole tool"),
    bind("inspector.summarise", "2", "Keep until a checkpoint summarises it", action="fate('summarise')"),
    bind("inspector.archive", "3", "Archive, leaving a reference", action="fate('archive')"),
    bind("inspector.drop", "4", "Drop, leaving no copy", action="fate('drop')"),
    bind("inspector.redo", "U,ctrl+r", "Redo a choice"),
    bind("inspector.export", "x", "Export the API rule as context_management JSON", "export JSON"),
    bind("inspector.replay", "r", "Replay under a policy, and compare policies", "replay"),
    bind("inspector.audit", "A", "Audit past compactions", "audit"),
    bind("inspector.memory", "M", "Session memory and pins", "memory"),
    bind("inspector.log", "h", "History of approvals, and undo", "history"),
    bind("inspector.problems", "exclamation_mark", "Show what is wrong with the file"),
    bind("inspector.samples", "o", "Open another sample"),
]
