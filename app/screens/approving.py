"""The last step of any approval: confirm, carry out, and show how to continue."""

from collections.abc import Callable

from ctxvet.text import short
from ctxvet.widgets.lines import Line
from ctxvet.workflow.compact.deliver import Outcome, not_carried
from ctxvet.workflow.holds import delivery_status, is_gated
from ctxvet.workflow.sessions.open_session import OpenSession

from .base import Page
from .dialogs import Ask, Busy

_DELIVERY_SECONDS = 0.5


def confirm_and_approve(
    page: Page,
    opened: OpenSession,
    question: str,
    summary: list[Line],
    approve: Callable[[], Outcome],
    afterwards: Callable[[], object],
    key: tuple[str, str] = ("y", "approve"),
    by_checkpoint: bool = True,
) -> None:
    where = "A new session is written; the original stays as it is."
    if is_gated(opened) and not opened.workspace.out:
        where = "It lands in the running session."
    warnings = [[(sentence, "warn")] for sentence in not_carried(opened, by_checkpoint)]
    lines = [*summary, [], [(where, "muted")], *warnings]

    def answered(answer: str | None) -> None:
        if answer == key[0]:
            carry_out(page, opened, "Approving", approve, afterwards)

    page.ask(Ask(question, lines, key, ("escape", "not yet")), answered)


def carry_out(
    page: Page, opened: OpenSession, title: str, write: Callable[[], Outcome], afterwards: Callable[[], object]
) -> None:
    def finish(report: Callable[[], object]) -> None:
        while busy in page.app.screen_stack:
            page.app.pop_screen()
        report()
        if busy.then_quit:
            page.app.call_later(page.app.exit)

    busy = Busy(title)
    page.app.push_screen(busy)
    page.background(
        "write",
        write,
        lambda outcome: finish(lambda: _show_outcome(page, opened, outcome, afterwards)),
        lambda message: finish(lambda: _show_failure(page, message, busy.then_quit)),
    )


def _show_failure(page: Page, message: str, quitting: bool) -> None:
    if quitting:
        page.print_on_exit(f"Not written: {message}")
    else:
        page.complain(message)


def _outcome_lines(outcome: Outcome) -> list[Line]:
    event = outcome.event
    sizes = f"~{short(event.before_tokens)} → ~{short(event.after_tokens)} tokens. "
    lines: list[Line] = [[(sizes, "bold ok"), (outcome.message, "")]]
    if event.route == "file":
        label, value = _way_on(outcome)
        lines += [[], [(label, "muted")], [(value, "bold")], [], [("This is printed again when you quit.", "muted")]]
    return lines


def _way_on(outcome: Outcome) -> tuple[str, str]:
    return ("Continue with:", outcome.command) if outcome.command else ("Written to:", outcome.event.target)


def _show_outcome(page: Page, opened: OpenSession, outcome: Outcome, afterwards: Callable[[], object]) -> None:
    event, lines = outcome.event, _outcome_lines(outcome)
    keys = [("y", "copy")] if outcome.command else []
    if event.route == "file":
        in_a_shell = f" (from a shell: {outcome.shell_command})" if outcome.shell_command else ""
        page.print_on_exit(" ".join(_way_on(outcome)) + in_a_shell, subject=event.lineage)
        keys += [("o", "inspect the result")] if opened.transcript.writes != "handoff" else []
    dialog = Ask("Undone" if event.event_type == "undo" else "Approved", lines, *keys, ("enter", "close"))

    def closed(answer: str | None) -> None:
        afterwards()
        if answer == "y":
            page.copy(outcome.command)
        elif answer == "o":
            result = OpenSession.at_path(opened.workspace, outcome.path)
            result.glance()
            page.inspect(result)

    def show_status(status: str) -> None:
        if dialog.is_attached:
            dialog.show_lines([*lines, [], [("Status: ", "muted"), (status, "bold")]])

    def check_delivery() -> None:
        page.background("delivery", lambda: delivery_status(opened, event), show_status)

    page.ask(dialog, closed)
    if event.route == "gate":
        dialog.call_after_refresh(dialog.set_interval, _DELIVERY_SECONDS, check_delivery)
