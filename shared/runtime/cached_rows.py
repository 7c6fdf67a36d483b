"""Spares one batch from reading the same rows twice, which on a cluster costs a round trip each time."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from febris.shared.storage.ports import Row, Rows


class CachedRows:
    """CachedRows remembers what it has read, until the next write.

    Partitions that race rely on reading after they have written, so no read from before a write is ever used again.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._tables: dict[str, dict[str, dict[str, bytes] | None]] = defaultdict(dict)

    def read(self, table: str, keys: Collection[str]) -> dict[str, dict[str, bytes]]:
        """Return the fields of each key that has any. The caller must not change them."""
        known = self._tables[table]
        if unknown := [key for key in keys if key not in known]:
            found = self._rows.read(table, unknown)
            known.update(dict.fromkeys(unknown), **found)
        return {key: fields for key in keys if (fields := known[key])}

    def write(self, rows: Sequence[Row]) -> None:
        """Store the rows, and forget all that was read."""
        if rows:
            self._tables.clear()
            self._rows.write(rows)
