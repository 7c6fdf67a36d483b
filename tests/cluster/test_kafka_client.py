"""How Febris logs in to Kafka, writes to it and reads from it."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka import errors
from kafka.future import Future
from kafka.net import KafkaConnectionManager
from kafka.protocol.producer import ProduceRequest
from msgspec.structs import replace

from febris.shared.storage.kafka_log import KafkaLog
from febris.shared.storage.ports import MAX_MESSAGE_BYTES, Entry, Message, StorageError, Topic, scan
from tests.cluster.brokers import PASSWORD, USER
from tests.cluster.daemons import certificate_in
from tests.cluster.test_storage import Member, send
from tests.support.needs import own

pytestmark = pytest.mark.cluster


@pytest.fixture
def with_password(backends, cluster_settings):
    broker = own(backends.broker)
    login = {"kafka_username": USER, "kafka_password": PASSWORD}
    return replace(cluster_settings, kafka=f"127.0.0.1:{broker.secure_port}", kafka_ca=broker.certificate, **login)


@pytest.fixture
def with_certificate(backends, cluster_settings):
    broker = own(backends.broker)
    login = {"kafka_certificate": broker.certificate, "kafka_key": broker.key}
    return replace(cluster_settings, kafka=f"127.0.0.1:{broker.mutual_port}", kafka_ca=broker.certificate, **login)


def assert_works(settings, state):
    """A large message crosses many TLS records."""
    large = random.Random(0).randbytes(MAX_MESSAGE_BYTES)
    with closing(KafkaLog(settings)) as log, closing((member := Member(log, state)).feed):
        send(log, b"secret", large)
        assert [entry.value for entry in scan(log, Topic.FACTS)] == [b"secret", large]
        assert member.until(b"secret", large)


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"])
def test_tls_with_a_password(with_password, redis_state, mechanism):
    assert_works(replace(with_password, kafka_mechanism=mechanism), redis_state)


def test_tls_with_a_client_certificate(with_certificate, redis_state):
    assert_works(with_certificate, redis_state)


def test_a_wrong_password_or_certificate_is_refused(with_password, with_certificate, tmp_path, monkeypatch):
    monkeypatch.setattr("febris.shared.storage.kafka_setup.DEADLINE_SECONDS", 1)
    unknown = {"kafka_certificate": certificate_in(tmp_path), "kafka_key": tmp_path / "key.pem"}
    for wrong in (
        replace(with_password, kafka_password="wrong"),
        replace(with_password, kafka_ca=None),
        replace(with_certificate, kafka_certificate=None, kafka_key=None),
        replace(with_certificate, **unknown),
    ):
        with pytest.raises(StorageError):
            KafkaLog(wrong)


def test_a_write_whose_answer_is_lost_is_stored_once(kafka_log, monkeypatch):
    real_send, lost = KafkaConnectionManager.send, []

    def lose_the_first_answer(manager, request, *arguments, **options):
        answer = real_send(manager, request, *arguments, **options)
        if lost or not isinstance(request, ProduceRequest):
            return answer
        lost.append(Future())
        answer.add_both(lambda _: lost[0].failure(errors.KafkaConnectionError("reset")))
        return lost[0]

    monkeypatch.setattr(KafkaConnectionManager, "send", lose_the_first_answer)

    send(kafka_log, b"1", b"2")
    send(kafka_log, b"3")

    assert lost[0].failed()
    assert [entry.value for entry in scan(kafka_log, Topic.FACTS)] == [b"1", b"2", b"3"]


def test_a_write_that_kafka_refuses_is_not_acknowledged_and_the_next_goes_through(kafka_log):
    with pytest.raises(StorageError, match="MessageSizeTooLarge"):
        send(kafka_log, random.Random(0).randbytes(3 * MAX_MESSAGE_BYTES))

    send(kafka_log, b"next")

    assert [entry.value for entry in scan(kafka_log, Topic.FACTS)] == [b"next"]


def test_many_threads_read_single_entries_at_old_offsets(kafka_log):
    rng = random.Random(0)
    messages = [Message(Topic.FACTS, str(rng.randrange(50)), rng.randbytes(rng.randrange(4000))) for _ in range(2000)]
    kafka_log.append(messages)
    stored = {}
    for partition in kafka_log.partitions():
        own_messages = (each for each in messages if kafka_log.partition_of(each.key) == partition)
        stored |= {(partition, offset): Entry(offset, *each[1:]) for offset, each in enumerate(own_messages)}
    places = rng.sample(sorted(stored), 200)

    with ThreadPoolExecutor(12) as threads:
        found = list(threads.map(lambda place: kafka_log.read(Topic.FACTS, *place, 1), places))

    assert found == [[stored[place]] for place in places]


def test_a_read_begins_at_what_retention_has_left_and_gives_nothing_beyond_the_end(backends, kafka_log):
    partition = kafka_log.partition_of("a")
    send(kafka_log, b"0", b"1", b"2")
    with closing(backends.admin()) as admin:
        admin.delete_records({kafka_log.topic_partition(Topic.FACTS, partition): 2})

    found = [kafka_log.read(Topic.FACTS, partition, offset, 5) for offset in (0, 2, 3, 9)]

    assert found == [[Entry(2, "a", b"2")], [Entry(2, "a", b"2")], [], []]


def test_one_fetch_gives_all_that_arrived_while_the_follower_was_away(kafka_log, monkeypatch):
    monkeypatch.setattr("febris.shared.storage.kafka_follower._OTHER_BROKERS_SECONDS", 10)
    with closing(kafka_log.follow(Topic.FACTS, dict.fromkeys(kafka_log.partitions(), 0))) as follower:
        assert follower.fetch(0) == {}
        send(kafka_log, b"1")
        follower._connection.wait_for_any(follower._open.values(), 10)  # The request that was left open is answered.
        send(kafka_log, b"2")

        found = follower.fetch(5)

    assert found == {kafka_log.partition_of("a"): [Entry(0, "a", b"1"), Entry(1, "a", b"2")]}
