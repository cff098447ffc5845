"""Why a micro-compact takes an item, or leaves it."""

from enum import StrEnum


class Reason(StrEnum):
    """The keys are stable. Their wording is in `views.savings`."""

    SELECTED = "selected"
    STALE = "stale"  # a notice that a later one replaced
    CHOSEN = "chosen"
    RECENT = "recent"
    WITHIN_BUDGET = "within_budget"
    NO_GAP = "no_gap"
    NOT_TRIGGERED = "not_triggered"
    NOT_SELECTED = "not_selected"
    INELIGIBLE = "ineligible"
    PINNED = "pinned"
    NO_SAVING = "no_saving"
    CLEARED = "cleared"
    FAILING_TEST = "failing_test"
    YOUR_WORDS = "your_words"
    REPORT = "report"
    IN_FORCE = "in_force"  # a running job, the plan, loaded tools, the latest to-do list
