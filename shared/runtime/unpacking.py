"""Finds the packed readings that a chart must load in full, because of the other records that it has."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Record, identifier_in
from febris.shared.chart.series import Series, Summary, hour_of
from febris.shared.chart.ties import MONITORED, corrects_by_identifier, minutes_of, references_of
from febris.shared.chart.time import FOREVER, MINUTE
from febris.shared.runtime.records import Loaded, RecordStore


def add_tied_readings(chart: Chart, series: Series, store: RecordStore, loaded: Loaded) -> None:
    """Add to what has been loaded each packed reading that is tied to it, and then those that are tied to these."""
    new, asked = list(chain.from_iterable(loaded.versions.values())), set(loaded.versions)
    while new:
        keys, of_corrections = _tied_keys(series, store, new, loaded.puts)
        corrected = {record.code for record in new if corrects_by_identifier(record)}
        more = store.load({key for key in keys | of_corrections if key not in asked and key not in chart.versions})
        asked |= keys
        new = []
        for key, versions in more.versions.items():
            is_tied = key in keys or any(version.code in corrected for version in versions)
            if is_tied and any(version.holder in chart.aliases for version in versions):
                asked.add(key)
                loaded.versions[key] = versions
                loaded.puts.update(_puts_to(versions, more.puts))
                new += versions


def _puts_to(versions: Sequence[Record], puts: Mapping[str, list[Record]]) -> dict[str, list[Record]]:
    return {name: puts[name] for version in versions for name in version.identifiers if name in puts}


def _tied_keys(
    series: Series, store: RecordStore, records: Sequence[Record], puts: Collection[str]
) -> tuple[set[str], set[str]]:
    """Return the keys that are tied to these records, and those that are if they have the code of a correction."""
    minutes, references, corrected = set[int](), set[str](), set[str]()
    for record in records:
        minutes |= minutes_of(record)
        references |= references_of(record)
        references.update(name for name in record.identifiers if name in puts)
        if corrects_by_identifier(record):
            corrected.update(record.identifiers)
    hours = {hour_of(minute * MINUTE) for minute in minutes}
    pages = [name for hour in hours for name in series.pages_of(hour)]
    keys = {key for key, minute in series.minutes_in(pages) if minute in minutes}
    names = set(filter(identifier_in, references))
    return keys | (references - names) | store.named(names).keys(), set(store.named(corrected))


def keys_of_unsettled_pages(series: Series, as_of: float) -> set[str]:
    """Return the keys in the pages that cannot stay packed in a chart that has just been loaded.

    A merge may bring together two pages of one hour, and a clock that went back may leave a page in the future.
    """
    names = [
        name
        for name in series.pages_between(-FOREVER, FOREVER)
        if len(series.pages_of(series.summaries[name].hour)) > 1 or series.summaries[name].known > as_of
    ]
    return {key for key, _ in series.minutes_in(names)}


def keys_before_first_record(chart: Chart, series: Series) -> set[str]:
    """Return the keys in the earliest page that has any to load, if the record that came before them has gone."""
    first = chart.first_record
    time = FOREVER if first is None or first.time is None else first.time
    for name in series.pages_between(-FOREVER, time):
        if series.summaries[name].first < time:
            keys = {key for key, minute in series.minutes_in([name]) if minute * MINUTE < time}
            if keys := keys - chart.versions.keys():
                return keys
    return set()


def restored_pages(chart: Chart, series: Series) -> list[str]:
    """Return the names of the dropped pages whose readings a replay has brought back."""
    dropped = {name: summary for name, summary in series.summaries.items() if summary.dropped}
    counts = count_of_readings(chain.from_iterable(chart.versions.values()), dropped) if dropped else {}
    return [name for name, count in counts.items() if count >= (dropped[name].dropped or 0)]


def count_of_readings(records: Iterable[Record], summaries: Mapping[str, Summary]) -> Counter[str]:
    """Count for each page the records with readings that are of its holder and hour, and had arrived by its time."""
    by_place: dict[tuple[str, int], list[str]] = {}
    for name, summary in summaries.items():
        by_place.setdefault((summary.holder, summary.hour), []).append(name)
    counts = Counter[str]()
    for record in records:
        if record.time is not None and any(fact.concept in MONITORED for fact in record.facts):
            names = by_place.get((record.holder, hour_of(record.time)), ())
            counts.update(name for name in names if record.received <= summaries[name].received)
    return counts
