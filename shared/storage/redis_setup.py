"""This module refuses a Redis that Febris cannot safely keep its state in."""

from collections.abc import Sequence
from typing import NamedTuple

from febris.shared.errors import FebrisError
from febris.shared.storage.ports import FORMAT
from febris.shared.storage.redis_server import RedisServer, Script, as_storage_error
from febris.shared.telemetry.logs import logger

# ARGV: the format's key, the place's key, and the values to give them if they have none
_MARKS = Script("""
if #ARGV > 2 then
    for i = 1, 2 do
        if redis.call('EXISTS', ARGV[i]) == 0 then redis.call('SET', ARGV[i], ARGV[i + 2]) end
    end
end
return redis.call('MGET', ARGV[1], ARGV[2])
""")


class Place(NamedTuple):
    """A Place is where a server stands in the `redis` setting, which decides the partitions that it holds."""

    number: int
    servers: int

    def __str__(self) -> str:
        return f"{self.number} of {self.servers}"


ALONE = Place(1, 1)


def format_key(prefix: str) -> str:
    """Return the name of the key that holds the stored format's number. It is the same in every format."""
    return f"{prefix}:format"


def _require_marks(server: RedisServer, prefix: str, place: Place, *, mark: bool, oldest_format: int = FORMAT) -> None:
    """Refuse a server that is marked with another format or place. With `mark`, an unmarked one is first given ours."""
    ours = (FORMAT, str(place)) if mark else ()
    found_format, found_place = server.run(_MARKS, format_key(prefix), f"{prefix}:place", *ours)
    if (found := int(found_format or FORMAT)) > FORMAT:
        raise FebrisError(f"Redis holds state from a newer Febris (format {found}). Upgrade Febris.")
    if found < oldest_format:
        raise FebrisError(
            f"Redis holds state in format {found}, which has not been upgraded. Stop every service, and start it again."
        )
    if found_place and found_place.decode() != str(place):
        raise FebrisError(
            f"FEBRIS_REDIS names a Redis as server {place}, but it holds the state of server {found_place.decode()}. "
            "Put the list back as it was, or name only empty servers, which are then filled from Kafka."
        )


def require_own(server: RedisServer, prefix: str, place: Place) -> None:
    """Refuse a server that holds another format, or other partitions. An empty one is marked with what it will hold."""
    _require_marks(server, prefix, place, mark=False)
    _require_marks(server, prefix, place, mark=True)


def _require_safe_settings(server: RedisServer) -> None:
    with as_storage_error():
        info = server.info()
    if info.get("maxmemory") and str(info.get("maxmemory_policy")).startswith("allkeys"):
        raise FebrisError(
            "Redis may evict keys, which would silently empty charts. Set maxmemory-policy to noeviction."
        )
    if not info.get("aof_enabled"):
        logger.warning("Redis has no append-only file, so each restart of it means a rebuild from Kafka")


def require_usable(servers: Sequence[RedisServer], prefix: str, oldest_format: int = FORMAT) -> None:
    """Refuse servers that hold another format, are out of order or may evict keys. Only then mark the empty ones."""
    places = [(server, Place(number, len(servers))) for number, server in enumerate(servers, 1)]
    for server, place in places:
        _require_marks(server, prefix, place, mark=False, oldest_format=oldest_format)
        _require_safe_settings(server)
    for server, place in places:
        _require_marks(server, prefix, place, mark=True, oldest_format=oldest_format)
