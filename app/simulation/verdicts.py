"""How a rule came out of the summaries that a session really recorded. Only what is asked for is graded."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

from ctxvet.checkpoint.checks import Kept, SearchableText
from ctxvet.checkpoint.evidence import Excerpt
from ctxvet.session.context import Session
from ctxvet.session.items import Kind, ReadBody, Topic


class _Opening:
    """What a compaction left, before the first call added to it."""

    def __init__(self, context: Session, read: ReadBody) -> None:
        first_call = context.calls[0].id if context.calls else None
        self.items = list(takewhile(lambda item: item.reply != first_call, context.items))
        self._read = read
        summaries = [item for item in self.items if item.kind is Kind.SUMMARY]
        self.is_ours = any(item.topic is Topic.CHECKPOINT for item in summaries)
        self.is_readable = any(read(item).text.strip() for item in summaries)  # some agents encrypt theirs

    @cached_property
    def _text(self) -> SearchableText:
        # Some agents keep the prompts themselves beside the summary.
        carriers = (item for item in self.items if item.typed or item.kind in (Kind.SUMMARY, Kind.MEMORY))
        return SearchableText("\n".join(self._read(item).text for item in carriers))

    def grade(self, rule: Excerpt) -> Kept:
        return Kept.VERBATIM if any(item.id == rule.source for item in self.items) else self._text.grade(rule.text)


class Verdicts:
    """Real summaries stand in for simulated ones: the first after a rule for the first, and so on."""

    def __init__(self, contexts: Sequence[Session], read: ReadBody) -> None:
        """`contexts` holds each as it ended, oldest first."""
        self._openings = {number: _Opening(context, read) for number, context in enumerate(contexts) if number}
        self._came_in = {
            item.id: number for number in reversed(range(len(contexts))) for item in contexts[number].items
        }
        # A checkpoint of ours carries rules by code, and so says nothing about a free summary, now or later.
        self._ours = [number for number, one in self._openings.items() if one.is_ours] + [len(contexts)]
        self._free = [number for number, one in self._openings.items() if one.is_readable and not one.is_ours]
        self._live = {item.id for item in contexts[-1].items}
        self._trial: SearchableText | None = None

    def judge_by(self, summary: str) -> None:
        """Let a model's own summary of the live context stand in for the rules that no recorded one met."""
        self._trial = SearchableText(summary)

    def after(self, rule: Excerpt, summaries: int) -> Kept | None:
        """None where too few real summaries followed the rule to tell."""
        came_in = self._came_in[rule.source]
        first = bisect_right(self._free, came_in)
        real = bisect_right(self._free, self._ours[bisect_right(self._ours, came_in)]) - first
        if real:
            kept = self._openings[self._free[first + min(summaries, real) - 1]].grade(rule)
        elif self._trial and self.is_live(rule):
            kept, real = self._trial.grade(rule.text), 1
        else:
            return None
        # What is lost stays lost; what was kept might not be kept again.
        return kept if summaries <= real or kept is Kept.ABSENT else None

    def is_live(self, rule: Excerpt) -> bool:
        return rule.source in self._live

    def at_the_end(self, rule: Excerpt) -> Kept | None:
        """What the last compaction made of it. Beside an encrypted summary, only a verbatim copy shows."""
        last = self._openings[len(self._openings)]
        kept = last.grade(rule)
        return kept if last.is_readable or kept is Kept.VERBATIM else None
