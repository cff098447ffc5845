"""Takes the person's messages, answers and rules into the evidence."""

from ctxvet.session.items import Body, Item, Kind, Topic
from ctxvet.text import one_line, sendable

from .authorship import fingerprint
from .findings import Evidence, Finding, Request
from .pastes import is_shortened, verbatim_parts
from .rules import LISTED, OFFERED, judged, revocations

_MOST_OFFERED = 12  # the newest
_RULES_WATCHED = 100  # for a message that takes one back


class WordsReader:
    """Reads what the person typed, in order."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    def carried(self, message: Finding) -> None:
        """A message as a checkpoint holds it."""
        self.evidence.prompts[message.text] = message
        if is_shortened(message.text):
            self.evidence.shortened.append(message.text)

    def take(self, item: Item, body: Body) -> None:
        words = sendable(body.words)
        if item.kind is Kind.TOOL_RESULT and not item.failed:
            self.evidence.answers.append(Finding(words, item.id))
            words_of_their_own = _answers_in(words)
        elif words.strip():
            self._message(item, words)
            words_of_their_own = words
        else:
            return
        reviewed = self.evidence.reviewed_tail
        if reviewed and (mark := fingerprint(body.words)) in reviewed:
            reviewed.remove(mark)  # the checkpoint lists those of its rules that were kept
        elif item.topic is Topic.PLAN:
            self._rules(words.removeprefix(sendable(body.pasted)), "", item.id)
        else:
            self._rules(words_of_their_own, sendable(body.pasted), item.id)

    def added_to_plan(self, item: Item, lines: str) -> None:
        """A plan stays in the context, and so is met again after a checkpoint that has dealt with its rules."""
        if (words := sendable(lines)) not in self.evidence.prompts:
            self.evidence.prompts[words] = Finding(words, item.id, "added to the plan")
            self._rules(words, "", item.id)

    def _message(self, item: Item, words: str) -> None:
        evidence = self.evidence
        # A message in a checkpoint's tail is met twice: as the checkpoint carries it, and as it was.
        shortened = [text for text in evidence.shortened if all(part in words for part in verbatim_parts(text))]
        for carried in (words, *shortened):
            evidence.prompts.pop(carried, None)
        evidence.prompts[words] = Finding(words, item.id, self._occasion(item))
        if item.topic is Topic.FOCUS or item.kind is Kind.TOOL_RESULT:
            return
        last = evidence.said[-1] if evidence.said and not evidence.said[-1].answer else None
        if last:
            last.answer = words
        evidence.requests.append(Request(words, last, mid_turn=bool(evidence.steps)))
        evidence.unanswered = True

    def _occasion(self, item: Item) -> str:
        if item.topic is Topic.FOCUS:
            return "about a compaction"
        if item.failed:
            target = self.evidence.relative(item.path) or item.tool.program
            return one_line(f"rejecting {item.tool.name} {target}", 100)
        return ""

    def _rules(self, words: str, pasted: str, source: str) -> None:
        """Whoever wrote what was pasted does not set the person's rules, so those are at most offered."""
        evidence = self.evidence
        if evidence.rules:
            evidence.revoked.update(revocations(words, list(evidence.rules)[-_RULES_WATCHED:]))
        for text, score in judged(words):
            is_pasted = text in pasted
            if score >= LISTED and not is_pasted:
                evidence.rules[text] = Finding(text, source)
                evidence.doubtful.pop(text, None)
                evidence.revoked.pop(text, None)  # given again
            elif score >= (LISTED if is_pasted else OFFERED) and text not in evidence.rules:
                evidence.doubtful[text] = Finding(text, source)
                if len(evidence.doubtful) > _MOST_OFFERED:
                    del evidence.doubtful[next(iter(evidence.doubtful))]


def _answers_in(words: str) -> str:
    """In "question"="answer", "question"="answer" notes: more, only answers and notes can hold the person's rules."""
    words = words.replace('" notes: ', "\n\n").replace('" user notes: ', "\n\n")
    *earlier, last = words.split('"="')[1:] or [words]
    return "\n\n".join([*(part.rpartition('", "')[0] or part for part in earlier), last.removesuffix('"')])
