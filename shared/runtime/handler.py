"""Defines what a stage asks of its handler, and the unit of work into which the handler writes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from febris.shared.storage.ports import Claim, Entry, Log, Message, Row, State


@dataclass
class UnitOfWork:
    """A UnitOfWork gathers the effects of one batch. Its `rows`, `timers` and `outbox` commit with the offset."""

    state: State
    claim: Claim
    now: float
    rebuilding: bool = False
    """The state is still catching up with the log, so nothing may be published from it."""
    rows: list[Row] = field(default_factory=list)
    timers: dict[str, float | None] = field(default_factory=dict)
    """This gives the time at which to wake the handler for a key. None cancels the key's timer."""
    outbox: list[Message] = field(default_factory=list)
    """These messages are appended to the log after the commit."""
    alone: bool = False
    """The log has no other partition."""
    trusted: float = 0.0
    """This time has surely come, even if `now` is wrong. Whatever cannot be undone goes by it."""
    batches: int = 1
    """The stage has this many partitions' batches in hand, this one included."""
    is_deferred: bool = False
    """These are deferred timers, whose turn has come."""

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        """Return the stored fields of each key that has any. What is still in `rows` is not among them."""
        return self.state.read(table, keys) if keys else {}

    def write(self, rows: Sequence[Row]) -> None:
        """Store rows ahead of the commit. After a crash the batch comes again, so they must bear repeating."""
        if rows:
            self.state.commit(self.claim, rows, {}, None)

    def delete(self, table: str, keys: Collection[str]) -> None:
        """Delete every stored field of these keys, with the commit."""
        stored = self.read(table, keys)
        self.rows += [(table, key, name, None) for key, fields in stored.items() for name in fields]


class Handler(Protocol):
    """A Handler does one stage's own work. The stage reads, commits and publishes for it."""

    def handle(self, entries: Sequence[Entry], work: UnitOfWork) -> None:
        """Write the effects of a batch into `work`. After a crash the same batch may come again."""

    def wake(self, keys: Sequence[str], work: UnitOfWork, log: Log) -> None:
        """Act on timers that have come. They are cancelled unless the handler sets them again.

        After the clock was wrong every timer comes at once, so a handler must check that its time has come.
        The log is for what must be on record before it is done, and so cannot wait for the outbox.
        """

    def forget(self) -> None:
        """Drop whatever is cached: the last work did not commit, or the partitions have changed."""


Purge = Callable[[Sequence[Entry], UnitOfWork], None]
"""A Purge deletes a stage's rows and timers for the patients whom some tombstones name. It bears repeating."""
