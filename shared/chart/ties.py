"""This module says which readings can be packed, and which packed ones a loaded record needs beside it.

A record is *tied* to those that could replace it, be replaced by it, go with it, or be its copy. A reading is packed
only if no loaded record is tied to it, and is loaded again as soon as one is. The chart thus shows the same facts
whatever is packed.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from febris.shared.chart.facts import UNKNOWN_RESULT, UNREAD_TEST, Fact, Kind, Rank, Record
from febris.shared.chart.index import ChartIndex
from febris.shared.chart.selection import Selection
from febris.shared.chart.series import hour_of, minute_of
from febris.shared.chart.time import HOUR

PACKED_TYPES = ("Observation", "DiagnosticReport")
"""Only resources of these types are ever packed."""

MONITORED = frozenset(
    {"heart-rate", "respiratory-rate", "systolic-pressure", "diastolic-pressure", "temperature", "spo2", "fio2"}
)
"""Facts of these concepts may be packed. A monitor or a ventilator sends them without end."""

_PACKED_CONCEPTS = MONITORED | {UNKNOWN_RESULT}
_UNREAD_SIGNALS = MONITORED | {None, UNREAD_TEST}
"""An unknown result with one of these answers may be a monitor's signal that has not been mapped."""

_RESULT = Kind.RESULT  # Reading an enum's member is slow, and this one is read for every reading.
_FINAL = Rank.FINAL


def references_of(record: Record) -> set[str]:
    """Return the keys and identifiers by which a record refers to resources of the types that are packed."""
    references = {*record.lists, *(record.belongs_with or ())}
    for fact in record.facts:
        references.update(fact.parts, fact.part_of)
    return {each for each in references if each.startswith(PACKED_TYPES) and "#" not in each} if references else set()


def minutes_of(record: Record) -> set[int]:
    """Return the minutes in which a reading could be this record's copy, its other version or a result of it."""
    if not record.key.startswith(PACKED_TYPES):
        return set()
    times = [fact.time for fact in record.facts if fact.concept in _PACKED_CONCEPTS]
    if times or not record.facts or record.lists or record.rank > _FINAL:
        times.append(record.time)
    return {minute_of(time) for time in times if time is not None}


def corrects_by_identifier(record: Record) -> bool:
    """Return whether a record may replace one of another time, with which it shares an identifier and its code."""
    return record.rank > _FINAL and bool(record.code) and record.key.startswith(PACKED_TYPES)


def is_unusable_signal(fact: Fact) -> bool:
    """Return whether a fact is set aside or unknown, and is of the kind that a monitor may send without end.

    Such a fact may be packed, so whatever raises doubts must read it by its concept and time.
    """
    if fact.concept == UNKNOWN_RESULT:
        is_signal = fact.answer in _UNREAD_SIGNALS and not (fact.material or fact.read_as)
    else:
        is_signal = fact.concept in MONITORED and bool(fact.problem)
    return is_signal and fact.kind is _RESULT and fact.time is not None and not (fact.uncertainty or fact.specimen)


def resemblances_of(record: Record) -> set[str]:
    """Return what a record with an unknown code resembles, less what its unusable signals already name."""
    resembles = set(record.flaw.resembles if record.flaw else ())
    return resembles - MONITORED if any(map(is_unusable_signal, record.facts)) else resembles


def _is_reading(record: Record) -> bool:
    """Return whether a record states nothing but readings of its own time, if it states anything at all."""
    if record.time is None or record.step or record.specimen or record.culture:
        return False
    # A correction that has an identifier must stay, since what it corrects may yet come, with any time.
    if record.rank > _FINAL and (record.retracted or record.identifiers or record.lists):
        return False
    if record.flaw and (resemblances_of(record) or not record.key.startswith("Observation")):
        return False
    for fact in record.facts:
        is_usable = fact.concept in MONITORED and fact.kind is _RESULT and not (fact.problem or fact.specimen)
        if not (is_usable or is_unusable_signal(fact)) or fact.time != record.time or fact.source != record.key:
            return False
    return record.key.startswith(PACKED_TYPES)


def _stands_as_it_came(record: Record, versions: Sequence[Record]) -> bool:
    """Return whether a shown record is one of these versions, and the others say no more than another value."""
    if len(versions) == 1:
        return versions[0] is record
    return any(each is record for each in versions) and all(
        (each.holder, each.time) == (record.holder, record.time)
        and _is_reading(each)
        and not (each.identifiers or references_of(each))
        for each in versions
    )


def _can_be_found_again(record: Record, selection: Selection) -> bool:
    """Return whether all that a record refers to has arrived, and is tied to it in return."""
    for reference in references_of(record):
        other = selection.current.get(reference)
        if other is None:
            return False
        if minutes_of(other).isdisjoint(minutes_of(record)) and record.key not in references_of(other):
            return False
    puts = (put for name in record.identifiers for put in selection.puts.get(name, ()))
    return all(put.key == record.key for put in puts)


def _ties_of(record: Record, selection: Selection) -> Iterator[Hashable]:
    """Yield the minutes, the names, and the pairs of an identifier and a code, that lead to records tied to this."""
    yield from minutes_of(record)
    yield from references_of(record)
    for name in record.identifiers:
        if name in selection.puts:
            yield name
        if corrects_by_identifier(record):
            yield name, record.code


def _untied(candidates: dict[str, Record], selection: Selection) -> list[Record]:
    """Return the candidates to which no other record is tied, not even by way of further candidates."""
    found_by: dict[Hashable, list[str]] = defaultdict(list)
    for key, record in candidates.items():
        found_by[minute_of(record.time or 0.0)].append(key)
        for name in record.identifiers:
            found_by[name].append(key)
            found_by[name, record.code].append(key)
    staying = [version for key, versions in selection.versions.items() if key not in candidates for version in versions]
    for record in staying:  # The list grows, since a candidate that stays keeps its own ties.
        for tie in _ties_of(record, selection):
            keys: Sequence[Hashable] = (tie, *found_by.pop(tie, ()))
            staying += [candidates.pop(key) for key in keys if isinstance(key, str) and key in candidates]
    return list(candidates.values())


def packable(index: ChartIndex) -> list[Record]:
    """Return the readings that can leave a chart's memory without changing what it shows."""
    selection, candidates = index.selection, {}
    for key, record in index.shown.items():
        versions = selection.versions[key]
        is_as_it_came = _stands_as_it_came(record, versions) and key not in index.rivals
        if is_as_it_came and record.holder in index.aliases and _is_reading(record):
            has_come = max(record.time or 0.0, *(each.known or 0.0 for each in versions)) <= index.as_of
            if has_come and record is not index.first_record and _can_be_found_again(record, selection):
                candidates[key] = record
    if not candidates:
        return []
    # More readings of the latest hour are likely to come, and each would have to read that hour's page.
    latest_hour = hour_of(max(record.time or 0.0 for record in candidates.values())) * HOUR
    return _untied({key: each for key, each in candidates.items() if (each.time or 0.0) < latest_hour}, selection)
