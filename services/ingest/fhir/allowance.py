"""How much memory the reading of one body may take.

A few bytes of input can state a great deal, so the cost is counted as it arises. Only a server sets an allowance:
a replay, and a command that reads files, are never refused.
"""

from contextvars import ContextVar
from typing import Self


class OverdrawnError(Exception):
    """The body needs a larger allowance."""


class Allowance:
    def __init__(self, body_bytes: int, memory_bytes: int) -> None:
        self.body_bytes, self.memory_bytes, self.spent = body_bytes, memory_bytes, 0

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def need(self, size: int) -> None:
        """For memory that is given back at once."""
        if self.spent + size > self.memory_bytes:
            raise OverdrawnError

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > self.memory_bytes:
            raise OverdrawnError

    def keep_only(self, size: int) -> None:
        """All else that was spent has been freed."""
        self.spent = 0
        self.spend(size)


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)
current_allowance = _current.get


def need(size: int) -> None:
    if allowance := current_allowance():
        allowance.need(size)
