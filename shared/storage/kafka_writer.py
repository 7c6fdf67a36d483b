"""This module writes to Kafka, as an idempotent producer that waits for every copy in sync."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kafka import TopicPartition, errors
from kafka.protocol.producer import InitProducerIdRequest, ProduceRequest
from kafka.record.default_records import DefaultRecordBatchBuilder

from febris.shared.storage.kafka_connection import REQUEST_TIMEOUT_MS, Answers, Connection

KeyAndValue = tuple[bytes, bytes]

_ALL_IN_SYNC = -1
_BATCH_BYTES = 256 << 10
"""A batch holds this much of one partition, or else one larger message."""
_BATCHES_AT_ONCE = 32
_SEQUENCE_NUMBERS = 2**31
_LAST_VERSION_WITH_TOPIC_NAMES = 9


class _Session:
    """A _Session numbers its batches under one producer id, so that Kafka stores a batch that is sent twice once."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        granted = connection.ask_any(lambda: InitProducerIdRequest(transactional_id=None, transaction_timeout_ms=0))
        self._producer = {"producer_id": granted.producer_id, "producer_epoch": granted.producer_epoch}
        self._sequences: Counter[TopicPartition] = Counter()

    def write(self, messages: Mapping[TopicPartition, Sequence[KeyAndValue]]) -> None:
        """Write in rounds. Each has at most one batch of a partition, so that a retry cannot change the order."""
        waiting = {partition: deque(own) for partition, own in messages.items()}
        while unfinished := [partition for partition, own in waiting.items() if own]:
            self._send({each: self._take_batch(each, waiting[each]) for each in unfinished[:_BATCHES_AT_ONCE]})

    def _take_batch(self, partition: TopicPartition, waiting: deque[KeyAndValue]) -> bytes:
        """Move as many waiting messages as fit into a batch, and return it encoded."""
        first, count = self._sequences[partition], 0
        batch = DefaultRecordBatchBuilder(
            magic=2,
            compression_type=DefaultRecordBatchBuilder.CODEC_LZ4,
            is_transactional=False,
            base_sequence=first,
            batch_size=_BATCH_BYTES,
            **self._producer,
        )
        while waiting and batch.append(count, None, *waiting[0], headers=[]):
            waiting.popleft()
            count += 1
        self._sequences[partition] = (first + count) % _SEQUENCE_NUMBERS
        return bytes(batch.build())

    def _send(self, batches: Mapping[TopicPartition, bytes]) -> None:
        def request_for(partitions: list[TopicPartition]) -> Any:
            topics: dict[str, list[tuple[int, bytes]]] = {}
            for each in partitions:
                topics.setdefault(each.topic, []).append((each.partition, batches[each]))
            return ProduceRequest(
                acks=_ALL_IN_SYNC,
                timeout_ms=REQUEST_TIMEOUT_MS,
                topic_data=list(topics.items()),
                max_version=_LAST_VERSION_WITH_TOPIC_NAMES,
            )

        self._connection.ask_leaders(batches, request_for, _answers_in)


def _answers_in(response: Any) -> Answers:
    for topic in response.responses:
        for answer in topic.partition_responses:
            yield TopicPartition(topic.name, answer.index), answer


class Writer:
    """A Writer stores messages for any thread, one call at a time. It raises the library's errors."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect, self._lock = connect, threading.Lock()
        self._connection: Connection | None = None
        self._session: _Session | None = None
        """There is none before the first write, nor after a failure, which leaves its numbers in doubt."""

    def write(self, messages: Mapping[TopicPartition, Sequence[KeyAndValue]]) -> None:
        """Return once Kafka has acknowledged every message. After a failure, some may be stored."""
        with self._lock:
            session, self._session = self._session or self._new_session(), None
            session.write(messages)
            self._session = session

    def _new_session(self) -> _Session:
        """Start afresh, but only once what was sent before has settled, so that it cannot land after later messages."""
        if self._connection and not self._connection.is_quiet_within(seconds=1):
            raise errors.KafkaTimeoutError("An earlier write has still not been answered.")
        self._disconnect()
        self._connection = self._connect()
        return _Session(self._connection)

    def _disconnect(self) -> None:
        connection, self._connection, self._session = self._connection, None, None
        if connection:
            connection.close()

    def close(self) -> None:
        """Close the connection, once any write that is under way has ended."""
        with self._lock:
            self._disconnect()
