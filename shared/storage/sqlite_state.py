"""State on one machine: every consumer group's rows, timers and position, in one SQLite file."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import msgspec

from shared.storage.database import Database
from shared.storage.ports import Claim, FencedError, Position, Row

_SCHEMA = (
    "CREATE TABLE rows (tbl TEXT, key TEXT, field TEXT, value BLOB, PRIMARY KEY (tbl, key, field)) WITHOUT ROWID",
    "CREATE TABLE timers (scope TEXT, part INTEGER, key TEXT, due REAL, PRIMARY KEY (scope, part, key)) WITHOUT ROWID",
    "CREATE INDEX timers_by_due ON timers (scope, part, due)",
    "CREATE TABLE claims (scope TEXT, part INTEGER, epoch INTEGER, position BLOB, PRIMARY KEY (scope, part))",
)
_KEYS_PER_QUERY = 500


def open_state(path: Path | None) -> Database:
    return Database(path, _SCHEMA)


class SqliteState:
    def __init__(self, database: Database, scope: str) -> None:
        self._database = database
        self._scope = scope

    def _table(self, name: str) -> str:
        return f"{self._scope}/{name}"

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
            for key, field, value in self._database.query(sql, self._table(table), *some):
                found.setdefault(key, {})[field] = value
        return found

    def keys(self, table: str) -> Iterator[str]:
        sql = "SELECT DISTINCT key FROM rows WHERE tbl = ? AND key > ? ORDER BY key LIMIT 1000"
        after = ""
        while rows := self._database.query(sql, self._table(table), after):
            yield from (key for (key,) in rows)
            (after,) = rows[-1]

    def count(self, table: str) -> int:
        return int(self._database.query("SELECT count(DISTINCT key) FROM rows WHERE tbl = ?", self._table(table))[0][0])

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
        owner = self._scope, claim.partition
        with self._database.transaction() as connection:
            self._require(claim, connection)
            if position is not None:
                encoded = msgspec.msgpack.encode(position)
                connection.execute("UPDATE claims SET position = ? WHERE scope = ? AND part = ?", (encoded, *owner))
            for deleting, run in groupby(rows, key=lambda row: row[3] is None):
                if deleting:
                    sql = "DELETE FROM rows WHERE tbl = ? || ? AND key = ? AND field = ?"
                    connection.executemany(sql, [(self._table(""), *row[:3]) for row in run])
                else:
                    prefix = self._table("")
                    connection.executemany("REPLACE INTO rows VALUES (? || ?, ?, ?, ?)", [(prefix, *r) for r in run])
            for key, due in timers.items():
                if due is None:
                    connection.execute("DELETE FROM timers WHERE scope = ? AND part = ? AND key = ?", (*owner, key))
                else:
                    connection.execute("REPLACE INTO timers VALUES (?, ?, ?, ?)", (*owner, key, due))
