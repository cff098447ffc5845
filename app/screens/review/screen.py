"""The review of a checkpoint: one state, shown by panes, and the keys that change it."""

import asyncio
from functools import partial
from typing import Any, ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.widgets import Tabs

from ctxvet.checkpoint.agenda import RuleChoice
from ctxvet.checkpoint.checks import Check
from ctxvet.checkpoint.draft import MAX_DRAFT_BYTES, Draft
from ctxvet.checkpoint.evidence import Excerpt
from ctxvet.checkpoint.restore import Restored
from ctxvet.compaction.plan import Fate
from ctxvet.errors import CtxvetError
from ctxvet.screens.base import Page, failures_shown
from ctxvet.screens.panes import TitleBar
from ctxvet.screens.reader import ReaderScreen
from ctxvet.screens.source import show_source
from ctxvet.store.mailbox import Hold
from ctxvet.summarizers import registry
from ctxvet.text import one_line, printable
from ctxvet.views.overview import identity
from ctxvet.widgets.highlight import plain_lines
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.rows import Rows
from ctxvet.workflow import holds
from ctxvet.workflow.compact.drafting import read_draft, save_draft
from ctxvet.workflow.sessions.open_session import OpenSession

from . import verdicts
from .decisions import Decision, DecisionsPane, InDraft
from .document import SIDE_BY_SIDE_FROM, PagerText, document
from .drafts import Drafts, FirstDraft
from .editor import DraftEditor, edit_outside
from .edits import toggled, with_cut_moved
from .header import VIEW_NAMES, ReviewTabs, SizePane, hold_status
from .redraft import Redrafting
from .state import Checked, ReviewState, ReviewTab

_STREAMED_CHARACTERS = 4000


class ReviewScreen(Page):
    """Opens on the decisions. A change is saved at once, and checked in the background."""

    AUTO_FOCUS = "DecisionsPane"
    HELP_TEXT = (
        "A checkpoint replaces the rounds before the cut. The rest, and anything that arrives meanwhile, is kept. "
        "Nothing changes until you approve, and leaving keeps a changed draft for next time.\n"
        "Read the goal and the next step, and decide each rule: ■ is listed as a rule from now on, □ is not. Your "
        "messages stay in the checkpoint either way. ✗ is something that the conversation established and the "
        "draft lacks; ? is something that the draft claims and the conversation does not show. "
        "Opening a row shows where it was said."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("review.approve", "a", "Approve", "approve"),
        bind("review.decide", "space,p", "Keep or drop this rule or file; put back what is missing", "keep/drop"),
        bind("review.reject", "x", "Reject, and discard the draft", "reject"),
        bind("review.native", "N", "Let the client's own compaction run this once", "native"),
        bind("review.edit", "e", "Edit the text here", "edit", priority=True),  # before the keys that are typed ahead
        bind("review.undo", "u", "Undo your last change or redraft", "undo"),
        bind("review.unfold", "z", "Expand or collapse what is copied word for word", "expand"),
        bind("review.layout", "v", "Diffs side by side, or unified", "layout"),
        bind("review.redraft", "g", "Draft again: by code, from memory or by a model", "redraft"),
        bind("review.keep_more", "left_square_bracket", "Move the cut a round back", "cut", action="move_cut(-1)"),
        bind("review.keep_less", "right_square_bracket", "Move the cut a round on", "cut", action="move_cut(1)"),
        bind("review.edit_outside", "E", "Edit the text in $EDITOR", "$EDITOR"),
        bind("review.count", "number_sign", "Have the API count the checkpoint's tokens"),
        *(
            bind(f"review.{view.name.lower()}", str(number), f"Show: {name}", action=f"view('{view}')")
            for number, (view, name) in enumerate(VIEW_NAMES.items(), 1)
        ),
    ]

    def __init__(
        self,
        opened: OpenSession,
        fates: dict[str, Fate],
        rounds: tuple[int, int] | None = None,
        request: Hold | None = None,
        summarizer: str = "",
    ) -> None:
        super().__init__()
        self.opened, self._first_summarizer = opened, summarizer
        self.state: ReviewState | None = None
        self._drafts = Drafts(opened, fates, rounds, request)
        self._redrafting = Redrafting(self, self._drafts, self._redraft, self._is_free)
        self.title_bar, self.sizes, self.keybar = TitleBar("Review"), SizePane(id="review-size"), KeyBar()
        self.decisions, self.editor = DecisionsPane(), DraftEditor()
        self.document = Rows("document", cursor=False).add_class("pager")
        self.add_class(ReviewTab.DECISIONS)

    def compose(self) -> ComposeResult:
        self.tabs = ReviewTabs({view: self.key(f"review.{view.name.lower()}") for view in ReviewTab})
        yield from (self.title_bar, self.sizes.add_class("gauge"), self.tabs)
        yield Horizontal(self.decisions, self.document, self.editor, id="review-panes")
        yield self.keybar

    def on_mount(self) -> None:
        from_memory = self._first_summarizer == registry.MEMORY.name
        if self._drafts.hold:
            self.app.clear_notifications()  # they led here, and would cover the decisions
        self._show_title()
        self.set_interval(1, lambda: holds.mark_reviewed(self.opened))
        self.background("check", lambda: self._drafts.first(from_memory), self._begin, self._give_up)

    def set_request(self, request: Hold | None) -> None:
        """What the running client waits for may change while the review is open."""
        if self._drafts.hold and not request and self.is_active:
            self.tell("The agent no longer waits: it was answered elsewhere, or the wait ran out.")
            if self.state is None or (self._is_free() and not self.state.earlier):
                self.dismiss()  # its figures are of a context that may be gone, and nothing was changed in it
        self._drafts.hold = request
        self._show_title()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        state = self.state
        if state is None or state.editing or state.streaming:
            return action in ("back", "copy_text") or (action == "leave" and state is None)
        applies = {
            "native": self._drafts.hold is not None,
            "decide": state.view is ReviewTab.DECISIONS,
            "view": action != "view" or parameters[0] in state.views,
            "undo": bool(state.earlier),
            "unfold": state.view in (ReviewTab.DECISIONS, ReviewTab.TEXT),
            "layout": state.view not in (ReviewTab.DECISIONS, ReviewTab.TEXT),
        }
        return applies.get(action, True)

    def _is_free(self) -> bool:
        return self.is_active and self.state is not None and not (self.state.editing or self.state.streaming)

    # Showing the state

    def _change(self, **changes: Any) -> None:
        assert self.state
        self._show(replace(self.state, **changes))

    def _show(self, state: ReviewState) -> None:
        if state.view not in state.views:
            state = replace(state, view=ReviewTab.DECISIONS)
        before, self.state = self.state, state
        for view in ReviewTab:
            self.tabs.query_one(f"#{view}").display = view in state.views
        mode = "editing" if state.editing else "streaming" if state.streaming else state.view
        if not self.has_class(mode):
            self.remove_class("editing", "streaming", *ReviewTab).add_class(mode)
            self.set_focus({"editing": self.editor, ReviewTab.DECISIONS: self.decisions}.get(mode, self.document))
        self.tabs.active = state.view
        self.decisions.show_checked(state.checked)
        self.sizes.show_checked(state.checked)
        self._show_title()
        self._show_document(from_the_top=not before or before.view is not state.view)
        self.keybar.rename("app.back", {"editing": "done", "streaming": "cancel"}.get(mode, "back"))
        self.keybar.rename("list.choose", "source" if mode is ReviewTab.DECISIONS else "")
        self.keybar.rename("review.unfold", "collapse" if state.expanded else "expand")
        self.refresh_bindings()

    def _show_title(self) -> None:
        hold = self._drafts.hold
        author = [(f"{one_line(self.state.draft.header.summarizer)} draft", "muted")] if self.state else []
        self.title_bar.show_title(identity(self.opened.snapshot), status=hold_status(hold) if hold else author)

    def _show_document(self, from_the_top: bool = False) -> None:
        def show(found: PagerText) -> None:
            self.document.set_title(found.title)
            self.document.show(found.rows, found.draw_row)

        state, width, key = self.state, self.document.row_width, self.key("review.unfold")
        if from_the_top:
            self.document.show_lines([], 0)
        if state and width > 0 and not (state.editing or state.streaming):
            self.background("document", lambda: document(state, width, key), show)

    def on_rows_resized(self, message: Rows.Resized) -> None:
        if message.rows is self.document:
            self._show_document()

    def on_tabs_tab_activated(self, message: Tabs.TabActivated) -> None:
        if self.state and message.tab.id == self.tabs.active != self.state.view:
            self._change(view=ReviewTab(self.tabs.active) if self._is_free() else self.state.view)

    def action_view(self, view: str) -> None:
        self._change(view=ReviewTab(view))

    def action_unfold(self) -> None:
        assert self.state
        view = self.state.view if self.document.display else ReviewTab.TEXT
        self._change(expanded=not self.state.expanded, view=view)

    def action_layout(self) -> None:
        assert self.state
        now = self.state.side_by_side
        self._change(side_by_side=self.document.row_width < SIDE_BY_SIDE_FROM if now is None else not now)

    def on_outline_opened(self, message: DecisionsPane.Opened) -> None:
        assert self.state
        match message.subject:
            case RuleChoice(text=text, source=source):
                show_source(self, self.opened, Excerpt(text, source))
            case Check() | Excerpt() as found:
                show_source(self, self.opened, found)
            case InDraft(words=words):
                self.open_unless_left(ReaderScreen("In the draft", self.state.draft.text, "md", words[:40]))
            case Restored(name=title, text=text):
                self.open_unless_left(ReaderScreen(title, text))

    # Drafting

    def _begin(self, first: FirstDraft) -> None:
        self._show(ReviewState(first.checked, first.checked.review.draft))
        hold = self._drafts.hold
        if first.set_aside:
            self.tell(f"The draft that you left is not the one shown. Its text is kept in {first.set_aside}")
        if hold and hold.focus:
            self.tell(f"Focus: {one_line(hold.focus, 300)}")
        if first.was_saved:
            self.tell(f"This draft was saved earlier. {self.key('review.redraft')} drafts again.")
        elif not self._first_summarizer:
            self._follow_config()

    def _follow_config(self) -> None:
        """Where it asks for model drafts, a held session gets one unasked, behind the breaker."""
        summarizer = registry.summarizer(self.opened.workspace.settings.summarizer.default)
        if summarizer is registry.LOCAL:
            return
        if self._drafts.hold:
            self._redraft(summarizer.name, automatic=True)
        else:
            self._redrafting.offer(summarizer.name)

    def _give_up(self, message: str) -> None:
        self.complain(message)
        self.decisions.say("No draft could be made.")
        self.dismiss()

    def action_redraft(self) -> None:
        self._redrafting.choose()

    def _redraft(self, name: str, automatic: bool = False) -> None:
        written: list[str] = []

        def show(text: str) -> None:
            written.append(text)
            lines = plain_lines(printable("".join(written)[-_STREAMED_CHARACTERS:]), self.document.row_width)
            self.document.show_lines(lines, len(lines))

        async def write() -> Checked:
            job = await asyncio.to_thread(self._redrafting.job, name)
            return await asyncio.to_thread(self._drafts.check_new, job.drafter, await job.write(show, automatic))

        def failed(message: str) -> None:
            self._change(streaming=False)
            self.complain(f"{message.rstrip('.')}. The draft is unchanged.")

        self.cancel("document")
        self._change(streaming=True)
        self.document.set_title("Drafting")
        self.document.show_lines([[("Waiting for the first words…", "muted")]], 0)
        self.background_async("redraft", write, self._adopt, failed)

    def _adopt(self, checked: Checked) -> None:
        assert self.state
        self.cancel("check")
        earlier = (*self.state.earlier, self.state.draft)
        self._change(checked=checked, draft=checked.review.draft, earlier=earlier, streaming=False)
        save_draft(self.opened, checked.review.draft)

    # Changing the draft

    def revise(self, draft: Draft) -> None:
        assert self.state
        if draft != self.state.draft:
            self._switch_to(draft, (*self.state.earlier, self.state.draft))

    def _switch_to(self, draft: Draft, earlier: tuple[Draft, ...]) -> None:
        assert self.state
        self._change(draft=draft, earlier=earlier)
        check = partial(self._drafts.check_changed, self.state.checked.drafter, draft)
        self.background("check", check, lambda checked: self._change(checked=checked))
        save_draft(self.opened, draft)

    def action_decide(self) -> None:
        assert self.state
        if isinstance(choice := self.decisions.current, Decision):
            self.revise(toggled(self.state.draft, choice))
        else:
            self.decisions.action_choose()

    def action_move_cut(self, direction: int) -> None:
        assert self.state
        self.revise(with_cut_moved(self.state.draft, self.state.checked.drafter.snapshot.entries, direction))

    def action_undo(self) -> None:
        assert self.state
        self._switch_to(self.state.earlier[-1], self.state.earlier[:-1])

    def action_edit(self) -> None:
        assert self.state
        self.cancel("approve")
        self.editor.start(self.state.draft.text, self.decisions.words if self.decisions.has_focus else "")
        self._change(editing=True)

    def on_text_area_changed(self) -> None:
        if self.state and self.state.editing:
            with failures_shown(self):
                save_draft(self.opened, Draft(self.state.draft.header, self.editor.edited))

    def _finish_edit(self) -> None:
        assert self.state
        self._change(editing=False)
        self.revise(Draft(self.state.draft.header, self.editor.edited))

    def action_edit_outside(self) -> None:
        assert self.state
        header, path = self.state.draft.header, save_draft(self.opened, self.state.draft)
        edit_outside(self.app, path)
        try:
            edited = read_draft(path)
        except CtxvetError as error:
            self.complain(f"{error}. The whole file is taken as the text.")
            edited = Draft(header, path.read_bytes()[:MAX_DRAFT_BYTES].decode(errors="replace"))
        self.revise(Draft(replace(header, restore=edited.header.restore), edited.text))

    # Ending

    def action_approve(self) -> None:
        def confirm(checked: Checked) -> None:
            if self.state and self.state.draft is draft and self._is_free():
                self._change(checked=checked)
                verdicts.approve(self, checked)

        assert self.state
        drafter, draft = self.state.checked.drafter, self.state.draft
        # What is on the screen may be a keystroke behind the draft.
        self.background("approve", lambda: self._drafts.check_changed(drafter, draft), confirm)

    def action_reject(self) -> None:
        verdicts.reject(self, self.opened)

    def action_native(self) -> None:
        verdicts.allow_native(self, self.opened)

    def action_count(self) -> None:
        assert self.state
        verdicts.count_exactly(self, self.state.checked)

    def action_back(self) -> None:
        if self.state and self.state.streaming:
            self.cancel("redraft")
            self._change(streaming=False)
        elif self.state and self.state.editing:
            self._finish_edit()
        else:
            super().action_back()
