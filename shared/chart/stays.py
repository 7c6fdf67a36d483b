"""Where and when a patient was in hospital."""

from dataclasses import dataclass

from shared.chart.chart import Chart
from shared.chart.facts import Fact, Status
from shared.chart.time import FOREVER

STAY_CONCEPTS = ("encounter", "stay", "unit")


@dataclass(frozen=True)
class Stay:
    encounter: Fact
    start: float
    end: float | None
    """None while the patient is still there."""
    slack: float = 0.0
    """How much later than `start` it may have begun."""


def _is_in(chart: Chart, stay: Fact, setting: str) -> bool:
    if stay.answer == setting or any(unit.answer == setting for unit in chart.follow(stay.parts, upwards=True)):
        return True
    # Some EHRs admit a patient by changing the class of the emergency encounter, and keep no trace of the old one.
    admitted = setting == "emergency" and stay.answer in ("inpatient", "observation")
    return admitted and any(fact.answer == setting for fact in chart.ever_stated(stay.source))


def stays(chart: Chart, setting: str, *, future_too: bool = False) -> list[Stay]:
    """Stays in a setting (`emergency`, `inpatient`, `icu`, `picu`), by an encounter's class or by its locations."""
    found, now = [], FOREVER if future_too else chart.as_of
    for stay in chart.facts("stay"):
        if stay.time is not None and stay.time <= now and _is_in(chart, stay, setting):
            encounter = next(fact for fact in chart.resolve(stay.source) if fact.concept == "encounter")
            end = stay.time if stay.end is None and encounter.status is not Status.ACTIVE else stay.end
            found.append(Stay(encounter, stay.time, end if end is not None and end <= now else None, stay.slack))
    return found


def listing(chart: Chart, fact: Fact) -> list[Fact]:
    """The encounters that give a fact as a reason or a diagnosis, the earliest first."""
    return [encounter for encounter in chart.facts("encounter") if fact.source in encounter.parts]


def encounter_of(chart: Chart, fact: Fact) -> Fact | None:
    """The encounter that a fact names, else the first that lists it as a reason or a diagnosis."""
    named = next((found for found in chart.resolve(fact.encounter) if found.concept == "encounter"), None)
    return named or next(iter(listing(chart, fact)), None)
