"""The review's checklist: what is missing, what has no source, what is restored, and what is kept."""

from collections.abc import Iterator

from ctxvet.checkpoint.checks import Check, Kept, Unsupported
from ctxvet.checkpoint.evidence import Finding
from ctxvet.checkpoint.restore import Restored
from ctxvet.session import marks
from ctxvet.text import one_line, plural, short
from ctxvet.views.checks import check_row, unsupported_row, worst_first
from ctxvet.widgets.lines import Line
from ctxvet.workflow.compact.drafting import Review

Subject = Check | Unsupported | Finding | Restored | str | None


def checklist(
    review: Review, unsupported: list[Unsupported], left_out: list[Finding], cwd: str
) -> list[tuple[Line, Subject]]:
    return list(_rows(review, unsupported, left_out, cwd))


def verdict(review: Review, unsupported: list[Unsupported]) -> str:
    rules = [check for check in review.checks if check.topic == "rule"]
    kept = sum(check.kept is Kept.VERBATIM for check in rules)
    counts = (
        f"{kept} of {plural(len(rules), 'rule')} verbatim",
        f"{len(review.missing)} missing",
        f"{len(unsupported)} unsupported",
    )
    prompts = sum(check.missing and check.topic == "prompt" for check in review.checks)
    return " · ".join([*counts, f"{plural(prompts, 'prompt')} left out"] if prompts else counts)


def _rows(
    review: Review, unsupported: list[Unsupported], left_out: list[Finding], cwd: str
) -> Iterator[tuple[Line, Subject]]:
    checks = worst_first(review.checks)
    yield from ((check_row(check), check) for check in checks if check.missing)
    yield from (([("✗ no section  ", "warn"), (heading, "")], None) for heading in review.uncovered)
    yield from ((unsupported_row(claim), claim) for claim in unsupported)
    yield from (([("… over budget ", "warn"), (found.text, "")], found) for found in left_out)
    yield from ((check_row(check), check) for check in checks if not check.missing and check.topic == "rule")
    for restored in review.restorable:
        chosen = restored.name in review.draft.header.restore
        source = "skill" if restored.kind == "skill" else "from disk" if restored.from_disk else "may be stale"
        name = one_line(restored.name.removeprefix(f"{cwd}/"))
        sign = ("■ restore    ", "accent") if chosen else ("□ leave out  ", "muted")
        yield (
            [
                sign,
                (f" {'~' + short(restored.tokens):<7}", "muted"),
                (name, "" if chosen else "muted"),
                (f" ({source})", "muted"),
            ],
            restored,
        )
    for text in review.result.texts.values():
        if text.startswith(marks.MEMORY):
            yield [("■ inject      ", "accent"), ("session memory that the checkpoint lacks", "")], text
    yield from ((check_row(check), check) for check in checks if not check.missing and check.topic != "rule")
