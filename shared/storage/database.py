"""This module opens a SQLite file that threads and processes share, and checks its stored format."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from febris.shared.errors import FebrisError
from febris.shared.storage.ports import FORMAT, StorageError


def is_damage(error: BaseException | None) -> bool:
    """Return whether SQLite found the file to be corrupt, as against being unable to use it just now."""
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


class _AsStorageError:
    """Within this context manager, a failure of SQLite or of the disk is raised as a StorageError."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        """Do nothing, so that one instance can serve every thread."""

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, sqlite3.Error | OSError):
            remedy = " Delete it if it is state.db. Otherwise restore a backup." if is_damage(error) else ""
            raise StorageError(f"{self._name}: {error}.{remedy}") from error


class Database:
    """A Database is one SQLite file, with a connection for writing and another for reading, each behind a lock."""

    def __init__(
        self, path: Path | None, schema: Sequence[str], *, outlives_power_cut: bool = True, cache_mib: int = 16
    ) -> None:
        """Open or create the file. With no path, make a private scratch database that goes when it is closed."""
        self._as_storage_error = _AsStorageError(str(path or "The scratch database"))
        self._synchronous = "FULL" if outlives_power_cut else "NORMAL"
        self._cache_mib = cache_mib
        self._write_lock = self._read_lock = threading.RLock()
        with self._as_storage_error:
            if path is not None:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not path.exists():
                    path.touch(mode=0o600)
            self._writer = self._reader = self._connect(path)
            if path is not None:
                self._reader, self._read_lock = self._connect(path), threading.RLock()
        with self.transaction() as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise FebrisError(f"{path} was written by a newer Febris (format {found}). Upgrade Febris.")
            if found == 0:
                for statement in schema:
                    connection.execute(statement)
            if found < FORMAT:  # Every format has the same tables. An older release must not read the newer values.
                connection.execute(f"PRAGMA user_version = {FORMAT}")

    def _connect(self, path: Path | None) -> sqlite3.Connection:
        connection = sqlite3.connect(path or "", timeout=10, isolation_level=None, check_same_thread=False)
        pragmas = ["page_size = 8192", f"cache_size = -{self._cache_mib * 1024}", "journal_size_limit = 67108864"]
        if path:
            pragmas += ["journal_mode = WAL", f"synchronous = {self._synchronous}", "temp_store = MEMORY"]
        else:
            pragmas += ["synchronous = OFF", "journal_mode = OFF"]
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield the writing connection. The block is committed at its end, or rolled back if it raises."""
        with self._write_lock, self._as_storage_error, self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def flush(self) -> None:
        """Make all that has been committed outlive a power cut."""
        with self._write_lock, self._as_storage_error:
            self._writer.execute("PRAGMA synchronous = FULL")
            try:
                self._writer.execute(f"PRAGMA user_version = {FORMAT}")  # Any write will do, to force a sync.
            finally:
                self._writer.execute(f"PRAGMA synchronous = {self._synchronous}")

    def merge_wal(self) -> bool:
        """Copy the write-ahead log into the main file, as far as readers allow, and say whether that was all of it."""
        with self._write_lock, self._as_storage_error:
            _, pages, copied = self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()[0]
        return bool(0 <= pages == copied)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Yield the reading connection, which in a file sees only what has been committed."""
        with self._read_lock, self._as_storage_error:
            yield self._reader

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """Run one statement on the reading connection, and return all its rows."""
        with self._read_lock, self._as_storage_error:
            return self._reader.execute(sql, parameters).fetchall()

    def close(self) -> None:
        """Close both connections, once no other thread is using them."""
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()
