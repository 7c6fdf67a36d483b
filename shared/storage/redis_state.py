"""This module keeps state in Redis, with a hash for each key of each table, and one fenced script for each commit.

The fence is a random epoch with a count of its commits. It therefore stops a former owner, and also the present one
if Redis has lost everything or has come back from an earlier moment.
"""

import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any, cast

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from febris.shared.chart.time import FOREVER
from febris.shared.errors import FebrisError
from febris.shared.storage.ports import FORMAT, Claim, FencedError, Position, Row, StorageError
from febris.shared.telemetry.logs import logger

_KEYS_PER_READ = 2000

# ARGV: prefix, partition, fence, next fence, position, number of timers, (key, due)...,
#       (operation, table, key, field, value)...
# The operation is s to set or d to delete, in capitals for a listed table.
_COMMIT = """
local prefix, partition, timers_end = ARGV[1], ARGV[2], 6 + 2 * ARGV[6]
if redis.call('HGET', prefix .. 'fences', partition) ~= ARGV[3] then return 0 end
redis.call('HSET', prefix .. 'fences', partition, ARGV[4])
if ARGV[5] ~= '' then redis.call('HSET', prefix .. 'positions', partition, ARGV[5]) end
local timers = prefix .. 'timers:' .. partition
for i = 7, timers_end, 2 do
    if ARGV[i + 1] == '' then redis.call('ZREM', timers, ARGV[i])
    else redis.call('ZADD', timers, ARGV[i + 1], ARGV[i]) end
end
for i = timers_end + 1, #ARGV, 5 do
    local operation, key = ARGV[i], prefix .. 'row:' .. ARGV[i + 1] .. ':' .. ARGV[i + 2]
    if operation == 's' or operation == 'S' then
        redis.call('HSET', key, ARGV[i + 3], ARGV[i + 4])
        if operation == 'S' then redis.call('SADD', prefix .. 'keys:' .. ARGV[i + 1], ARGV[i + 2]) end
    elseif redis.call('HDEL', key, ARGV[i + 3]) == 1 and operation == 'D' and redis.call('EXISTS', key) == 0 then
        redis.call('SREM', prefix .. 'keys:' .. ARGV[i + 1], ARGV[i + 2])
    end
end
return 1
"""
# ARGV: the table's prefix, keys...
_READ = """
local found = {}
for i = 2, #ARGV do found[i - 1] = redis.call('HGETALL', ARGV[1] .. ARGV[i]) end
return found
"""
# ARGV: prefix, now, limit, since, (partition, fence)...
_DUE = """
local found = {}
for i = 5, #ARGV, 2 do
    if redis.call('HGET', ARGV[1] .. 'fences', ARGV[i]) ~= ARGV[i + 1] then return -1 end
    local timers = ARGV[1] .. 'timers:' .. ARGV[i]
    found[#found + 1] = redis.call('ZRANGEBYSCORE', timers, ARGV[4], ARGV[2], 'LIMIT', 0, ARGV[3])
end
return found
"""


@contextmanager
def _as_storage_error() -> Iterator[None]:
    """Raise Redis's errors as StorageError. Only a failure to connect is quoted: a script's may hold its arguments."""
    try:
        yield
    except redis.RedisError as error:
        cause = str(error) if isinstance(error, redis.ConnectionError) else type(error).__name__
        raise StorageError(f"Redis: {cause}") from error


def connect_redis(url: str, prefix: str) -> redis.Redis:
    """Connect to Redis, and refuse one that holds a newer format or that may evict keys."""
    client = redis.Redis.from_url(url, socket_timeout=10, socket_connect_timeout=3, retry=Retry(NoBackoff(), 0))
    with _as_storage_error():
        client.set(f"{prefix}:format", FORMAT, nx=True)
        found, info = int(cast(bytes, client.get(f"{prefix}:format"))), client.info()
    if found > FORMAT:
        raise FebrisError(f"Redis holds state from a newer Febris (format {found}). Upgrade Febris.")
    if info.get("maxmemory") and str(info.get("maxmemory_policy")).startswith("allkeys"):
        raise FebrisError(
            "Redis may evict keys, which would silently empty charts. Set maxmemory-policy to noeviction."
        )
    if not info.get("aof_enabled"):
        logger.warning("Redis has no append-only file, so each restart of it means a rebuild from Kafka")
    return client


class RedisKeyValueStore:
    """A RedisKeyValueStore is a KeyValueStore that all the replicas of a cluster share."""

    def __init__(self, client: redis.Redis, prefix: str) -> None:
        self._client, self._prefix = client, f"{prefix}:kept:"

    def set_if_absent(self, key: str, value: bytes, seconds: float = FOREVER) -> bytes | None:
        """Read and set the key in one transaction. Redis itself deletes it when it expires."""
        name = self._prefix.encode() + key.encode(errors="replace")
        expiry = None if seconds == FOREVER else ceil(seconds)
        with _as_storage_error(), self._client.pipeline() as pipeline:
            before: bytes | None = pipeline.get(name).set(name, value, ex=expiry, nx=True).execute()[0]  # type: ignore[union-attr]
        return before


class RedisState:
    """A RedisState is the State of one scope of a cluster."""

    def __init__(self, client: redis.Redis, prefix: str, scope: str, listed: Collection[str]) -> None:
        """Open a scope. Only the `listed` tables can be counted or iterated, since each costs a set of its keys."""
        self._client, self._prefix, self._listed = client, f"{prefix}:{scope}:", frozenset(listed)
        self._commit, self._read, self._due = map(client.register_script, (_COMMIT, _READ, _DUE))
        self._commits: dict[Claim, int] = {}

    def _fence(self, claim: Claim, ahead: int = 0) -> str:
        """Return the fence that Redis should hold for this claim now, or after `ahead` more commits."""
        return f"{claim.epoch}:{self._commits.get(claim, 0) + ahead}"

    def _index(self, table: str) -> str:
        """Return the name of the set that holds a listed table's keys."""
        if table not in self._listed:
            raise LookupError(f"{table} is not a listed table")
        return f"{self._prefix}keys:{table}"

    def claim(self, partition: int) -> Claim:
        """Take over a partition with a random epoch, which cannot repeat even if Redis has lost its data."""
        claim = Claim(partition, secrets.randbits(62))
        self._commits = {held: count for held, count in self._commits.items() if held.partition != partition}
        with _as_storage_error():
            self._client.hset(f"{self._prefix}fences", str(partition), self._fence(claim))
        return claim

    def positions(self) -> dict[int, Position]:
        """Return the positions, which are all in one hash."""
        with _as_storage_error():
            stored = cast(dict[bytes, bytes], self._client.hgetall(f"{self._prefix}positions"))
        return {int(partition): msgspec.msgpack.decode(value, type=Position) for partition, value in stored.items()}

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        """Return the keys' fields, reading up to 2,000 keys in each round trip."""
        found, wanted = {}, list(keys)
        for start in range(0, len(wanted), _KEYS_PER_READ):
            some = wanted[start : start + _KEYS_PER_READ]
            with _as_storage_error():
                hashes = self._read(args=[f"{self._prefix}row:{table}:", *some])
            for key, flat in zip(some, hashes, strict=True):
                if flat:
                    found[key] = dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
        return found

    def keys(self, table: str) -> Iterator[str]:
        """Yield a listed table's keys in no order. Redis may give one more than once."""
        with _as_storage_error():
            yield from map(bytes.decode, self._client.sscan_iter(self._index(table), count=5000))

    def count(self, table: str) -> int:
        """Return the size of a listed table's set of keys, in constant time."""
        with _as_storage_error():
            return self._client.scard(self._index(table))

    def due(self, claims: Collection[Claim], now: float, limit: int, since: float = -FOREVER) -> dict[int, list[str]]:
        """Check every fence and return the due timers, in one script."""
        fences = [text for claim in claims for text in (str(claim.partition), self._fence(claim))]
        with _as_storage_error():
            found = self._due(args=[self._prefix, now, limit, since, *fences])
        if found == -1:
            raise FencedError(f"A partition of {self._prefix} has a new owner, or Redis has lost state.")
        return {claim.partition: list(map(bytes.decode, keys)) for claim, keys in zip(claims, found, strict=True)}

    def count_due(self, partitions: Collection[int], now: float) -> int:
        """Count the due timers of all the partitions in one round trip."""
        with _as_storage_error(), self._client.pipeline(transaction=False) as pipeline:
            for partition in partitions:
                pipeline.zcount(f"{self._prefix}timers:{partition}", "-inf", now)
            return sum(pipeline.execute())

    def commit(
        self, claim: Claim, rows: Sequence[Row], timers: Mapping[str, float | None], position: Position | None
    ) -> None:
        """Check the fence, advance it and store everything, in one script."""
        arguments: list[Any] = [self._prefix, claim.partition, self._fence(claim), self._fence(claim, ahead=1)]
        arguments += [b"" if position is None else msgspec.msgpack.encode(position), len(timers)]
        for key, due in timers.items():
            arguments += key, b"" if due is None else due
        for table, key, field, value in rows:
            operation = b"d" if value is None else b"s"
            if table in self._listed:
                operation = operation.upper()
            arguments += operation, table, key, field, value or b""
        with _as_storage_error():
            accepted = self._commit(args=arguments)
        if not accepted:
            raise FencedError(
                f"Partition {claim.partition} of {self._prefix} has a new owner, or Redis has lost state."
            )
        self._commits[claim] = self._commits.get(claim, 0) + 1
