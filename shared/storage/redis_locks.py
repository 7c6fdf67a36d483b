"""This module has a lock in Redis for long work, which is freed soon after its holder dies."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import redis

from febris.shared.storage.ports import FencedError
from febris.shared.storage.redis_server import as_storage_error

LOCK_SECONDS = 10.0


class RenewedLock:
    """A RenewedLock is renewed by a thread for as long as it is held."""

    def __init__(self, client: redis.Redis, name: str) -> None:
        self._lock = client.lock(name, timeout=LOCK_SECONDS, thread_local=False)

    @contextmanager
    def held(self, *, wait: bool = True) -> Iterator["RenewedLock"]:
        """Take the lock for the block. Without `wait`, raise FencedError if another process has it."""
        with as_storage_error():
            if not self._lock.acquire(blocking=wait):
                raise FencedError("Another process holds the lock.")
        released = threading.Event()
        threading.Thread(target=self._renew, args=[released], name="lock", daemon=True).start()
        try:
            yield self
        finally:
            released.set()
            with suppress(redis.RedisError):  # It lapses by itself.
                self._lock.release()

    def _renew(self, released: threading.Event) -> None:
        while not released.wait(LOCK_SECONDS / 4):
            with suppress(redis.RedisError):  # If it has lapsed, `require_held` says so.
                self._lock.reacquire()

    def is_taken(self) -> bool:
        """Tell whether any process holds the lock."""
        with as_storage_error():
            return bool(self._lock.locked())

    def require_held(self) -> None:
        """Raise FencedError if the lock has lapsed, as it does while its holder is frozen."""
        if not self._lock.owned():
            raise FencedError("This process has lost its lock in Redis, and another may have taken over its work.")
