"""This module keeps a reason true where it says that something is not on record.

A model lists such sentences as `Absence` rows. Where the chart has a record that could be the thing, but that was not
understood, the sentence is replaced by one that names the record. No verdict depends on this.
"""

from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import UNKNOWN_RESULT, UNREADABLE, Fact, Record, type_of
from febris.shared.chart.ties import MONITORED, is_unusable_signal, resemblances_of
from febris.shared.chart.time import FOREVER
from febris.shared.clinical.sifting import sifted

ORDERS_AND_REPORTS = ("ServiceRequest", "DiagnosticReport")
PLACES = ("Encounter", "Location")
MEDICINES = ("Medication", "MedicationRequest", "MedicationAdministration", "MedicationDispense", "MedicationStatement")

_MOST_NAMED = 3


class Absence(NamedTuple):
    """An Absence is one sentence of a model's that says that something is not on record."""

    sentence: str
    thing: str
    """This says what is absent, with its article, such as `a urine culture`."""
    concepts: Collection[str] = ()
    """A record could be the thing if its name resembles one of these concepts or settings, or it is one, set aside."""
    types: Collection[str] = ()
    """A record of one of these resource types could be the thing if nothing says what it is."""


def _is_like(record: Record, absence: Absence) -> bool:
    """Return whether a record's name, or what was set aside of it, points to the thing."""
    unusable = (fact for fact in record.facts if fact.problem and not is_unusable_signal(fact))
    set_aside = [name for fact in unusable for name in (fact.concept, fact.answer)]
    if type_of(record.key) == "Encounter":  # one with no start is set aside, although its facts have no problem
        set_aside += [fact.answer for fact in record.facts if fact.concept == "encounter" and fact.time is None]
    return any(name in absence.concepts for name in (*set_aside, *resemblances_of(record)))


def _may_be(chart: Chart, record: Record, absence: Absence) -> bool:
    """Return whether nothing says what a record is, and it is of a type that the thing could come as."""
    if type_of(record.key) in absence.types and any(fact.concept == UNREADABLE for fact in record.facts):
        return True
    if type_of(record.key) not in absence.types or not (record.flaw and record.flaw.may_be_anything):
        return False
    is_within_a_known_unit = any(fact.answer for fact in chart.follow([record.key], upwards=True))
    return not (type_of(record.key) == "Location" and is_within_a_known_unit)


def _cited(record: Record) -> str:
    if problem := next((fact.problem for fact in record.facts if fact.problem), None):
        return f"{record.key} ({problem.rstrip('.')})"
    return f'{record.key} ("{record.flaw.name}")' if record.flaw and record.flaw.name else record.key


def _first_like(_: Chart, facts: Sequence[Fact], signals: frozenset[str]) -> list[Fact]:
    like = (fact for fact in facts if is_unusable_signal(fact) and not signals.isdisjoint((fact.concept, fact.answer)))
    return list(islice(like, _MOST_NAMED))


def _unusable_signals(chart: Chart, absence: Absence) -> list[str]:
    """Name the first few of a monitor's readings that could be the thing. They may be packed."""
    if not (signals := MONITORED.intersection(absence.concepts)):
        return []
    concepts = [*sorted(signals & chart.concepts_with_unusable_readings()), UNKNOWN_RESULT]
    found = (fact for concept in concepts for fact in sifted(chart, concept, -FOREVER, FOREVER, _first_like, signals))
    return [
        f"{fact.source} ({fact.problem.rstrip('.')})" if fact.problem else f'{fact.source} ("{fact.name}")'
        for fact in islice(found, _MOST_NAMED)
    ]


def _unsent_places(chart: Chart) -> list[str]:
    places = {place for stay in chart.facts("stay") if stay.answer is None for place in stay.parts}
    return [f"{place} (not received)" for place in sorted(places) if not chart.has(place)]


def _candidates(chart: Chart, absence: Absence) -> list[str]:
    """Name the records that could be the thing: first those that resemble it, and in each group the latest first."""
    flawed = sorted(chart.flawed_records(), key=lambda record: (-(record.time or 0.0), record.key))
    likely = [record for record in flawed if _is_like(record, absence)]
    possible = [record for record in flawed if _may_be(chart, record, absence)]
    unsent = _unsent_places(chart) if "Location" in absence.types else []
    return list(dict.fromkeys([*_unusable_signals(chart, absence), *map(_cited, (*likely, *possible)), *unsent]))


def made_true(reason: str, chart: Chart, absences: Sequence[Absence]) -> str:
    """Return a reason in which each claim of absence that the chart does not bear out names the records in doubt."""
    for absence in absences:
        if absence.sentence in reason and (named := _candidates(chart, absence)):
            listed = ", ".join(named[:_MOST_NAMED])
            if len(named) > _MOST_NAMED:
                listed += f" and {len(named) - _MOST_NAMED:,} more"
            doubt = f"Febris cannot tell whether there is {absence.thing}, as it has not understood {listed}."
            reason = reason.replace(absence.sentence, doubt)
    return reason
