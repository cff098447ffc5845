"""The whole session by the person's prompts: what each set off, and what that cost."""

from collections import Counter
from collections.abc import Iterator

from ctxvet.session.context import Compaction
from ctxvet.text import one_line, plural, short
from ctxvet.views.items import title_of, tool_name
from ctxvet.views.overview import clock, clock_pattern, dollars
from ctxvet.widgets.chart import COMPACTION
from ctxvet.widgets.lines import Line, spread
from ctxvet.workflow.explain.cost import PromptCost, SessionCost

from .messages import call_number
from .outline import Outline, Place, Row, text_row

_MOST_TOOLS = 8


def conversation_outline(cost: SessionCost) -> Outline:
    title = f"Conversation · {plural(sum(1 for turn in cost.prompts if turn.prompt), 'prompt')}"
    return Outline(title, list(_rows(cost)), "No prompts yet.")


def prompt_title(turn: PromptCost) -> str:
    return title_of(turn.prompt, "") if turn.prompt else "(work from before the first prompt)"


def prompt_facts(turn: PromptCost) -> list[Line]:
    """Says why the dollars are more than the added tokens would suggest."""
    spend = turn.spend
    added = [(f"Added ~{short(turn.tokens)} tokens", "bold"), (f" in {plural(turn.calls, 'call')}", "")]
    if not turn.calls:
        return [added]
    price = f", for {dollars(spend.cost)}" if spend.cost else ""
    why = f". Each call sends the whole context, so {short(spend.carried_tokens)} were sent in all{price}."
    return [[*added, (why, "muted")]]


def prompt_place(turn: PromptCost) -> Place:
    """Among the messages of the present or, if the prompt has left, of its last call."""
    return Place(item=turn.prompt.id if turn.prompt else "", call=max(turn.call + turn.calls - 1, 0) or None)


def _rows(cost: SessionCost) -> Iterator[Row]:
    compactions = list(reversed(cost.history.compactions))
    pattern = clock_pattern(cost.history.calls)
    indent = " " * len(call_number(0, cost.history))
    for number, turn in enumerate(cost.prompts):
        while compactions and compactions[-1][0] < turn.call:
            yield _divider(indent, *compactions.pop())
        yield _prompt_row(number, turn, call_number(turn.call, cost.history))
        if turn.calls:
            yield _work_row(indent, turn, pattern)
        if turn.reply:
            yield text_row([(f"{indent}  ← ", "cyan"), (title_of(turn.reply, ""), "muted")])
    for calls_before, compaction in reversed(compactions):
        yield _divider(indent, calls_before, compaction)


def _prompt_row(number: int, turn: PromptCost, call: str) -> Row:
    words = [(call, "muted"), ("▸ ", "ok"), (prompt_title(turn), "bold")]
    price = dollars(turn.spend.cost) if turn.spend.cost else ""
    figures = [(f"{'+~' + short(turn.tokens):>9}", "muted"), (f"{price:>8}", "")]
    return Row(
        lambda width: spread(words, figures, width),
        f"prompt:{number}",
        "The prompt, and the last reply",
        prompt_facts(turn),
        [item for item in (turn.prompt, turn.reply) if item],
        target=prompt_place(turn),
        call=turn.call,
    )


def _work_row(indent: str, turn: PromptCost, pattern: str) -> Row:
    used = Counter(turn.tools).most_common(_MOST_TOOLS)
    tools = ", ".join(f"{count} {one_line(tool_name(name), 40)}" for name, count in used)
    work = [(f"{indent}  → ", "orange"), (plural(turn.calls, "call") + f", which used {tools}" * bool(tools), "muted")]
    time = [(f"  {clock(turn.prompt.time, pattern)}" if turn.prompt else "", "muted")]
    return Row(lambda width: spread(work, time, width))


def _divider(indent: str, calls_before: int, compaction: Compaction) -> Row:
    size = f", at {compaction.before_tokens:,} tokens" if compaction.before_tokens else ""
    return text_row([(indent, ""), COMPACTION, (f" compacted after call {calls_before:,}{size}", "pink")])
