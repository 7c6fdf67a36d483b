"""This module implements the log on a cluster."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.storage.kafka_connection import Connection
from febris.shared.storage.kafka_follower import Follower
from febris.shared.storage.kafka_reader import Reader
from febris.shared.storage.kafka_setup import as_storage_error, client_options, restore_topic_name, topic_name
from febris.shared.storage.kafka_topics import create_restore_topic, ensure_topics, has_restore_topic
from febris.shared.storage.kafka_writer import KeyAndValue, Writer
from febris.shared.storage.ports import Entry, Message, StorageError, Topic
from febris.shared.telemetry.logs import logger


class LogGapError(StorageError):
    """The log no longer holds what the state has yet to read, or the other way round."""


class KafkaLog:
    """A KafkaLog is a Log in Kafka, for any number of threads.

    Opening one creates any missing topic, checks the others, and refuses an unfinished restore.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._names = {topic: topic_name(settings, topic) for topic in Topic}
        self._restore_marker = TopicPartition(restore_topic_name(settings), 0)
        ensure_topics(settings)
        self._require_no_unfinished_restore()
        self._writer, self._reader = Writer(self._connect), Reader(self._connect)

    def _connect(self) -> Connection:
        return Connection(self.settings, self._names.values())

    def _connect_to_restore_marker(self) -> Connection:
        return Connection(self.settings, [self._restore_marker.topic])

    def _require_no_unfinished_restore(self) -> None:
        if not has_restore_topic(self.settings):
            return
        with as_storage_error(), closing(Reader(self._connect_to_restore_marker)) as reader:
            has_finished = reader.ends([self._restore_marker])[0] > 0
        if not has_finished:
            raise FebrisError(
                f'A restore under the prefix "{self.settings.prefix}" has not finished. If it is no longer running, '
                "set FEBRIS_PREFIX to a new name, and run `febris restore` again with an empty home."
            )

    def begin_restore(self) -> None:
        """Mark the log as being restored. Until `finish_restore`, no other KafkaLog opens under this prefix."""
        create_restore_topic(self.settings)

    def finish_restore(self) -> None:
        """Mark the restore as finished, so that the services may start."""
        with as_storage_error(), closing(Writer(self._connect_to_restore_marker)) as writer:
            writer.write({self._restore_marker: [(b"restore", b"finished")]})

    def consumer(self, **options: Any) -> KafkaConsumer:
        """Return a new consumer, which the caller must close.

        The library's defaults would commit offsets by themselves, and skip whatever came before the first start.
        """
        safe = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "allow_auto_create_topics": False}
        return KafkaConsumer(**client_options(self.settings), **safe, metrics_enabled=False, **options)

    def follow(self, topic: Topic, offsets: Mapping[int, int]) -> Follower:
        """Return a follower of some partitions from these offsets on, which the caller must close."""
        return Follower(self._connect(), {self.topic_partition(topic, each): offsets[each] for each in offsets})

    def topic_partition(self, topic: Topic, partition: int) -> TopicPartition:
        """Return the library's name for one partition of a topic, with this deployment's prefix."""
        return TopicPartition(self._names[topic], partition)

    def partitions(self) -> Sequence[int]:
        """Return as many partitions as the setting kafka_partitions says."""
        return range(self.settings.kafka_partitions)

    def partition_of(self, key: str) -> int:
        """Choose the partition by the CRC-32 of the key, which does not depend on the client library."""
        return zlib.crc32(key.encode()) % self.settings.kafka_partitions

    def append(self, messages: Sequence[Message]) -> None:
        """Send the messages, and wait until Kafka has acknowledged them all. After a failure, some may be stored."""
        by_partition: dict[TopicPartition, list[KeyAndValue]] = defaultdict(list)
        for topic, key, value in messages:
            by_partition[self.topic_partition(topic, self.partition_of(key))].append((key.encode(), value))
        with as_storage_error():
            self._writer.write(by_partition)

    def starts(self, topic: Topic) -> dict[int, int]:
        """Return, for each partition, the first offset that retention has left."""
        with as_storage_error():
            return self._reader.starts([self.topic_partition(topic, partition) for partition in self.partitions()])

    def ends(self, topic: Topic) -> dict[int, int]:
        """Ask the brokers for each partition's next offset."""
        with as_storage_error():
            return self._reader.ends([self.topic_partition(topic, partition) for partition in self.partitions()])

    def read(self, topic: Topic, partition: int, offset: int, limit: int) -> list[Entry]:
        """Return what one fetch gives from `offset` on, or from the first entry that retention has left."""
        source = self.topic_partition(topic, partition)
        with as_storage_error():
            while (entries := self._reader.read(source, offset, limit)) is None:
                start = self._reader.starts([source])[partition]
                if start <= offset:  # The offset lies beyond the end.
                    return []
                offset = start
        self.require_consecutive(topic, partition, offset, entries)
        return entries

    def require_consecutive(self, topic: Topic, partition: int, offset: int, entries: Sequence[Entry]) -> None:
        """Raise LogGapError if entries that were read from `offset` on skip any offset, as only compaction does."""
        if entries and entries[-1].offset != offset + len(entries) - 1:
            self.allow_gap(
                f"{self._names[topic]} has been compacted: partition {partition} lacks messages "
                f"between {offset} and {entries[-1].offset}."
            )

    def allow_gap(self, gap: str) -> None:
        """Raise LogGapError with this sentence, unless the operator has set accept_log_gap."""
        if not self.settings.accept_log_gap:
            raise LogGapError(f"{gap} Going on would score incomplete charts. See the runbook, under a gap in the log.")
        logger.warning("going on past a gap in the log", gap=gap)

    def close(self) -> None:
        """Close the connections."""
        self._writer.close()
        self._reader.close()
