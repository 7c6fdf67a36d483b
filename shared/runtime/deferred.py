"""Defines deferred work: timers that are due already, but that fire only when nothing more pressing waits.

A deferred timer is stored as a time before zero. Like any due timer, it survives a crash and counts as lag.
"""

import time
from collections.abc import Mapping, Sequence

from febris.shared.storage.ports import Log, State, Topic

SLICE = 24
"""A stage does so much deferred work at a time. A child who arrives meanwhile waits for two slices at most."""

_SHIFT_SECONDS = 1e10
_LONGEST_WAIT_SECONDS = 5.0


def deferred(since: float) -> float:
    """Return the timer for work that has been put off since this time. Such timers fire in the order of those times."""
    return min(since - _SHIFT_SECONDS, LAST_DEFERRED)


LAST_DEFERRED = -1.0
"""No deferred timer is later than this, and every other timer is."""


def has_passed(state: State, ends: Mapping[int, int]) -> bool:
    """Tell whether a stage has read up to these offsets, and has sent what came of that."""
    positions = state.positions()
    if not positions:  # This hospital does not run the service.
        return True
    passed = {partition: position.offset - bool(position.outbox) for partition, position in positions.items()}
    return all(passed.get(partition, 0) >= end for partition, end in ends.items())


class Barrier:
    """A Barrier lets a slice of deferred work go once some stages have read all that was waiting for them.

    What arrives later is left for the next slice to wait for, so steady input does not starve deferred work. Nor does a
    stage that is stuck, since the barrier opens after a few seconds in any case.
    """

    def __init__(self, log: Log, stages: Sequence[tuple[Topic, State]]) -> None:
        """Wait for these stages, which are given with their topics in the order in which work moves through them."""
        self._log, self._stages = log, stages
        self._waiting_for: list[tuple[Topic, State]] = []
        self._ends: dict[int, int] | None = None
        self._gives_up_at = 0.0

    def is_open(self) -> bool:
        """Tell whether a slice may go now. If so, the barrier closes again behind it."""
        if not self._waiting_for:
            self._waiting_for, self._gives_up_at = list(self._stages), time.monotonic() + _LONGEST_WAIT_SECONDS
        while self._waiting_for:
            topic, state = self._waiting_for[0]
            self._ends = self._ends or self._log.ends(topic)
            if not has_passed(state, self._ends) and time.monotonic() < self._gives_up_at:
                return False
            self._waiting_for, self._ends = self._waiting_for[1:], None
        return True
