"""Says how long a chart keeps a record at the least. After that, it is kept only while a model needs it."""

from collections.abc import Mapping

from febris.shared.chart.facts import Rank, Record, Status
from febris.shared.chart.time import DAY, latest

GRACE = 30 * DAY
"""A record that a model reads stays this long after it arrived, so that history can be loaded in any order."""

SHORT_GRACE = 7 * DAY
"""Any other record stays this long. It matters only if an older version, or a report that lists it, follows."""

PACKED_GRACE = 15 * DAY
"""A packed reading that no model has read stays this long: while a culture may be awaited, or a child be on a list."""


def is_expired(record: Record, needs: Mapping[str, float], now: float) -> bool:
    """Tell whether a record that comes again in a replay or a rebuild is past all use, whatever else its chart holds.

    Without this a rebuild would need room for the whole log, since nothing is pruned until it has caught up.
    """
    if record.received + GRACE > now or not record.code or record.rank > Rank.FINAL or (record.number or 1) > 1:
        return False
    if record.lists or record.put_to:  # It may decide whether another record is shown.
        return False
    for fact in record.facts:
        if fact.time is None or fact.status is Status.ACTIVE:
            return False
        if (latest(fact.time, fact.end, fact.noted, record.known) or 0.0) + needs[fact.concept or ""] > now:
            return False
    return True
