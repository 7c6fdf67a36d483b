"""Keeps the pages of packed readings in the state store.

A packed reading keeps its row among the records, so that a correction or a delete finds it by its key. It leaves its
holder's list, and so is not loaded with the chart.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from hashlib import sha256

import msgspec

from febris.shared.chart.facts import Record
from febris.shared.chart.series import Page, Summary
from febris.shared.chart.versions import winning_version
from febris.shared.runtime.messages import encode
from febris.shared.storage.ports import Row, Rows, State

# These tables are part of the stored format. Each comment gives the row's key, then its field, then its value.
SUMMARIES = "series"  # holder -> the name of a page -> its summary
PAGES = "pages"  # the name of a page -> "" or a concept -> the records' keys, or that concept's readings

_decode_summary = msgspec.msgpack.Decoder(Summary).decode


class StoredPages:
    """StoredPages reads pages and records for a Series. It outlives its batch, since a cached chart keeps it."""

    def __init__(
        self, rows: Rows | State, versions_of: Callable[[Rows | State, Collection[str]], Iterable[Record]]
    ) -> None:
        self._rows, self._versions_of = rows, versions_of

    def pages(self, names: Collection[str]) -> dict[str, dict[str, bytes]]:
        """Return the stored fields of these pages."""
        return self._rows.read(PAGES, names)

    def record(self, key: str) -> Record | None:
        """Return a resource's latest version, or None if it has none."""
        versions = list(self._versions_of(self._rows, [key]))
        return winning_version(versions) if versions else None


def stored_summaries(rows: Rows, holders: Collection[str]) -> dict[str, Summary]:
    """Return the summaries of these holders' pages, by name."""
    stored = rows.read(SUMMARIES, holders).values()
    return {name: _decode_summary(value) for fields in stored for name, value in fields.items()}


def summary_row(name: str, summary: Summary) -> Row:
    """Return the row that stores a page's summary."""
    return SUMMARIES, summary.holder, name, encode(summary)


def page_rows(page: Page, summary: Summary) -> tuple[str, list[Row]]:
    """Return a page's name, and the rows that store it. It is named by its content, and so is never overwritten."""
    fields = page.fields()
    name = sha256(summary.holder.encode() + b"".join(fields.values())).hexdigest()[:24]
    return name, [summary_row(name, summary), *((PAGES, name, field, value) for field, value in fields.items())]


def page_removal(summaries: Mapping[str, Summary], names: Iterable[str]) -> Iterator[Row]:
    """Yield the rows that delete these pages with their summaries."""
    for name in names:
        summary = summaries[name]
        yield SUMMARIES, summary.holder, name, None
        if summary.dropped is None:
            yield from ((PAGES, name, field, None) for field in ("", *summary.concepts))
