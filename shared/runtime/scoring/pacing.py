"""Decides how long the scoring stage lets its next batch gather."""

from math import exp

from febris.shared.chart.time import Clock

_FLOOD_RECORDS_PER_SECOND = 1000
_FLOOD_WAIT_SECONDS = 0.2
_AVERAGED_OVER_SECONDS = 0.2
_BETWEEN_SLICES_SECONDS = 0.005


class Pacer:
    """A Pacer waits longer in a flood of records, so that a patient is scored once for several of their results."""

    def __init__(self, usual_seconds: float, clock: Clock) -> None:
        self._usual_seconds, self._clock = usual_seconds, clock
        self._asked_at, self._records_read = clock(), 0
        self._recent_records = 0.0
        """This count decays exponentially, so that it stands for the records of the last moment."""

    def seconds_to_wait(self, records_read: int, has_deferred_work: bool) -> float:
        """Return the wait before the next batch, given how many records have been read since the start.

        While there is deferred work the stage hardly waits, since that fills the time in which the next batch gathers.
        """
        now = self._clock()
        decay = exp(-max(now - self._asked_at, 0) / _AVERAGED_OVER_SECONDS)
        self._recent_records = self._recent_records * decay + records_read - self._records_read
        self._asked_at, self._records_read = now, records_read
        if has_deferred_work:
            return _BETWEEN_SLICES_SECONDS
        if self._recent_records / _AVERAGED_OVER_SECONDS > _FLOOD_RECORDS_PER_SECOND:
            return _FLOOD_WAIT_SECONDS
        return self._usual_seconds
