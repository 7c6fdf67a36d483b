"""The log on one machine: one partition, in one SQLite file."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from shared.chart.time import FOREVER, Clock
from shared.storage.database import Database
from shared.storage.ports import Entry, Message, Topic

_SCHEMA = (
    "CREATE TABLE entries (topic TEXT, position INTEGER, at REAL, key TEXT, value BLOB, UNIQUE (topic, position))",
    "CREATE TABLE ends (topic TEXT PRIMARY KEY, position INTEGER) WITHOUT ROWID",
)
_BYTES_PER_READ = 4 << 20
_TRIM_STEP = 2000


class SqliteLog:
    def __init__(self, path: Path, clock: Clock = time.time) -> None:
        self._database = Database(path, _SCHEMA)
        self._clock = clock
        self.listeners: dict[Topic, list[Callable[[], None]]] = {topic: [] for topic in Topic}
        """Called after each append by this process. Appends by others are found by polling."""

    def partitions(self) -> Sequence[int]:
        return (0,)

    def partition_of(self, key: str) -> int:
        return 0

    def append(self, messages: Sequence[Message]) -> None:
        now = self._clock()
        with self._database.transaction() as connection:
            ends = dict(connection.execute("SELECT topic, position FROM ends"))
            rows = []
            for topic, key, value in messages:
                position = ends.get(topic, 0)
                rows.append((topic.value, position, now, key, value))
                ends[topic.value] = position + 1
            connection.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", rows)
            connection.executemany("REPLACE INTO ends VALUES (?, ?)", ends.items())
        for topic in {message.topic for message in messages}:
            for listener in self.listeners[topic]:
                listener()

    def read(self, topic: Topic, partition: int, offset: int, limit: int) -> list[Entry]:
        sql = "SELECT position, key, value FROM entries WHERE topic = ? AND position >= ? ORDER BY position LIMIT ?"
        entries, size = [], 0
        with self._database.reading() as connection, closing(connection.execute(sql, (topic, offset, limit))) as rows:
            for row in rows:
                entries.append(Entry(*row))
                size += len(row[2])
                if size >= _BYTES_PER_READ:
                    break
        return entries

    def ends(self, topic: Topic) -> dict[int, int]:
        rows = self._database.query("SELECT position FROM ends WHERE topic = ?", topic)
        return {0: rows[0][0] if rows else 0}

    def trim(self, topic: Topic, *, below: float = FOREVER, before: float = FOREVER) -> None:
        """Drop the entries below an offset that were appended before a time, in steps short enough not to be felt."""
        sql = """DELETE FROM entries WHERE at < ? AND rowid IN
                 (SELECT rowid FROM entries WHERE topic = ? AND position < ? ORDER BY position LIMIT ?)"""
        dropped = _TRIM_STEP
        while dropped == _TRIM_STEP:
            with self._database.transaction() as connection:
                dropped = connection.execute(sql, (before, topic, below, _TRIM_STEP)).rowcount

    def close(self) -> None:
        self._database.close()
