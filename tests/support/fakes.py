"""A partitioned log and state in memory, which can crash before or after any write."""

import random
import zlib
from collections import defaultdict

from febris.shared.chart.time import FOREVER
from febris.shared.storage.ports import Claim, Entry, FencedError


class Crash(BaseException):
    """Like kill -9, nothing catches it."""


class Crashes:
    def __init__(self, rate=0.0, seed=0):
        self.rate, self.random, self.count = rate, random.Random(seed), 0
        self.meanwhile = None
        """Called at each write, so that a test can run another consumer in the middle of this one's batch."""

    def maybe(self):
        if self.meanwhile:
            self.meanwhile()
        if self.rate and self.random.random() < self.rate:
            self.count += 1
            raise Crash


class FakeLog:
    def __init__(self, partitions=4, crashes=None):
        self._count, self._crashes = partitions, crashes or Crashes()
        self.entries = defaultdict(list)

    def partitions(self):
        return range(self._count)

    def partition_of(self, key):
        return zlib.crc32(key.encode()) % self._count

    def append(self, messages):
        """Like Kafka without transactions, a crash may leave some of the messages appended."""
        for topic, key, value in messages:
            self._crashes.maybe()
            entries = self.entries[topic, self.partition_of(key)]
            entries.append(Entry(len(entries), key, value))
        self._crashes.maybe()

    def read(self, topic, partition, offset, limit):
        if self._crashes.rate:
            limit = self._crashes.random.choice([1, 3, limit])
        return self.entries[topic, partition][offset : offset + limit]

    def ends(self, topic):
        return {partition: len(self.entries[topic, partition]) for partition in self.partitions()}


class FakeState:
    def __init__(self, crashes=None):
        self._crashes = crashes or Crashes()
        self.tables, self.timers = defaultdict(dict), defaultdict(dict)
        self._epochs, self._positions = defaultdict(int), {}

    def claim(self, partition):
        self._epochs[partition] += 1
        return Claim(partition, self._epochs[partition])

    def positions(self):
        return dict(self._positions)

    def read(self, table, keys):
        return {key: dict(self.tables[table][key]) for key in keys if key in self.tables[table]}

    def keys(self, table):
        return iter(sorted(self.tables[table]))

    def count(self, table):
        return len(self.tables[table])

    def _require(self, claim):
        if self._epochs.get(claim.partition) != claim.epoch:
            raise FencedError

    def _due(self, partition, now, since=-FOREVER):
        timers = self.timers[partition]
        return sorted((key for key, due in timers.items() if since <= due <= now), key=timers.get)

    def due(self, claims, now, limit, since=-FOREVER):
        for claim in claims:
            self._require(claim)
        return {claim.partition: self._due(claim.partition, now, since)[:limit] for claim in claims}

    def count_due(self, partitions, now):
        return sum(len(self._due(partition, now)) for partition in partitions)

    def commit(self, claim, rows, timers, position):
        self._crashes.maybe()
        self._require(claim)
        for table, key, field, value in rows:
            fields = self.tables[table].setdefault(key, {})
            fields[field] = value
            if value is None:
                del fields[field]
            if not fields:
                del self.tables[table][key]
        for key, due in timers.items():
            self.timers[claim.partition][key] = due
            if due is None:
                del self.timers[claim.partition][key]
        if position is not None:
            self._positions[claim.partition] = position
        self._crashes.maybe()
