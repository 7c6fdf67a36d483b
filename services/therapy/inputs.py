"""This module works out what the rules need from a chart: the site of an infection, and what was being taken."""

from dataclasses import dataclass

from febris.services.therapy.eligibility import collected_at
from febris.services.therapy.rules import Circumstance, Site
from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import UNKNOWN_DIAGNOSIS, Fact
from febris.shared.chart.time import DAY, FOREVER, days, first_given
from febris.shared.clinical import signs
from febris.shared.clinical.cultures import Culture
from febris.shared.clinical.fluids import CSF_CELLS, PLEOCYTOSIS, csf_white_cells
from febris.shared.clinical.guards import dangers_in
from febris.shared.clinical.regimen import Caveat, DrugCourse, State, drug_courses
from febris.shared.clinical.regimen_rules import DOSE_LASTS
from febris.shared.clinical.sifting import unknown_results_like
from febris.shared.clinical.treatment import USUAL_COURSE
from febris.shared.clinical.windows import Window

FEVER_CELSIUS = 38.0
YOUNG_INFANT = days(91)
OF_THIS_ILLNESS = 3 * DAY
"""A fever or a diagnosis from this long before a sample belongs to the same illness."""

SEPSIS = ("sepsis", "e-coli-sepsis", "septic-shock")
BEYOND_THE_BLADDER = ("fever", "pyelonephritis", *SEPSIS)
OF_MENINGITIS = ("non-viral-meningitis", "meningitis")
ABNORMAL_TRACT = ("urinary-disorder", "reflux", "kidney-damage", "urinary-catheter")
GENITAL_INFECTION = "male-genital-infection"
SHOCK = signs.shock("shock")
SHOCK_CONCEPTS = frozenset(concept for guard in SHOCK for concept in guard.sign.concepts)
SITE_CONCEPTS = ("temperature", *BEYOND_THE_BLADDER, GENITAL_INFECTION, *OF_MENINGITIS, *CSF_CELLS)

_ADULT_MONTHS = 18 * 12


@dataclass(frozen=True)
class _Sampling:
    """A _Sampling is the taking of one culture, as the occasion from which the signs of shock count."""

    chart: Chart
    moment: float
    end: float
    encounters: frozenset[str]


def site_of(chart: Chart, culture: Culture, until: float) -> Site:
    """Return a culture's material, with what the chart shows of the illness up to a time."""
    collected = collected_at(culture) or until
    encounters = frozenset([culture.encounter.source] if culture.encounter else [])
    illness = Window(chart, collected - OF_THIS_ILLNESS, max(until, collected), encounters)
    material = Circumstance(culture.material or Circumstance.UNKNOWN)
    if material is Circumstance.URINE:
        return frozenset({material, *_of_urine_infection(illness, collected)})
    if material is Circumstance.BLOOD and _may_have_meningitis(illness):
        return frozenset({material, Circumstance.MENINGITIS})
    return frozenset({material})


def _diagnoses(illness: Window, concepts: tuple[str, ...]) -> list[Fact]:
    return [fact for concept in concepts for fact in illness.diagnoses(concept, while_active=OF_THIS_ILLNESS)]


def _may_have_meningitis(illness: Window) -> bool:
    has_cells = any((count.high or 0.0) >= PLEOCYTOSIS for count in csf_white_cells(illness))
    return has_cells or bool(_diagnoses(illness, OF_MENINGITIS))


def _is_fever(reading: Fact) -> bool:
    return (reading.low or 0.0) >= FEVER_CELSIUS


def _is_no_fever(reading: Fact) -> bool:
    return reading.high is not None and reading.high < FEVER_CELSIUS


def _may_be_of_the_kidney(illness: Window) -> bool:
    """Say whether words speak of fever, sepsis or an infected kidney, or an ultrasound is not known to be normal."""
    worded = (fact for fact in illness.chart.facts(UNKNOWN_DIAGNOSIS) if fact.answer in BEYOND_THE_BLADDER)
    unread_scans = unknown_results_like(illness.chart, [signs.RENAL_ULTRASOUND])
    return (
        any(illness.holds_diagnosis(fact, OF_THIS_ILLNESS) for fact in worded)
        or any(not scan.is_normal and illness.holds(scan) for scan in unread_scans)
        or bool(illness.results(signs.RENAL_ULTRASOUND, signs.is_coded_abnormal))
    )


def _of_urine_infection(illness: Window, collected: float) -> set[Circumstance]:
    """Return what is known of how far a urine infection may reach."""
    chart, found = illness.chart, set()
    if illness.first_results("temperature", _is_fever) or _diagnoses(illness, BEYOND_THE_BLADDER):
        found.add(Circumstance.FEVER)
    if _diagnoses(illness, SEPSIS) or dangers_in(_Sampling(chart, collected, illness.end, illness.encounters), SHOCK):
        found.add(Circumstance.SEPSIS)
    if _diagnoses(illness, (GENITAL_INFECTION,)):
        found.add(Circumstance.GENITAL)
    if chart.birthday(months=0) and signs.corrected_age(chart, collected) < YOUNG_INFANT:
        found.add(Circumstance.YOUNG_INFANT)
    may_be_of_the_kidney = _may_be_of_the_kidney(illness)
    if not (found or may_be_of_the_kidney or any(illness.diagnoses(concept) for concept in ABNORMAL_TRACT)):
        found.add(Circumstance.UNCOMPLICATED)
    is_adult = chart.has_turned(months=_ADULT_MONTHS, at=collected)
    if may_be_of_the_kidney or not (is_adult or illness.first_results("temperature", _is_no_fever)):
        found.add(Circumstance.FEVER_UNKNOWN)
    return found


@dataclass(frozen=True)
class Treatment:
    """A Treatment sorts a patient's courses by where each stood at one time."""

    at: float
    is_past: bool
    """It describes an earlier time than the chart's own."""
    running: list[DrugCourse]
    uncertain: list[DrugCourse]
    """These may or may not be running. A medicine that is not identified is here, if it may be taken."""
    waiting: list[DrugCourse]
    """These are on hold, or ordered for later."""
    over: list[DrugCourse]

    @property
    def possible(self) -> list[DrugCourse]:
        """Return the courses that are or may be running."""
        return [*self.running, *self.uncertain]


def acts_until(course: DrugCourse) -> float | None:
    """Return until when a course that has ended had its effect, or None if no record says when it ended."""
    if course.ended is None:
        return None
    return course.ended + DOSE_LASTS if course.ended == course.last_dose else course.ended


def _state_at(course: DrugCourse, time: float) -> State:
    """Return the state that a course had at an earlier time, by all that is on record of it now."""
    if course.began is not None and time < course.began:
        return State.NOT_STARTED
    if course.state is State.RUNNING:
        shown_until = FOREVER
    elif course.caveat in (Caveat.PROPHYLAXIS, Caveat.AS_NEEDED, Caveat.UNREADABLE) or course.began is None:
        shown_until = -FOREVER
    elif course.caveat is Caveat.STALE:
        shown_until = course.began + USUAL_COURSE
    elif course.state is State.UNCERTAIN:
        shown_until = first_given(course.last_dose) or -FOREVER
    else:
        shown_until = first_given(acts_until(course), course.last_dose) or -FOREVER
    if time < shown_until:
        return State.RUNNING
    is_over = course.state in (State.FINISHED, State.STOPPED)
    if is_over and (course.ended is not None or course.possible[1] == FOREVER):
        return State.FINISHED if time >= (course.ended or -FOREVER) else State.UNCERTAIN
    return State.UNCERTAIN if course.may_be_running_at(time) else State.FINISHED


def treatment_at(chart: Chart, past: float | None = None) -> Treatment:
    """Return the treatment at the chart's as-of time, or at a time in the past."""
    treatment = Treatment(chart.as_of if past is None else past, past is not None, [], [], [], [])
    for course in drug_courses(chart):
        state = course.state if past is None else _state_at(course, past)
        if state is State.RUNNING and course.is_identified:
            treatment.running.append(course)
        elif state in (State.RUNNING, State.UNCERTAIN):
            treatment.uncertain.append(course)
        elif state in (State.FINISHED, State.STOPPED):
            treatment.over.append(course)
        elif course.is_identified and past is None:
            treatment.waiting.append(course)
    return treatment
