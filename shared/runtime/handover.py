"""Hands decoded records from ingest to a scoring stage in the same process, which then need not decode them again.

The stage still reads every message from the log. It takes records from here only for the very same bytes.
"""

import threading
from typing import Generic, TypeVar

from xxhash import xxh3_64_intdigest

T = TypeVar("T")


class Handover(Generic[T]):
    """A Handover keeps what some messages were encoded from, until they are read."""

    def __init__(self) -> None:
        self.capacity_bytes = 0
        """Messages of this total size may wait. It stays 0 in a process that does not read them."""
        self._waiting: dict[int, tuple[bytes, T]] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def keep(self, encoded: bytes, original: T) -> None:
        """Keep the original of a message. If the reader is far behind, all that waits is forgotten first."""
        if len(encoded) > self.capacity_bytes:
            return
        with self._lock:
            self._bytes += len(encoded)
            if self._bytes > self.capacity_bytes:
                self._waiting, self._bytes = {}, len(encoded)
            self._waiting[xxh3_64_intdigest(encoded)] = encoded, original

    def take(self, encoded: bytes) -> T | None:
        """Return the original of a message and forget it, or return None if it is not kept."""
        if not self._waiting:
            return None
        with self._lock:
            kept, original = self._waiting.pop(xxh3_64_intdigest(encoded), (b"", None))
            self._bytes -= len(kept)
        return original if kept == encoded else None
