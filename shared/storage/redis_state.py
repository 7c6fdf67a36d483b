"""This module keeps state in one Redis server, with one fenced script for each commit.

The fence is a random epoch with a count of its commits. It therefore stops a former owner, and also the present one
if Redis has lost everything or has come back from an earlier moment.
"""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from febris.shared.chart.time import FOREVER
from febris.shared.storage import redis_scripts as scripts
from febris.shared.storage.abbreviations import abbreviated, written_out
from febris.shared.storage.compression import compressed, decompressed
from febris.shared.storage.ports import UNKNOWN_END, Claim, FencedError, Position, Row
from febris.shared.storage.redis_server import RedisServer, Script
from febris.shared.storage.redis_setup import ALONE, Place, require_own

_KEYS_PER_READ = 2000

_encode = msgspec.msgpack.encode
_decode_position = msgspec.msgpack.Decoder(Position).decode
_decode_keys = msgspec.msgpack.Decoder(dict[bytes, dict[bytes, bytes]]).decode


def _position(stored: bytes) -> Position:
    """Decode a position. One that is marked as behind is rebuilding, until its stage says how far it must read."""
    if stored.startswith(scripts.BEHIND):
        return replace(_decode_position(stored[1:]), rebuild_until=UNKNOWN_END)
    return _decode_position(stored)


def packed(rows: Iterable[Row]) -> bytes:
    """Return rows as the scripts take them, with their keys and fields abbreviated and their values compressed."""
    return _encode(
        [
            (table, abbreviated(key), abbreviated(field), value and compressed(table, key, field, value))
            for table, key, field, value in rows
        ]
    )


def _unpacked(table: str, key: str, stored: Mapping[bytes, bytes]) -> dict[str, bytes]:
    """Return a key's fields and values as they were before they were packed."""
    fields = zip(map(written_out, stored), stored.values(), strict=True)
    return {field: decompressed(table, key, field, value) for field, value in fields}


class RedisState:
    """A RedisState is the State of one scope, on one server."""

    def __init__(self, server: RedisServer, prefix: str, scope: str, place: Place = ALONE) -> None:
        self._server, self._prefix, self._scope, self._place = server, prefix, scope, place
        self._namespace = f"{prefix}:2:{scope}:"
        self._commits: dict[Claim, int] = {}

    def _run(self, script: Script, *arguments: bytes | str | float) -> Any:
        return self._server.run(script, self._namespace, *arguments)

    def _fence(self, claim: Claim, ahead: int = 0) -> str:
        """Return the fence that Redis should hold for this claim now, or after `ahead` more commits."""
        return f"{claim.epoch}:{self._commits.get(claim, 0) + ahead}"

    def _fenced(self) -> FencedError:
        return FencedError(f"A partition of {self._scope} has a new owner, or Redis has lost state.")

    def _listable(self, table: str) -> str:
        if f"{self._scope}:{table}" in scripts.BUCKETED:
            raise ValueError(f"Redis keeps only digests of the keys of {table}, so they cannot be listed or counted.")
        return table

    def require_own(self) -> None:
        """Check the server's format and place again, since it may have been emptied or restored since the start."""
        require_own(self._server, self._prefix, self._place)

    def claim(self, partition: int) -> Claim:
        """Take over a partition with a random epoch, which cannot repeat even if Redis has lost its data."""
        self.require_own()
        self.hold(claim := Claim(partition, secrets.randbits(62)))
        return claim

    def hold(self, claim: Claim) -> None:
        """Make this claim its partition's latest."""
        self._commits = {held: count for held, count in self._commits.items() if held.partition != claim.partition}
        self._run(scripts.CLAIM, claim.partition, self._fence(claim))

    def give_up(self, claim: Claim) -> None:
        """Have every later use of this claim fenced, even if the server cannot be told."""
        self._commits[claim] = -1

    def positions(self) -> dict[int, Position]:
        """Return the positions, which are all in one hash."""
        flat = self._run(scripts.POSITIONS)
        return dict(zip(map(int, flat[::2]), map(_position, flat[1::2]), strict=True))

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        """Return the keys' fields, reading up to 2,000 keys in each round trip."""
        by_abbreviation = {abbreviated(key): key for key in keys}
        found, wanted = {}, list(by_abbreviation)
        for start in range(0, len(wanted), _KEYS_PER_READ):
            reply = self._run(scripts.READ, table, _encode(wanted[start : start + _KEYS_PER_READ]))
            for abbreviation, stored in _decode_keys(reply).items():
                key = by_abbreviation[abbreviation]
                found[key] = _unpacked(table, key, stored)
        return found

    def keys(self, table: str) -> Iterator[str]:
        """Yield a table's keys in no order. Redis may give one more than once."""
        cursor = None
        while cursor != b"0":
            cursor, *keys = self._run(scripts.SCAN, self._listable(table), cursor or 0)
            yield from map(written_out, keys)

    def count(self, table: str) -> int:
        """Return how many keys a table has, in constant time."""
        return int(self._run(scripts.COUNT, self._listable(table)))

    def due(self, claims: Collection[Claim], now: float, limit: int, since: float = -FOREVER) -> dict[int, list[str]]:
        """Check every fence and return the due timers, in one script. It fails if the server could take no commit."""
        fences = [text for claim in claims for text in (str(claim.partition), self._fence(claim))]
        if (found := self._run(scripts.DUE, since, now, limit, *fences)) == -1:
            raise self._fenced()
        return {claim.partition: list(map(written_out, keys)) for claim, keys in zip(claims, found, strict=True)}

    def count_due(self, partitions: Collection[int], now: float) -> int:
        """Count the due timers of all the partitions in one round trip."""
        return int(self._run(scripts.COUNT_DUE, now, *partitions))

    def commit(
        self, claim: Claim, rows: Sequence[Row], timers: Mapping[str, float | None], position: Position | None
    ) -> None:
        """Check the fence, advance it and store everything, in one script."""
        arguments: list[bytes | str | float] = [claim.partition, self._fence(claim), self._fence(claim, ahead=1)]
        arguments += b"" if position is None else _encode(position), packed(rows)
        for key, due in timers.items():
            arguments += abbreviated(key), b"" if due is None else due
        if not self._run(scripts.COMMIT, *arguments):
            raise self._fenced()
        self._commits[claim] = self._commits.get(claim, 0) + 1
