"""This module says how to connect to Kafka, and what Febris's topics are called there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka.errors import KafkaError

from febris.shared.config.settings import Settings
from febris.shared.storage.ports import StorageError, Topic

DEADLINE_SECONDS = 5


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
