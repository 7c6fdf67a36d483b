"""This module refuses a Redis that Febris cannot safely keep its state in."""

from typing import cast

from febris.shared.errors import FebrisError
from febris.shared.storage.ports import FORMAT
from febris.shared.storage.redis_server import RedisServer, as_storage_error, open_redis
from febris.shared.telemetry.logs import logger


def format_key(prefix: str) -> str:
    """Return the name of the key that holds the stored format's number. It is the same in every format."""
    return f"{prefix}:format"


def require_format(server: RedisServer, prefix: str) -> None:
    """Refuse a server that holds another format. An empty one is marked with the present format."""
    with as_storage_error():
        server.set(format_key(prefix), FORMAT, nx=True)
        found = int(cast(bytes, server.get(format_key(prefix))))
    if found > FORMAT:
        raise FebrisError(f"Redis holds state from a newer Febris (format {found}). Upgrade Febris.")
    if found < FORMAT:
        raise FebrisError(
            f"Redis holds state in format {found}, which has not been upgraded. Stop every service, and start it again."
        )


def require_usable(server: RedisServer, prefix: str) -> None:
    """Refuse a server that holds another format or that may evict keys."""
    require_format(server, prefix)
    with as_storage_error():
        info = server.info()
    if info.get("maxmemory") and str(info.get("maxmemory_policy")).startswith("allkeys"):
        raise FebrisError(
            "Redis may evict keys, which would silently empty charts. Set maxmemory-policy to noeviction."
        )
    if not info.get("aof_enabled"):
        logger.warning("Redis has no append-only file, so each restart of it means a rebuild from Kafka")


def connect_redis(url: str, prefix: str) -> RedisServer:
    """Connect to one server, and refuse it if it is not usable."""
    server = open_redis(url)
    require_usable(server, prefix)
    return server
