"""Reads, fences and deletes the keys of format 1, in which each row of each table was a hash of its own."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
import redis

from febris.shared.storage.ports import Position

MODEL_SCOPES = {"bn": "uti", "sbi": "sbi", "imaging": "dmsa", "risk": "ied", "meningitis": "meningitis"}
"""Each of these services had a scope and a consumer group of its name, for this model."""

LEDGER, WRITE_BACK, FEED, SCANS = OTHER_SCOPES = "ledger", "write-back", "feed", "scans"
"""These scopes and groups have kept their names, and their rows have kept their meaning."""

_KEYS_PER_BATCH = 500

Fields = dict[str, bytes]
TableKey = tuple[str, str]
"""This is a table's name, and a key in it."""


class OldScope:
    """An OldScope is one consumer group's state on one server, as release 0.1.0 wrote it."""

    def __init__(self, server: redis.Redis, prefix: str, name: str) -> None:
        self.name, self.server, self._prefix = name, server, f"{prefix}:{name}:"
        self._fences = f"{self._prefix}fences".encode()

    def positions(self) -> dict[int, Position]:
        """Return the position of each partition. There are none if the service never ran with this server."""
        stored: Any = self.server.hgetall(f"{self._prefix}positions")
        return {int(partition): msgspec.msgpack.decode(value, type=Position) for partition, value in stored.items()}

    def _names(self, beginning: str) -> Iterator[list[bytes]]:
        names = self.server.scan_iter(f"{self._prefix}{beginning}*", count=10 * _KEYS_PER_BATCH)
        while some := list(islice(names, _KEYS_PER_BATCH)):
            yield some

    def batches(self, table: str = "") -> Iterator[list[TableKey]]:
        """Yield the keys of one table or of all, a batch at a time. Redis may give one more than once."""
        for names in self._names(f"row:{table}:" if table else "row:"):
            parts = (name.decode().removeprefix(f"{self._prefix}row:").partition(":") for name in names)
            yield [(its_table, key) for its_table, _, key in parts]

    def read(self, keys: Sequence[TableKey]) -> list[Fields]:
        """Return the fields of each of these keys, in the same order. One that is absent has none."""
        with self.server.pipeline(transaction=False) as pipeline:
            for table, key in keys:
                pipeline.hgetall(f"{self._prefix}row:{table}:{key}")
            return [{field.decode(): value for field, value in fields.items()} for fields in pipeline.execute()]

    def timers(self, partition: int) -> Iterator[dict[str, float]]:
        """Yield a partition's timers, a batch at a time."""
        timers = self.server.zscan_iter(f"{self._prefix}timers:{partition}", count=_KEYS_PER_BATCH)
        while some := list(islice(timers, _KEYS_PER_BATCH)):
            yield {key.decode(): due for key, due in some}

    def fence_for_good(self) -> None:
        """Make every claim and commit of the old release fail, by putting a text where it expects a hash.

        A replica that was frozen is in no group, and looks at the format only when it starts.
        """
        self.server.set(self._fences, "upgraded")

    def delete(self) -> None:
        """Delete every key of the scope but its fence."""
        for names in self._names(""):
            if unwanted := set(names) - {self._fences}:
                self.server.unlink(*unwanted)


def copy_key_values(source: redis.Redis, target: redis.Redis, prefix: str) -> None:
    """Copy the secret that signs links, and the tokens that have been used, with the time that each has left."""
    for name in source.scan_iter(f"{prefix}:kept:*", count=10 * _KEYS_PER_BATCH):
        value, milliseconds = source.pipeline().get(name).pttl(name).execute()  # type: ignore[union-attr]
        if value is not None:
            target.set(name, value, px=milliseconds if milliseconds > 0 else None)
