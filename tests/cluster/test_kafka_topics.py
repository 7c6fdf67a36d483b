"""Topics that someone else created, or whose settings would lose messages."""

from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ConfigResource,
    ResourcePattern,
    ResourceType,
)
from msgspec.structs import replace

from febris.shared.errors import FebrisError
from febris.shared.storage.kafka_log import KafkaLog, LogGapError
from febris.shared.storage.kafka_setup import topic_name
from febris.shared.storage.ports import MAX_MESSAGE_BYTES, Message, Topic, scan
from tests.cluster.brokers import GUEST, OLDER_VERSION, PASSWORD, addresses_of, kafka_brokers
from tests.cluster.test_storage import Member, send
from tests.support.needs import own
from tests.support.servers import eventually

pytestmark = pytest.mark.cluster

SAFE = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "max.message.bytes": "1800000",
    "message.timestamp.type": "LogAppendTime",
    "min.insync.replicas": "1",
    "unclean.leader.election.enable": "false",
    "flush.messages": "1",
}


@pytest.fixture
def admin(backends):
    with closing(backends.admin()) as client:
        yield client


def create(admin, settings, configs):
    options = {"num_partitions": settings.kafka_partitions, "replication_factor": 1, "configs": configs}
    admin.create_topics({topic_name(settings, topic): options for topic in Topic}, wait_for_metadata=True)


def configs_of(admin, settings, topic=Topic.FACTS):
    name = topic_name(settings, topic)
    found = admin.describe_configs([ConfigResource("topic", name)], config_filter="all")["topic"][name]
    return {setting: found[setting]["value"] for setting in SAFE}


def alter(admin, settings, configs):
    name = topic_name(settings, Topic.FACTS)
    assert admin.alter_configs([ConfigResource("topic", name, configs)]) == {"topic": {name: "OK"}}


def as_guest(backends, admin, settings, *rights):
    """Return the settings of a user who has only these rights on the deployment's topics."""
    broker = own(backends.broker)
    topics = ResourcePattern(ResourceType.TOPIC, f"{settings.prefix}.", ACLResourcePatternType.PREFIXED)
    granted = [ACL(f"User:{GUEST}", "*", ACLOperation[right], ACLPermissionType.ALLOW, topics) for right in rights]
    assert not admin.create_acls(granted)["failed"]
    login = {"kafka_username": GUEST, "kafka_password": PASSWORD, "kafka_mechanism": "PLAIN"}
    return replace(settings, kafka=f"127.0.0.1:{broker.secure_port}", kafka_ca=broker.certificate, **login)


def test_topics_keep_everything_but_what_a_retention_names(admin, kafka_log, cluster_settings):
    KafkaLog(replace(cluster_settings, retention_days=1)).close()

    wanted = dict.fromkeys(Topic, "-1") | dict.fromkeys((Topic.INPUT, Topic.SET_ASIDE), "86400000")
    eventually(lambda: {topic: configs_of(admin, cluster_settings, topic)["retention.ms"] for topic in Topic} == wanted)


def test_another_number_of_partitions_is_refused(kafka_log, cluster_settings):
    with pytest.raises(FebrisError, match="has 4 partitions"):
        KafkaLog(replace(cluster_settings, kafka_partitions=5))


def test_settings_that_would_lose_or_turn_away_messages_are_mended(admin, cluster_settings):
    unsafe = {
        "cleanup.policy": "compact,delete",
        "retention.bytes": "1000",
        "max.message.bytes": "50000",
        "min.insync.replicas": "2",
        "unclean.leader.election.enable": "true",
    }
    create(admin, cluster_settings, unsafe)

    with closing(KafkaLog(cluster_settings)):
        eventually(lambda: all(configs_of(admin, cluster_settings, topic) == SAFE for topic in Topic))


def test_a_retention_that_was_set_on_the_topic_itself_is_kept(admin, cluster_settings):
    create(admin, cluster_settings, {"retention.ms": "9000000000"})

    with closing(KafkaLog(cluster_settings)):
        eventually(lambda: configs_of(admin, cluster_settings)["flush.messages"] == "1")

    assert configs_of(admin, cluster_settings)["retention.ms"] == "9000000000"


def test_a_setting_that_febris_may_not_change_is_refused_with_the_way_out(backends, admin, cluster_settings):
    create(admin, cluster_settings, SAFE)
    guest = as_guest(backends, admin, cluster_settings, "READ", "WRITE", "DESCRIBE_CONFIGS")
    with closing(KafkaLog(guest)) as log:
        send(log, b"These rights are enough.")
    alter(admin, cluster_settings, {"cleanup.policy": "compact"})
    eventually(lambda: configs_of(admin, cluster_settings) != SAFE)

    with pytest.raises(FebrisError, match=r"\.facts has cleanup.policy=compact.*AlterConfigs.*cleanup.policy=delete"):
        KafkaLog(guest)


def test_topics_that_febris_may_not_create_or_inspect_are_refused(backends, admin, cluster_settings, monkeypatch):
    monkeypatch.setattr("febris.shared.storage.kafka_topics.DEADLINE_SECONDS", 0.5)
    guest = as_guest(backends, admin, cluster_settings, "READ", "WRITE")
    with pytest.raises(FebrisError, match=r"would not create the topic .*\.input.*TopicAuthorizationFailed"):
        KafkaLog(guest)

    create(admin, cluster_settings, SAFE)

    with pytest.raises(FebrisError, match="DescribeConfigs right"):
        KafkaLog(guest)


def test_a_topic_that_was_compacted_is_not_read_as_if_whole(backends, admin, kafka_log, cluster_settings, redis_state):
    own(backends.broker)  # Another broker's cleaner may take much longer.
    partition = kafka_log.partition_of("a")
    other = next(key for key in map(str, range(100)) if kafka_log.partition_of(key) == partition)
    kafka_log.append([Message(Topic.FACTS, key, key.encode()) for key in (other, "a", "a", "a")])
    alter(admin, cluster_settings, {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"})

    def is_refused():
        send(kafka_log, b"a")  # Kafka compacts a segment only once a newer one has begun.
        try:
            kafka_log.read(Topic.FACTS, partition, 1, 1)
        except LogGapError:
            return True

    eventually(is_refused)
    with closing(KafkaLog(cluster_settings)) as mended, closing((member := Member(mended, redis_state)).feed):
        with pytest.raises(LogGapError, match=r"\.facts has been compacted"):
            list(scan(mended, Topic.FACTS))
        for _ in range(2):
            with pytest.raises(LogGapError, match=r"\.facts has been compacted"):
                member.until(b"never")
        assert member.seen.values == []

        mended.settings = replace(cluster_settings, accept_log_gap=True)

        assert member.until(*[entry.value for entry in scan(mended, Topic.FACTS)])


def test_an_older_broker_whose_defaults_lose_messages(cluster_settings, redis_state, tmp_path):
    defaults = {"log.cleanup.policy": "compact", "log.retention.bytes": 1000, "message.max.bytes": 50_000}
    with kafka_brokers(tmp_path / "kafka", version=OLDER_VERSION, settings=defaults) as brokers:
        first = replace(cluster_settings, kafka=addresses_of(brokers))
        second = replace(first, prefix="made-by-hand")
        with closing(KafkaAdminClient(bootstrap_servers=first.kafka)) as admin:
            create(admin, second, {})
            with closing(KafkaLog(first)) as log, closing(KafkaLog(second)):
                eventually(lambda: configs_of(admin, first) == configs_of(admin, second) == SAFE)
                send(log, large := bytes(MAX_MESSAGE_BYTES), b"small")
                with closing((member := Member(log, redis_state)).feed):
                    assert member.until(large, b"small")
                assert [entry.value for entry in scan(log, Topic.FACTS)] == [large, b"small"]
