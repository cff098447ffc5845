"""One compaction, from the client's wish to its answer. Each question of the shim takes it one step further."""

import time
from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from ctxvet.agents.gate import Answer, Dialog, Gate, Question
from ctxvet.errors import CtxvetError, describe
from ctxvet.store.mailbox import Hold, HoldState, Mailbox, Order
from ctxvet.workflow.sessions.open_session import OpenSession

from . import dialogs, offers, waiting, wording
from .dialogs import Key


class Compaction:
    """Decides what the shim does next. Between questions, all that it knows is in the mailbox."""

    def __init__(self, stored: OpenSession, gate: Gate, mailbox: Mailbox, question: Question) -> None:
        self.stored, self.gate, self.mailbox, self.question = stored, gate, mailbox, question
        self.from_menu = question.trigger == "menu" or question.event == "menu"
        settings = stored.workspace.settings.gate
        self.patience = None if self.from_menu else waiting.patience(settings, question.attendance)

    @cached_property
    def opened(self) -> OpenSession:
        """The session as the client holds it, which after a rewind is less than is stored."""
        entries = self.gate.live_entries(self.question, lambda: self.stored.refresh().entries)
        rewound = [entry.item for entry in self.stored.snapshot.entries[len(entries) :] if entry.item.recorded]
        if not rewound:
            return self.stored
        return OpenSession(self.stored.workspace, self.stored.transcript.until(rewound[0].position))

    @cached_property
    def focus(self) -> str:
        hold = self.mailbox.last_hold()
        return self.question.focus or (hold.focus if hold else "")

    def answer(self) -> Answer:
        question = self.question
        if settled := self._settle_by_order():
            return settled
        if question.fetched:
            return Answer("skip", "ctxvet has nothing left to apply.")
        if question.event == "compact":
            return self._begin()
        if question.event == "menu":
            return self._offer() if question.can_ask else self._close_menu(wording.gauge_of(self.opened.snapshot))
        try:
            return self._show_draft(question.text) if question.event == "summary" else self._follow(question.choice)
        except CtxvetError as error:
            return self._offer(problem=describe(error))

    def _begin(self) -> Answer:
        if self.patience == 0:
            return self._fall_back()
        hold, tokens = self.mailbox.last_hold(), self.opened.snapshot.ledger.total
        if hold and self.question.trigger == "auto" and waiting.stays_deferred(hold, tokens):
            return self._keep_deferred(replace(hold, tokens=tokens))
        self.mailbox.release()
        return self._offer() if self.question.can_ask else self._wait()

    def _follow(self, choice: str) -> Answer:
        steps: dict[str, Callable[[], Answer]] = {
            Key.FOLD: self._fold,
            Key.CHECKPOINT: lambda: self._summarize(self.focus),
            Key.TYPED: lambda: self._summarize(self.question.text),
            Key.APPROVE: self._approve_draft,
            Key.APP: self._point_to_app,
            Key.NATIVE: lambda: self._carry_out(Order(focus=self.focus)),
            Key.LATER: self._defer,
            Key.TIMEOUT: self._fall_back,
        }
        return steps.get(choice, self._offer)()  # also for an order that was withdrawn since

    def _offer(self, problem: str = "") -> Answer:
        self.mailbox.discard_draft()
        found = offers.offers(self.opened)
        return self._ask(dialogs.choices(self.opened, found, self.question, self.focus, problem))

    def _ask(self, dialog: Dialog) -> Answer:
        if self.from_menu:
            return Answer("ask", dialog=dialog, status="")
        status = wording.hold_status(self._hold(), self.question)  # all that shows, should the dialog be refused
        lines = (*dialog.lines, *wording.countdown(self.opened.agent.name, self.patience))
        return Answer("ask", dialog=replace(dialog, lines=lines, seconds=self.patience), status=status)

    def _hold(self) -> Hold:
        """Show that the agent is stopped. Each new dialog gets the whole time."""
        snapshot, trigger = self.opened.snapshot, self.question.trigger
        hold = self.mailbox.last_hold() or Hold(trigger, self.focus)
        hold = replace(
            hold,
            state=HoldState.ASKING,
            session_id=snapshot.session.id,
            title=snapshot.session.title,
            agent=self.opened.agent.key,
            tokens=snapshot.ledger.total,
            deadline=None if self.patience is None else time.time() + self.patience,
        )
        self.mailbox.put_hold(hold)
        return hold

    def _wait(self) -> Answer:
        """For a shim that cannot ask: the answer has to come from the app or a shell."""
        if self.question.can_substitute:
            return self._await_order(reporting=False)
        with waiting.present(self.mailbox):
            return self._await_order(reporting=True)

    def _await_order(self, reporting: bool) -> Answer:
        deadline = self._hold().deadline
        while order := waiting.wait_for_order(self.mailbox, deadline, reporting):
            # Work that went on here would be missing from the approved session.
            must_stay = order.resume and self.question.trigger == "auto" and not self.question.can_stop
            if not must_stay and (settled := self._settle(order)):
                return settled
            if not order.resume:
                self._hold()
        return self._fall_back()

    def _settle_by_order(self) -> Answer | None:
        if self.from_menu:
            return Answer("fetch", status="") if self.mailbox.order() else None
        order = self.mailbox.take_order()
        outdated = order and self.question.event == "compact" and (order.later or order.resume)
        return self._settle(order) if order and not outdated else None

    def _settle(self, order: Order) -> Answer | None:
        """None where a running compaction still needs an answer, since the order was refused."""
        if order.later:
            return self._defer()
        if order.resume:
            return Answer("switch", wording.switch(order.resume))
        answer = self._carry_out(order)
        return None if answer.action == "skip" and not self.question.fetched else answer

    def _carry_out(self, order: Order) -> Answer:
        from . import fallback, handover

        if self.from_menu:  # only a compaction can change the context
            self.mailbox.put_order(order)
            return Answer("fetch", status="")
        if order.plan:
            return handover.hand_over(lambda: self.opened, self.stored, self.gate, self.question, order)
        self.mailbox.release()
        return fallback.allowed(self.opened, self.question, self.question.focus or order.focus)

    def _fold(self) -> Answer:
        from ctxvet.workflow.compact.approve import approve_plan

        approve_plan(self.opened, offers.deep(self.opened).plan)
        return self._deliver()

    def _summarize(self, focus: str) -> Answer:
        from ctxvet.workflow.compact.carrying import summary_prompt

        if not self.question.can_summarize:
            return self._show_draft(None)
        prompt = summary_prompt(self.opened.workspace.settings, focus)
        return Answer("summarize", prompt, status="writing a checkpoint…")

    def _show_draft(self, summary: str | None) -> Answer:
        from . import drafts

        drafted = drafts.draft(self.opened, self.mailbox, summary)
        return self._ask(dialogs.review(drafted.agenda, drafted.text, drafted.problem))

    def _approve_draft(self) -> Answer:
        from . import drafts

        drafts.approve(self.opened, self.mailbox)
        return self._deliver()

    def _deliver(self) -> Answer:
        """An approval given here takes the same way as one from a shell."""
        return self._settle_by_order() or self._offer(problem="The approval was refused; `ctxvet log` says why.")

    def _point_to_app(self) -> Answer:
        from . import drafts

        drafts.pass_to_app(self.opened, self.mailbox)
        if self.from_menu:
            return self._close_menu(wording.open_the_app(self.opened.snapshot.session))
        return self._ask(dialogs.elsewhere(self.opened))

    def _defer(self) -> Answer:
        if self.from_menu:
            return self._close_menu()
        if self.question.trigger != "auto" or not self.question.can_defer:
            self.mailbox.release()
            return Answer("skip", "ctxvet left the context as it is.", status="")
        hold = self._hold()
        again = waiting.ask_again_at(hold.tokens, self.opened.snapshot.thresholds)
        return self._keep_deferred(replace(hold, state=HoldState.DEFERRED, deadline=None, ask_again_at=again))

    def _keep_deferred(self, hold: Hold) -> Answer:
        self.mailbox.put_hold(hold)
        return Answer("skip", "you told ctxvet “not now”", status=wording.hold_status(hold, self.question))

    def _close_menu(self, text: str = "") -> Answer:
        self.mailbox.discard_draft()
        hold = self.mailbox.last_hold()
        return Answer("say", text, status=wording.hold_status(hold, self.question) if hold else "")

    def _fall_back(self) -> Answer:
        from . import fallback

        focus = self.focus
        self.mailbox.release()
        return fallback.unreviewed(self.opened, self.stored, self.mailbox, self.question, focus)
