"""This module says how to connect to Kafka, and creates Febris's topics."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import KafkaError, TopicAlreadyExistsError

from febris.shared.chart.time import DAY
from febris.shared.config.settings import Settings
from febris.shared.errors import FebrisError
from febris.shared.storage.ports import MAX_MESSAGE_BYTES, StorageError, Topic
from febris.shared.telemetry.logs import logger

DEADLINE_SECONDS = 5
BATCH_BYTES = 2 * MAX_MESSAGE_BYTES

_TRIMMED = (Topic.INPUT, Topic.SET_ASIDE)
_KEEP_FOREVER = "-1"


@contextmanager
def as_storage_error() -> Iterator[None]:
    """Raise any failure of Kafka or of the network within the block as a StorageError."""
    try:
        yield
    except (KafkaError, OSError) as error:
        raise StorageError(f"Kafka: {error}") from error


def topic_name(settings: Settings, topic: Topic) -> str:
    """Return the topic's name in Kafka, such as `febris.facts`."""
    return f"{settings.prefix}.{topic}"


def restore_topic_name(settings: Settings) -> str:
    """Return the name of the topic that a restore creates first, and writes one message to last."""
    return f"{settings.prefix}.restore"


def client_options(settings: Settings) -> dict[str, Any]:
    """Return the options of every Kafka client. A password or a certificate turns TLS on, unless kafka_tls is false."""
    files = {
        "ssl_cafile": settings.kafka_ca,
        "ssl_certfile": settings.kafka_certificate,
        "ssl_keyfile": settings.kafka_key,
    }
    uses_tls = settings.kafka_tls
    if uses_tls is None:
        uses_tls = bool(settings.kafka_username or any(files.values()))
    transport = "SSL" if uses_tls else "PLAINTEXT"
    options = {
        "bootstrap_servers": [server.strip() for server in (settings.kafka or "").split(",")],
        "client_id": settings.prefix,
        "bootstrap_timeout_ms": 1000 * DEADLINE_SECONDS,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": f"SASL_{transport}" if settings.kafka_username else transport,
    }
    options |= {name: str(path) for name, path in files.items() if path}
    if settings.kafka_username:
        options["sasl_mechanism"] = settings.kafka_mechanism
        options |= {"sasl_plain_username": settings.kafka_username, "sasl_plain_password": settings.kafka_password}
    return options


def broker_count(admin: KafkaAdminClient) -> int:
    """Return how many brokers the cluster has. Kafka 4 also counts those that are down."""
    try:
        return len(admin.describe_cluster()["brokers"])
    except KeyError:  # The library expects a field that brokers 2.8 to 3.6 leave out, but it knows them from bootstrap.
        return len(admin._manager.cluster.brokers())


def _retention_ms(settings: Settings, topic: Topic) -> str:
    if settings.retention_days and topic in _TRIMMED:
        return str(round(settings.retention_days * DAY * 1000))
    return _KEEP_FOREVER


def _create(admin: KafkaAdminClient, settings: Settings, name: str, *, partitions: int, retention_ms: str) -> None:
    replicas = settings.kafka_replicas or min(3, broker_count(admin))
    configs = {
        "retention.ms": retention_ms,
        "retention.bytes": "-1",
        "cleanup.policy": "delete",
        "max.message.bytes": str(BATCH_BYTES),
        "min.insync.replicas": str(replicas // 2 + 1),
        "unclean.leader.election.enable": "false",
    }
    if replicas == 1:  # With no other copy, an acknowledged message must be on disk.
        configs["flush.messages"] = "1"
    options = {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}
    with suppress(TopicAlreadyExistsError):  # Another service was first.
        admin.create_topics({name: options})


def _check_retention(admin: KafkaAdminClient, settings: Settings, topic: Topic) -> None:
    """Set a topic's retention if the settings ask for one. If they do not, only warn that it has one."""
    name, wanted = topic_name(settings, topic), _retention_ms(settings, topic)
    described = admin.describe_configs(
        [ConfigResource(ConfigResourceType.TOPIC, name, ["retention.ms"])], config_filter="all"
    )
    found = described["topic"][name]["retention.ms"]["value"]
    if found != wanted and wanted != _KEEP_FOREVER:
        admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, {"retention.ms": wanted})])
    elif found != wanted:
        logger.warning(
            "a topic drops old messages, which a replay or a rebuild may need", topic=name, retention_ms=found
        )


def create_restore_topic(settings: Settings) -> None:
    """Create the topic that, while it is empty, marks a restore as unfinished."""
    name = restore_topic_name(settings)
    with as_storage_error(), closing(KafkaAdminClient(**client_options(settings))) as admin:
        _create(admin, settings, name, partitions=1, retention_ms=_KEEP_FOREVER)
        admin.wait_for_topics([name])


def has_restore_topic(settings: Settings) -> bool:
    """Return whether a restore has ever begun under this prefix."""
    with as_storage_error(), closing(KafkaAdminClient(**client_options(settings))) as admin:
        return restore_topic_name(settings) in admin.list_topics()


def ensure_topics(settings: Settings) -> None:
    """Create the topics that are missing, and check the partitions and the retention of all."""
    with as_storage_error(), closing(KafkaAdminClient(**client_options(settings))) as admin:
        names, existing = [topic_name(settings, topic) for topic in Topic], set(admin.list_topics())
        for topic, name in zip(Topic, names, strict=True):
            if name not in existing:
                retention_ms = _retention_ms(settings, topic)
                _create(admin, settings, name, partitions=settings.kafka_partitions, retention_ms=retention_ms)
        admin.wait_for_topics(names)
        for described in admin.describe_topics(names):
            if (count := len(described["partitions"])) != settings.kafka_partitions:
                raise FebrisError(
                    f"{described['name']} has {count} partitions, but kafka_partitions is {settings.kafka_partitions}. "
                    "Every topic and service must agree, or one patient would have two owners."
                )
        for topic in Topic:
            _check_retention(admin, settings, topic)
