"""Keeps in Redis what the replicas that score must agree on: which models run, and under what conditions."""

from collections.abc import Collection, Mapping

from febris.shared.storage.redis_server import RedisServer, Script

# ARGV: the set of models, then any to add to it. Deleting a key that never exists fails only on a read-only replica.
_MODELS = Script("""
redis.call('DEL', ARGV[1] .. ':none')
if #ARGV > 1 then redis.call('SADD', unpack(ARGV)) end
return redis.call('SMEMBERS', ARGV[1])
""")

# ARGV: the lease, milliseconds, (subject, value)...
_HOLD = Script("""
local differing = {}
for i = 3, #ARGV, 2 do
    local held = redis.call('HGET', ARGV[1], ARGV[i])
    if held and held ~= ARGV[i + 1] then differing[#differing + 1] = ARGV[i] end
end
if #differing == 0 then
    redis.call('HSET', ARGV[1], unpack(ARGV, 3))
    redis.call('PEXPIRE', ARGV[1], ARGV[2])
end
return differing
""")


class RedisRoster:
    """A RedisRoster has the set of models that a deployment runs, and a lease on the conditions of scoring."""

    def __init__(self, server: RedisServer, prefix: str) -> None:
        self._server, self._models, self._lease = server, f"{prefix}:roster:models", f"{prefix}:roster:lease"

    def models(self) -> set[str]:
        """Return the names of the models that run."""
        return set(map(bytes.decode, self._server.run(_MODELS, self._models)))

    def add(self, names: Collection[str]) -> None:
        """Add these models to those that run. None is ever taken out."""
        if names:
            self._server.run(_MODELS, self._models, *names)

    def hold(self, conditions: Mapping[str, bytes], seconds: float) -> list[str]:
        """Take or renew the lease for these conditions, unless it has others. Return the subjects that differ."""
        pairs = [part for subject, value in conditions.items() for part in (subject.encode(), value)]
        return sorted(map(bytes.decode, self._server.run(_HOLD, self._lease, round(seconds * 1000), *pairs)))
