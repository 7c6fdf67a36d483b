"""Dropping stored input and scans once they are older than `retention_days`."""

from collections.abc import Mapping

from shared.chart.time import DAY, HOUR, Clock
from shared.runtime.worker import Worker
from shared.storage.blobs import Blobs
from shared.storage.ports import State, Topic
from shared.storage.sqlite_log import SqliteLog


class LogRetention:
    def __init__(self, log: SqliteLog, readers: Mapping[Topic, list[State]], days: float, clock: Clock) -> None:
        """Nothing is dropped from a topic until each of its readers has read it."""
        self._log, self._readers, self._days, self._clock = log, readers, days, clock

    def trim(self) -> None:
        before = self._clock() - self._days * DAY
        self._log.trim(Topic.INPUT, before=before)
        for topic in (Topic.SET_ASIDE, Topic.ASSESSMENTS):
            read = min(state.positions()[0].offset for state in self._readers[topic])
            self._log.trim(topic, below=read, before=before)


def scan_retention(received: Blobs, days: float, clock: Clock) -> Worker:
    return Worker("scan retention", lambda: received.trim(clock() - days * DAY), HOUR)
