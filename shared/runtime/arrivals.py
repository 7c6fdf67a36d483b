"""Works out what to store for arriving records, some of which may have been seen before.

A replay or a redelivery must change nothing. But content that a sender repeats can matter, since a resource with no
version stamps may have gone back to it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from febris.shared.chart.facts import CODED, DIRECTORY, Fact, Kind, Record
from febris.shared.chart.versions import stamps_of
from febris.shared.runtime.clock import LONGEST_PAUSE
from febris.shared.runtime.retention import is_expired

Reads = Callable[[str], bool]
"""This tells whether some model needs a coding, whatever its concept."""

Identity = tuple[str, str, str]
"""A key, a holder and a digest identify one version of a resource."""

_MOVED = -1
"""A record whose time of arrival has been moved has this position."""

_USES_OF_MEDICINE = (Kind.PRESCRIPTION, Kind.DOSE, Kind.STATEMENT, Kind.DISPENSE)


def _coded_facts(record: Record, reads: Reads | None) -> tuple[Fact, ...]:
    """Return a copy, under the concept CODED, of each fact that must be kept for the sake of its codes.

    A product is shared by patients old and new, so its codes are kept whether or not a model reads them yet.
    """
    found: dict[object, Fact] = {}
    for fact in record.facts:
        is_product = fact.kind is Kind.PRODUCT and fact.codes
        refers_to_product = fact.parts and fact.kind in _USES_OF_MEDICINE
        if is_product or (reads and (refers_to_product or any(map(reads, fact.codes)))):
            found.setdefault((fact.source, fact.kind, fact.codes), replace(fact, concept=CODED))
    return tuple(found.values())


def needed_facts(record: Record, needs: Mapping[str, float], reads: Reads | None) -> tuple[Fact, ...]:
    """Return those of a record's facts that some model needs."""
    facts = record.facts
    for fact in facts:
        if fact.concept not in needs:
            facts = tuple([fact for fact in facts if fact.concept in needs])
            break
    if (reads or record.holder == DIRECTORY) and CODED in needs and not record.retracted:
        facts += _coded_facts(record, reads)
    return facts


def _is_unversioned(record: Record) -> bool:
    return record.number is None and record.updated is None


def _moved_after(record: Record, earlier: Iterable[Record], since: float) -> Record:
    """Return the record, made to arrive after any `earlier` version that a wrong clock stamped well after `since`."""
    rivals = (each for each in earlier if each.holder == record.holder and each.digest != record.digest)
    last = max((rival.last_arrival[0] for rival in rivals), default=since)
    if last <= since + LONGEST_PAUSE:
        return record
    return replace(record, received=math.nextafter(last, math.inf), position=_MOVED)


def _shares_its_stamps(record: Record, versions: Iterable[Record]) -> bool:
    """Tell whether other content came with the same stamps, as from a sender whose versionId is always 1."""
    return any(other.digest != record.digest and stamps_of(other) == stamps_of(record) for other in versions)


def _combined(record: Record, before: Record, versions: Iterable[Record]) -> Record:
    """Return the one record that stands for content that has come twice.

    It has the first arrival or, for a retraction that only its arrival dates, the last. If nothing but arrival could
    order it among the `versions` of its resource, it notes its last arrival as well.
    """
    if before.position == _MOVED and record.received < before.received:
        record = replace(record, received=before.received, position=_MOVED)
    arrivals = (record.received, record.position), (before.received, before.position), before.last_arrival
    first, last = min(arrivals), max(arrivals)
    if _is_unversioned(record) and record.retracted:
        first = last
    repeated = None
    if last != first and not record.step and (_is_unversioned(record) or _shares_its_stamps(record, versions)):
        repeated = last
    if before.put_to and not record.put_to:
        identifiers = tuple(dict.fromkeys((*record.identifiers, before.put_to)))
        record = replace(record, put_to=before.put_to, identifiers=identifiers)
    return replace(record, received=first[0], position=first[1], repeated=repeated)


def may_overtake(stored: Record, versions: Iterable[Record]) -> bool:
    """Tell whether a repeat of a stored record could change a chart. A Patient that is in every Bundle need not."""
    if stored.put_to or (stored.code and stored.identifiers):  # Another id may hold a version of the same result.
        return True
    return any(other.digest != stored.digest and other.last_arrival > stored.last_arrival for other in versions)


class Keeping(NamedTuple):
    """Keeping says what is worth storing: the facts that models need or read, unless they expired by a trusted time."""

    needs: Mapping[str, float]
    reads: Reads | None
    trusted: float


@dataclass
class SortedOut:
    """This is what a batch's further versions and repeats come to, once they are compared with what is stored."""

    to_write: dict[Identity, Record] = field(default_factory=dict)
    """These differ from what is stored, and are in their order of arrival."""
    unseen: list[Record] = field(default_factory=list)
    """These among them have never been stored."""
    rewritten: list[Record] = field(default_factory=list)
    """These among them were stored with other facts or stamps, as before a replay, or may now outrank a version."""
    repeats: dict[Identity, Record] = field(default_factory=dict)
    """These among them differ only in having come again. Each is given as it was stored."""


class Arrivals:
    """Arrivals lays one batch's records over the stored versions of the same resources, in their order of arrival."""

    def __init__(self, stored: Mapping[str, list[Record]], present: float, *, alone: bool) -> None:
        """Start from the readable versions of each key that has any row. `alone` says that there is one partition."""
        self._stored, self._present, self._alone = stored, present, alone
        self.first_of_key: dict[str, Record] = {}
        """Each of these records is the only version of a resource that was not known before. Most records are."""
        self._later: dict[str, list[Record]] = {key: [] for key in stored}
        """For any other resource, these are its versions in this batch, as they arrived."""
        self._records: dict[Identity, Record] = {}

    def add(self, offset: int, records: Iterable[Record], keeping: Keeping, *, is_replayed: bool) -> None:
        """Take what is to be kept of one message. An expired record is left out, unless its resource is known."""
        needs, reads, trusted = keeping
        firsts, later = self.first_of_key, self._later
        for sent in records:
            record = replace(sent, facts=needed_facts(sent, needs, reads), offset=offset)
            if record.key in later or record.key in firsts:
                self._add_another(record, is_replayed)
            elif not is_expired(record, needs, trusted):
                firsts[record.key] = record

    def _add_another(self, record: Record, is_replayed: bool) -> None:
        """Take a further version of a resource, or a repeat of one."""
        key, identity = record.key, (record.key, record.holder, record.digest)
        if first := self.first_of_key.pop(key, None):
            self._later[key], self._records[key, first.holder, first.digest] = [first], first
        before = self._records.get(identity) or self._stored_form(record)

        # A replay keeps the order of arrival only on one partition, and brings back what was pruned. So in a replay
        # only a stamp that still lies in the future shows that the clock was wrong.
        is_in_order = not is_replayed or (self._alone and before is None)
        if is_in_order and _is_unversioned(record):
            since = max(self._present, record.received) if is_replayed else record.received
            offset = record.offset
            record = _moved_after(record, (each for each in self.versions(key) if each.offset < offset), since)

        self._later[key].append(record)
        self._records[identity] = _combined(record, before, self.versions(key)) if before else record

    def sorted_out(self, first_offset: int) -> SortedOut:
        """Compare each record but those in `first_of_key` with its stored form. The batch begins at `first_offset`."""
        found = SortedOut()
        for identity, record in self._records.items():
            before = self._stored_form(record) if record.key in self._stored else None
            if before is None:
                found.unseen.append(record)
            elif before.offset < first_offset:  # Otherwise a crashed try at this batch saved it, and did not score it.
                as_if_saved_then = replace(record, offset=before.offset)
                if as_if_saved_then == before:
                    continue
                if is_repeat := as_if_saved_then == replace(before, repeated=record.repeated):
                    found.repeats[identity] = before
                if not is_repeat or len(self._stored[record.key]) > 1:
                    found.rewritten.append(record)
            found.to_write[identity] = record
        return found

    def _stored_form(self, record: Record) -> Record | None:
        """Return this same version as it was stored before the batch, if it was."""
        for each in self._stored.get(record.key, ()):
            if (each.holder, each.digest) == (record.holder, record.digest):
                return each
        return None

    def versions(self, key: str) -> Iterator[Record]:
        """Yield the versions of a resource in this batch, and then those that were stored."""
        if first := self.first_of_key.get(key):
            yield first
        yield from self._later.get(key, ())
        yield from self._stored.get(key, ())
