"""Lists under each holder the resources that their chart loads.

An entry is a resource's key and a mark. The mark is mostly the digest of a version that the holder has. Two other
marks make a chart load a reading even if it is packed: a *pin*, where another holder's record bears on it, and the
offset at which a replay rewrote it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256

import msgspec

from febris.shared.chart.facts import DIRECTORY, Record
from febris.shared.runtime.messages import encode
from febris.shared.storage.ports import Row, Rows

# This table is part of the stored format.
HELD = "held"  # holder -> the digest of a list -> that list, of the entries that were saved together

_PINNED, _REWRITTEN = "pinned", "@"

_decode = msgspec.msgpack.Decoder(list[str]).decode


def _entry(record: Record) -> str:
    return f"{record.key} {record.digest}"


def _row(holder: str, entries: list[str]) -> tuple[str, str, str, bytes]:
    value = encode(entries)
    return HELD, holder, sha256(value).hexdigest()[:24], value


def entries_in(lists: Iterable[bytes]) -> Iterator[str]:
    """Yield the entries of some stored lists."""
    for value in lists:
        yield from _decode(value)


def rows_listing(holder: str, entries: list[str]) -> list[tuple[str, str, str, bytes]]:
    """Return the rows that list these entries. The directory has one for each, as any partition may prune it."""
    return [_row(holder, [entry]) for entry in entries] if holder == DIRECTORY else [_row(holder, entries)]


def listing(new: Iterable[Record], rewritten: Iterable[Record]) -> Iterator[Row]:
    """Yield the rows that list newly stored records, and rewritten readings, under their holders."""
    by_holder = defaultdict(list)
    for record in new:
        by_holder[record.holder].append(_entry(record))
    for record in rewritten:
        by_holder[record.holder].append(f"{record.key} {_REWRITTEN}{record.offset}")
    for holder, entries in by_holder.items():
        yield from rows_listing(holder, entries)


def pin(holder: str, key: str) -> Row:
    """Return the row that makes a holder's chart load a resource until it is pruned. Any partition may write it."""
    return _row(holder, [f"{key} {_PINNED}"])


def removal_from_directory(record: Record) -> Row:
    """Return the row that takes a record off the directory's list."""
    return (*_row(DIRECTORY, [_entry(record)])[:3], None)


def keys_listed(rows: Rows, holders: Collection[str]) -> set[str]:
    """Return the key of every resource that is listed under these holders."""
    lists = (value for fields in rows.read(HELD, holders).values() for value in fields.values())
    return {entry.rpartition(" ")[0] for entry in entries_in(lists)}


class Holdings:
    """Holdings edits the lists of some holders. A list that another partition adds meanwhile is left as it is."""

    def __init__(self, rows: Rows, holders: Collection[str]) -> None:
        self._stored = rows.read(HELD, holders)
        self._marks: dict[str, dict[str, set[str]]] = {holder: defaultdict(set) for holder in holders}
        """This has for each holder the marks of each key."""
        self.has_rewrites = False
        for holder, lists in self._stored.items():
            for entry in entries_in(lists.values()):
                key, _, mark = entry.rpartition(" ")
                self._marks[holder][key].add(mark)
                self.has_rewrites |= mark.startswith(_REWRITTEN)

    def is_pinned(self, key: str) -> bool:
        """Tell whether a resource must stay loaded."""
        return any(_PINNED in marks.get(key, ()) for marks in self._marks.values())

    def add(self, records: Iterable[Record]) -> None:
        """List those of these records that one of the holders has."""
        for record in records:
            if record.holder in self._marks:
                self._marks[record.holder][record.key].add(record.digest)

    def remove(self, records: Iterable[Record]) -> None:
        """Take deleted records off the lists."""
        for record in records:
            marks = self._marks.get(record.holder, {}).get(record.key, set())
            marks -= {mark for mark in marks if mark in (record.digest, _PINNED) or mark.startswith(_REWRITTEN)}

    def remove_packed(self, records: Iterable[Record]) -> None:
        """Take packed readings off the lists, unless one has been rewritten since it was read."""
        for record in records:
            marks = self._marks[record.holder][record.key]
            marks.discard(record.digest)
            if marks:
                marks -= {mark for mark in marks if mark[0] == _REWRITTEN and int(mark[1:]) <= record.offset}

    def rows(self) -> list[Row]:
        """Return the rows that put one list in the place of each holder's present ones."""
        rows: list[Row] = [(HELD, holder, field, None) for holder, lists in self._stored.items() for field in lists]
        for holder, by_key in self._marks.items():
            if entries := sorted(f"{key} {mark}" for key, marks in by_key.items() for mark in marks):
                rows.append(_row(holder, entries))
        return rows
