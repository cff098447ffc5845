"""The agent's account of its work, in its own words: what it found, what it chose, and what did not work."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from msgspec import Struct

from ctxvet.checkpoint import openings
from ctxvet.checkpoint.findings import AgentMessage, Evidence, Setback, Verdict
from ctxvet.checkpoint.outputs import telling_lines
from ctxvet.checkpoint.phrasing import code, listed
from ctxvet.checkpoint.sentences import sentences, stems
from ctxvet.checkpoint.shell import EVERYDAY
from ctxvet.session.items import ReadBody
from ctxvet.session.tools import Role
from ctxvet.text import one_line

from . import passages
from .passages import ADMISSION, CONCESSION, DECISION, DIAGNOSIS, FINDING, GUESS, RETRACTION
from .standing import call_line, is_choice, request_gist

REPORTED = " agent reported:"
_MESSAGES_READ, _SETBACKS_READ = 150, 20
_TURN_ROOMS = (700, 500, 400, 300, 250, 250)  # characters for each earlier turn's reply, the newest first
_FACTS = 10  # replies, and then findings on the way in a turn that no full reply has summed up
_FINDING_LENGTH = 340
_SUMMING_UP = 300
_RETRACTION_REACH, _OBJECTION_REACH = 25, 4  # messages
_SETBACK_LENGTH = 240
_SHARED_SUBJECT = 0.6
_NAMED = re.compile(r'[`"“]([^`"“”]{6,80}?)(?: fix)?[`"”]')


class _Message(Struct):
    """A message of the agent's, with the passages that no entry has used yet."""

    said: AgentMessage
    text: str
    unused: list[str]


class Account:
    """Each passage goes into one entry at most, so ask for the dead ends first and the facts last."""

    def __init__(self, evidence: Evidence, read: ReadBody, since: int, shown: set[str]) -> None:
        """It starts at message number `since`. The items with ids in `shown` stand elsewhere in the checkpoint."""
        self.evidence, self.read, self.shown = evidence, read, shown
        texts = ((said, read(said.item).text) for said in evidence.said[since:][-_MESSAGES_READ:])
        self.messages = [_Message(said, text, passages.passages(text)) for said, text in texts]
        self.retractions: list[str] = []
        self._told = {run.source for run in evidence.open_errors()}  # results that another entry speaks of

    def dead_ends(self) -> list[str]:
        """What the agent took back. The passages that this disproves go into no entry."""
        entries: list[str] = []
        for number, message in enumerate(self.messages):
            for retraction in filter(RETRACTION.search, message.unused):
                self.retractions.append(retraction)
                self._strike(retraction, self.messages[max(number - _RETRACTION_REACH, 0) : number])
            if found := [part for part in message.unused if part in self.retractions]:
                message.unused = [part for part in message.unused if part != found[0]]
                repeats = any(_is_about(found[0], entry) for entry in entries)
                if not repeats and (message.said.item.id not in self.shown or message.said.ends_turn):
                    entries.append(openings.RULED_OUT + passages.clipped(found[0], _FINDING_LENGTH))
        return entries

    def objections(self) -> list[str]:
        """Where the agent conceded a point, its last diagnosis or choice stands only beside the person's words."""
        rejections = {one.reaction: one for one in self.evidence.setbacks if one.result.typed}
        entries = []
        for number, message in enumerate(self.messages):
            earlier = self.messages[max(number - _OBJECTION_REACH, 0) : number]
            if not (earlier and CONCESSION.match(message.text)):
                continue
            rejection = rejections.get(message.said.item)
            words = self.read(rejection.result).words if rejection else earlier[-1].said.answer
            turn = [one for one in earlier if one.said.prompt == earlier[-1].said.prompt]
            holders = [one for one in turn if one.said.item.id not in self.shown and any(map(_is_claim, one.unused))]
            if words and holders:
                claims = dropwhile(lambda part: not _is_claim(part), holders[0 if rejection else -1].unused)
                claim = passages.clipped(" ".join(claims), _FINDING_LENGTH)
                entries.append(
                    f"{openings.OBJECTED}{one_line(words, _SETBACK_LENGTH)}\n  - The agent had said: {claim}"
                )
                self._told.add(rejection.result.id if rejection else "")
                for holder in holders[0 if rejection else -1 :]:
                    holder.unused = []
        return entries

    def _strike(self, retraction: str, earlier: list[_Message]) -> None:
        for message in earlier:
            message.unused = [part for part in message.unused if not _is_about(retraction, part)]
        if ADMISSION.search(retraction) and earlier:  # "I was wrong" is about what was just said
            earlier[-1].unused = []

    def disproves(self, entry: str) -> bool:
        """For a fact that an earlier checkpoint holds."""
        return any(_is_about(retraction, entry) for retraction in self.retractions)

    def setbacks(self) -> list[str]:
        recent = self.evidence.setbacks[-_SETBACKS_READ:]
        latest = {one.call.tool.request: one for one in recent}
        entries = [self._setback(one) for one in latest.values() if one.result.id not in self._told]
        # Those that the agent explained come last, and so are the ones that stay.
        return sorted(filter(None, entries), key=lambda entry: "\n" in entry)

    def _setback(self, setback: Setback) -> str:
        what, body = call_line(setback.call, self.evidence, self.read, 90), self.read(setback.result)
        reaction = passages.passages(self.read(setback.reaction).text) if setback.reaction else []
        why = passages.clipped(" ".join(reaction), _SETBACK_LENGTH)
        then = f"\n  - The agent then said: {why}" if why else ""
        if setback.result.typed:
            return f"{openings.REJECTED}{what}: {one_line(body.words, _SETBACK_LENGTH)}{then}"
        error = "" if setback.result.cleared else one_line(telling_lines(body.content, Verdict.FAILED, most=2), 180)
        works_now = self.evidence.local(self.read(setback.call).details.target) in self.evidence.working
        only_looked = setback.call.tool.role is Role.SHELL and setback.call.tool.program in EVERYDAY
        if not error or (not then and (works_now or only_looked)):
            return ""
        return f"{openings.TRIED}{what}, which failed: {code(error)}{then}"

    def decisions(self) -> list[str]:
        entries = []
        for message in self.messages:
            answer = message.said.answer
            is_latest = bool(self.evidence.requests) and self.evidence.requests[-1].follows is message.said
            if answer and not is_latest and is_choice(answer) and passages.asks(message.text):
                question = passages.closing(message.text, _SETBACK_LENGTH)
                entries.append(f"{openings.ASKED}{question}\n  - The next message: {one_line(answer)}")
            elif not message.said.ends_turn and message.said.item.id not in self.shown:
                chosen = [part for part in message.unused if DECISION.search(part)][:1]
                message.unused = [part for part in message.unused if part not in chosen]
                entries += [openings.CHOSE + passages.clipped(part, _FINDING_LENGTH) for part in chosen]
        return entries

    def facts(self) -> list[str]:
        messages = [message for message in self.messages if message.unused and message.said.item.id not in self.shown]
        replies = [message for message in messages if message.said.ends_turn]
        rooms = {message.said.item.id: room for message, room in zip(reversed(replies), _TURN_ROOMS, strict=False)}
        summed_up = {one.said.prompt for one in self.messages if one.said.ends_turn and len(one.text) > _SUMMING_UP}
        on_the_way = [
            message
            for message in messages
            if message.said.item.id not in rooms and message.said.prompt not in summed_up and any(_findings(message))
        ]
        on_the_way.sort(key=lambda message: any(map(DIAGNOSIS.search, message.unused)))
        found = {message.said.item.id for message in on_the_way[-(_FACTS - len(rooms)) :]}
        entries = []
        for message in messages:
            if room := rooms.get(message.said.item.id):
                lines = passages.digest("\n\n".join(message.unused), room)
                entries += [listed(self._mark(message, lines) + self._occasion(message), lines)] if lines else []
            elif message.said.item.id in found:
                line = passages.clipped(next(_findings(message)), _FINDING_LENGTH)
                entries.append((openings.GUESS if GUESS.search(line) else self._mark(message, [line])) + line)
        return entries

    def _mark(self, message: _Message, lines: list[str]) -> str:
        stale = names_edited_file(" ".join(lines), self.evidence, message.said.edits_before)
        return openings.STALE if stale else openings.CURRENT

    def _occasion(self, message: _Message) -> str:
        request = request_gist(message.said.prompt, self.evidence)
        return f"On “{one_line(request, 70)}”, the{REPORTED}" if request else f"The{REPORTED}"


def names_edited_file(text: str, evidence: Evidence, edits_before: int) -> bool:
    """Whether it speaks of a file, or of a function in one, that was edited after it was said."""
    return any(
        name in text
        for path, change in evidence.changed.items()
        if change.last_edit > edits_before
        for name in (path.rpartition("/")[2], *(name for name in change.names if len(name) > 6))
    )


def _is_claim(passage: str) -> bool:
    return bool(DIAGNOSIS.search(passage) or DECISION.search(passage))


def _findings(message: _Message) -> Iterator[str]:
    telling = [part for part in message.unused if FINDING.search(part) and len(part.encode()) > 60]
    return iter(sorted(telling, key=lambda part: not DIAGNOSIS.search(part)))


def _is_about(retraction: str, passage: str) -> bool:
    """Whether the passage puts forward what the retracting sentence rejects."""
    sentence = next(filter(RETRACTION.search, sentences(retraction)), retraction)
    if any(name in passage for name in _NAMED.findall(sentence)):
        return bool(FINDING.search(passage) or len(passage) < _FINDING_LENGTH)
    subject = stems(RETRACTION.sub("", sentence))
    return bool(subject) and len(subject & stems(passage)) >= len(subject) * _SHARED_SUBJECT
