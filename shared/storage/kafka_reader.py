"""This module reads offsets and entries from Kafka, outside any consumer group."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from kafka import TopicPartition, errors
from kafka.protocol.consumer import FetchRequest, ListOffsetsRequest
from kafka.record import MemoryRecords

from febris.shared.storage.kafka_connection import Answers, Connection
from febris.shared.storage.kafka_setup import DEADLINE_SECONDS
from febris.shared.storage.ports import Entry

_MOST_CONNECTIONS = 4
_MOST_FETCHED_BYTES = 1 << 20
_USUAL_ENTRY_BYTES = 4 << 10
_EARLIEST, _LATEST = -2, -1
_NOT_A_BROKER = -1
_LAST_VERSION_WITH_TOPIC_NAMES = 12


def entries_in(fetched: bytes, first_offset: int) -> Iterator[Entry]:
    """Yield the entries from an offset on. Kafka sends whole batches, so the first may begin before it."""
    batches = MemoryRecords(fetched)
    while (batch := batches.next_batch()) is not None:
        if not batch.validate_crc():
            raise errors.CorruptRecordError(f"The batch at offset {batch.base_offset} is damaged.")
        for record in batch:
            if record.offset >= first_offset:
                yield Entry(record.offset, (record.key or b"").decode(errors="replace"), record.value or b"")


def _offset_answers(response: Any) -> Answers:
    for topic in response.topics:
        for answer in topic.partitions:
            yield TopicPartition(topic.name, answer.partition_index), answer


def fetch_request(
    connection: Connection, offsets: Mapping[TopicPartition, int], bytes_each: int, bytes_in_all: int, wait_ms: int = 0
) -> FetchRequest:
    """Return the request for some partitions of one topic. Kafka sends the first batch whatever its size."""
    asked = [
        FetchRequest.FetchTopic.FetchPartition(
            partition=partition.partition,
            current_leader_epoch=connection.leader_epoch(partition),
            fetch_offset=offset,
            partition_max_bytes=bytes_each,
        )
        for partition, offset in offsets.items()
    ]
    return FetchRequest(
        max_wait_ms=wait_ms,
        min_bytes=1,
        max_bytes=bytes_in_all,
        topics=[FetchRequest.FetchTopic(topic=next(iter(offsets)).topic, partitions=asked)],
        forgotten_topics_data=[],
        max_version=_LAST_VERSION_WITH_TOPIC_NAMES,
    )


def fetch_answers(response: Any) -> Answers:
    """Yield each partition's part of the response to a fetch."""
    for topic in response.responses:
        for answer in topic.partitions:
            yield TopicPartition(topic.topic, answer.partition_index), answer


class Reader:
    """A Reader serves several threads at once, from a small pool of connections. It raises the library's errors."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._idle: list[Connection] = []
        self._places = threading.Semaphore(_MOST_CONNECTIONS)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """Lend a connection. One that has failed is not used again, since an answer may still be on its way."""
        if not self._places.acquire(timeout=DEADLINE_SECONDS):
            raise errors.KafkaTimeoutError("Every connection is waiting for an answer.")
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            except BaseException:
                connection.close()
                raise
            self._idle.append(connection)
        finally:
            self._places.release()

    def starts(self, partitions: Sequence[TopicPartition]) -> dict[int, int]:
        """Return, for these partitions of one topic, the first offset that retention has left."""
        return self._offsets(partitions, _EARLIEST)

    def ends(self, partitions: Sequence[TopicPartition]) -> dict[int, int]:
        """Return, for these partitions of one topic, the offset after the last acknowledged message."""
        return self._offsets(partitions, _LATEST)

    def _offsets(self, partitions: Sequence[TopicPartition], which: int) -> dict[int, int]:
        def request_for(led: list[TopicPartition]) -> Any:
            asked = [(each.partition, connection.leader_epoch(each), which) for each in led]
            return ListOffsetsRequest(replica_id=_NOT_A_BROKER, topics=[(led[0].topic, asked)], min_version=5)

        with self._connection() as connection:
            answers = connection.ask_leaders(partitions, request_for, _offset_answers)
        return {each.partition: answers[each].offset for each in partitions}

    def read(self, partition: TopicPartition, offset: int, limit: int) -> list[Entry] | None:
        """Return up to `limit` entries from `offset` on, or None if it is before the log's start or beyond its end.

        This takes one round trip, unless compaction has left a batch with nothing from that offset on.
        """
        while not (answer := self._fetch(partition, offset, limit)).error_code:
            entries = list(islice(entries_in(answer.records or b"", offset), limit))
            if entries or (offset := offset + 1) >= answer.high_watermark:
                return entries
        return None

    def _fetch(self, partition: TopicPartition, offset: int, limit: int) -> Any:
        size = min(limit * _USUAL_ENTRY_BYTES, _MOST_FETCHED_BYTES)

        def request_for(_: list[TopicPartition]) -> Any:
            return fetch_request(connection, {partition: offset}, size, size)

        with self._connection() as connection:
            answers = connection.ask_leaders([partition], request_for, fetch_answers, errors.OffsetOutOfRangeError)
        return answers[partition]

    def close(self) -> None:
        """Close the connections that are not in use."""
        while self._idle:
            self._idle.pop().close()
