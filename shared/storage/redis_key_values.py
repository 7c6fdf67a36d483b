"""This module keeps the small values that all the replicas of a cluster share, in Redis."""

from math import ceil

from febris.shared.chart.time import FOREVER
from febris.shared.storage.redis_server import RedisServer, Script

# ARGV: key, value, and perhaps EX with a number of seconds
_SET_IF_ABSENT = Script("""
if redis.call('SET', ARGV[1], ARGV[2], 'NX', unpack(ARGV, 3)) then return false end
return redis.call('GET', ARGV[1])
""")
_GET = Script("return redis.call('GET', ARGV[1])")
_DELETE = Script("return redis.call('DEL', ARGV[1])")


class RedisKeyValueStore:
    """A RedisKeyValueStore is a KeyValueStore on one server."""

    def __init__(self, server: RedisServer, prefix: str) -> None:
        self._server, self._prefix = server, f"{prefix}:kept:"

    def _name(self, key: str) -> bytes:
        return self._prefix.encode() + key.encode(errors="replace")

    def set_if_absent(self, key: str, value: bytes, seconds: float = FOREVER) -> bytes | None:
        """Read and set the key in one script. Redis itself deletes it when it expires."""
        expiry: tuple[str | int, ...] = () if seconds == FOREVER else ("EX", ceil(seconds))
        before: bytes | None = self._server.run(_SET_IF_ABSENT, self._name(key), value, *expiry)
        return before

    def get(self, key: str) -> bytes | None:
        """Read the key from the primary, so that every replica of Febris sees a deletion at once."""
        value: bytes | None = self._server.run(_GET, self._name(key))
        return value

    def delete(self, key: str) -> None:
        """Delete the key."""
        self._server.run(_DELETE, self._name(key))
