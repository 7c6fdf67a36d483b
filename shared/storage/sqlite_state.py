"""State on one machine: every consumer group's rows, timers and position, in one SQLite file."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from zlib import crc32

import msgspec

from shared.storage.database import Database, insert
from shared.storage.ports import Claim, FencedError, Position, Row

_SCHEMA = (
    # With a rowid, values are appended. Keys are often random, and would scatter them over the file.
    "CREATE TABLE rows (tbl INTEGER, key TEXT, field TEXT, value BLOB, UNIQUE (tbl, key, field))",
    "CREATE TABLE timers (scope TEXT, part INTEGER, key TEXT, due REAL, PRIMARY KEY (scope, part, key)) WITHOUT ROWID",
    "CREATE INDEX timers_by_due ON timers (scope, part, due)",
    "CREATE TABLE claims (scope TEXT, part INTEGER, epoch INTEGER, position BLOB, PRIMARY KEY (scope, part))",
)
_KEYS_PER_QUERY = 500


def open_state(path: Path | None) -> Database:
    """A power cut may undo its last commits. They are then made again from the log, so flush before trimming that."""
    return Database(path, _SCHEMA, outlives_power_cut=False, cache_mib=32 if path else 192)


class _Numbers(dict[str, int]):
    """Each of a scope's tables goes by a number, which is smaller and quicker than its name."""

    def __init__(self, scope: str) -> None:
        self._scope = scope

    def __missing__(self, table: str) -> int:
        return self.setdefault(table, crc32(f"{self._scope}/{table}".encode()))


class SqliteState:
    def __init__(self, database: Database, scope: str) -> None:
        self._database = database
        self._scope, self._names = scope, _Numbers(scope)

    def claim(self, partition: int) -> Claim:
        sql = "INSERT INTO claims VALUES (?, ?, 1, NULL) ON CONFLICT DO UPDATE SET epoch = epoch + 1 RETURNING epoch"
        with self._database.transaction() as connection:
            return Claim(partition, connection.execute(sql, (self._scope, partition)).fetchall()[0][0])

    def positions(self) -> dict[int, Position]:
        rows = self._database.query("SELECT part, position FROM claims WHERE scope = ?", self._scope)
        return {part: msgspec.msgpack.decode(position, type=Position) for part, position in rows if position}

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        found: dict[str, dict[str, bytes]] = {}
        wanted = list(keys)
        for start in range(0, len(wanted), _KEYS_PER_QUERY):
            some = wanted[start : start + _KEYS_PER_QUERY]
            # Padding to a power of two keeps the number of distinct statements within SQLite's cache of them.
            some += some[:1] * ((1 << (len(some) - 1).bit_length()) - len(some))
            sql = f"SELECT key, field, value FROM rows WHERE tbl = ? AND key IN ({','.join('?' * len(some))})"
            for key, field, value in self._database.query(sql, self._names[table], *some):
                found.setdefault(key, {})[field] = value
        return found

    def keys(self, table: str) -> Iterator[str]:
        sql = "SELECT DISTINCT key FROM rows WHERE tbl = ? AND key > ? ORDER BY key LIMIT 1000"
        after = ""
        while rows := self._database.query(sql, self._names[table], after):
            yield from (key for (key,) in rows)
            (after,) = rows[-1]

    def count(self, table: str) -> int:
        return int(self._database.query("SELECT count(DISTINCT key) FROM rows WHERE tbl = ?", self._names[table])[0][0])

    def _require(self, claim: Claim, connection: sqlite3.Connection) -> None:
        sql = "SELECT epoch FROM claims WHERE scope = ? AND part = ?"
        if connection.execute(sql, (self._scope, claim.partition)).fetchall() != [(claim.epoch,)]:
            raise FencedError(f"Partition {claim.partition} of {self._scope} has a new owner.")

    def due(self, claims: Collection[Claim], now: float, limit: int) -> dict[int, list[str]]:
        sql = "SELECT key FROM timers WHERE scope = ? AND part = ? AND due <= ? ORDER BY due LIMIT ?"
        found = {}
        with self._database.reading() as connection:
            for claim in claims:
                self._require(claim, connection)
                found[claim.partition] = [
                    key for (key,) in connection.execute(sql, (self._scope, claim.partition, now, limit))
                ]
        return found

    def count_due(self, partitions: Collection[int], now: float) -> int:
        sql = "SELECT count(*) FROM timers WHERE scope = ? AND part = ? AND due <= ?"
        return sum(self._database.query(sql, self._scope, partition, now)[0][0] for partition in partitions)

    def commit(
        self, claim: Claim, rows: Sequence[Row], timers: Mapping[str, float | None], position: Position | None
    ) -> None:
        owner, names = (self._scope, claim.partition), self._names
        with self._database.transaction() as connection:
            self._require(claim, connection)
            if position is not None:
                encoded = msgspec.msgpack.encode(position)
                connection.execute("UPDATE claims SET position = ? WHERE scope = ? AND part = ?", (encoded, *owner))
            for deleting, run in groupby(rows, key=lambda row: row[3] is None):
                if deleting:
                    sql = "DELETE FROM rows WHERE tbl = ? AND key = ? AND field = ?"
                    connection.executemany(sql, [(names[table], key, field) for table, key, field, _ in run])
                else:
                    insert(
                        connection, "REPLACE INTO rows", [(names[t], key, field, value) for t, key, field, value in run]
                    )
            for key, due in timers.items():
                if due is None:
                    connection.execute("DELETE FROM timers WHERE scope = ? AND part = ? AND key = ?", (*owner, key))
                else:
                    connection.execute("REPLACE INTO timers VALUES (?, ?, ?, ?)", (*owner, key, due))
