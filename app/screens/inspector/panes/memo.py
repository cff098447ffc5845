"""Keeps a pane from working out again what a change of state left alone."""

from collections.abc import Callable
from operator import is_
from typing import Generic, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class Memo(Generic[Arguments, Value]):
    """A function that repeats its last result while it is given the very same objects."""

    def __init__(self, function: Callable[Arguments, Value]) -> None:
        self._function = function
        self._last: tuple[tuple[object, ...], Value] | None = None

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Value:
        given = (*arguments, *named.values())
        if self._last is None or not all(map(is_, given, self._last[0])):
            self._last = (given, self._function(*arguments, **named))
        return self._last[1]
