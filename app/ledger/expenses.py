"""Sums of money and tokens under a name, which add up from a context to a session to many sessions."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct

LARGE_OUTPUT = 1000  # tokens; a command's smaller outputs are not booked to it


class Account(StrEnum):
    """What an expense is booked under. Each account has a name for each of its expenses."""

    HOOK = "hook"
    MEMORY_FILE = "memory_file"
    COMMAND = "command"  # only its large outputs
    TESTS = "tests"  # the same, for a command that runs tests
    LONG_CONTEXT = "long_context"  # what folding when it pays would have saved
    PAUSE = "pause"
    MISS = "miss"  # by kind
    MISS_AFTER = "miss_after"  # by kind, and the tool that was called just before
    PREFIX = "prefix"
    FETCHED_AGAIN = "fetched_again"
    PROJECT = "project"
    DAY = "day"
    MODEL = "model"


class Example(Struct, frozen=True, array_like=True, gc=False):
    """Where to see an expense."""

    weight: float = 0  # the heaviest example stands for a sum
    call: int = 0  # within a context it is a position, since only the whole history numbers the calls
    item: str = ""


class Expense(Struct, array_like=True, gc=False, omit_defaults=True):
    """What something cost at list prices."""

    cost: float = 0
    carried_tokens: float = 0
    count: int = 0
    tokens: int = 0  # the sizes of all instances
    example: Example = Example()
    openings: tuple[str, ...] = ()  # the first few lines of each instance, masked

    def add(self, other: "Expense") -> None:
        self.cost += other.cost
        self.carried_tokens += other.carried_tokens
        self.count += other.count
        self.tokens += other.tokens
        self.openings += other.openings
        if other.example.weight > self.example.weight:
            self.example = other.example


Booking = tuple[Account, str, Expense]
Expenses = dict[Account, dict[str, Expense]]


def summed(bookings: Iterable[Booking]) -> Expenses:
    expenses: Expenses = {}
    for account, name, expense in bookings:
        expenses.setdefault(account, {}).setdefault(name, Expense()).add(expense)
    return expenses


def bookings_in(expenses: Expenses) -> Iterator[Booking]:
    for account, named in expenses.items():
        for name, expense in named.items():
            yield account, name, expense
