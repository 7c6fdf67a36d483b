"""The seventh step: deletes the records that no model needs any more, from the charts whose time for that has come."""

from collections.abc import Mapping, Sequence

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import DIRECTORY, Kind, Record, Status
from febris.shared.chart.time import DAY, FOREVER, latest, soonest
from febris.shared.modelling.model import ModelSpec, combined_needs
from febris.shared.runtime.handler import UnitOfWork
from febris.shared.runtime.holdings import Holdings
from febris.shared.runtime.records import RecordStore
from febris.shared.runtime.retention import GRACE, SHORT_GRACE
from febris.shared.runtime.scoring.pack import drop_pages, pack_if_grown, page_expiries, unpack_loaded
from febris.shared.runtime.scoring.patient import Patient
from febris.shared.runtime.timeline import SKEW

_BETWEEN_PRUNINGS = 2 * DAY
_LASTING = (Kind.CONDITION, Kind.STATEMENT, Kind.PRESCRIPTION, Kind.ENCOUNTER)
"""While a fact of one of these kinds is active, it is kept however old it is."""

_Expiries = dict[str, float]
"""This gives for each resource's key the time from which it may be deleted."""


def prune_charts(patients: Sequence[Patient], specs: Sequence[ModelSpec], work: UnitOfWork) -> None:
    """Prune the charts whose time for that has come, and pack the monitor readings of those that have grown."""
    for patient in patients:
        state, loaded = patient.state, patient.loaded
        if not loaded or patient.has_failed:
            continue
        if state.prune_at is not None and state.prune_at <= work.now:
            _prune(patient, loaded.chart, specs, work)
        elif pack_if_grown(loaded, work):
            state.prune_at = soonest(state.prune_at, work.now + SHORT_GRACE)
        if loaded.chart.series:
            loaded.chart.series.release()


def _prune(patient: Patient, chart: Chart, specs: Sequence[ModelSpec], work: UnitOfWork) -> None:
    """Delete expired records, freeze the assessments that rested on them, and set the time of the next pruning.

    A deletion cannot be undone, so it goes by the trusted time, which may be earlier than the chart's.
    """
    state, expiries = patient.state, expiries_in(chart, specs, work.trusted)
    expired = [record for key, time in expiries.items() if time <= work.trusted for record in chart.versions[key]]
    holdings = Holdings(work, chart.aliases if chart.series else {record.holder for record in expired} - {DIRECTORY})
    if expired:
        unpack_loaded(chart, holdings, work)
    if chart.series:
        needs = _needs_of(chart, specs, work.trusted)
        of_pages = page_expiries(chart.series, needs)
        due = [name for name, time in of_pages.items() if time <= work.trusted]
        expired += drop_pages(chart, chart.series, due, needs, work)
        patient.was_pruned = bool(due)
        # A page that has just been dropped leaves a note, which a later pruning must delete.
        expiries |= of_pages | dict.fromkeys(due, work.trusted + SHORT_GRACE)

    next_expiry = min((expiry for expiry in expiries.values() if expiry > work.trusted), default=FOREVER)
    state.prune_at = None if next_expiry == FOREVER else max(next_expiry, chart.as_of + _BETWEEN_PRUNINGS)
    if patient.was_pruned or any(record.facts for record in expired):
        state.freeze_old(specs, work.trusted)
    if expired:
        store = RecordStore(work)
        references = {name for record in expired for name in (record.key, *record.lists)}
        work.rows += store.removal(expired, holdings) + store.unwatching(patient.key, references)
        patient.was_pruned = True


def _needs_of(chart: Chart, specs: Sequence[ModelSpec], trusted: float) -> dict[str, float]:
    """Return what this chart must keep. For a model that the patient has outgrown, that is only lifelong facts."""
    if chart.as_of > trusted + SKEW:  # A child seems to have outgrown a model if the clock is years ahead.
        return combined_needs(specs)
    lifelong = {concept: keep for concept, keep in combined_needs(specs).items() if keep == FOREVER}
    return combined_needs([spec for spec in specs if not spec.is_outgrown(chart)]) | lifelong


def expiries_in(chart: Chart, specs: Sequence[ModelSpec], trusted: float) -> _Expiries:
    """Return when each resource expires: once no model needs it, nor anything that depends on it."""
    needs = _needs_of(chart, specs, trusted)
    expiries = {
        key: max(_own_expiry(chart, version, needs) for version in versions)
        for key, versions in chart.versions.items()
        if versions
    }
    if chart.first_record:
        expiries[chart.first_record.key] = FOREVER
    for key in sorted(expiries, key=expiries.__getitem__, reverse=True):
        _keep_deciders(chart, key, expiries)
    for key in sorted(expiries, key=expiries.__getitem__):
        _keep_referenced(chart, key, expiries)
    return expiries


def _own_expiry(chart: Chart, record: Record, needs: Mapping[str, float]) -> float:
    """Return when a record would expire if no other depended on it."""
    # A retraction, or a version that another patient holds, must go on hiding the versions that it replaced.
    if record.retracted or not chart.is_own(record) or record.key == record.holder:
        return FOREVER
    expiry = record.received + (GRACE if record.facts else SHORT_GRACE)
    for fact in record.facts:
        keep = needs.get(fact.concept or "", 0.0)
        if keep and fact.status is Status.ACTIVE and fact.end is None and fact.kind in _LASTING:
            return FOREVER
        expiry = max(expiry, (latest(chart.when(fact), fact.end, fact.noted, record.known) or record.received) + keep)
    return expiry


def _keep_deciders(chart: Chart, key: str, expiries: _Expiries) -> None:
    """Make a result keep its report, which may yet be retracted, and whatever else decides whether it is shown."""
    queue = [key]
    for kept in queue:
        for decider in chart.deciders(kept):
            if expiries.get(decider, FOREVER) < expiries[key]:
                expiries[decider] = expiries[key]
                queue.append(decider)


def _keep_referenced(chart: Chart, key: str, expiries: _Expiries) -> None:
    """Make a resource keep the encounter that dates it, whatever it replaces, its specimen and its parts."""
    for version in chart.versions[key]:
        names = [fact.encounter for fact in version.facts if fact.time is None]
        names += version.identifiers
        names += [fact.specimen for fact in version.facts]
        targets = [found.source for name in names for found in chart.resolve(name)]
        targets += [part for fact in version.facts for part in fact.parts]
        for target in targets:
            if target in expiries:
                expiries[target] = max(expiries[target], expiries[key])
