"""This module feeds a stage from Kafka, as one member of a consumer group.

The group only shares out the partitions. Where to resume is in the state, which commits with what was done.
"""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata
from kafka.errors import KafkaError, OffsetOutOfRangeError
from prometheus_client import Counter

from febris.shared.runtime.stage import Stage
from febris.shared.storage.kafka_follower import Follower
from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.kafka_setup import as_storage_error
from febris.shared.storage.ports import Entry, Message, Topic
from febris.shared.telemetry.logs import logger

REJOINS = Counter("febris_consumer_rebuilds", "Consumers that were thrown away and made anew", ["stage", "reason"])

STALL_SECONDS = 20.0
_REPORT_SECONDS = 5.0
_GROUP_SECONDS = 1.0
_IDLE_WAIT_SECONDS, _BUSY_WAIT_SECONDS = 1.0, 0.01
_BYTES_PER_BATCH = 4 << 20


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """This listener notes the group's assignment. It is called on the consumer's thread, where nothing may block."""

    def __init__(self) -> None:
        self.partitions: list[int] | None = None
        """This is None during a rebalance. Each assignment is a new list, even of the same partitions."""
        self.changed_at = time.monotonic()

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.partitions, self.changed_at = None, time.monotonic()

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self.partitions, self.changed_at = [source.partition for source in assigned], time.monotonic()


class KafkaFeed:
    """A KafkaFeed is the Log of one stage. It tells the stage which partitions it owns, and fetches ahead for it."""

    def __init__(self, log: KafkaLog, topic: Topic, scope: str) -> None:
        self._log, self._topic, self._scope = log, topic, scope
        self.partitions, self.partition_of, self.ends = log.partitions, log.partition_of, log.ends
        self.consumer: KafkaConsumer | None = None
        """This is the member of the group. It never fetches."""
        self.follower: Follower | None = None
        self.has_joined = False
        self._membership = _Membership()
        self._claimed: list[int] | None = None
        """The stage holds claims for this assignment, which is current only if it is the membership's own list."""
        self._fetched: dict[int, deque[Entry]] = {}
        self._busy = False
        self._group_polled_at = self._stall_checked_at = self._reported_at = 0.0
        self._reported: dict[int, int] = {}
        self._unfetched: dict[int, int] = {}
        """At the last check for a stall, these partitions had entries waiting in Kafka, from these offsets on."""

    def append(self, messages: Sequence[Message]) -> None:
        """Append straight to the underlying KafkaLog."""
        self._log.append(messages)

    def read(self, topic: Topic, partition: int, offset: int, limit: int) -> list[Entry]:
        """Read the stage's own topic from what has been fetched, and any other from Kafka.

        Entries stay until their batch has committed, so a batch that fails finds them again.
        """
        if topic is not self._topic:
            return self._log.read(topic, partition, offset, limit)
        entries, size = [], 0
        for entry in islice((entry for entry in self._fetched[partition] if entry.offset >= offset), limit):
            entries.append(entry)
            size += len(entry.value)
            if size >= _BYTES_PER_BATCH:
                break
        self._log.require_consecutive(topic, partition, offset, entries)
        return entries

    def turn(self, stage: Stage, step: Callable[[], int]) -> int:
        """Claim any new assignment, fetch, run one step of the stage, and return how much that did."""
        with as_storage_error():
            if self.consumer is None:
                self._join()
            self._poll_group()
            partitions = self._membership.partitions
            if partitions is None:
                if time.monotonic() > self._membership.changed_at + 2 * STALL_SECONDS:
                    self._rejoin("never joined")
                return 0
            if partitions is not self._claimed:
                self._claim(stage, partitions)
            if not any(self._fetched.values()) and not self._fetch():
                return 0
            done = step()
            self._busy = done > 0
            self._after_step(stage)
        return done

    def close(self) -> None:
        """Leave the group. That hands the partitions over at once, where a crash waits for the session's timeout."""
        consumer, self.consumer, self._claimed, self._fetched = self.consumer, None, None, {}
        self._membership = _Membership()
        self._stop_following()
        if consumer:
            consumer.close(autocommit=False, timeout_ms=2000)

    def _stop_following(self) -> None:
        follower, self.follower = self.follower, None
        if follower:
            follower.close()

    def _rejoin(self, reason: str) -> None:
        """Throw the consumer away, so that the next turn joins the group with a new one."""
        REJOINS.labels(self._scope, reason).inc()
        logger.warning("rejoining the consumer group", stage=self._scope, reason=reason)
        self.close()

    def _join(self) -> None:
        group, name = f"{self._log.settings.prefix}.{self._scope}", self._log.topic_partition(self._topic, 0).topic
        self._membership = _Membership()
        self.consumer = self._log.consumer(group_id=group, session_timeout_ms=10_000, heartbeat_interval_ms=1000)
        self.consumer.subscribe([name], listener=self._membership)
        self.consumer.partitions_for_topic(name)  # Metadata that arrives during the first join can stall it.

    def _poll_group(self) -> None:
        """Take part in any rebalance. The consumer's own `poll` would do that too, but would also fetch."""
        assert self.consumer is not None
        if self._membership.partitions is None or time.monotonic() > self._group_polled_at + _GROUP_SECONDS:
            self.consumer._coordinator.poll(timeout_ms=1000)  # A wait that is shorter than a rejoin can stall it.
            self._group_polled_at = time.monotonic()

    def _fetch(self) -> bool:
        """Wait for entries, but only briefly while the stage has other work. Return false if it had to rejoin."""
        assert self.follower is not None
        try:
            found = self.follower.fetch(_BUSY_WAIT_SECONDS if self._busy else _IDLE_WAIT_SECONDS)
        except OffsetOutOfRangeError:
            self._rejoin("offset out of range")  # The next claim finds the gap.
            return False
        except KafkaError:
            self._rejoin("fetch failed")  # A connection that was once refused a login never tries again.
            raise
        for partition, entries in found.items():
            self._fetched[partition].extend(entries)
        return True

    def _claim(self, stage: Stage, partitions: list[int]) -> None:
        """Give the stage these partitions, and follow them from its positions once Kafka is found to agree."""
        self._stop_following()
        self._claimed, self._fetched = None, {partition: deque() for partition in partitions}
        stage.assign(partitions)
        starts, ends, positions = self._log.starts(self._topic), self.ends(self._topic), stage.state.positions()
        offsets, self._unfetched, self._reported = {}, {}, {}
        for partition, claim in stage.claims.items():
            offset = offsets[partition] = positions[partition].offset
            is_in_range = starts[partition] <= offset <= ends[partition]
            if not is_in_range or not positions[partition].follows(self._log, self._topic, partition):
                offsets[partition] = starts[partition]
                held = "other messages there" if is_in_range else f"{starts[partition]} to {ends[partition]}"
                place = f"{offset} in {self._topic} partition {partition}"
                self._log.allow_gap(f"{self._scope} is at {place}, but Kafka holds {held}.")
                stage.move(claim, offset=starts[partition], rebuild_until=ends[partition], checksum=None)
        self.follower, self._busy = self._log.follow(self._topic, offsets), True
        self._claimed, self.has_joined, self._stall_checked_at = partitions, True, time.monotonic()
        logger.info("partitions claimed", stage=self._scope, partitions=partitions)

    def _after_step(self, stage: Stage) -> None:
        if self._claimed and not stage.claims:
            self._rejoin("fenced")  # Only the group can say who the owner is now.
            return
        self._drop_committed(stage)
        self._report_offsets(stage)
        self._rejoin_if_stalled()

    def _drop_committed(self, stage: Stage) -> None:
        for partition, position in stage.positions.items():
            fetched = self._fetched[partition]
            while fetched and fetched[0].offset < position.offset:
                fetched.popleft()

    def _report_offsets(self, stage: Stage) -> None:
        """Tell Kafka the stage's offsets now and then. Only Kafka's own tools read them, to show lag."""
        assert self.consumer is not None
        now = time.monotonic()
        if now <= self._reported_at + _REPORT_SECONDS:
            return
        offsets = {partition: position.offset for partition, position in stage.positions.items()}
        if offsets and offsets != self._reported:
            self._reported_at, self._reported = now, offsets
            reports = {
                self._log.topic_partition(self._topic, partition): OffsetAndMetadata(offset, "", -1)
                for partition, offset in offsets.items()
            }
            self.consumer.commit_async(reports, callback=lambda *_: None)

    def _rejoin_if_stalled(self) -> None:
        """Rejoin if a partition that had entries waiting at the last check has fetched none of them since."""
        now = time.monotonic()
        if now <= self._stall_checked_at + STALL_SECONDS / 2 or any(self._fetched.values()):
            return
        self._stall_checked_at = now
        assert self.follower is not None
        offsets = {source.partition: offset for source, offset in self.follower.offsets.items()}
        is_stalled = any(offsets[partition] == offset for partition, offset in self._unfetched.items())
        ends = self.ends(self._topic)
        self._unfetched = {partition: offset for partition, offset in offsets.items() if offset < ends[partition]}
        if is_stalled:
            self._rejoin("stalled")
