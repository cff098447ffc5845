"""The pane beside the messages: the layers, what each way to compact would free, and the window's lines."""

from collections.abc import Mapping

from ctxvet.compaction.strategies.strategy import Strategy
from ctxvet.ledger.entries import Ledger
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.items import Layer
from ctxvet.text import short
from ctxvet.views.overview import layer_hue, layer_key, layer_name, state_name
from ctxvet.widgets.lines import Line, bar
from ctxvet.widgets.table import Column, table_row
from ctxvet.workflow.sessions.open_session import Snapshot

from .outline import Row, section

_BAR_WIDTH = 12
_COLUMNS = (Column("name"), Column("size", _BAR_WIDTH, shown_from=40), Column("tokens", 6, right=True))
_FEWEST_LAYERS = 4
_LAYER_MEANINGS = {
    Layer.SYSTEM: "The agent's own instructions, sent with every call.",
    Layer.TOOLS: "The description of every tool that the agent may call, sent with every call.",
    Layer.PREFIX: "What every call starts with and the transcript does not record: system prompt and tool definitions.",
    Layer.MEMORY: "Instruction files that the client loads.",
    Layer.SKILLS: "The list of skills, and the text of those that were used.",
    Layer.SUMMARY: "What the last compaction left in place of the conversation before it.",
    Layer.USER: "What you typed and pasted.",
    Layer.ASSISTANT: "What the agent wrote to you.",
    Layer.THINKING: "The model's reasoning. It stays in the context even where it is hidden.",
    Layer.TOOL_CALLS: "What the agent wrote to its tools: commands, edits and whole files.",
    Layer.TOOL_RESULTS: "What tools returned: files, logs, search results.",
    Layer.IMAGES: "Pictures and documents.",
    Layer.REMINDERS: "Text that the client adds by itself: reminders, hook output, reports, restored files.",
    Layer.UNEXPLAINED: "Tokens that the recorded usage holds, and that no line of the transcript accounts for.",
}
_LINE_MEANINGS = {
    "soft": "From here on, a fold pays for itself.",
    "warning": "The client warns that it will compact soon.",
    "error": "The client's last warning.",
    "auto_compact": "The client has a model summarise the conversation, and drops the original.",
    "blocking": "The client refuses to send more.",
}


def side_rows(snapshot: Snapshot, frees: Mapping[Strategy, int], height: int) -> list[Row]:
    """Puts first what matters most, so that a small pane shows it without scrolling."""
    layers = _layer_rows(snapshot.ledger)
    freeing = section("Would free", [_freeing_row(strategy, tokens) for strategy, tokens in frees.items()])
    count = max(height - len(freeing), _FEWEST_LAYERS)
    return [
        *layers[:count],
        *freeing,
        *section("Smaller layers", layers[count:]),
        *section("Window", _window_rows(snapshot.thresholds)),
    ]


def _row(
    name: Line, figure: str, meaning: str, size: Line | None = None, layer: Layer | None = None, action: str = ""
) -> Row:
    title = name[-1][0].strip()
    cells = [name, size or [], [(figure, "muted")]]
    about = [[(f"{figure} tokens. ", "bold"), (meaning, "")]]
    return Row(lambda width: table_row(_COLUMNS, cells, width), title, title, about, target=layer, action=action)


def _layer_rows(ledger: Ledger) -> list[Row]:
    ranked = sorted(ledger.layers.items(), key=lambda pair: -pair[1])
    rows = []
    for layer, tokens in ranked:
        name = [layer_key(layer), (f" {layer_name(layer)}", "")]
        size = [(bar(tokens / ranked[0][1], _BAR_WIDTH), layer_hue(layer))]
        meaning = f"{_LAYER_MEANINGS[layer]} That is {tokens / ledger.total:.0%} of the context."
        rows.append(_row(name, f"~{short(tokens)}", meaning, size, layer))
    return rows


def _freeing_row(strategy: Strategy, tokens: int) -> Row:
    return _row([(strategy.title, "")], f"~{short(tokens)}", strategy.meaning, action=f"make_room('{strategy.key}')")


def _window_rows(thresholds: Thresholds) -> list[Row]:
    rows = [_row([("window", "")], short(thresholds.window), f"From {thresholds.source}. {thresholds.note}")]
    for name, tokens in thresholds.by_name().items():
        rows.append(_row([(state_name(name), "")], short(tokens), _LINE_MEANINGS[name]))
    return rows
