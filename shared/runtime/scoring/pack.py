"""Packs a growing chart's older monitor readings by the hour, and drops the pages that no model has a use for."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from zlib import crc32

from msgspec.structs import replace

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import UNKNOWN_RESULT, Record
from febris.shared.chart.series import Page, Series, Summary, hour_of
from febris.shared.chart.time import FOREVER, soonest
from febris.shared.runtime.charts import LoadedChart
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.holdings import Holdings
from febris.shared.runtime.pages import StoredPages, page_removal, page_rows, summary_row
from febris.shared.runtime.records import stored_records
from febris.shared.runtime.retention import PACKED_GRACE
from febris.shared.runtime.unpacking import count_of_readings

LEAST_GROWTH = 400
"""A chart is packed when it has gained this many records, or up to twice as many, so that beds take turns."""

_Place = tuple[str, int]
"""A holder and an hour say where a reading is packed."""


def pack_if_grown(loaded: LoadedChart, work: UnitOfWork) -> bool:
    """Pack the chart's readings if it has grown enough to be worth it, and tell whether it had any."""
    chart = loaded.chart
    growth = len(chart) - loaded.size_when_packed
    if growth < max(LEAST_GROWTH + crc32(chart.patient.encode()) % LEAST_GROWTH, loaded.size_when_packed // 2):
        return False
    if records := chart.packable():
        holdings = Holdings(work, chart.aliases)
        records = [record for record in records if not holdings.is_pinned(record.key)]
        # A replay may have changed a reading's time, so that any page may hold what it said before.
        _repack(chart, records, _pages_with_loaded_keys(chart) if holdings.has_rewrites else (), holdings, work)
        work.rows += holdings.rows()
    loaded.size_when_packed = len(chart)
    return bool(records)


def unpack_loaded(chart: Chart, holdings: Holdings, work: UnitOfWork) -> None:
    """Take every loaded resource out of its page, where it would show again once its versions were pruned."""
    if names := _pages_with_loaded_keys(chart):
        _repack(chart, (), names, holdings, work)


def _pages_with_loaded_keys(chart: Chart) -> list[str]:
    series, loaded = chart.series, chart.versions
    if series is None:
        return []
    names = series.pages_between(-FOREVER, FOREVER)
    return [name for name in names if any(key in loaded for key, _ in series.minutes_in([name]))]


def _repack(
    chart: Chart, records: Sequence[Record], stale: Collection[str], holdings: Holdings, work: UnitOfWork
) -> None:
    """Move these records into pages. Whatever else is loaded leaves those pages, and the `stale` ones."""
    source = StoredPages(work.state, stored_records)
    series = chart.series or Series({}, source)
    summaries = dict(series.summaries)
    by_place: dict[_Place, list[Record]] = defaultdict(list)
    by_place |= {(summaries[name].holder, summaries[name].hour): [] for name in stale}
    for record in records:
        by_place[record.holder, hour_of(record.time or 0.0)].append(record)

    in_use, unpacked = set(series.in_use), set[str]()
    for (holder, hour), new in by_place.items():
        names = (name for name in series.pages_of(hour) if series.summaries[name].holder == holder)
        old = {name: page for name in names if (page := series.page(name))}
        page = Page()
        for record in new:
            page.add(record, soonest(*(each.known for each in chart.versions[record.key])))
        for earlier in old.values():
            unpacked.update(earlier.minutes.keys() & chart.versions.keys())
            page.add_all(earlier, but=chart.versions)
        work.rows += page_removal(summaries, old)
        replaced = [summaries.pop(name) for name in old]
        if page.minutes:
            summary = _summary_of(page, (holder, hour), _versions_of(new, chart), replaced)
            name, rows = page_rows(page, summary)
            summaries[name] = summary
            work.rows += rows
            if not in_use.isdisjoint(old):
                in_use.add(name)

    holdings.add(version for key in unpacked for version in chart.versions[key])
    holdings.remove_packed(_versions_of(records, chart))
    chart.pack({record.key for record in records}, Series(summaries, source, in_use))


def _versions_of(records: Sequence[Record], chart: Chart) -> list[Record]:
    return [version for record in records for version in chart.versions[record.key]]


def _summary_of(page: Page, place: _Place, new: Sequence[Record], replaced: Sequence[Summary]) -> Summary:
    times = [record.time or 0.0 for record in new]
    return Summary(
        *place,
        concepts=tuple(sorted(page.readings)),
        first=min(times + [each.first for each in replaced]),
        known=max(times + [record.known or 0.0 for record in new] + [each.known for each in replaced]),
        received=max([record.received for record in new] + [each.received for each in replaced]),
        set_aside=tuple(sorted(name for name, some in page.readings.items() if any(fact.problem for fact, _ in some))),
    )


def page_expiries(series: Series, needs: Mapping[str, float]) -> dict[str, float]:
    """Return when each page is next due: for its readings to be dropped, or for the note of that to go too."""
    expiries = {}
    for name, summary in series.summaries.items():
        expiries[name] = max(summary.received, summary.known) + PACKED_GRACE
        # The note of a dropped page could not say what its unknown results resembled.
        if summary.dropped is not None or name in series.in_use or UNKNOWN_RESULT in summary.concepts:
            expiries[name] = max(expiries[name], _needed_until(summary, needs))
    return expiries


def _needed_until(summary: Summary, needs: Mapping[str, float]) -> float:
    return summary.known + max((needs.get(concept, 0.0) for concept in summary.concepts), default=0.0)


def drop_pages(
    chart: Chart, series: Series, names: Collection[str], needs: Mapping[str, float], work: UnitOfWork
) -> list[Record]:
    """Delete these pages, and return their records. While a model could yet need one, its summary stays as a note."""
    summaries = {name: series.summaries[name] for name in names}
    packed = [name for name in names if summaries[name].dropped is None]
    keys = {key for key, _ in series.minutes_in(packed)} - chart.versions.keys()
    records = [record for record in stored_records(work, keys) if record.holder in chart.aliases]
    work.rows += page_removal(summaries, names)
    counts = count_of_readings(chain(records, *chart.versions.values()), summaries)
    for name in packed:
        if summaries[name].concepts and _needed_until(summaries[name], needs) > work.trusted:
            work.rows.append(summary_row(name, replace(summaries[name], dropped=counts[name])))
    return records
