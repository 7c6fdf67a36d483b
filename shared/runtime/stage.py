"""The one commit sequence: read a batch, handle it, commit its effects with its offset, then drain the outbox."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from shared.chart.time import Clock
from shared.storage.ports import Claim, Entry, FencedError, Log, Message, Position, Row, State, Topic

BATCH = 500


@dataclass
class Work:
    """The effects of one batch. `rows`, `timers` and `outbox` commit together with the batch's offset."""

    state: State
    claim: Claim
    now: float
    rebuilding: bool = False
    rows: list[Row] = field(default_factory=list)
    timers: dict[str, float | None] = field(default_factory=dict)
    outbox: list[Message] = field(default_factory=list)

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        return self.state.read(table, keys) if keys else {}

    def write(self, rows: Sequence[Row]) -> None:
        """Store rows ahead of the commit. After a crash the batch comes again, so they must bear repeating."""
        if rows:
            self.state.commit(self.claim, rows, {}, None)


class Handler(Protocol):
    def handle(self, entries: Sequence[Entry], work: Work) -> None: ...

    def wake(self, keys: Sequence[str], work: Work) -> None:
        """Act on timers that have come. They are cancelled unless the handler sets them again."""

    def forget(self) -> None:
        """Drop whatever is cached: the last work did not commit, or the partitions have changed."""


class Stage:
    """One consumer of one topic."""

    def __init__(self, topic: Topic, log: Log, state: State, handler: Handler, clock: Clock) -> None:
        self.topic, self.log, self.state, self.handler, self.clock = topic, log, state, handler, clock
        self.claims: dict[int, Claim] = {}
        self._positions: dict[int, Position] = {}

    def assign(self, partitions: Iterable[int]) -> None:
        self._forget()
        self.claims = {partition: self.state.claim(partition) for partition in partitions}
        for claim in self.claims.values():
            if self.state.position(claim.partition) is None:
                self.state.commit(claim, (), {}, Position(rebuild_until=self.log.end(self.topic, claim.partition)))

    def step(self) -> int:
        """Do a batch on each partition, and return how many entries and timers that took."""
        done = 0
        for claim in list(self.claims.values()):
            try:
                done += self._step(claim)
            except FencedError:
                del self.claims[claim.partition]
                self._forget()
            except BaseException:
                self._forget()
                raise
        return done

    def lag(self) -> int:
        """Work not yet passed on. It is read in the order in which work moves, so that none is missed in between."""
        lag = 0
        for partition in self.log.partitions():
            lag += len(self.state.due(partition, self.clock(), 10 * BATCH))
            position = self.state.position(partition) or Position()
            lag += len(position.outbox) + self.log.end(self.topic, partition) - position.offset
        return lag

    def _forget(self) -> None:
        self._positions.clear()
        self.handler.forget()

    def _step(self, claim: Claim) -> int:
        position = self._positions.get(claim.partition) or self.state.position(claim.partition) or Position()
        position = self._drain(claim, position)
        entries = self.log.read(self.topic, claim.partition, position.offset, BATCH)
        if entries:
            rebuilding = entries[0].offset < position.rebuild_until
            if rebuilding:
                entries = [entry for entry in entries if entry.offset < position.rebuild_until]
            work = Work(self.state, claim, self.clock(), rebuilding)
            self.handler.handle(entries, work)
            position = self._commit(work, replace(position, offset=entries[-1].offset + 1))
            if position.offset < position.rebuild_until:
                return len(entries)
        work = Work(self.state, claim, self.clock())
        due = self.state.due(claim.partition, work.now, BATCH)
        if due:
            work.timers = dict.fromkeys(due)
            self.handler.wake(due, work)
            self._commit(work, position)
        return len(entries) + len(due)

    def _commit(self, work: Work, position: Position) -> Position:
        position = replace(position, outbox=tuple(work.outbox))
        self.state.commit(work.claim, work.rows, work.timers, position)
        return self._drain(work.claim, position)

    def _drain(self, claim: Claim, position: Position) -> Position:
        if position.outbox:
            self.log.append(position.outbox)
            position = replace(position, outbox=())
            self.state.commit(claim, (), {}, position)
        self._positions[claim.partition] = position
        return position
