"""Acts before the client would: offers a fold that pays, or makes it under a standing approval."""

import time

from msgspec.structs import replace

from ctxvet.agents.gate import Answer, Choice, Dialog, Lines, Offer, Question
from ctxvet.compaction.strategies.registry import CHECKPOINT, FOLD
from ctxvet.compaction.timing import NEVER, Act, Situation, Timing, weigh
from ctxvet.ledger.cache import SHORT_LIFETIME, lifetime
from ctxvet.session.context import moment
from ctxvet.store.mailbox import Mailbox
from ctxvet.store.prices import prices_of
from ctxvet.text import duration, short
from ctxvet.workflow.compact.approve import Consent, approve_plan
from ctxvet.workflow.compact.propose import estimates, preview
from ctxvet.workflow.sessions.open_session import OpenSession

from .dialogs import Key
from .wording import dollars

# A shim asks again once the context has grown by this share, to renew an offer's figures or to look for a checkpoint.
_RENEWAL = 1.15
_AFTER_A_NO = 1.5  # times as large must the context be before a declined checkpoint is proposed again


class EarlyFold:
    """Answers "step", "idle" and "prompt". Whether to act is `timing.weigh`'s decision alone."""

    def __init__(self, opened: OpenSession, mailbox: Mailbox, question: Question) -> None:
        self.opened, self.mailbox, self.question = opened, mailbox, question
        self.last_call = opened.snapshot.session.last_call
        self.fold = preview(opened, opened.snapshot)
        self.is_standing = opened.workspace.settings.gate.fold == "always"
        self.declined, self.declined_cold = self._declined()
        self.situation = self._situation()
        self.timing = weigh(self.situation)

    def _declined(self) -> tuple[int, int]:
        """Returns what the person last said no to, in an offer and at a cold prompt. An undo is a no to both."""
        memo, origin = self.mailbox.memo(), self.opened.snapshot.session.origin
        event = self.opened.workspace.events.get(origin.event) if origin and not memo.has_folded else None
        undone = event.after_tokens - event.before_tokens if event and event.event_type == "undo" else 0
        if self.is_standing:
            return undone, undone
        return max(memo.declined, undone), max(memo.declined_cold, undone)

    def _situation(self) -> Situation:
        found = self.fold.situation(prices_of(self.last_call) if self.last_call else None)
        cold = found.cold if self.question.cold is None else self.question.cold
        quiet = found.quiet or self.question.event != "step"
        declined = self.declined_cold if cold and self.question.event == "prompt" else self.declined
        return replace(found, cold=cold, quiet=quiet, declined=declined)

    def answer(self) -> Answer:
        question, act = self.question, self.timing.act
        later = self._lines(round(self.situation.tokens * _RENEWAL))
        if act is Act.FOLD and self.is_standing:
            # The end of a turn is for reading its answer. A fold costs the same at the next prompt.
            is_the_moment = question.can_fetch_in_turn != (question.event == "idle")
            if not (is_the_moment and self.mailbox.takes_unasked_fold()):
                return Answer("say", lines=self._lines(0))
            approve_plan(self.opened, self.fold.plan, Consent.STANDING, trigger="early")
            return Answer("fetch", lines=later)  # should it be refused, it is not tried again at every step
        if act is Act.FOLD and self._holds_prompt():
            return Answer("ask", dialog=self._cold_dialog())
        return Answer("say", offer=self._offer(), lines=self._lines(0) if act is Act.WAIT else later)

    def decline(self) -> None:
        """Notes what the person said no to, so that it returns only when it is worth much more."""
        freed = self.situation.tokens - self.situation.after
        if self.question.choice == Key.LATER:
            self.mailbox.remember(declined=freed, declined_cold=freed)
        elif self.timing.act is Act.CHECKPOINT:
            self.mailbox.remember(declined_checkpoint=self.situation.tokens)
        else:
            self.mailbox.remember(declined=freed)

    def _lines(self, least: int) -> Lines:
        warm = weigh(replace(self.situation, declined=self.declined))
        cold = weigh(replace(self.situation, declined=self.declined_cold))
        # Where folds free little, their line runs ahead of the context for good.
        latest = max(self.situation.ceiling, round(self.situation.tokens * _RENEWAL))
        step, quiet = (max(min(line, latest), least) for line in (warm.line, warm.quiet_line))
        if self.is_standing and not self.question.can_fetch_in_turn:
            step = NEVER
        warm_seconds = lifetime(self.last_call) if self.last_call else SHORT_LIFETIME
        return Lines(step, quiet, cold.cold_line, warm_seconds)

    def _holds_prompt(self) -> bool:
        is_asked = self.question.event == "prompt" and self.question.can_ask
        return is_asked and self.situation.cold and not self.timing.is_pennies

    def _offer(self) -> Offer | None:
        tokens, no = self.situation.tokens, Choice(Key.NO, "no")
        if self.timing.act is Act.FOLD:
            text = f"Fold {short(tokens)} → {short(self.situation.after)}: {_gain(self.timing, self.situation)}."
            if not self.question.can_fetch_in_turn:
                text += " Auto-compact is off, so it lands between turns."
            return Offer(text, (Choice(FOLD.key, "fold"), Choice(Key.ALWAYS, "always"), no))
        if self.timing.act is Act.WAIT or tokens < self.mailbox.memo().declined_checkpoint * _AFTER_A_NO:
            return None
        after = estimates(self.opened, self.opened.snapshot)[CHECKPOINT.key]
        text = f"A fold would free little now. A checkpoint takes {short(tokens)} to roughly {short(round(after, -3))}."
        return Offer(text, (Choice(CHECKPOINT.key, "draft one"), no)) if after * _RENEWAL < tokens else None

    def _cold_dialog(self) -> Dialog:
        tokens, after, saving = self.situation.tokens, self.situation.after, self.timing.usd_now
        pause = time.time() - moment(self.last_call.time) if self.last_call else 0
        lines = [f"The last call was {duration(pause)} ago, so this prompt pays for all {short(tokens)} tokens again."]
        if saving:
            lines.append(f"Folding first saves about {dollars(saving)} now, at list prices.")
        choices = (
            Choice(FOLD.key, f"Fold {short(tokens)} → {short(after)}, then send", FOLD.meaning),
            Choice(Key.ALWAYS, "Always fold when it pays", "Folds only. Each is logged and can be undone."),
            Choice(Key.LATER, "Send it as it is"),
        )
        return Dialog("The cache has expired. Fold before sending?", tuple(lines), choices)


def _gain(timing: Timing, situation: Situation) -> str:
    saving = f"{short(situation.tokens - situation.after)} tokens"
    if timing.usd_per_call:
        saving = f"about {dollars(timing.usd_per_call)}"
    return f"{saving} less a call, paid back in {timing.payback_calls}"
