"""Stops automatic summary attempts after repeated failures."""

from msgspec import Struct


class Breaker(Struct, frozen=True):
    """Opens once `limit` attempts in a row have failed."""

    limit: int
    failures: int = 0

    @property
    def open(self) -> bool:
        return self.failures >= self.limit

    def after(self, succeeded: bool) -> "Breaker":
        return Breaker(self.limit, 0 if succeeded else self.failures + 1)
