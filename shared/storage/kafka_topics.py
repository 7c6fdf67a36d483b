"""This module creates Febris's topics, and mends or refuses any whose settings would lose or turn away messages."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import BrokerResponseError, TopicAlreadyExistsError

from febris.shared.chart.time import DAY
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.storage.kafka_setup import (
    DEADLINE_SECONDS,
    as_storage_error,
    client_options,
    restore_topic_name,
    topic_name,
)
from febris.shared.storage.ports import MAX_MESSAGE_BYTES, Topic
from febris.shared.telemetry.logs import logger

_TRIMMED = (Topic.INPUT, Topic.SET_ASIDE)
_NO_LIMIT = "-1"
_LARGEST_BATCH_BYTES = MAX_MESSAGE_BYTES + 100_000
"""This is the largest message, with room for its key and framing. A broker's default allows it."""


class _Described(NamedTuple):
    """This is a topic as Kafka has it."""

    name: str
    partitions: int
    replicas: int
    configs: dict[str, str]
    """These are the settings in force, whether they were set on the topic or come from the broker's defaults."""
    has_own_retention: bool


@contextmanager
def _admin(settings: Settings) -> Iterator[KafkaAdminClient]:
    with as_storage_error(), closing(KafkaAdminClient(**client_options(settings))) as admin:
        yield admin


def broker_count(admin: KafkaAdminClient) -> int:
    """Return how many brokers the cluster has. Kafka 4 also counts those that are down."""
    try:
        return len(admin.describe_cluster()["brokers"])
    except KeyError:  # The library expects a field that brokers 2.8 to 3.6 leave out, but it knows them from bootstrap.
        return len(admin._manager.cluster.brokers())


def _retention_ms(settings: Settings, topic: Topic) -> str:
    if settings.retention_days and topic in _TRIMMED:
        return str(round(settings.retention_days * DAY * 1000))
    return _NO_LIMIT


def _wanted_configs(replicas: int, retention_ms: str) -> dict[str, str]:
    configs = {
        "retention.ms": retention_ms,
        "retention.bytes": _NO_LIMIT,
        "cleanup.policy": "delete",  # Compaction would keep only the last message of each patient.
        "max.message.bytes": str(2 * MAX_MESSAGE_BYTES),
        "message.timestamp.type": "LogAppendTime",  # A service's clock may be wrong.
        "min.insync.replicas": str(replicas // 2 + 1),
        "unclean.leader.election.enable": "false",
    }
    if replicas == 1:  # With no other copy, an acknowledged message must be on disk.
        configs["flush.messages"] = "1"
    return configs


def _create(admin: KafkaAdminClient, settings: Settings, name: str, *, partitions: int, retention_ms: str) -> None:
    replicas = settings.kafka_replicas or min(3, broker_count(admin))
    configs = _wanted_configs(replicas, retention_ms)
    try:
        admin.create_topics({name: {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}})
    except TopicAlreadyExistsError:
        pass  # Another service was first.
    except BrokerResponseError as error:
        raise FebrisError(
            f"Kafka would not create the topic {name}, with a replication factor of {replicas}: "
            f"{type(error).__name__}. Check kafka_replicas and Febris's rights, or create the topic yourself "
            f"with {partitions} partitions."
        ) from error


def _describe(admin: KafkaAdminClient, name: str) -> _Described:
    """Describe a topic. Kafka gives no settings to one who lacks the right, nor for a topic that is very new."""
    resource, deadline = ConfigResource(ConfigResourceType.TOPIC, name), time.monotonic() + DEADLINE_SECONDS
    while time.monotonic() < deadline:
        partitions = admin.describe_topics([name])[0]["partitions"]
        configs = admin.describe_configs([resource], config_filter="all")["topic"][name]
        if partitions and configs:
            return _Described(
                name,
                len(partitions),
                replicas=min(len(partition["replica_nodes"]) for partition in partitions),
                configs={setting: config["value"] for setting, config in configs.items()},
                has_own_retention=configs["retention.ms"]["config_source"] == "DYNAMIC_TOPIC_CONFIG",
            )
        time.sleep(0.2)
    raise FebrisError(
        f"Kafka does not show the settings of the topic {name}, so Febris cannot tell whether it keeps every message. "
        "Give Febris the DescribeConfigs right on it."
    )


def _will_do(topic: _Described, setting: str, wanted: str) -> bool:
    """Return whether a topic's setting is the one that Febris would give it, or another that is safe."""
    found = topic.configs[setting]
    match setting:
        case "max.message.bytes":
            return int(found) >= _LARGEST_BATCH_BYTES
        case "min.insync.replicas":
            return int(wanted) <= int(found) <= topic.replicas
        case "retention.ms" if wanted == _NO_LIMIT:
            return found == wanted or topic.has_own_retention  # An operator may choose a limit, but not inherit one.
        case _:
            return found == wanted


def _mend(admin: KafkaAdminClient, topic: _Described, changes: dict[str, str]) -> None:
    """Change a topic's settings, or raise FebrisError. The library returns Kafka's refusal instead of raising it."""
    found = ", ".join(f"{setting}={topic.configs[setting]}" for setting in changes)
    needed = ",".join(f"{setting}={value}" for setting, value in changes.items())
    resource = ConfigResource(ConfigResourceType.TOPIC, topic.name, changes)
    answer = admin.alter_configs([resource], raise_on_unknown=False)["topic"][topic.name]
    if answer != "OK":
        raise FebrisError(
            f"The topic {topic.name} has {found}, and Kafka would not let Febris change that: {answer.rstrip('.')}. "
            "Give Febris the AlterConfigs right on it, or have an administrator run "
            f"`kafka-configs.sh --alter --topic {topic.name} --add-config {needed}`."
        )
    logger.warning("changed the settings of a topic", topic=topic.name, was=found, now=needed)


def _check(admin: KafkaAdminClient, settings: Settings, topic: _Described, retention_ms: str) -> None:
    if topic.partitions != settings.kafka_partitions:
        raise FebrisError(
            f"{topic.name} has {topic.partitions} partitions, but kafka_partitions is {settings.kafka_partitions}. "
            "Every topic and service must agree, or one patient would have two owners. Set kafka_partitions to the "
            "number that the topics were created with. To change it, restore a backup under a new prefix."
        )
    wanted = _wanted_configs(topic.replicas, retention_ms)
    if changes := {setting: value for setting, value in wanted.items() if not _will_do(topic, setting, value)}:
        _mend(admin, topic, changes)
    if (kept_ms := (topic.configs | changes)["retention.ms"]) != retention_ms:
        logger.warning(
            "a topic drops old messages, which a replay or a rebuild may need", topic=topic.name, retention_ms=kept_ms
        )
    if topic.replicas < (settings.kafka_replicas or 1):
        logger.warning("a topic has fewer copies than kafka_replicas", topic=topic.name, replicas=topic.replicas)


def ensure_topics(settings: Settings) -> None:
    """Create the topics that are missing, and check the partitions and the settings of all."""
    retentions = {topic_name(settings, topic): _retention_ms(settings, topic) for topic in Topic}
    with _admin(settings) as admin:
        existing = set(admin.list_topics())
        for name, retention_ms in retentions.items():
            if name not in existing:
                _create(admin, settings, name, partitions=settings.kafka_partitions, retention_ms=retention_ms)
        admin.wait_for_topics(retentions)
        for name, retention_ms in retentions.items():
            _check(admin, settings, _describe(admin, name), retention_ms)


def create_restore_topic(settings: Settings) -> None:
    """Create the topic that, while it is empty, marks a restore as unfinished."""
    name = restore_topic_name(settings)
    with _admin(settings) as admin:
        _create(admin, settings, name, partitions=1, retention_ms=_NO_LIMIT)
        admin.wait_for_topics([name])


def has_restore_topic(settings: Settings) -> bool:
    """Return whether a restore has ever begun under this prefix."""
    with _admin(settings) as admin:
        return restore_topic_name(settings) in admin.list_topics()
