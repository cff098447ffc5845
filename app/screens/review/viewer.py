"""Shows a draft under review, and lets a person change it."""

from pathlib import Path
from typing import Any, ClassVar

import click
from msgspec import Struct
from msgspec.structs import replace
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import TextArea

from ctxvet.checkpoint.checks import Check, Unsupported
from ctxvet.checkpoint.document import with_entries
from ctxvet.checkpoint.draft import MAX_DRAFT_BYTES, Draft
from ctxvet.checkpoint.evidence import Finding
from ctxvet.checkpoint.restore import Restored
from ctxvet.compaction.cut import covered, cuts, last_before
from ctxvet.errors import CtxvetError
from ctxvet.ledger.entries import by_layer
from ctxvet.screens.base import Page, failures_shown
from ctxvet.screens.reader import ReaderScreen
from ctxvet.screens.source import show_source
from ctxvet.text import plural, printable, short
from ctxvet.views import overview
from ctxvet.views.savings import size_change
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.highlight import highlighted_lines
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.lines import Line, spread, width_of
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.compact.drafting import Drafter, Review, read_draft, save_draft
from ctxvet.workflow.sessions.open_session import OpenSession

from .checklist import Subject, checklist, verdict
from .panes import context_diff, text_diff

_TABS = ("checkpoint", "context diff", "vs last checkpoint", "vs draft before")


class Reviewed(Struct, frozen=True):
    drafter: Drafter
    review: Review
    unsupported: list[Unsupported]
    previous: str


def reviewed(drafter: Drafter, draft: Draft) -> Reviewed:
    return Reviewed(drafter, drafter.review(draft), drafter.unsupported(draft), drafter.previous)


class DraftViewer(Page):
    AUTO_FOCUS = "#document"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"tab({number - 1})", f"Show: {name}") for number, name in enumerate(_TABS, 1)),
        Binding("v", "layout", "Diffs side by side, or unified"),
        Binding("e", "edit", "Edit here", priority=True),  # before the keys that are typed ahead
        Binding("E", "edit_outside", "Edit in $EDITOR"),
        Binding("u", "revert", "Go back to the text before the last edit or redraft"),
        Binding("left_square_bracket", "move_cut(-1)", "Move the cut a round back: keep more"),
        Binding("right_square_bracket", "move_cut(1)", "Move the cut a round on: summarise more"),
        Binding("p,space", "put_back", "Put a missing entry back verbatim; restore a file or not"),
    ]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__()
        self.opened = opened
        self.shown: Reviewed | None = None
        self.draft: Draft | None = None  # ahead of `shown` while a change is being reviewed
        self.before = ""  # the text before the last edit or redraft
        self.notice: Line = []
        self._tab = 0
        self._unified: bool | None = None  # None: as the width suggests
        self._subjects: list[Subject] = []
        self.title_bar, self.gauge, self.keybar = Canvas(classes="title"), Canvas(classes="gauge"), KeyBar()
        self.tabs = Canvas()
        self.checks = Rows("checklist", "Checklist", empty="Nothing to check.")
        self.checks.keeps_cursor = False
        self.document = Rows("document", "Checkpoint", cursor=False, empty="Drafting…").add_class("pager")
        self.editor = TextArea(id="editor")
        self.editor.display, self.editor.border_title = False, "Editing: saved as you type; escape when done"

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.gauge, self.tabs)
        yield Container(self.document, self.editor, self.checks, id="review-panes")
        yield self.keybar

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if self.editor.display:
            return action in ("back", "keep_edit", "copy_text")
        if action == "revert":
            return bool(self.before)
        return self.shown is not None or action in ("back", "leave", "help")

    def show(self, shown: Reviewed) -> None:
        self.shown, self.draft = shown, shown.review.draft
        rows = checklist(
            shown.review, shown.unsupported, shown.drafter.words.left_out, shown.drafter.snapshot.session.cwd
        )
        self._subjects = [subject for _, subject in rows]
        self.checks.set_title(verdict(shown.review, shown.unsupported))
        self.checks.show_lines([line for line, _ in rows])
        self.gauge.show(self._gauge_lines)
        self.draw()

    def draw(self) -> None:
        title = [("Review  ", "bold accent"), *overview.identity(self.opened.snapshot)]
        by = [(f" {self.draft.header.summarizer} draft", "muted")] if self.draft else []
        self.title_bar.show(lambda width, height: [spread(title, self.notice or by, width)])
        self.tabs.show_lines(
            [
                (f" {n + 1} {name} ", "bold reverse accent" if n == self._tab else "muted")
                for n, name in enumerate(_TABS)
            ]
        )
        self._draw_document()

    def _gauge_lines(self, width: int, height: int) -> list[Line]:
        assert self.shown
        snapshot, review = self.shown.drafter.snapshot, self.shown.review
        entries, header, result = snapshot.entries, review.draft.header, review.result
        span = covered(entries, header.first, header.cut)
        first, last = entries[span.start].round, entries[span.stop - 1].round
        tail = sum(entry.tokens for entry in result.entries if entry.item.recorded and entry.round > last)
        sizes = size_change(result, snapshot.ledger.measured)
        kept = f"keeps {plural(entries[-1].round - last, 'round')} (~{short(tail)})"
        cut = next(
            (c for c in (f"summarises rounds {first}–{last}, {kept}", kept) if len(c) + width_of(sizes) < width),
            "",
        )
        drawn = overview.gauge(by_layer(result.entries), snapshot.thresholds, width, result.freed)
        return [spread(sizes, [(cut, "")], width), *drawn]

    def _draw_document(self) -> None:
        if not self.shown or not self.document.size:
            return
        shown, width = self.shown, self.document.row_width
        side_by_side = width >= 90 if self._unified is None else not self._unified
        text, base = shown.review.draft.text, shown.previous if self._tab == 2 else self.before
        self.document.set_title(_TABS[self._tab].capitalize())
        if self._tab == 0:
            self.document.show_lines(highlighted_lines(printable(text), "md", width))
        elif self._tab == 1:
            self.document.show(*context_diff(shown.drafter.snapshot, shown.review.result, width, side_by_side))
        elif base:
            self.document.show_lines(text_diff(base, text, width, side_by_side))
        else:
            nothing = (
                "This context holds no earlier checkpoint or summary." if self._tab == 2 else "This is the first draft."
            )
            self.document.show_lines([[(nothing, "muted")]])

    def on_rows_resized(self, message: Rows.Resized) -> None:
        if message.rows is self.document:
            self._draw_document()

    def on_canvas_clicked(self, message: Canvas.Clicked) -> None:
        if message.canvas is self.tabs:
            edges = [sum(len(name) + 4 for name in _TABS[: number + 1]) for number in range(len(_TABS))]
            self.action_tab(next((number for number, edge in enumerate(edges) if message.x < edge), self._tab))

    def action_tab(self, number: int) -> None:
        self._tab = number
        self.document.scroll_home(animate=False)
        self.draw()

    def action_layout(self) -> None:
        self._unified = self.document.row_width >= 90 if self._unified is None else not self._unified
        self.draw()

    def revise(self, text: str | None = None, **header: Any) -> None:
        """Change the draft, keep it on disk, and review it again."""
        assert self.shown and self.draft
        if text is not None and text != self.shown.review.draft.text:
            self.before = self.shown.review.draft.text
        self.draft = draft = Draft(replace(self.draft.header, **header), self.draft.text if text is None else text)
        drafter = self.shown.drafter
        if draft.header.first and "cut" in header:  # a range answers only for what it covers
            drafter = Drafter(self.opened, drafter.snapshot, draft.header.first, draft.header.cut)
        self.background("review", lambda: reviewed(drafter, draft), self.show)
        save_draft(self.opened, draft)

    def action_revert(self) -> None:
        self.revise(self.before)

    def action_move_cut(self, rounds: int) -> None:
        assert self.shown and self.draft
        entries = self.shown.drafter.snapshot.entries
        span = covered(entries, self.draft.header.first, self.draft.header.cut)
        options = [cut for cut in cuts(entries) if cut > span.start and (cut - span.stop) * rounds > 0]
        if options:
            self.revise(cut=last_before(entries, options[0] if rounds > 0 else options[-1]))

    def action_put_back(self) -> None:
        assert self.shown and self.draft
        subject = self._subjects[self.checks.index] if self._subjects else None
        # Without the focus there is no cursor, and the first entry is the worst that is missing.
        if isinstance(subject, Restored) and not self.checks.has_focus:
            subject = None
        if isinstance(subject, Restored):
            self.revise(restore=tuple(sorted({*self.draft.header.restore} ^ {subject.name})))
        elif isinstance(subject, Check) and subject.kept != "verbatim":
            self.revise(with_entries(self.draft.text, subject.heading, [subject.entry]))
        else:
            self.tell("Nothing is missing here. p puts back a ✗ entry, or restores a file or leaves it out.")
            self.checks.focus()

    def on_rows_chosen(self, message: Rows.Chosen) -> None:
        if message.rows is not self.checks or not self.shown or not self._subjects:
            return
        subject = self._subjects[message.index]
        if isinstance(subject, Check | Finding):
            show_source(self, self.opened, subject)
        elif isinstance(subject, Unsupported):
            self.app.push_screen(ReaderScreen("In the draft", self.shown.review.draft.text, "md", subject.text[:40]))
        elif subject:
            self.app.push_screen(
                ReaderScreen("Sent after the checkpoint", subject if isinstance(subject, str) else subject.text)
            )

    def action_edit(self) -> None:
        assert self.shown and self.draft
        if self.draft is self.shown.review.draft:
            self.cancel("review")  # a redraft or an approval must not land under the editor
        with self.editor.prevent(TextArea.Changed):
            self.editor.load_text(printable(self.draft.text))
        self._set_editing(True)

    def _set_editing(self, editing: bool) -> None:
        self.editor.display, self.document.display = editing, not editing
        self.set_focus(self.editor if editing else self.document)
        self.draw()

    async def on_text_area_changed(self) -> None:
        await self.run_action("keep_edit")

    def action_keep_edit(self) -> None:
        assert self.draft
        save_draft(self.opened, Draft(self.draft.header, self.editor.text))

    def _finish_edit(self) -> None:
        assert self.draft
        self._set_editing(False)
        if self.editor.text != printable(self.draft.text):
            self.revise(self.editor.text)

    def on_descendant_focus(self) -> None:
        if self.editor.display and self.focused is self.checks:
            with failures_shown(self):
                self._finish_edit()
            self.set_focus(self.checks)

    def action_edit_outside(self) -> None:
        assert self.draft
        path = save_draft(self.opened, self.draft)
        try:
            with self.app.suspend():
                failure = _edit(path)
        except SuspendNotSupported:
            failure = f"this terminal cannot run an editor; the draft is {path}"
        if failure:
            raise CtxvetError(failure)
        try:
            edited = read_draft(path)
        except CtxvetError as error:
            self.complain(f"{error}. The whole file is taken as the text.")
            edited = Draft(self.draft.header, path.read_bytes()[:MAX_DRAFT_BYTES].decode(errors="replace"))
        self.revise(edited.text, restore=edited.header.restore)

    def action_back(self) -> None:
        if self.editor.display:
            self._finish_edit()
        else:
            super().action_back()


def _edit(path: Path) -> str:
    """Returns what went wrong, so that the terminal is taken back first."""
    try:
        click.edit(filename=str(path))
    except click.ClickException as error:
        return error.message
    return ""
