"""Says whether a process is alive and ready, from how its workers are doing."""

import time
from collections.abc import Collection, Mapping

from febris.shared.runtime.worker import Worker
from febris.wiring.platforms import Consumer

FAILING_SECONDS = 5.0
"""A stage may fail for this long, as it does while a broker hands over, before its process is not ready."""

STALLED_SECONDS = 30.0
"""Even an idle stage ends a step each second. It may end none for this long, as while its group rebalances."""


def deaths(workers: Collection[Worker]) -> list[str]:
    """Return what only a restart can mend. A worker that fails tries again by itself, so it is not among them."""
    return [f"{worker.name} has stopped" for worker in workers if worker.has_died]


def stages_not_working(consumers: Mapping[str, Consumer]) -> list[str]:
    """Return why each stage of a cluster is doing no work. Even an idle one fails if Redis takes no writes."""
    found = []
    for scope, consumer in consumers.items():
        seconds, failure = time.monotonic() - consumer.worked_at, consumer.worker.failure
        if failure and seconds > FAILING_SECONDS:
            found.append(f"{scope} keeps failing: {failure}")
        elif not consumer.has_joined():
            found.append(f"{scope} has not joined its group")
        elif seconds > STALLED_SECONDS:
            found.append(f"{scope} has stalled for {seconds:.0f} seconds")
    return found
