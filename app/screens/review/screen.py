"""The review screen: where a draft comes from, and what becomes of it."""

import asyncio
from contextlib import suppress
from typing import ClassVar

from msgspec.structs import replace
from textual.binding import Binding, BindingType

from ctxvet.checkpoint.draft import Draft
from ctxvet.compaction.cut import range_of_rounds
from ctxvet.compaction.plan import Fate
from ctxvet.errors import CtxvetError, describe
from ctxvet.screens.approving import confirm_and_approve
from ctxvet.screens.dialogs import Ask, Choose, Prompt
from ctxvet.store.files import write_whole
from ctxvet.text import one_line, plural, printable
from ctxvet.views.savings import size_change
from ctxvet.widgets.highlight import plain_lines
from ctxvet.widgets.lines import Line
from ctxvet.workflow.compact.approval import approve_draft
from ctxvet.workflow.compact.drafting import Drafter, read_draft, save_draft, saved_draft_file
from ctxvet.workflow.compact.model_drafts import ModelDraft, exact_size
from ctxvet.workflow.gate import holds as gate
from ctxvet.workflow.sessions.open_session import OpenSession

from .viewer import DraftViewer, Reviewed, reviewed

_WAYS = {
    ("local", "checkpoint"): "by code, with no model",
    ("local", "nine-section"): "by code, in the nine-section template",
    ("memory", ""): "from session memory alone, with a longer tail",
    ("api", ""): "by a model, through the Anthropic API",
    ("claude", ""): "by a model, through `claude -p`",
}
_MODEL_ROUTES = ("api", "claude")


class ReviewScreen(DraftViewer):
    HELP_TEXT = (
        "The checkpoint replaces the rounds before the cut; the rest, and anything that arrives meanwhile, is kept. "
        "The checklist goes both ways: what the conversation established and the draft lacks, and what the draft "
        "claims without a source. Enter on an entry shows its source. Leaving keeps a changed draft for next time."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "approve", "Approve"),
        Binding("x", "reject", "Reject, and discard the draft"),
        Binding("g", "redraft", "Draft again: by code, from memory or by a model"),
        Binding("number_sign", "count", "Send the checkpoint to count_tokens for its exact size"),
        Binding("N", "native", "Let the client's own compaction run this once"),
    ]

    def __init__(
        self,
        opened: OpenSession,
        fates: dict[str, Fate],
        rounds: tuple[int, int] | None = None,
        request: gate.Request | None = None,
        summarizer: str = "",
    ) -> None:
        super().__init__(opened)
        self._fates, self._rounds, self._request, self._first_way = fates, rounds, request, summarizer
        self._streaming = False
        settings = opened.workspace.settings
        self._options = {"model": settings.summarizer.model, "template": str(settings.checkpoint.template)}
        self._options["instructions"] = (request and request.focus) or settings.summarizer.instructions

    def set_request(self, request: gate.Request | None) -> None:
        """What the running client waits for may change while the review is open."""
        self._request = request
        asker = "the agent asks to compact" if request and request.trigger == "agent" else "compaction is held"
        self.notice = [(f" {asker} ", "bold reverse warn")] if request else []
        self.draw()

    def on_mount(self) -> None:
        self.set_request(self._request)
        self.background("review", self._first_draft, self._opened_with, self._give_up)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if self._streaming:
            return action == "back"
        if action == "native" and not self.editor.display:
            return self._request is not None
        return super().check_action(action, parameters)

    def draw(self) -> None:
        super().draw()
        if self._streaming or self.editor.display:
            self.keybar.show_keys(("escape", "cancel" if self._streaming else "done"))
            return
        keys = [
            ("a", "approve"),
            ("x", "reject"),
            *([("N", "native")] if self._request else []),
            ("e", "edit"),
        ]
        keys += [
            ("[ ]", "cut"),
            ("g", "redraft"),
            ("p", "put back"),
            *([("u", "text before")] if self.before else []),
            ("v", "layout"),
            ("E", "$EDITOR"),
            ("escape", "back"),
        ]
        self.keybar.show_keys(*keys, ("?", "help"))

    def _first_draft(self) -> tuple[Reviewed, bool]:
        """The draft that was left unfinished, if it still fits the session."""
        if (path := saved_draft_file(self.opened)).exists():
            drafter = None
            if not self._rounds and not self._first_way:
                with suppress(CtxvetError):
                    drafter = Drafter.resuming(self.opened, saved := read_draft(path))
            if drafter:
                return reviewed(drafter, saved), True
            kept = path.with_suffix(".earlier.md")  # the new draft will take its place
            write_whole(kept, [path.read_bytes()])
            self.tell(f"The draft that you left is not the one shown. Its text is kept in {kept}")
        drafter = self._drafter()
        draft = drafter.from_memory(self._fates) if self._first_way == "memory" else drafter.local(None, self._fates)
        return reviewed(drafter, self._labelled(draft)), False

    def _drafter(self) -> Drafter:
        snapshot = self.opened.refresh()
        return Drafter(
            self.opened, snapshot, *(range_of_rounds(snapshot.entries, *self._rounds) if self._rounds else ())
        )

    def _labelled(self, draft: Draft) -> Draft:
        return Draft(
            replace(draft.header, trigger=self._request.trigger if self._request else "manual", fates=self._fates),
            draft.text,
        )

    def _opened_with(self, found: tuple[Reviewed, bool]) -> None:
        shown, was_saved = found
        self.show(shown)
        route = self.opened.workspace.settings.summarizer.default
        if self._request and self._request.focus:
            self.tell(f"Focus: {one_line(self._request.focus, 300)}")
        if was_saved:
            self.tell("This is the draft that you left. g drafts again.")
        elif route in _MODEL_ROUTES and not self._first_way:
            # The config asks for model drafts. A held session gets one unasked, behind the breaker.
            self._start_model(route, automatic=True) if self._request else self._offer_model(route)

    def _give_up(self, message: str) -> None:
        self.complain(message)
        self.document.empty = "No draft could be made. Escape goes back."
        self.document.refresh()
        self.dismiss()

    def _replace_draft(self, shown: Reviewed) -> None:
        self.before = self.draft.text if self.draft else ""
        self.show(shown)
        save_draft(self.opened, shown.review.draft)

    def action_redraft(self) -> None:
        def by_code(summarizer: str, template: str) -> Reviewed:
            drafter = self._drafter()
            return reviewed(
                drafter,
                self._labelled(
                    drafter.local(template, self._fates) if summarizer == "local" else drafter.from_memory(self._fates)
                ),
            )

        def chosen(index: int | None) -> None:
            if index is None:
                return
            summarizer, template = list(_WAYS)[index]
            if summarizer in _MODEL_ROUTES:
                self._offer_model(summarizer)
            else:
                self.background("review", lambda: by_code(summarizer, template), self._replace_draft)

        self.ask(Choose("Draft again", [[(way, "")] for way in _WAYS.values()]), chosen)

    def _model_draft(self, drafter: Drafter, route: str) -> ModelDraft:
        options = self._options
        return ModelDraft(drafter, route, options["model"] or None, options["template"], options["instructions"])

    def _offer_model(self, route: str) -> None:
        """Nothing is sent before the person has seen its size and cost."""

        def changed(option: str, value: str | None) -> None:
            self._options[option] = self._options[option] if value is None else value
            self._offer_model(route)

        def answered(key: str | None) -> None:
            if key == "y":
                self._start_model(route)
            elif key == "t":
                changed(
                    "template",
                    "checkpoint" if self._options["template"] == "nine-section" else "nine-section",
                )
            elif option := {"m": "model", "i": "instructions"}.get(key or ""):
                self.ask(
                    Prompt(option.capitalize(), one_line(self._options[option], 2000)),
                    lambda value: changed(option, value),
                )

        def ask(quote: str) -> None:
            if not self.is_active or self.editor.display:
                return
            lines: list[Line] = [[(quote, "")], []]
            lines += [
                [(f"{name}: ", "muted"), (one_line(self._options[name]) or "none", "")]
                for name in ("template", "instructions")
            ]
            keys = ("y", "send"), ("m", "model"), ("t", "template"), ("i", "instructions"), ("escape", "cancel")
            self.ask(Ask("Send the history to a model?", lines, *keys), answered)

        self.background("quote", lambda: self._model_draft(self._drafter(), route).quote(), ask)

    def _start_model(self, route: str, automatic: bool = False) -> None:
        self._streaming = True
        self.draw()
        self.document.set_title("The model is writing")
        self.document.show_lines([[("Waiting for the model…", "muted")]], 0)
        self.run_worker(self._stream(route, automatic), group="model", exclusive=True)

    async def _stream(self, route: str, automatic: bool) -> None:
        written: list[str] = []

        def show(text: str) -> None:
            written.append(text)
            lines = plain_lines(printable("".join(written)[-4000:]), self.document.row_width)
            self.document.show_lines(lines, len(lines))

        try:
            drafter = await asyncio.to_thread(self._drafter)
            job = await asyncio.to_thread(self._model_draft, drafter, route)
            draft = self._labelled(await job.write(show, automatic))
            self._replace_draft(await asyncio.to_thread(reviewed, drafter, draft))
        except (CtxvetError, OSError) as error:
            self.complain(f"{describe(error)} The draft is unchanged.")
        finally:
            self._streaming = False
            self.call_later(self.action_tab, 0)

    def action_count(self) -> None:
        async def count(shown: Reviewed) -> None:
            try:
                tokens = await exact_size(shown.drafter, shown.review)
                self.tell(f"count_tokens: the checkpoint and what follows it are {tokens:,} tokens.")
            except (CtxvetError, OSError) as error:
                self.complain(describe(error))

        assert self.shown
        self.run_worker(count(self.shown), group="count", exclusive=True)

    def action_approve(self) -> None:
        assert self.shown and self.draft
        drafter, draft = self.shown.drafter, self.draft
        # The review on the screen may be a keystroke behind the draft.
        self.background("review", lambda: reviewed(drafter, draft), self._confirm)

    def _confirm(self, shown: Reviewed) -> None:
        self.show(shown)
        if not self.is_active or self.editor.display:
            return
        review, lacking = shown.review, shown.review.missing_rules
        summary: list[Line] = [size_change(review.result, shown.drafter.snapshot.ledger.measured)]
        if lacking:
            summary += [
                [],
                [
                    (
                        f"It lacks {plural(len(lacking), 'rule')} that you gave. The event records an override.",
                        "bold danger",
                    )
                ],
            ]
            summary += [[(f"✗ {one_line(rule)}", "")] for rule in lacking]
        confirm_and_approve(
            self,
            self.opened,
            "Approve this checkpoint?",
            summary,
            lambda: approve_draft(self.opened, review.draft, allow_missing=bool(lacking)),
            self.dismiss,
            ("O", "override and approve") if lacking else ("y", "approve"),
        )

    def action_reject(self) -> None:
        def reject(answer: str | None = "y") -> None:
            if answer == "y":
                self.cancel("review")
                saved_draft_file(self.opened).unlink(missing_ok=True)
                if self._request:
                    gate.reject(self.opened)
                self.tell("Rejected. Nothing was changed.")
                self.dismiss()

        if saved_draft_file(self.opened).exists():
            lines = [[("Your changes to this draft will be lost.", "")]]
            self.ask(Ask("Reject the draft?", lines, ("y", "reject"), ("escape", "keep it")), reject)
        else:
            reject()

    def action_native(self) -> None:
        def answered(answer: str | None) -> None:
            if answer == "y":
                gate.allow_native(self.opened)
                self.dismiss()

        lines = [[("The client's model writes the summary, and you will not see it first.", "")]]
        self.ask(Ask("Let native compaction run once?", lines, ("y", "let it run"), ("escape", "cancel")), answered)

    def action_back(self) -> None:
        if self._streaming:
            self.workers.cancel_group(self, "model")
        else:
            super().action_back()
