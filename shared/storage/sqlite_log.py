"""The log on one machine: one partition, in one SQLite file."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import msgspec
from lz4.block import LZ4BlockError, compress, decompress

from shared.chart.time import FOREVER, Clock
from shared.storage.database import Database
from shared.storage.ports import Entry, Message, StorageError, Topic

# A row holds messages that were appended together, and is numbered by the offset that follows its last.
_SCHEMA = tuple(f'CREATE TABLE "{topic}" (end INTEGER PRIMARY KEY, at REAL, messages BLOB)' for topic in Topic)
_APPEND = {t: f'INSERT INTO "{t}" SELECT coalesce(max(end), 0) + ?, ?, ? FROM "{t}"' for t in Topic}
_BYTES_PER_ROW = 256 << 10
_BYTES_PER_READ = 4 << 20
_TRIM_STEP = 500


def _encode(row: list[tuple[str, bytes]]) -> bytes:
    return bytes(compress(msgspec.msgpack.encode(row)))


def _decode(stored: bytes) -> list[tuple[str, bytes]]:
    try:
        return msgspec.msgpack.decode(decompress(stored), type=list[tuple[str, bytes]])
    except (LZ4BlockError, ValueError) as error:
        raise StorageError("The log is damaged. Restore it from a backup.") from error


class SqliteLog:
    def __init__(self, path: Path, clock: Clock = time.time) -> None:
        self._database = Database(path, _SCHEMA, cache_mib=2)
        self._clock = clock
        self.listeners: dict[Topic, list[Callable[[], None]]] = {topic: [] for topic in Topic}
        """Called after each append by this process. Appends by others are found by polling."""

    def partitions(self) -> Sequence[int]:
        return (0,)

    def partition_of(self, key: str) -> int:
        return 0

    def append(self, messages: Sequence[Message]) -> None:
        rows: dict[Topic, list[list[tuple[str, bytes]]]] = defaultdict(lambda: [[]])
        sizes: dict[Topic, int] = defaultdict(int)
        for topic, key, value in messages:
            if sizes[topic] > _BYTES_PER_ROW:
                rows[topic].append([])
                sizes[topic] = 0
            rows[topic][-1].append((key, value))
            sizes[topic] += len(value)
        now = self._clock()
        with self._database.transaction() as connection:
            for topic, some in rows.items():
                for row in some:
                    connection.execute(_APPEND[topic], (len(row), now, _encode(row)))
        for topic in rows:
            for listener in self.listeners[topic]:
                listener()

    def read(self, topic: Topic, partition: int, offset: int, limit: int) -> list[Entry]:
        sql = f'SELECT end, messages FROM "{topic}" WHERE end > ? ORDER BY end'
        entries: list[Entry] = []
        size = 0
        with self._database.reading() as connection, closing(connection.execute(sql, (offset,))) as rows:
            for end, encoded in rows:
                row = _decode(encoded)
                entries += [Entry(n, key, value) for n, (key, value) in enumerate(row, end - len(row)) if n >= offset]
                if len(entries) >= limit or (size := size + sum([len(value) for _, value in row])) >= _BYTES_PER_READ:
                    break
        return entries[:limit]

    def ends(self, topic: Topic) -> dict[int, int]:
        return {0: self._database.query(f'SELECT coalesce(max(end), 0) FROM "{topic}"')[0][0]}

    def trim(self, topic: Topic, *, below: float = FOREVER, before: float = FOREVER) -> None:
        """Drop what is below an offset and was appended before a time, in steps short enough not to be felt.

        The last row is only emptied, since it numbers the next.
        """
        table, last = f'"{topic}"', self.ends(topic)[0]
        oldest = f"SELECT end FROM {table} WHERE end <= ? AND end < ? ORDER BY end LIMIT {_TRIM_STEP}"
        dropped = _TRIM_STEP
        while dropped == _TRIM_STEP:
            with self._database.transaction() as connection:
                sql = f"DELETE FROM {table} WHERE at < ? AND end IN ({oldest})"
                dropped = connection.execute(sql, (before, below, last)).rowcount
                if dropped < _TRIM_STEP and last <= below:
                    sql = f"UPDATE {table} SET messages = ? WHERE at < ? AND end = ?"
                    connection.execute(sql, (_encode([]), before, last))

    def close(self) -> None:
        self._database.close()
