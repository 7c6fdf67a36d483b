"""The keeper on one machine, in a SQLite file of its own."""

import time
from hashlib import sha256
from pathlib import Path

from shared.chart.time import FOREVER
from shared.storage.database import Database

_SCHEMA = (
    "CREATE TABLE kept (key BLOB PRIMARY KEY, value BLOB, until REAL) WITHOUT ROWID",
    "CREATE INDEX kept_by_end ON kept (until)",
)


class SqliteKeeper:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, outlives_power_cut=False)

    def keep(self, key: str, value: bytes, seconds: float = FOREVER) -> bytes | None:
        name, now = sha256(key.encode(errors="replace")).digest(), time.time()
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM kept WHERE until < ?", (now,))
            if connection.execute("INSERT OR IGNORE INTO kept VALUES (?, ?, ?)", (name, value, now + seconds)).rowcount:
                return None
            return bytes(connection.execute("SELECT value FROM kept WHERE key = ?", (name,)).fetchall()[0][0])

    def close(self) -> None:
        self._database.close()
