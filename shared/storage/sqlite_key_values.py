"""This module implements the key-value store on one machine."""

import time
from hashlib import sha256
from pathlib import Path

from febris.shared.chart.time import FOREVER, HOUR
from febris.shared.storage.database import Database

_SCHEMA = (
    "CREATE TABLE kept (key BLOB PRIMARY KEY, value BLOB, until REAL) WITHOUT ROWID",
    "CREATE INDEX kept_by_end ON kept (until)",
)


def _digest(key: str) -> bytes:
    return sha256(key.encode(errors="replace")).digest()


class SqliteKeyValueStore:
    """A SqliteKeyValueStore is a KeyValueStore in a SQLite file of its own, which holds only digests of the keys."""

    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, outlives_power_cut=False)
        self._purged_at_uptime, self._purged_at = time.monotonic(), time.time()

    def set_if_absent(self, key: str, value: bytes, seconds: float = FOREVER) -> bytes | None:
        """Store the value unless the key has one, and once an hour delete the keys that have expired."""
        name, now = _digest(key), time.time()
        with self._database.transaction() as connection:
            if time.monotonic() > self._purged_at_uptime + HOUR:
                # The clock may be wrong for a while, so two readings an hour apart must agree that a key has expired.
                connection.execute("DELETE FROM kept WHERE until < ?", (min(now, self._purged_at),))
                self._purged_at_uptime, self._purged_at = time.monotonic(), now
            connection.execute("DELETE FROM kept WHERE key = ? AND until < ?", (name, now))
            if connection.execute("INSERT OR IGNORE INTO kept VALUES (?, ?, ?)", (name, value, now + seconds)).rowcount:
                return None
            return bytes(connection.execute("SELECT value FROM kept WHERE key = ?", (name,)).fetchall()[0][0])

    def get(self, key: str) -> bytes | None:
        """Read the value without waiting for a write."""
        rows = self._database.query("SELECT value FROM kept WHERE key = ? AND until >= ?", _digest(key), time.time())
        return bytes(rows[0][0]) if rows else None

    def delete(self, key: str) -> None:
        """Delete the value, so that not even a power cut brings it back."""
        with self._database.transaction() as connection:
            deleted = connection.execute("DELETE FROM kept WHERE key = ?", (_digest(key),)).rowcount
        if deleted:
            self._database.flush()

    def close(self) -> None:
        """Close the file, which keeps its values for the next start."""
        self._database.close()
