"""The ways in which a review ends, and the one request that it makes on the side."""

from ctxvet.screens.approving import confirm_and_approve
from ctxvet.screens.base import Page
from ctxvet.screens.dialogs import Ask
from ctxvet.text import one_line, plural
from ctxvet.views.savings import size_change
from ctxvet.widgets.lines import Line
from ctxvet.workflow import holds
from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.compact.draft_job import counting_host, exact_size
from ctxvet.workflow.compact.drafting import saved_draft_file
from ctxvet.workflow.sessions.open_session import OpenSession

from .state import Checked


def approve(page: Page, checked: Checked) -> None:
    review, opened = checked.review, checked.drafter.opened
    lacking = review.missing_rules
    summary: list[Line] = [size_change(review.result, checked.drafter.snapshot.ledger.measured)]
    if lacking:
        warning = f"It lacks {plural(len(lacking), 'rule')} that you gave. The event records an override."
        summary += [[], [(warning, "bold danger")], *([(f"✗ {one_line(rule)}", "")] for rule in lacking)]
    confirm_and_approve(
        page,
        opened,
        "Approve this checkpoint?",
        summary,
        lambda: approve_draft(opened, review.draft, allow_missing=bool(lacking)),
        page.dismiss,
        ("O", "override and approve") if lacking else ("y", "approve"),
    )


def reject(page: Page, opened: OpenSession) -> None:
    saved = saved_draft_file(opened)

    def answered(answer: str | None) -> None:
        if answer == "y":
            saved.unlink(missing_ok=True)
            holds.reject(opened)
            page.tell("Rejected. Nothing was changed.")
            page.dismiss()

    if saved.exists():
        lines = [[("This draft and your changes to it will be lost.", "")]]
        page.ask(Ask("Reject the draft?", lines, ("y", "reject"), ("escape", "keep it")), answered)
    else:
        answered("y")


def allow_native(page: Page, opened: OpenSession) -> None:
    def answered(answer: str | None) -> None:
        if answer == "y":
            holds.allow_native(opened)
            page.dismiss()

    lines = [[("The client's model writes the summary, and you will not see it first.", "")]]
    page.ask(Ask("Let the client compact, this once?", lines, ("y", "let it run"), ("escape", "cancel")), answered)


def count_exactly(page: Page, checked: Checked) -> None:
    async def count() -> int:
        return await exact_size(checked.drafter, checked.review)

    def answered(answer: str | None) -> None:
        if answer == "y":
            sentence = "The checkpoint and what is sent after it are {:,} tokens."
            page.background_async("count", count, lambda tokens: page.tell(sentence.format(tokens)))

    def ask(host: str) -> None:
        lines = [[(f"This sends the checkpoint to {host}, which counts its tokens.", "")]]
        if page.is_active:
            page.ask(Ask("Count exactly?", lines, ("y", "send"), ("escape", "cancel")), answered)

    page.background("count", lambda: counting_host(checked.drafter), ask)
