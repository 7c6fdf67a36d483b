"""Holds the one commit sequence: read a batch, handle it, commit its effects with its offset, then send the outbox."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile

from msgspec.structs import replace

from febris.shared.chart.time import Clock
from febris.shared.runtime.deferred import LAST_DEFERRED, SLICE, Barrier
from febris.shared.runtime.erasing import passed_over
from febris.shared.runtime.erasures import REDACTED, Erasures, is_tombstone
from febris.shared.runtime.handler import Handler, Purge, UnitOfWork
from febris.shared.runtime.timekeeper import Timekeeper
from febris.shared.runtime.timeline import Timeline
from febris.shared.storage.ports import (
    UNKNOWN_END,
    Claim,
    Entry,
    FencedError,
    Log,
    Position,
    State,
    Topic,
    is_rebuilding,
)

BATCH = 500
"""A batch has at most this many entries or timers."""


class Stage:
    """A Stage is one consumer of one topic. Once fenced it gives up every claim, and waits to be assigned again."""

    def __init__(self, topic: Topic, log: Log, state: State, handler: Handler, clock: Clock) -> None:
        self.topic, self.log, self.state, self.handler, self.clock = topic, log, state, handler, clock
        self.claims: dict[int, Claim] = {}
        self.positions: dict[int, Position] = {}
        """These are as last committed. There are none while that is in doubt."""
        self._ends_when_claimed: dict[int, int] = {}
        """No timer fires until a partition has been read this far, since the state may be an old one."""
        self.rebuilding = True
        """This holds until every partition has caught up, whoever owns it, since a chart draws on several."""
        self.timekeeper = Timekeeper(log, state, clock)
        self.timekeeper.on_correction.append(lambda *_: self._forget_caches())
        self.holds_deferred_work = False
        """While this is set, no deferred timer fires."""
        self.barrier = Barrier(log, [(topic, state)])
        """Deferred work waits for this. It may be replaced by one that also waits for a stage upstream."""
        self.has_deferred_work = False
        self._last_slice_of = -1
        self._erasures: Erasures | None = None
        self._purge: Purge | None = None

    def obey_erasures(self, erasures: Erasures, purge: Purge) -> None:
        """Hide erased entries from the handler, and call `purge` on each tombstone. A stage with patient data must."""
        self._erasures, self._purge = erasures, purge

    def assign(self, partitions: Iterable[int]) -> None:
        """Claim these partitions in place of any others, which fences their former owners."""
        self._forget()
        self.claims = {}
        claims = {partition: self.state.claim(partition) for partition in partitions}
        self._ends_when_claimed = ends = self.log.ends(self.topic)
        stored = self.state.positions()
        for partition, claim in claims.items():
            if (position := stored.get(partition, Position(rebuild_until=UNKNOWN_END))).rebuild_until == UNKNOWN_END:
                self.state.commit(claim, (), {}, replace(position, rebuild_until=ends[partition]))
        self.claims = claims

    def step(self) -> int:
        """Do a batch of entries and of timers on each partition, and a slice of deferred work. Return how many."""
        with self.guarded():
            if self.rebuilding:
                stored = self.state.positions()
                self.positions = {partition: stored.get(partition, Position()) for partition in self.claims}
                self.rebuilding = is_rebuilding(stored, self.log.partitions())
            now = min((self.time(claim).now for claim in self.claims.values()), default=0.0)
            self._send_outboxes()
            batches = {claim: entries for claim in self.claims.values() if (entries := self._read(claim))}
            done = sum(self._handle_entries(claim, entries, len(batches)) for claim, entries in batches.items())
            self._send_outboxes()
            # This is asked even during a rebuild, because it is how an idle stage learns that it has been fenced.
            if not any(self.state.due(self.claims.values(), now, 1).values()) or self.rebuilding:
                self.has_deferred_work = False
                return done
            fired = self._fire_timers(now)
            return done + fired + (self._fire_deferred_timers() if fired < BATCH else 0)  # More may be due.
        return 0

    def _read(self, claim: Claim) -> list[Entry]:
        return self.log.read(self.topic, claim.partition, self.positions[claim.partition].offset, BATCH)

    def _handle_entries(self, claim: Claim, entries: list[Entry], batches: int) -> int:
        position = self.positions[claim.partition]
        # A batch is all tombstones or has none: what comes before one must be committed, so that the purge finds it.
        are_tombstones = is_tombstone(entries[0])
        entries = list(takewhile(lambda entry: is_tombstone(entry) == are_tombstones, entries))
        work = self._begin(claim)
        work.batches = batches
        if are_tombstones and self._purge:
            self._forget_caches()
            self._purge(entries, work)
        elif readable := self.without_erased(entries, self.topic, claim.partition):
            self.handler.handle(readable, work)
        self._commit(work, replace(position, offset=entries[-1].offset + 1, checksum=entries[-1].checksum))
        return len(entries)

    def _caught_up(self) -> list[Claim]:
        """Return the claims whose timers may fire."""
        ends = self._ends_when_claimed
        return [
            claim for partition, claim in self.claims.items() if self.positions[partition].offset >= ends[partition]
        ]

    def _fire_timers(self, now: float) -> int:
        due = self.state.due(self._caught_up(), now, BATCH, since=0.0)
        return sum(self._wake(self.claims[partition], keys) for partition, keys in due.items() if keys)

    def _fire_deferred_timers(self) -> int:
        """Fire one slice, of each partition in turn. Waiting for the barrier counts as work, so as to be back soon."""
        due = {} if self.holds_deferred_work else self.state.due(self._caught_up(), LAST_DEFERRED, SLICE)
        partitions = sorted(partition for partition, keys in due.items() if keys)
        self.has_deferred_work = bool(partitions)
        if not partitions or not self.barrier.is_open():
            return int(self.has_deferred_work)
        self._last_slice_of = next((each for each in partitions if each > self._last_slice_of), partitions[0])
        return self._wake(self.claims[self._last_slice_of], due[self._last_slice_of], is_deferred=True)

    def _wake(self, claim: Claim, keys: Sequence[str], *, is_deferred: bool = False) -> int:
        work = self._begin(claim)
        work.timers, work.is_deferred = dict.fromkeys(keys), is_deferred
        self.handler.wake(keys, work, self.log)
        self._commit(work, self.positions[claim.partition])
        self._send_outboxes()
        return len(keys)

    def _begin(self, claim: Claim) -> UnitOfWork:
        time, alone = self.time(claim), len(self.log.partitions()) == 1
        return UnitOfWork(self.state, claim, time.now, self.rebuilding, alone=alone, trusted=time.trusted)

    def _commit(self, work: UnitOfWork, position: Position) -> None:
        position = replace(position, outbox=tuple(work.outbox))
        self.state.commit(work.claim, work.rows, work.timers, position)
        self.positions[work.claim.partition] = position

    def _send_outboxes(self) -> None:
        """Append every partition's committed messages to the log at once. After a crash they are appended again."""
        unsent = {partition: position for partition, position in self.positions.items() if position.outbox}
        if unsent:
            self.log.append([message for position in unsent.values() for message in position.outbox])
        for partition, position in unsent.items():
            self.positions[partition] = replace(position, outbox=())
            self.state.commit(self.claims[partition], (), {}, self.positions[partition])

    def without_erased(self, entries: list[Entry], topic: Topic, partition: int) -> list[Entry]:
        """Return these entries of a topic, less all that is in them of erased patients."""
        if self._erasures is None:
            return entries
        if not self._erasures.is_empty():
            entries = [passed_over(entry, topic, partition, self._erasures) for entry in entries]
        return [entry for entry in entries if entry.value != REDACTED]

    def move(self, claim: Claim, **fields: int | None) -> None:
        """Change a partition's position outside any batch."""
        self._forget()
        position = self.state.positions().get(claim.partition, Position())  # If the state is lost, this is fenced.
        self.state.commit(claim, (), {}, replace(position, **fields))

    def time(self, claim: Claim) -> Timeline:
        """Return a partition's present and trusted times.

        A rebuild freezes assessments and leaves out their inputs, so the trusted time must not leap in between.
        """
        return self.timekeeper.read(claim, may_catch_up=not self.rebuilding)

    def lag(self) -> int:
        """Count the work not yet passed on, in all partitions. It is read in the order that it moves, to miss none."""
        clock_to_correct = 1 if self.timekeeper.is_behind() else 0
        return clock_to_correct + self.state.count_due(self.log.partitions(), self.clock()) + self.unread()

    def unread(self) -> int:
        """Count the entries that have not been read, and the messages that are committed but not yet sent."""
        positions, ends = self.state.positions(), self.log.ends(self.topic)
        passed = {partition: position.offset - len(position.outbox) for partition, position in positions.items()}
        return sum(abs(end - passed.get(partition, 0)) for partition, end in ends.items())

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Drop all that is cached if the block fails. If it was fenced, give up the claims and raise nothing."""
        try:
            yield
        except FencedError:
            self.claims = {}
            self._forget()
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        self.positions, self.rebuilding = {}, True
        self.timekeeper.forget()
        self._forget_caches()

    def _forget_caches(self) -> None:
        if self._erasures:
            self._erasures.expire()  # The state may have been put back, or purged by a command.
        self.handler.forget()
