"""This module feeds a stage from Kafka, as one member of a consumer group.

Kafka only shares out the partitions. Where to resume is in the state, which commits with what was done.
"""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata
from prometheus_client import Counter

from febris.shared.runtime.stage import Stage
from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.kafka_reader import entry_of
from febris.shared.storage.kafka_setup import as_storage_error
from febris.shared.storage.ports import Entry, Message, Topic
from febris.shared.telemetry.logs import logger

REJOINS = Counter("febris_consumer_rebuilds", "Consumers that were thrown away and made anew", ["stage", "reason"])

STALL_SECONDS = 20.0
_REPORT_SECONDS = 5.0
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
        self.has_joined = False
        self._membership = _Membership()
        self._claimed: list[int] | None = None
        """The stage holds claims for this assignment, which is current only if it is the membership's own list."""
        self._fetched: dict[int, deque[Entry]] = {}
        self._next_offsets: dict[int, int] = {}
        self._busy = False
        self._stall_checked_at = self._reported_at = 0.0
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
        """Fetch, claim any new assignment, run one step of the stage, and return how much that did."""
        with as_storage_error():
            if self.consumer is None:
                self._join()
            if not any(self._fetched.values()):
                self._fetch()
            partitions = self._membership.partitions
            if partitions is None:
                if time.monotonic() > self._membership.changed_at + 2 * STALL_SECONDS:
                    self._rejoin("never joined")
                return 0
            if partitions is not self._claimed:
                self._claim(stage, partitions)
            done = step()
            self._busy = done > 0
            self._after_step(stage)
        return done

    def close(self) -> None:
        """Leave the group. That hands the partitions over at once, where a crash waits for the session's timeout."""
        consumer, self.consumer, self._claimed, self._fetched = self.consumer, None, None, {}
        self._membership = _Membership()
        if consumer:
            consumer.close(autocommit=False, timeout_ms=2000)

    def _rejoin(self, reason: str) -> None:
        """Throw the consumer away, so that the next turn joins the group with a new one."""
        REJOINS.labels(self._scope, reason).inc()
        logger.warning("rejoining the consumer group", stage=self._scope, reason=reason)
        self.close()

    def _join(self) -> None:
        group, name = f"{self._log.settings.prefix}.{self._scope}", self._log.topic_partition(self._topic, 0).topic
        self._membership = _Membership()
        self.consumer = self._log.consumer(
            group_id=group, session_timeout_ms=10_000, heartbeat_interval_ms=1000, max_poll_records=4000
        )
        self.consumer.subscribe([name], listener=self._membership)
        self.consumer.partitions_for_topic(name)  # Metadata that arrives during the first join can stall it.

    def _fetch(self) -> None:
        """Poll Kafka. A poll shorter than a rejoin can stall the consumer, so it is short only while work waits."""
        assert self.consumer is not None
        settled = self._claimed is not None and self._membership.partitions is self._claimed
        found = self.consumer.poll(10 if self._busy and settled else 1000)
        if self._claimed is None or self._membership.partitions is not self._claimed:
            return
        for source, records in found.items():
            if self._was_reset(source.partition, records[0].offset):
                self._rejoin("offset out of range")
                return
            self._fetched[source.partition].extend(map(entry_of, records))
            self._next_offsets[source.partition] = records[-1].offset + 1

    def _was_reset(self, partition: int, fetched_offset: int) -> bool:
        """Return whether the consumer went to the log's start, because the offset it asked for was not in the log."""
        asked = self._next_offsets[partition]
        return fetched_offset < asked or (fetched_offset > asked and self._log.starts(self._topic)[partition] > asked)

    def _claim(self, stage: Stage, partitions: list[int]) -> None:
        """Give the stage these partitions, and seek to its stored positions once Kafka is found to agree with them."""
        assert self.consumer is not None
        self._claimed, self._fetched = None, {partition: deque() for partition in partitions}
        stage.assign(partitions)
        starts, ends, positions = self._log.starts(self._topic), self.ends(self._topic), stage.state.positions()
        self._next_offsets, self._unfetched = {}, {}
        for partition, claim in stage.claims.items():
            offset = self._next_offsets[partition] = positions[partition].offset
            is_in_range = starts[partition] <= offset <= ends[partition]
            if not is_in_range or not positions[partition].follows(self._log, self._topic, partition):
                self._next_offsets[partition] = starts[partition]
                held = "other messages there" if is_in_range else f"{starts[partition]} to {ends[partition]}"
                place = f"{offset} in {self._topic} partition {partition}"
                self._log.allow_gap(f"{self._scope} is at {place}, but Kafka holds {held}.")
                stage.move(claim, offset=starts[partition], rebuild_until=ends[partition], checksum=None)
            self.consumer.seek(self._log.topic_partition(self._topic, partition), self._next_offsets[partition])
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
        if now > self._reported_at + _REPORT_SECONDS and stage.positions:
            self._reported_at = now
            offsets = {
                self._log.topic_partition(self._topic, partition): OffsetAndMetadata(position.offset, "", -1)
                for partition, position in stage.positions.items()
            }
            self.consumer.commit_async(offsets, callback=lambda *_: None)

    def _rejoin_if_stalled(self) -> None:
        """Rejoin if a partition that had entries waiting at the last check has fetched none of them since."""
        now = time.monotonic()
        if now <= self._stall_checked_at + STALL_SECONDS / 2 or any(self._fetched.values()):
            return
        self._stall_checked_at = now
        is_stalled = any(self._next_offsets[partition] == offset for partition, offset in self._unfetched.items())
        ends = self.ends(self._topic)
        self._unfetched = {
            partition: offset for partition, offset in self._next_offsets.items() if offset < ends[partition]
        }
        if is_stalled:
            self._rejoin("stalled")
