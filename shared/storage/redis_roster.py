"""Keeps in Redis what the replicas that score must agree on: which models run, and under what conditions."""

from collections.abc import Collection, Mapping
from typing import cast

import redis

from febris.shared.storage.redis_server import as_storage_error

# KEYS: the lease. ARGV: milliseconds, (subject, value)...
_HOLD = """
local differing = {}
for i = 2, #ARGV, 2 do
    local held = redis.call('HGET', KEYS[1], ARGV[i])
    if held and held ~= ARGV[i + 1] then differing[#differing + 1] = ARGV[i] end
end
if #differing == 0 then
    redis.call('HSET', KEYS[1], unpack(ARGV, 2))
    redis.call('PEXPIRE', KEYS[1], ARGV[1])
end
return differing
"""


class RedisRoster:
    """A RedisRoster has the set of models that a deployment runs, and a lease on the conditions of scoring."""

    def __init__(self, client: redis.Redis, prefix: str) -> None:
        self._client, self._models, self._lease = client, f"{prefix}:roster:models", f"{prefix}:roster:lease"

    def models(self) -> set[str]:
        """Return the names of the models that run."""
        with as_storage_error():
            return set(map(bytes.decode, cast(set[bytes], self._client.smembers(self._models))))

    def add(self, names: Collection[str]) -> None:
        """Add these models to those that run. None is ever taken out."""
        if names:
            with as_storage_error():
                self._client.sadd(self._models, *names)

    def hold(self, conditions: Mapping[str, bytes], seconds: float) -> list[str]:
        """Take or renew the lease for these conditions, unless it has others. Return the subjects that differ."""
        pairs = [part for subject, value in conditions.items() for part in (subject.encode(), value)]
        with as_storage_error():
            differing = self._client.eval(_HOLD, 1, self._lease, round(seconds * 1000), *pairs)
        return sorted(map(bytes.decode, cast(list[bytes], differing)))
