"""This module keeps every consumer group's rows, timers and position in one SQLite file, on one machine."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from zlib import crc32

import msgspec

from febris.shared.chart.time import FOREVER
from febris.shared.storage.database import Database
from febris.shared.storage.ports import Claim, FencedError, Position, Row

_SCHEMA = (
    # With a rowid, values are appended. Keys are often random, and would scatter them over the file.
    "CREATE TABLE rows (tbl INTEGER, key TEXT, field TEXT, value BLOB, UNIQUE (tbl, key, field))",
    "CREATE TABLE timers (scope TEXT, part INTEGER, key TEXT, due REAL, PRIMARY KEY (scope, part, key)) WITHOUT ROWID",
    "CREATE INDEX timers_by_due ON timers (scope, part, due)",
    "CREATE TABLE claims (scope TEXT, part INTEGER, epoch INTEGER, position BLOB, PRIMARY KEY (scope, part))",
)
_DELETE = "DELETE FROM rows WHERE tbl = ? AND key = ? AND field = ?"
_KEYS_PER_QUERY = _ROWS_PER_STATEMENT = 512
_COLUMNS = 4


def open_state(path: Path | None) -> Database:
    """Open the state's file, or with no path a scratch database.

    A power cut may undo its last commits. They are then made again from the log, so flush this before trimming that.
    """
    return Database(path, _SCHEMA, outlives_power_cut=False, cache_mib=32 if path else 192)


@cache
def _select_sql(count: int) -> str:
    """Return the statement that reads `count` keys. It is a join, since `IN` would first make an index of them."""
    keys = ",".join(["(?)"] * count)
    return f"SELECT key, field, value FROM (VALUES {keys}) CROSS JOIN rows ON key = column1 AND tbl = ?"


@cache
def _cancel_sql(count: int) -> str:
    return f"DELETE FROM timers WHERE scope = ? AND part = ? AND key IN ({','.join('?' * count)})"


def _padded(keys: list[str]) -> Iterator[list[str]]:
    """Yield the keys of each statement. Padding to a power of two keeps all statements within SQLite's cache."""
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        padded_length = 1 << (len(some) - 1).bit_length()
        yield some + some[:1] * (padded_length - len(some))


@cache
def _replace_sql(table: str, count: int) -> str:
    return f"REPLACE INTO {table} VALUES " + ",".join(["(?,?,?,?)"] * count)


def _write_pending(connection: sqlite3.Connection, values: list[object], table: str = "rows") -> None:
    """Write the rows or the timers whose columns are in this flat list, and empty it.

    Each statement writes many rows, because `executemany` releases the GIL for each row and must wait to get it back.
    """
    start = 0
    while rows_left := (len(values) - start) // _COLUMNS:
        # Using only powers of two keeps the number of distinct statements within SQLite's cache of them.
        count = min(1 << (rows_left.bit_length() - 1), _ROWS_PER_STATEMENT)
        end = start + count * _COLUMNS
        connection.execute(_replace_sql(table, count), values[start:end])
        start = end
    values.clear()


class _TableNumbers(dict[str, int]):
    """This dictionary gives each of a scope's tables a number, which is smaller and quicker than its name."""

    def __init__(self, scope: str) -> None:
        self._scope = scope

    def __missing__(self, table: str) -> int:
        return self.setdefault(table, crc32(f"{self._scope}/{table}".encode()))


class SqliteState:
    """A SqliteState is the State of one scope, in a file that all scopes share."""

    def __init__(self, database: Database, scope: str) -> None:
        self._database = database
        self._scope, self._table_numbers = scope, _TableNumbers(scope)

    def claim(self, partition: int) -> Claim:
        """Take over a partition by counting its epoch up."""
        sql = "INSERT INTO claims VALUES (?, ?, 1, NULL) ON CONFLICT DO UPDATE SET epoch = epoch + 1 RETURNING epoch"
        with self._database.transaction() as connection:
            return Claim(partition, connection.execute(sql, (self._scope, partition)).fetchall()[0][0])

    def positions(self) -> dict[int, Position]:
        """Return the stored positions, leaving out a partition that is claimed but has had no commit."""
        rows = self._database.query("SELECT part, position FROM claims WHERE scope = ?", self._scope)
        return {part: msgspec.msgpack.decode(position, type=Position) for part, position in rows if position}

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        """Return the keys' fields, reading up to 512 keys in each query."""
        found: dict[str, dict[str, bytes]] = {}
        for some in _padded(list(keys)):
            for key, field, value in self._database.query(_select_sql(len(some)), *some, self._table_numbers[table]):
                found.setdefault(key, {})[field] = value
        return found

    def keys(self, table: str) -> Iterator[str]:
        """Yield the keys of any table in order, a page at a time."""
        sql = "SELECT DISTINCT key FROM rows WHERE tbl = ? AND key > ? ORDER BY key LIMIT 1000"
        after = ""
        while rows := self._database.query(sql, self._table_numbers[table], after):
            yield from (key for (key,) in rows)
            (after,) = rows[-1]

    def count(self, table: str) -> int:
        """Count the keys of any table, which takes a scan of its index."""
        return int(
            self._database.query("SELECT count(DISTINCT key) FROM rows WHERE tbl = ?", self._table_numbers[table])[0][0]
        )

    def _require_latest(self, claim: Claim, connection: sqlite3.Connection) -> None:
        sql = "SELECT epoch FROM claims WHERE scope = ? AND part = ?"
        if connection.execute(sql, (self._scope, claim.partition)).fetchall() != [(claim.epoch,)]:
            raise FencedError(f"Partition {claim.partition} of {self._scope} has a new owner.")

    def due(self, claims: Collection[Claim], now: float, limit: int, since: float = -FOREVER) -> dict[int, list[str]]:
        """Return the due timers, after checking that each claim is still the latest."""
        sql = "SELECT key FROM timers WHERE scope = ? AND part = ? AND due BETWEEN ? AND ? ORDER BY due LIMIT ?"
        found = {}
        with self._database.reading() as connection:
            for claim in claims:
                self._require_latest(claim, connection)
                found[claim.partition] = [
                    key for (key,) in connection.execute(sql, (self._scope, claim.partition, since, now, limit))
                ]
        return found

    def count_due(self, partitions: Collection[int], now: float) -> int:
        """Count the due timers, with one query for each partition."""
        sql = "SELECT count(*) FROM timers WHERE scope = ? AND part = ? AND due <= ?"
        return sum(self._database.query(sql, self._scope, partition, now)[0][0] for partition in partitions)

    def commit(
        self, claim: Claim, rows: Sequence[Row], timers: Mapping[str, float | None], position: Position | None
    ) -> None:
        """Check the claim and store everything in one transaction, applying the rows in their order."""
        owner, numbers = (self._scope, claim.partition), self._table_numbers
        with self._database.transaction() as connection:
            self._require_latest(claim, connection)
            if position is not None:
                encoded = msgspec.msgpack.encode(position)
                connection.execute("UPDATE claims SET position = ? WHERE scope = ? AND part = ?", (encoded, *owner))
            values: list[object] = []
            for table, key, field, value in rows:
                if value is not None:
                    # A bytearray is quicker than bytes, for which sqlite3 first looks for an adapter.
                    values += (numbers[table], key, field, bytearray(value))
                else:
                    _write_pending(connection, values)
                    connection.execute(_DELETE, (numbers[table], key, field))
            _write_pending(connection, values)
            values = [column for key, due in timers.items() if due is not None for column in (*owner, key, due)]
            _write_pending(connection, values, "timers")
            for some in _padded([key for key, due in timers.items() if due is None]):
                connection.execute(_cancel_sql(len(some)), (*owner, *some))
