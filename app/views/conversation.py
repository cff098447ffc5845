"""The conversation as a person reads it, and the list of what a call still held."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ctxvet.session.items import Item, Kind, Topic
from ctxvet.text import one_line, plural, printable, short, without_colours
from ctxvet.widgets.highlight import plain_lines
from ctxvet.widgets.lines import Line, joined, spread
from ctxvet.widgets.markdown import markdown_lines
from ctxvet.workflow.explain.cost import PromptCost
from ctxvet.workflow.explain.incidents import FAILURES_IN_A_ROW, ConversationStep, EarlierMessage, Incident, Retention

from .inspector.compactions import compaction_line
from .items import item_name, result_word, title_of
from .overview import clock, dollars

_LONGEST_TEXT = 20_000  # Enter opens the rest of a text with more characters.
_LONGEST_PROMPT = 24  # It has at most so many lines.
_INCIDENT_WORDS = {
    Incident.INTERRUPT: "You interrupted",
    Incident.REJECTION: "You rejected this call",
    Incident.REWIND: "Rewound: the conversation went on without the dim messages above",
    Incident.REPEATED_FAILURE: f"This has failed {FAILURES_IN_A_ROW} times in a row",
}
RETENTION_SIGNS = {
    Retention.HELD: ("✓ held       ", "ok"),
    Retention.SUMMARISED: ("≈ summarised ", "warn"),
    Retention.GONE: ("✗ gone       ", "bold danger"),
}


def step_lines(step: ConversationStep, cost: PromptCost | None, width: int) -> list[Line]:
    """Lays a step out. It reads the step's text, and `cost` is of the work that a prompt set off."""
    item, lines = step.item, []
    if step.incident is Incident.COMPACTION:
        return [compaction_line(step.context, item)]
    if item and item.kind is Kind.USER:
        lines = _prompt_lines(step, item, cost, width)
    elif item and item.kind is Kind.ASSISTANT:
        text = step.context.source.body(item).text
        lines = markdown_lines(_shortened(text), width) or [[]]
    elif item and item.topic is not Topic.INTERRUPT:
        lines = [_call_line(item, step.result, step.context.source.session.cwd, width)]
    if step.incident:
        lines.append([(f" ⚑ {_INCIDENT_WORDS[step.incident]} ", "bold reverse warn")])
    if step.result and step.result.typed:
        lines += [[], *_prompt_lines(step, step.result, None, width)]
    return [[(text, "muted") for text, _ in line] for line in lines] if step.is_rewound else lines


def stands_close(above: ConversationStep, below: ConversationStep) -> bool:
    """Whether no empty line parts two steps: a tool call stands right under the reply or the call before it."""
    is_call = below.item is not None and below.item.kind is Kind.TOOL_USE
    return is_call and not (above.incident or above.typed)


def _shortened(text: str) -> str:
    shown = printable(without_colours(text[:_LONGEST_TEXT]))
    return shown if len(text) <= _LONGEST_TEXT else f"{shown}…"


def _prompt_lines(step: ConversationStep, item: Item, cost: PromptCost | None, width: int) -> list[Line]:
    body = step.context.source.body(item)
    lines = plain_lines(_shortened(body.words or body.text).strip(), width - 2)
    if len(lines) > _LONGEST_PROMPT + 1:
        lines[_LONGEST_PROMPT:] = [[("… enter shows the rest", "italic muted")]]
    author = "You" if item.typed else item.author.replace("_", " ").capitalize()
    facts = [clock(item.time, "%b %d %H:%M")]
    if cost and cost.calls:
        facts += [
            f"+~{short(cost.tokens)} in {plural(cost.calls, 'call')}",
            dollars(cost.spend.cost) if cost.spend.cost else "",
        ]
    heading = spread([(author, "bold ok")], [(" · ".join(filter(None, facts)), "muted")], width - 2)
    return [[("┃ ", "ok"), *line] for line in (heading, *lines)]


def _call_line(item: Item, result: Item | None, cwd: str, width: int) -> Line:
    ending = [(f"  {result_word(result)}", "danger")] if result and result.failed else []
    title = title_of(replace(item, cleared=False), cwd)
    return spread([("  ", ""), *item_name(item), (title, "muted")], ending, width)


def held_tally(call: int, messages: Sequence[EarlierMessage]) -> Line:
    counts = Counter(message.retention for message in messages)
    parts = [[(f"{counts[retention]:,} {retention}", RETENTION_SIGNS[retention][1])] for retention in Retention]
    return [(f"At call {call:,}: ", "bold"), *joined(parts)]


def summary_notes(message: EarlierMessage) -> Iterator[Line]:
    """Yields what the summary has of a message, and the sentences for which it has no close passage."""
    if message.nearest:
        yield [("Nearest in the summary: ", "muted"), (message.nearest, "italic muted")]
        yield from ([("No close passage for: ", "muted"), (one_line(text), "danger")] for text in message.untraced[:3])
    elif message.untraced:
        yield [("The summary has no close passage.", "danger")]
    if message.step.is_rewound and message.retention is Retention.GONE:
        yield [("It was rewound.", "muted")]
