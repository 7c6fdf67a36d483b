"""This module sends requests to Kafka's brokers, and waits for the answers on the caller's own thread.

The library's producer and consumer each pass every request to a thread of their own. Febris waits for each answer
anyway, so that would only add to the cost. TLS, SASL, metadata and the wire format are still the library's.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from kafka import TopicPartition, errors
from kafka.future import Future
from kafka.net import KafkaConnectionManager, NetworkSelector

from febris.shared.config.settings import Settings
from febris.shared.storage.kafka_setup import DEADLINE_SECONDS, client_options

REQUEST_TIMEOUT_MS = 2000 * DEADLINE_SECONDS
"""After this long with no answer, a request is given up and its socket is closed."""

RETRY_SECONDS = 0.1
_LARGEST_RESPONSE_BYTES = 64 << 20

Answers = Iterable[tuple[TopicPartition, Any]]
"""These are the parts of a response, each of which is about one partition and has an `error_code`."""


class _AnyOf(NamedTuple):
    """To the library's event loop, this is a future that is done once any of these is."""

    futures: Collection[Future]

    @property
    def is_done(self) -> bool:
        return any(future.is_done for future in self.futures)


def is_settled(error_code: int) -> bool:
    """Return true for a success, and false for an error that may pass. Raise any other."""
    if error_code and not issubclass(error := errors.for_code(error_code), errors.RetriableError):
        raise error()
    return not error_code


def responses_to(ended: Collection[Future]) -> list[Any]:
    """Return the responses to requests that have ended, less those whose failure may pass. Raise any other failure."""
    for future in ended:
        if future.failed() and not isinstance(future.exception, errors.RetriableError):
            raise future.exception
    return [future.value for future in ended if future.succeeded()]


class Connection:
    """A Connection reaches every broker of a cluster, for one thread at a time. It raises the library's errors."""

    def __init__(self, settings: Settings, topics: Collection[str]) -> None:
        options = client_options(settings)
        self._network = NetworkSelector(slow_task_threshold_secs=0)
        self._manager = KafkaConnectionManager(
            self._network,
            **options,
            request_timeout_ms=REQUEST_TIMEOUT_MS,
            receive_message_max_bytes=_LARGEST_RESPONSE_BYTES,
        )
        self._cluster = self._manager.cluster
        self._cluster.config["allow_auto_create_topics"] = False
        self._sent: list[Future] = []
        try:
            # The bootstrap is begun first, since naming the topics would begin one that has no deadline.
            self._manager.bootstrap_async(options["bootstrap_timeout_ms"])
            self._cluster.set_topics(topics)
            self._manager.bootstrap(refresh=False)
        except BaseException:
            self.close()
            raise

    def leader_epoch(self, partition: TopicPartition) -> int:
        """Return the number that a request gives to show which leader it is meant for, or -1 if it is not known."""
        epoch: int | None = self._cluster.leader_epoch_for_partition(partition)
        return -1 if epoch is None else epoch

    def by_leader(self, partitions: Iterable[TopicPartition]) -> dict[int | None, list[TopicPartition]]:
        """Group partitions by the broker that is believed to lead them."""
        led_by: dict[int | None, list[TopicPartition]] = defaultdict(list)
        for partition in partitions:
            led_by[self._cluster.leader_for_partition(partition)].append(partition)
        return led_by

    def find_leaders(self, seconds: float) -> None:
        """Ask who leads each partition now, and pause for the answer."""
        self._cluster.request_update()
        self.wait_for_any((), seconds)

    def send(self, broker: int | None, request: Any) -> Future:
        """Begin a request. It makes progress only while this connection is waiting for something."""
        if self._cluster.broker_metadata(broker) is None:
            return Future().failure(errors.LeaderNotAvailableError())
        return self._manager.send(request, broker)

    def wait_for_any(self, futures: Collection[Future], seconds: float) -> None:
        """Run the library's event loop until one of the futures is done, or for `seconds` at most."""
        self._network.poll(1000 * max(seconds, 0), _AnyOf(futures))

    def ask_any(self, request: Callable[[], Any]) -> Any:
        """Return any broker's response to a request that is about no partition."""
        for deadline in self._attempts():
            for response in self._exchange({self._manager.least_loaded_node(): request()}, deadline):
                if is_settled(response.error_code):
                    return response
        raise errors.KafkaTimeoutError(f"No broker could answer within {DEADLINE_SECONDS} seconds.")

    def ask_leaders(
        self,
        partitions: Collection[TopicPartition],
        request_for: Callable[[list[TopicPartition]], Any],
        answers_in: Callable[[Any], Answers],
        expected_error: type[errors.BrokerResponseError] = errors.NoError,
    ) -> dict[TopicPartition, Any]:
        """Send each leader one request about its partitions, and return the answer for each partition.

        A partition whose leader is away or has changed is asked about again, until the deadline.
        """
        answers: dict[TopicPartition, Any] = {}
        for deadline in self._attempts():
            led_by = self.by_leader(partition for partition in partitions if partition not in answers)
            for response in self._exchange({leader: request_for(led) for leader, led in led_by.items()}, deadline):
                for partition, answer in answers_in(response):
                    if answer.error_code == expected_error.errno or is_settled(answer.error_code):
                        answers[partition] = answer
            if len(answers) == len(partitions):
                return answers
        topic, number = next(partition for partition in partitions if partition not in answers)
        raise errors.KafkaTimeoutError(
            f"Partition {number} of {topic} had no leader, or too few copies in sync, for {DEADLINE_SECONDS} seconds."
        )

    def _attempts(self) -> Iterator[float]:
        """Yield the deadline once for each attempt. Between attempts, pause and learn who leads each partition now."""
        deadline = time.monotonic() + DEADLINE_SECONDS
        while time.monotonic() < deadline:
            yield deadline
            self.find_leaders(min(deadline - time.monotonic(), RETRY_SECONDS))

    def _exchange(self, requests: dict[int | None, Any], deadline: float) -> list[Any]:
        """Send each broker its request. Return the responses, less those of brokers that could not be reached."""
        self._sent = [self.send(broker, request) for broker, request in requests.items()]
        if not all(self._wait(future, deadline) for future in self._sent):
            raise errors.KafkaTimeoutError(f"A broker gave no answer within {DEADLINE_SECONDS} seconds.")
        return responses_to(self._sent)

    def _wait(self, future: Future, deadline: float) -> bool:
        """Run the library's event loop until the future is done or the deadline has passed, and say if it is done."""
        if not future.is_done:
            self._network.poll(1000 * max(deadline - time.monotonic(), 0), future)
        return bool(future.is_done)

    def is_quiet_within(self, seconds: float) -> bool:
        """Wait for requests that outlasted their deadline, and return whether all are now answered or given up."""
        deadline = time.monotonic() + seconds
        return all(self._wait(future, deadline) for future in self._sent)

    def close(self) -> None:
        """Close the sockets, without waiting for any answer."""
        self._manager.close()
        self._network.close()
