"""One compaction, from the client's wish to its answer. Each question of the shim takes it one step further."""

from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from ctxvet.agents.gate import Answer, Dialog, Gate, Question
from ctxvet.checkpoint.draft import Draft
from ctxvet.compaction.strategies.registry import CHECKPOINT, FOLD, STRATEGIES
from ctxvet.compaction.timing import can_stand_in
from ctxvet.errors import CtxvetError, describe
from ctxvet.store.mailbox import Hold, Mailbox, Order
from ctxvet.summarizers.prompts import summary_in
from ctxvet.workflow.compact.approve import Consent, approve_draft, approve_plan
from ctxvet.workflow.compact.carrying import summary_prompt
from ctxvet.workflow.compact.drafting import Drafter, save_draft, saved_draft_file
from ctxvet.workflow.compact.propose import preview
from ctxvet.workflow.sessions.open_session import OpenSession

from . import dialogs, fallback, handover, wording
from .dialogs import Key
from .early import EarlyFold
from .setup import set_fold
from .waiting import Wait

_SUMMARIZER = "session-model"
# A client ends a task whose context fills again within so many calls, several times in a row.
_CALLS_BETWEEN_FOLDS = 3


class CompactionFlow:
    """Decides what the shim does next. Between questions, all that it knows but the draft is in the mailbox."""

    def __init__(
        self, stored: OpenSession, gate: Gate, mailbox: Mailbox, question: Question, draft: Draft | None
    ) -> None:
        self.stored, self.gate, self.mailbox, self.question, self.draft = stored, gate, mailbox, question, draft
        self.is_running = question.trigger not in ("menu", "early") and question.event != "menu"
        hold = mailbox.last_hold()
        self.focus = question.focus or (hold.focus if hold else "")

    @cached_property
    def opened(self) -> OpenSession:
        """The session as the client holds it, which after a rewind is less than is stored."""
        entries = self.gate.live_entries(self.question, lambda: self.stored.refresh().entries)
        rewound = [entry.item for entry in self.stored.snapshot.entries[len(entries) :] if entry.item.recorded]
        if not rewound:
            return self.stored
        return OpenSession(self.stored.workspace, self.stored.transcript.until(rewound[0].position))

    @cached_property
    def wait(self) -> Wait:
        return Wait(self.opened, self.mailbox, self.question, self.focus)

    def answer(self) -> Answer:
        question = self.question
        if settled := self._settle_by_order():
            return settled
        if question.fetched:
            return Answer("skip", "ctxvet has nothing left to apply.")
        if question.event in ("step", "idle", "prompt"):
            return EarlyFold(self.opened, self.mailbox, question).answer()
        if question.event == "compact":
            return self._begin()
        if question.event == "menu":
            return self._choose() if question.can_ask else self._close_menu(wording.gauge_of(self.opened.snapshot))
        try:
            return self._show_draft(question.text) if question.event == "summary" else self._follow(question.choice)
        except CtxvetError as error:
            return self._choose(problem=describe(error))

    def _begin(self) -> Answer:
        if self.stored.workspace.settings.gate.fold == "always" and (folded := self._fold_unasked(Consent.STANDING)):
            return folded
        if self.wait.patience == 0:
            return self._fall_back()
        if deferred := self.wait.still_deferred():
            return self._skip_for_now(deferred)
        self.mailbox.release()
        return self._choose() if self.question.can_ask else self._await_order()

    def _follow(self, choice: str) -> Answer:
        steps: dict[str, Callable[[], Answer]] = {
            CHECKPOINT.key: lambda: self._summarize(self.focus),
            Key.TYPED: self._hear,
            Key.ALWAYS: self._fold_always,
            Key.APPROVE: self._approve_draft,
            Key.APP: self._point_to_app,
            Key.NATIVE: lambda: self._carry_out(Order(focus=self.focus)),
            Key.NO: self._defer,
            Key.LATER: self._defer,
            Key.TIMEOUT: self._time_out,
        }
        if choice in steps:
            return steps[choice]()
        return self._make(choice) if choice in STRATEGIES else self._choose()  # also for an order that was withdrawn

    def _choose(self, problem: str = "") -> Answer:
        self.draft = None
        return self._ask(dialogs.choices(self.opened, self.question, self.focus, problem))

    def _ask(self, dialog: Dialog) -> Answer:
        if not self.is_running:
            return Answer("ask", dialog=dialog, status="")
        status = wording.hold_status(self.wait.hold(), self.question)  # all that shows, should the dialog be refused
        lines = (*dialog.lines, *wording.countdown(self.opened.agent.name, self.wait.patience))
        return Answer("ask", dialog=replace(dialog, lines=lines, seconds=self.wait.patience), status=status)

    def _await_order(self) -> Answer:
        """For a shim that cannot ask: the answer has to come from the app or a shell."""
        for order in self.wait.orders():
            # Work that went on here would be missing from the approved session.
            must_stay = order.resume and self.question.trigger == "auto" and not self.question.can_stop
            if not must_stay and (settled := self._settle(order)):
                return settled
        return self._time_out()

    def _settle_by_order(self) -> Answer | None:
        if not self.is_running:
            return Answer("fetch", status="") if self.mailbox.order() else None
        order = self.mailbox.take_order()
        outdated = order and self.question.event == "compact" and (order.later or order.resume)
        return self._settle(order) if order and not outdated else None

    def _settle(self, order: Order) -> Answer | None:
        """Returns None where a running compaction still needs an answer, since the order was refused."""
        if order.later:
            return self._defer()
        if order.resume:
            return Answer("switch", f"ctxvet wrote the approved session. To go on in it, type: {order.resume}")
        answer = self._carry_out(order)
        return None if answer.action == "skip" and not self.question.fetched else answer

    def _carry_out(self, order: Order) -> Answer:
        if not self.is_running:  # only a compaction can change the context
            self.mailbox.put_order(order)
            return Answer("fetch", status="")
        if order.plan:
            return handover.hand_over(lambda: self.opened, self.stored, self.gate, self.question, order)
        self.mailbox.release()
        self.mailbox.remember(handed_over="")
        return fallback.allowed(self.opened, self.question, self.question.focus or order.focus)

    def _make(self, key: str) -> Answer:
        """Approves the default plan of a strategy that needs no draft."""
        opened = self.opened
        selector = STRATEGIES[key].rules[0].default(opened.workspace.settings)
        trigger = "early" if self.question.trigger == "early" else "manual"
        approve_plan(opened, preview(opened, opened.snapshot, selector).plan, trigger=trigger)
        return self._deliver()

    def _fold_always(self) -> Answer:
        said = set_fold("always")
        return replace(self._make(FOLD.key), text=said)

    def _fold_unasked(self, consent: Consent) -> Answer | None:
        """Returns None unless a fold can stand in for the compaction that the client's own trigger began."""
        opened = self.opened
        snapshot = opened.snapshot
        is_too_soon = len(snapshot.session.calls) < _CALLS_BETWEEN_FOLDS
        if self.question.trigger != "auto" or is_too_soon or not self.mailbox.takes_unasked_fold():
            return None
        fold = preview(opened, snapshot)
        if not can_stand_in(fold.result.after, snapshot.ledger, snapshot.thresholds):
            return None
        approve_plan(opened, fold.plan, consent, trigger="auto")
        return self._settle_by_order()

    def _hear(self) -> Answer:
        """Typed text is a focus for a checkpoint. Beside a held prompt it is only words, which the shim passes on."""
        if self.question.trigger == "early" and not self.draft:
            return self._close_menu()
        return self._summarize(self.question.text)

    def _summarize(self, focus: str) -> Answer:
        if not self.question.can_summarize:
            return self._show_draft(None)
        prompt = summary_prompt(self.opened.workspace.settings, focus)
        return Answer("summarize", prompt, status="writing a checkpoint…")

    def _show_draft(self, summary: str | None) -> Answer:
        """Without a usable summary from the model, the draft is a local one."""
        drafter, problem = Drafter(self.opened, self.opened.snapshot), ""
        try:
            draft = drafter.local() if summary is None else drafter.from_summary(summary_in(summary), _SUMMARIZER)
        except CtxvetError as error:
            draft = drafter.local()
            problem = describe(error) if summary else "the model gave no answer"
        self.draft = draft
        return self._ask(dialogs.review(drafter.agenda(drafter.review(draft)), draft.text, problem))

    def _approve_draft(self) -> Answer:
        if not self.draft:
            raise CtxvetError("the draft is gone")
        approve_draft(self.opened, self.draft)
        return self._deliver()

    def _deliver(self) -> Answer:
        """An approval given here takes the same way as one from a shell."""
        return self._settle_by_order() or self._choose(problem="The approval was refused; `ctxvet log` says why.")

    def _point_to_app(self) -> Answer:
        """The app opens on the saved draft. One that the person has saved already is theirs, and stays."""
        if self.draft and not saved_draft_file(self.opened).exists():
            save_draft(self.opened, self.draft)
        if self.is_running:
            return self._ask(dialogs.elsewhere(self.opened))
        return self._close_menu(wording.open_the_app(self.opened.snapshot.session))

    def _defer(self) -> Answer:
        if self.question.trigger == "early":
            EarlyFold(self.opened, self.mailbox, self.question).decline()
        if not self.is_running:
            return self._close_menu()
        if self.question.trigger == "auto" and self.question.can_defer:
            return self._skip_for_now(self.wait.defer())
        self.mailbox.release()
        return Answer("skip", "ctxvet left the context as it is.", status="")

    def _skip_for_now(self, hold: Hold) -> Answer:
        return Answer("skip", "you told ctxvet “not now”", status=wording.hold_status(hold, self.question))

    def _close_menu(self, text: str = "") -> Answer:
        hold = self.mailbox.last_hold()
        return Answer("say", text, status=wording.hold_status(hold, self.question) if hold else "")

    def _time_out(self) -> Answer:
        if not self.is_running:
            return self._close_menu()
        if self.mailbox.is_reviewed():
            return self._ask(dialogs.elsewhere(self.opened))
        self.stored.refresh()
        self.mailbox.remember(away_from=self.stored.transcript.end)
        return self._fall_back()

    def _fall_back(self) -> Answer:
        self.mailbox.release()
        folded = self._fold_unasked(Consent.UNANSWERED)
        return folded or fallback.unreviewed(self.opened, self.stored, self.mailbox, self.question, self.focus)
