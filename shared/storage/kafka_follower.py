"""This module fetches a topic's new entries as they arrive, on the caller's own thread.

The library's consumer fetches ahead. What it hands over after a pause is therefore only the first entry that arrived
during the pause, and the others wait for one more.
"""

import random
import time
from collections.abc import Mapping, Sequence
from typing import Any

from kafka import TopicPartition, errors
from kafka.future import Future
from kafka.protocol.consumer import FetchRequest
from kafka.record import MemoryRecords

from febris.shared.storage.kafka_connection import RETRY_SECONDS, Connection, is_settled, responses_to
from febris.shared.storage.kafka_reader import entries_in, fetch_answers, fetch_request
from febris.shared.storage.ports import Entry

_BROKER_WAITS_MS = 3000
"""A broker with nothing new keeps a request for this long, and answers it as soon as an entry arrives."""
_OTHER_BROKERS_SECONDS = 0.003
"""Once one broker has answered, the others have this long to add to the batch."""
_BYTES_PER_BROKER, _BYTES_PER_PARTITION = 2 << 20, 512 << 10


def _end_of_first_batch(fetched: bytes) -> int:
    """Return the offset that follows the first batch, or 0 if only a part of it was fetched."""
    batch = MemoryRecords(fetched).next_batch()
    return 0 if batch is None else int(batch.next_offset)


class Follower:
    """A Follower keeps one request open at each leader of its partitions. It raises the library's errors.

    OffsetOutOfRangeError says that the log no longer holds some partition's next offset.
    """

    def __init__(self, connection: Connection, offsets: Mapping[TopicPartition, int]) -> None:
        self._connection = connection
        self.offsets = dict(offsets)
        """This is the offset of each partition's next entry."""
        self._open: dict[int | None, Future] = {}
        self._found: dict[int, list[Entry]] = {}

    def fetch(self, seconds: float) -> dict[int, list[Entry]]:
        """Return the new entries of each partition that has any. Wait up to `seconds` for the first."""
        if self._open:
            self._connection.wait_for_any(self._open.values(), 0)
            self._take_answers()
        self._ask()
        if not self._found:
            self._connection.wait_for_any(self._open.values(), seconds)
        deadline = time.monotonic() + _OTHER_BROKERS_SECONDS
        while self._take_answers() and self._found and time.monotonic() < deadline:
            self._connection.wait_for_any(self._open.values(), deadline - time.monotonic())
        found, self._found = self._found, {}
        return found

    def _ask(self) -> None:
        """Send a request to each leader that has none open."""
        for leader, partitions in self._connection.by_leader(self.offsets).items():
            if leader not in self._open:
                self._open[leader] = self._connection.send(leader, self._request_for(partitions))

    def _request_for(self, partitions: Sequence[TopicPartition]) -> FetchRequest:
        in_any_order = random.sample(partitions, len(partitions))  # A broker fills its answer from the first on.
        offsets = {partition: self.offsets[partition] for partition in in_any_order}
        return fetch_request(self._connection, offsets, _BYTES_PER_PARTITION, _BYTES_PER_BROKER, _BROKER_WAITS_MS)

    def _take_answers(self) -> bool:
        """Take the entries out of the answers that have come, and return whether any request is still open."""
        ended = [self._open.pop(leader) for leader, future in list(self._open.items()) if future.is_done]
        responses = responses_to(ended)
        taken = [self._take(*each) for response in responses for each in fetch_answers(response)]
        if len(responses) < len(ended) or not all(taken):
            self._connection.find_leaders(0 if self._found else RETRY_SECONDS)
        return bool(self._open)

    def _take(self, partition: TopicPartition, answer: Any) -> bool:
        """Keep one partition's entries. Return false if its leader could not answer."""
        if answer.error_code == errors.OffsetOutOfRangeError.errno:
            raise errors.OffsetOutOfRangeError(partition)
        if answer.records and (entries := list(entries_in(answer.records, self.offsets[partition]))):
            self._found.setdefault(partition.partition, []).extend(entries)
            self.offsets[partition] = entries[-1].offset + 1
        elif answer.records:  # Compaction may have cut a batch's last entries off.
            self.offsets[partition] = max(self.offsets[partition], _end_of_first_batch(answer.records))
        return is_settled(answer.error_code)

    def close(self) -> None:
        """Close the connection, without waiting for the requests that are open."""
        self._connection.close()
