"""This module finds whom the study covered: a child who arrives in a PICU, and has a work-up for infection."""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import Fact
from febris.shared.chart.time import DAY, FOREVER, HOUR
from febris.shared.clinical.laboratory import microbiology
from febris.shared.clinical.stays import Stay, stays

YOUNGEST_MONTHS, OLDEST_MONTHS = 3, 19 * 12
WINDOW_CLOSES_AFTER = 2 * HOUR
NO_WORK_UP = "No culture, PCR, CRP, procalcitonin or chest film within a day of arrival in the PICU."

WORK_UP = ("crp", "procalcitonin", "chest-film")
"""Any of these counts as a work-up for infection, as does any culture or PCR."""

_ONE_STAY = 6 * HOUR  # a change of bed, or a trip to theatre or the scanner, is no new admission
_ON_A_WARD = 2 * HOUR  # a shorter time between the emergency department and the PICU is only the transfer
_HOSPITAL = ("emergency", "inpatient", "observation", "icu", "picu")


class Admission(Struct, frozen=True, cache_hash=True):
    """An Admission is one arrival in a PICU, with how the child came there."""

    episode: str
    encounter: str
    arrival: float
    is_timed: bool
    """This is False where only the day, or only the start of the hospital stay, is known."""
    came_to_hospital: float
    encounters: frozenset[str]
    """These are the encounters of this hospital stay, up to the arrival."""
    origin: str | None
    """This is `ward` or `emergency`, or None for a direct admission."""
    is_planned: bool
    is_readmission: bool

    @property
    def opens(self) -> float:
        """Return when the window for the inputs opens, which is a day before arrival."""
        return self.arrival - DAY

    @property
    def closes(self) -> float:
        """Return when the window for the inputs closes, which is two hours after arrival."""
        return self.arrival + WINDOW_CLOSES_AFTER

    @property
    def expires(self) -> float:
        """Return when the assessment expires, which is a day after arrival."""
        return self.arrival + DAY

    def is_near(self, time: float | None, uncertainty: float = 0.0) -> bool:
        """Return whether a time may be within a day of arrival, as the study's work-ups and specimens were."""
        return time is not None and self.opens <= time + uncertainty and time <= self.expires


class Admitted(NamedTuple):
    """Admitted is an admission together with its chart, which is the Occasion that the guards read."""

    chart: Chart
    admission: Admission

    @property
    def moment(self) -> float:
        """Return the time of arrival in the PICU."""
        return self.admission.arrival

    @property
    def end(self) -> float:
        """Return when the assessment expires."""
        return self.admission.expires

    @property
    def encounters(self) -> frozenset[str]:
        """Return the encounters of this hospital stay, up to the arrival."""
        return self.admission.encounters


def _family(encounter: Fact) -> set[str]:
    """Return the keys of an encounter and of those that it is part of."""
    return {encounter.source, *encounter.part_of}


def _left_by(stay: Stay, later: set[str]) -> float:
    """Return when a stay ended. One that nobody closed ends after two days, unless `later` encounters continue it."""
    if stay.end is not None:
        return stay.end
    return FOREVER if later & _family(stay.encounter) else stay.start + 2 * DAY


def _arrivals(picu: list[Stay]) -> list[Stay]:
    """Return the PICU stays that begin an admission, leaving out those that only continue an earlier stay."""
    ordered = sorted(picu, key=lambda stay: (stay.start, stay.uncertainty))
    return [
        stay
        for number, stay in enumerate(ordered)
        if all(stay.start > _left_by(before, _family(stay.encounter)) + _ONE_STAY for before in ordered[:number])
    ]


def _admission(chart: Chart, arrival: Stay, episode: str, by_setting: dict[str, list[Stay]]) -> Admission:
    """Describe an arrival, by tracing the hospital stay back from it through each stay that led to the next."""
    began, encounters = arrival.start, _family(arrival.encounter)
    earlier = [(stay, setting) for setting, some in by_setting.items() for stay in some if stay.start < arrival.start]
    settings_passed: set[str] = set()
    for stay, setting in sorted(earlier, key=lambda item: -_left_by(item[0], encounters)):
        if stay.encounter.source in encounters or _left_by(stay, encounters) + _ONE_STAY >= began:
            began = min(began, stay.start)
            encounters |= _family(stay.encounter)
            settings_passed.add(setting)
    emergency = [stay for stay in by_setting["emergency"] if stay.encounter.source in encounters]
    left_emergency = max((stay.end or arrival.start for stay in emergency), default=began)
    origin = None
    if settings_passed - {"emergency"} and arrival.start - left_emergency > _ON_A_WARD:
        origin = "ward"
    elif emergency:
        origin = "emergency"
    return Admission(
        episode=episode,
        encounter=arrival.encounter.source,
        arrival=arrival.start,
        is_timed=not arrival.uncertainty and not arrival.encounter.problem,
        came_to_hospital=began,
        encounters=frozenset(encounters),
        origin=origin,
        is_planned=any(fact.source in encounters for fact in chart.facts("planned")),
        is_readmission="picu" in settings_passed,
    )


def _admissions(chart: Chart) -> list[Admission]:
    arrivals = _arrivals(stays(chart, "picu", future_too=True))
    by_setting = {setting: stays(chart, setting, future_too=True) for setting in _HOSPITAL} if arrivals else {}
    found, counts = [], Counter[str]()
    for arrival in arrivals:
        source = arrival.encounter.source
        counts[source] += 1
        found.append(_admission(chart, arrival, f"{source}#{counts[source]}", by_setting))
    return found


def admissions(chart: Chart) -> list[Admission]:
    """Return the patient's PICU admissions in order, with any that are yet to come."""
    return chart.cached(_admissions)


def _has_work_up(chart: Chart, admission: Admission) -> bool:
    near = (fact for concept in WORK_UP for fact in chart.around(concept, admission.opens - DAY, admission.expires))
    if any(admission.is_near(chart.when(fact), fact.uncertainty) for fact in near):
        return True
    sought = (test for test in microbiology(chart) if test.fact.concept != "growth-mentioned")
    return any(admission.is_near(test.collected, test.fact.uncertainty) for test in sought)


def why_outside(chart: Chart, admission: Admission) -> str | None:
    """Return why the study did not cover this admission, or None if it did."""
    return chart.cached(_why_outside, admission)


def _why_outside(chart: Chart, admission: Admission) -> str | None:
    # Younger infants were left out of the study: their risk profile differs.
    old_enough = chart.has_turned(months=YOUNGEST_MONTHS, at=admission.arrival)
    too_old = chart.has_turned(months=OLDEST_MONTHS, at=admission.arrival)
    if old_enough is None or too_old is None:
        return "The date of birth does not show an age from 3 months through 18 years."
    if too_old or not old_enough:
        return "Not from 3 months through 18 years old on arrival in the PICU."
    if not _has_work_up(chart, admission):
        return NO_WORK_UP
    return None


def why_not_lately(chart: Chart) -> str:
    """Return why the study did not cover the latest arrival in a PICU, or "" if it did."""
    arrived = [admission for admission in admissions(chart) if admission.arrival <= chart.as_of]
    return (why_outside(chart, arrived[-1]) or "") if arrived else ""
