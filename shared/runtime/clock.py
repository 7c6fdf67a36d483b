"""The clocks that a server goes by."""

import math
import time

from shared.chart.time import Clock


def system_clock() -> Clock:
    return time.time


class ArrivalClock:
    """Arrival breaks the last tie between versions, so no two inputs may share a time."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._last = clock, 0.0

    def __call__(self) -> float:
        self._last = max(self._clock(), math.nextafter(self._last, math.inf))
        return self._last
