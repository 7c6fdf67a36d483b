"""Dropping the records that no model needs any more."""

from collections.abc import Mapping, Sequence

from shared.chart.chart import Chart
from shared.chart.facts import Kind, Record, Status
from shared.chart.time import DAY, FOREVER, latest
from shared.modelling.model import ModelSpec
from shared.runtime.standing import Standing

GRACE = 30 * DAY
"""Every record stays this long after it arrived, so that history can be loaded in any order."""

_LASTING = (Kind.CONDITION, Kind.STATEMENT, Kind.PRESCRIPTION, Kind.ENCOUNTER)


def _expiry(chart: Chart, record: Record, needs: Mapping[str, float]) -> float:
    # A retraction, or a version that another patient holds, must go on hiding the versions that it replaced.
    if record.retracted or record.holder not in chart.aliases:
        return FOREVER
    expiry = record.received + GRACE
    for fact in record.facts:
        keep = needs.get(fact.concept or "", 0.0)
        if fact.status is Status.ACTIVE and fact.end is None and fact.kind in _LASTING:
            return FOREVER
        expiry = max(expiry, (latest(chart.when(fact), fact.end, fact.noted, record.known) or record.received) + keep)
    return expiry


def prune(chart: Chart, standing: Standing, specs: Sequence[ModelSpec], needs: Mapping[str, float]) -> list[Record]:
    """The records to delete. Seals the assessments that rested on them, and sets the time of the next pruning."""
    now = chart.as_of
    expiries = {key: max(_expiry(chart, v, needs) for v in versions) for key, versions in chart.versions.items()}
    if chart.first_record:
        expiries[chart.first_record.key] = FOREVER
    # What is kept keeps whatever dates it and whatever it replaces.
    for key in sorted(expiries, key=expiries.__getitem__):
        for version in chart.versions[key]:
            targets = [fact.encounter for fact in version.facts if fact.time is None]
            for target in (found.source for name in (*targets, *version.identifiers) for found in chart.resolve(name)):
                if target in expiries:
                    expiries[target] = max(expiries[target], expiries[key])
    following = min((expiry for expiry in expiries.values() if expiry > now), default=FOREVER)
    standing.prune_at = None if following == FOREVER else max(following, now + GRACE)
    doomed = [version for key, expiry in expiries.items() if expiry <= now for version in chart.versions[key]]
    if any(record.facts for record in doomed):
        revisable_for = {spec.name: spec.revisable_for for spec in specs}
        for issued in standing.issued.values():
            if issued.is_over(now) and issued.period[0] + revisable_for.get(issued.model, 0.0) <= now:
                standing.sealed.add(issued.id)
    return doomed
