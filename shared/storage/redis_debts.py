"""This module keeps in Redis the replays that a cluster owes its charts."""

from collections.abc import Collection
from typing import Any

import redis

from febris.shared.storage.redis_locks import RenewedLock
from febris.shared.storage.redis_server import as_storage_error

_SETTLED_FOR_SECONDS = 3600
"""A cause is not owed again this soon, as a replica may find it before scoring has taken up the replay."""


class ReplayDebts:
    """ReplayDebts has each cause for a replay with the time at which it arose, and says whether scoring waits."""

    def __init__(self, client: redis.Redis, prefix: str) -> None:
        self._client, self._causes = client, f"{prefix}:replays"
        self._awaited = f"{self._causes}:awaited"

    def _settled(self, cause: str) -> str:
        return f"{self._causes}:settled:{cause}"

    def owe(self, cause: str, now: float, wait_seconds: float) -> None:
        """Note a cause and, if it is new, have scoring wait this long for the replay to begin."""
        with as_storage_error():
            if not self._client.hexists(self._causes, cause) and not self._client.exists(self._settled(cause)):
                if wait_seconds:
                    self._client.set(self._awaited, 0, px=round(1000 * wait_seconds), nx=True)
                self._client.hsetnx(self._causes, cause, repr(now))

    def owed(self) -> dict[str, float]:
        """Return the causes that no replay has settled."""
        with as_storage_error():
            causes: Any = self._client.hgetall(self._causes)
        return {cause.decode(): float(since) for cause, since in causes.items()}

    def is_awaited(self) -> bool:
        """Tell whether scoring is to wait for a replay."""
        with as_storage_error():
            return bool(self._client.exists(self._awaited))

    def extend_wait(self, seconds: float) -> None:
        """Have scoring wait this long from now, if it still waits. Only the first try at a replay may do so."""
        with as_storage_error():
            if self._client.get(self._awaited) == b"0":
                self._client.set(self._awaited, 1, px=round(1000 * seconds), xx=True)

    def end_wait(self) -> None:
        """Let scoring go on."""
        with as_storage_error():
            self._client.delete(self._awaited)

    def settle(self, causes: Collection[str]) -> None:
        """Note that a replay has finished which began after these causes arose."""
        with as_storage_error(), self._client.pipeline() as pipeline:
            for cause in causes:
                pipeline.set(self._settled(cause), b"", ex=_SETTLED_FOR_SECONDS)
                pipeline.hdel(self._causes, cause)
            pipeline.delete(self._awaited)
            pipeline.execute()

    def lock(self) -> RenewedLock:
        """Return the lock that a replica holds while it replays."""
        return RenewedLock(self._client, f"{self._causes}:lock")
