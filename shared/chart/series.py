"""This module holds a chart's older monitor readings, which stay in the store, packed by the hour, until they are read.

A monitor sends thousands of readings a day, and a model's windows cover few of them. So a chart keeps in memory only
a summary of each packed hour. A packed reading whose resource is also loaded in full is passed over, since the loaded
versions may correct it.
"""

import zlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Protocol

import msgspec
from msgspec import Struct

from febris.shared.chart.facts import Fact, Kind, Record
from febris.shared.chart.time import HOUR, MINUTE

DROPPED = "Its monitor readings of that time are no longer kept. `febris replay` brings them back."

Fields = Mapping[str, bytes]

_Readings = list[tuple[Fact, float | None]]
"""These are facts of one concept, each with when it became known."""

_KEYS = ""
_decode_readings = msgspec.msgpack.Decoder(_Readings).decode
_decode_minutes = msgspec.msgpack.Decoder(dict[str, int]).decode


def hour_of(time: float) -> int:
    """Return the number of the hour in which a time lies, counted from the Unix epoch."""
    return int(time // HOUR)


def minute_of(time: float) -> int:
    """Return the number of the minute in which a time lies, counted from the Unix epoch."""
    return int(time // MINUTE)


class Summary(Struct, frozen=True, array_like=True, gc=False):
    """A Summary says what one page holds. It is part of the stored format."""

    holder: str
    hour: int
    concepts: tuple[str, ...]
    first: float
    """This is the time of the earliest record."""
    known: float
    """By this time every record had been taken and was known."""
    received: float
    """By this time every record had arrived."""
    dropped: int | None = None
    """The page has been deleted. Until then the holder had this many records with readings in its hour."""
    set_aside: tuple[str, ...] = ()
    """Some readings of these concepts are unusable."""


class Page(Struct):
    """A Page holds one holder's packed readings of one hour."""

    minutes: dict[str, int] = {}
    """This gives the minute of each record, by its key. A record need not state any fact."""
    readings: dict[str, _Readings] = {}

    def add(self, record: Record, known: float | None) -> None:
        """Pack a record, whose facts are all of its own time. `known` is when its first version became known."""
        self.minutes[record.key] = minute_of(record.time or 0.0)
        for fact in record.facts:
            self.readings.setdefault(fact.concept or "", []).append((fact, known))

    def add_all(self, other: "Page", but: Collection[str]) -> None:
        """Take what another page holds, except for the keys in `but` and those that this page has."""
        taken = {key: minute for key, minute in other.minutes.items() if key not in but and key not in self.minutes}
        self.minutes |= taken
        for concept, readings in other.readings.items():
            if kept := [reading for reading in readings if reading[0].source in taken]:
                self.readings.setdefault(concept, []).extend(kept)

    def fields(self) -> dict[str, bytes]:
        """Return the page as it is stored. Each concept has a field of its own, and so can be unpacked alone."""
        parts = {_KEYS: self.minutes, **self.readings}
        return {field: zlib.compress(msgspec.msgpack.encode(part), 1) for field, part in parts.items()}


class PageSource(Protocol):
    """A PageSource reads what a Series leaves in the store."""

    def pages(self, names: Collection[str]) -> Mapping[str, Fields]:
        """Return the stored fields of these pages."""

    def record(self, key: str) -> Record | None:
        """Return a resource's latest version, or None if it has none."""


class Series:
    """A Series gives the packed readings of one patient, and reads each page from the store when it is asked for."""

    def __init__(self, summaries: Mapping[str, Summary], source: PageSource, in_use: Iterable[str] = ()) -> None:
        """Describe the pages, which `summaries` has by name."""
        self.summaries, self.source = dict(summaries), source
        self.in_use = {name for name in in_use if name in summaries}
        """A model has read facts from these pages since the chart was loaded."""
        self._names = sorted((name for name in summaries if summaries[name].dropped is None), key=self._hour_of)
        self._hours = list(map(self._hour_of, self._names))
        self.concepts = {concept for name in self._names for concept in summaries[name].concepts}
        self.set_aside = {concept for name in self._names for concept in summaries[name].set_aside}
        self._gaps = summaries.keys() - self._names
        self._stored: dict[str, Fields] = {}
        self._unpacked: dict[tuple[str, str], tuple[list[Fact], dict[str, float | None]]] = {}

    def _hour_of(self, name: str) -> int:
        return self.summaries[name].hour

    def pages_between(self, start: float, end: float) -> list[str]:
        """Return the names of the pages that may hold a reading from `start` to `end`, the earliest first."""
        return self._names[bisect_right(self._hours, start / HOUR - 1) : bisect_right(self._hours, end / HOUR)]

    def pages_of(self, hour: int) -> list[str]:
        """Return the names of one hour's pages. Each alias of the patient has its own."""
        return self._names[bisect_left(self._hours, hour) : bisect_right(self._hours, hour)]

    def between(self, concept: str, start: float, end: float) -> list[Fact]:
        """Return a concept's packed facts from `start` to `end`, in no particular order."""
        names = [name for name in self.pages_between(start, end) if concept in self.summaries[name].concepts]
        self._fetch(names)
        self.in_use.update(names)
        facts = (fact for name in names for fact in self._unpack(name, concept)[0])
        return [fact for fact in facts if start <= (fact.time or 0.0) <= end]

    def known_at(self, fact: Fact) -> float | None:
        """Return when a packed fact became known."""
        for name in self.pages_of(hour_of(fact.time or 0.0)):
            if fact.concept in self.summaries[name].concepts:
                known = self._unpack(name, fact.concept or "")[1]
                if fact.source in known:
                    return known[fact.source]
        raise KeyError(fact.source)

    def record(self, key: str) -> Record | None:
        """Return the packed record of a resource, if there is one."""
        record = self.source.record(key)
        if record is None or record.time is None:
            return None
        return record if key in dict(self.minutes_in(self.pages_of(hour_of(record.time)))) else None

    def minutes_in(self, names: Collection[str]) -> Iterator[tuple[str, int]]:
        """Yield the key and the minute of each record in these pages."""
        self._fetch(names)
        for name in names:
            if packed := self._field(name, _KEYS):
                yield from _decode_minutes(packed).items()

    def page(self, name: str) -> Page | None:
        """Return all that one page holds, or None if it cannot be read."""
        concepts = self.summaries[name].concepts
        fields = {concept: self._field(name, concept) for concept in concepts}
        minutes = dict(self.minutes_in([name]))
        if name in self._gaps:
            return None
        return Page(minutes, {concept: _decode_readings(packed) for concept, packed in fields.items()})

    @cached_property
    def gaps(self) -> list[Fact]:
        """Return an unusable fact for each concept and each run of hours whose readings were dropped or are lost."""
        runs: dict[tuple[str, str], list[list[int]]] = defaultdict(list)
        for summary in map(self.summaries.__getitem__, sorted(self._gaps, key=self._hour_of)):
            for concept in summary.concepts:
                earlier = runs[summary.holder, concept]
                if earlier and summary.hour <= earlier[-1][1]:
                    earlier[-1][1] = summary.hour + 1
                else:
                    earlier.append([summary.hour, summary.hour + 1])
        return [
            Fact(holder, Kind.RESULT, concept, start * HOUR, (end - start) * HOUR, problem=DROPPED)
            for (holder, concept), some in sorted(runs.items())
            for start, end in some
        ]

    def release(self) -> None:
        """Free the memory of the pages that have been read."""
        self._stored.clear()
        self._unpacked.clear()

    def _fetch(self, names: Collection[str]) -> None:
        if wanted := [name for name in names if name not in self._stored]:
            found = self.source.pages(wanted)
            self._stored |= {name: found.get(name, {}) for name in wanted}

    def _field(self, name: str, field: str) -> bytes:
        """Return one field of a page. One that is missing or damaged is empty, and counts as a gap."""
        self._fetch([name])
        try:
            return zlib.decompress(self._stored[name].get(field, b""))
        except zlib.error:
            self._gaps.add(name)
            vars(self).pop("gaps", None)
            return b""

    def _unpack(self, name: str, concept: str) -> tuple[list[Fact], dict[str, float | None]]:
        if (name, concept) not in self._unpacked:
            packed = self._field(name, concept)
            readings = _decode_readings(packed) if packed else []
            facts = [fact for fact, _ in readings]
            self._unpacked[name, concept] = facts, {fact.source: known for fact, known in readings}
        return self._unpacked[name, concept]
