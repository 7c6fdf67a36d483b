"""This module defines the clinical predicates that guards are made of, each once and for every model."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import floor

from febris.shared.chart.chart import Chart
from febris.shared.chart.facts import CRITICAL_RESULT, NOTHING_GREW, UNKNOWN_DIAGNOSIS, Fact, Kind
from febris.shared.chart.time import DAY, FOREVER, MONTH, days
from febris.shared.clinical.blood import NEUTROPHIL_CONCEPTS, neutrophil_counts
from febris.shared.clinical.fluids import (
    CSF_CELLS,
    PLEOCYTOSIS,
    PYURIA_CONCEPTS,
    csf_white_cells,
    has_pyuria,
    urine_cells,
)
from febris.shared.clinical.guards import MOST_FACTS, Guard, Occasion, Sign
from febris.shared.clinical.isolates import Isolate, isolates_in
from febris.shared.clinical.laboratory import BACTERIOLOGY
from febris.shared.clinical.treatment import MEDICINE_CONCEPTS, antibiotics, courses_of_class, has_own_start
from febris.shared.clinical.windows import Window

RENAL_ULTRASOUND = "renal-ultrasound"

HIGH_LACTATE = 2.0  # mmol/L
TERM_WEEKS, PRETERM_WEEKS = 40, 37

_ACUTE_ILLNESS = 30 * DAY  # how long one counts if nobody marks it as over
_LONG_COURSE_DAYS = 14
_FEWEST_WEEKS = 22  # taken for a premature birth whose weeks are not known
_COMA_SCORE_PARTS = {"coma-score-eye": 4.0, "coma-score-verbal": 5.0, "coma-score-motor": 6.0}  # the best of each
_GESTATION = frozenset({"prematurity", "gestational-age", UNKNOWN_DIAGNOSIS})

AnySign = Sign[Occasion]


def diagnosis(description: str, *concepts: str, while_active: float = _ACUTE_ILLNESS) -> AnySign:
    """Return a sign shown by a diagnosis (even provisional), a procedure, or the reason for a visit or an order."""

    def find(_: Occasion, window: Window) -> list[Fact]:
        return [fact for concept in concepts for fact in window.diagnoses(concept, while_active)]

    return Sign(description, frozenset(concepts), find)


def chronic_diagnosis(description: str, *concepts: str) -> AnySign:
    """Return a sign that is shown by a diagnosis for as long as that is marked active."""
    return diagnosis(description, *concepts, while_active=FOREVER)


def result(description: str, concept: str, test: Callable[[Fact], object]) -> AnySign:
    """Return a sign that is shown by any result of the concept that passes the test."""
    return Sign(description, frozenset({concept}), lambda _, window: window.each_result(concept, test))


def at_least(name: str, concept: str, limit: float, unit: str) -> AnySign:
    """Return a sign that is shown by a result at or over the limit. A value such as `>50` counts if it could be."""
    description = f"{name} of {limit:g} {unit} or more"
    return result(description, concept, lambda fact: fact.high is not None and fact.high >= limit)


def positive_test(description: str, concept: str) -> AnySign:
    """Return a sign that is shown by any answer but negative, no growth or not done."""
    return result(description, concept, lambda fact: fact.answer not in NOTHING_GREW)


def is_coded_abnormal(scan: Fact) -> bool:
    """Return whether a study's code or flag calls it abnormal."""
    return scan.answer == "abnormal"


def coma_score(*, at_most: int) -> AnySign:
    """Return the sign of a low Glasgow coma score. Parts of one time are added up, and a missing part is normal."""

    def find(_: Occasion, window: Window) -> list[Fact]:
        found = window.results("glasgow-coma-score", lambda score: score.low is not None and score.low <= at_most)
        by_time: dict[float | None, dict[str, Fact]] = defaultdict(dict)
        for concept in _COMA_SCORE_PARTS:
            for part in window.results(concept, lambda part: part.low is not None):
                by_time[part.time][concept] = part
        for parts in by_time.values():
            points = _COMA_SCORE_PARTS | {concept: part.low or 0.0 for concept, part in parts.items()}
            if sum(points.values()) <= at_most:
                found += parts.values()
        return found

    concepts = frozenset({"glasgow-coma-score", *_COMA_SCORE_PARTS})
    return Sign(f"A Glasgow coma score of {at_most} or less", concepts, find)


def organisms(description: str, counts: Callable[[Isolate], bool]) -> AnySign:
    """Return a sign that is shown by any organism in a culture, stain or PCR that `counts` accepts."""

    def find(_: Occasion, window: Window) -> list[Fact]:
        return [isolate.fact for isolate in isolates_in(window) if counts(isolate)]

    return Sign(description, frozenset(BACTERIOLOGY), find)


def neutropenia(*, below_1e9_l: float) -> AnySign:
    """Return the sign of neutrophils, or of all white cells, under a limit in 10⁹/L, or of a diagnosis of that."""

    def is_low(count: Fact) -> bool:
        return count.low is not None and count.low < below_1e9_l

    def find(_: Occasion, window: Window) -> list[Fact]:
        counts = [*filter(is_low, neutrophil_counts(window.results)), *window.results("wbc", is_low)]
        return counts + window.diagnoses("neutropenia")

    description = f"Neutrophils or white cells under {below_1e9_l:g} ×10⁹/L, or a diagnosis that is recent or active"
    return Sign(description, frozenset({*NEUTROPHIL_CONCEPTS, "neutropenia"}), find)


def _lowest_normal_systolic(age_in_months: float) -> float:
    """Return the 5th centile of systolic pressure in mm Hg, as in Pediatric Advanced Life Support."""
    if age_in_months < 1:
        return 60
    years = age_in_months // 12
    return min(70 + 2 * years, 90)


@dataclass(frozen=True)
class _Under:
    """This tests whether a value is under a limit. Two with one limit are equal, and so share cached results."""

    limit: float

    def __call__(self, fact: Fact) -> bool:
        return fact.low is not None and fact.low < self.limit


def _pressures_under(chart: Chart, limit: float, start: float, end: float) -> list[Fact]:
    return Window(chart, start, end).first_results("systolic-pressure", _Under(limit), MOST_FACTS)


def _low_pressures(occasion: Occasion, window: Window) -> list[Fact]:
    """Return the first few low systolic pressures. They are cached, since a monitor gives thousands of readings."""
    limit = _lowest_normal_systolic(occasion.chart.age_in_months(occasion.moment) or 0.0)
    return window.chart.cached(_pressures_under, limit, window.start, window.end)


def _vasoactive_drugs(*, orders_count: bool) -> Callable[[Occasion, Window], Iterator[Fact]]:
    def find(_: Occasion, window: Window) -> Iterator[Fact]:
        for course in courses_of_class(window.chart, "vasoactive"):
            use = course.fact
            if use.kind is Kind.PRESCRIPTION and not orders_count:
                continue
            # A reported medicine may be a transport team's infusion, or only adrenaline that is kept at home.
            is_kept_at_home = use.kind in (Kind.STATEMENT, Kind.DISPENSE) and course.latest_start < window.start
            if not is_kept_at_home and course.may_overlap(window, usual_length=0.0):
                yield use

    return find


def vasoactive_drug(*, orders_count: bool = True) -> AnySign:
    """Return the sign of a vasoactive drug. With `orders_count`, an order shows it as well as a dose."""
    description = "A dose, or an order that is not as needed" if orders_count else "A dose"
    return Sign(description, frozenset({"vasoactive"}), _vasoactive_drugs(orders_count=orders_count))


def _immunosuppressants(_: Occasion, window: Window) -> list[Fact]:
    return [course.fact for course in courses_of_class(window.chart, "immunosuppressant") if course.may_overlap(window)]


def _long_steroids(occasion: Occasion, window: Window) -> list[Fact]:
    """Return the steroid courses if they add up to a long one. A short one is often for this very illness."""
    courses = [course for course in courses_of_class(window.chart, "corticosteroid") if course.may_overlap(window)]
    days_treated: set[int] = set()
    for course in courses:
        if has_own_start(course.fact):
            start = course.earliest_start
        elif course.is_open:  # nothing says for how long it has been taken
            start = window.start
        else:
            continue
        first, last = max(start, window.start), min(course.latest_end(usual_length=0.0), occasion.moment)
        days_treated.update(range(floor(first / DAY), floor(last / DAY) + 1))
    return [course.fact for course in courses] if len(days_treated) >= _LONG_COURSE_DAYS else []


def _antibiotics(_: Occasion, window: Window) -> list[Fact]:
    courses = [course.fact for course in antibiotics(window.chart) if course.may_overlap(window)]
    return courses + window.diagnoses("long-term-antibiotics")


def _pyuria(_: Occasion, window: Window) -> list[Fact]:
    return list(filter(has_pyuria, urine_cells(window)))


def _pleocytosis(_: Occasion, window: Window) -> list[Fact]:
    return [count for count in csf_white_cells(window) if count.high is not None and count.high >= PLEOCYTOSIS]


def premature_birth(chart: Chart) -> Fact | None:
    """Return the record that shows the fewest weeks of gestation, if that is under 37."""
    stated = [fact for fact in chart.facts("prematurity") if fact.answer == "present"]
    stated += [fact for fact in chart.facts(UNKNOWN_DIAGNOSIS) if fact.answer == "prematurity"]
    stated += filter(_may_be_preterm, chart.facts("gestational-age"))
    return min(stated, key=_weeks_of_gestation, default=None)


def _may_be_preterm(gestation: Fact) -> bool:
    return bool(gestation.problem) or (gestation.low is not None and gestation.low < PRETERM_WEEKS)


def _weeks_of_gestation(fact: Fact) -> float:
    return fact.low or _FEWEST_WEEKS


def corrected_age(chart: Chart, at: float) -> float:
    """Return in seconds the least that a child's age can be, counted from the due date if the birth was premature."""
    birthday, premature = chart.birthday(months=0), premature_birth(chart)
    if birthday is None:
        return 0.0
    early_by = (TERM_WEEKS - _weeks_of_gestation(premature)) * 7 * DAY if premature else 0.0
    return at - birthday[1] - early_by


def younger_than(limit: float, description: str) -> AnySign:
    """Return the sign of an age under `limit` seconds, corrected for prematurity."""

    def find(occasion: Occasion, _: Window) -> list[Fact]:
        chart = occasion.chart
        if corrected_age(chart, occasion.moment) >= limit:
            return []
        return list(filter(None, [chart.about_patient("birth"), premature_birth(chart)]))

    return Sign(f"{description}, corrected for prematurity", frozenset(), find, _GESTATION)


def _premature_infant(occasion: Occasion, _: Window) -> list[Fact]:
    is_infant = (occasion.chart.age_in_months(occasion.moment) or 0.0) * MONTH < days(365)
    return list(filter(None, [premature_birth(occasion.chart)])) if is_infant else []


HYPOTENSION: AnySign = Sign(
    "Systolic pressure under 70 + 2 × years (60 in the first month, 90 from age 10)",
    frozenset({"systolic-pressure"}),
    _low_pressures,
)
RAISED_LACTATE = result(
    f"Blood lactate over {HIGH_LACTATE:g} mmol/L",
    "lactate",
    lambda fact: fact.high is not None and fact.high > HIGH_LACTATE,
)
FEW_PLATELETS = result("Platelets under 100 ×10⁹/L", "platelets", lambda fact: fact.low is not None and fact.low < 100)
ABNORMAL_ULTRASOUND = result(
    "An ultrasound of the kidneys that is coded as abnormal", RENAL_ULTRASOUND, is_coded_abnormal
)
SHOCK_DIAGNOSIS = diagnosis("A diagnosis of shock of any kind, or of severe sepsis", "shock", "septic-shock")
PURPURA = diagnosis("A diagnosis of purpura or petechiae", "purpura")
BACTERIAL_INFECTION = diagnosis(
    "A diagnosis of sepsis, pneumonia, UTI or another bacterial infection",
    *("sepsis", "e-coli-sepsis", "pneumonia", "uti", "bacterial-infection"),
)
OTHER_INFECTION = diagnosis(
    "A diagnosis of malaria, or of an invasive fungal or parasitic infection", "other-infection"
)
NON_VIRAL_MENINGITIS = diagnosis(
    "A diagnosis of bacterial, tuberculous, fungal or herpetic infection of the meninges or brain",
    "non-viral-meningitis",
)
ON_ANTIBIOTICS: AnySign = Sign(
    "A dose, order, supply or reported course that may reach into this time, or a diagnosis of long-term use",
    frozenset({*MEDICINE_CONCEPTS, "long-term-antibiotics"}),
    _antibiotics,
)
PYURIA: AnySign = Sign(
    "5 or more white cells per field, 10 or more per µL, or white cells or esterase of 1+ or more",
    frozenset(PYURIA_CONCEPTS),
    _pyuria,
)
NITRITE = positive_test("Any nitrite in the urine", "urine-nitrite")
CSF_PLEOCYTOSIS: AnySign = Sign(
    f"{PLEOCYTOSIS} or more white cells per µL of cerebrospinal fluid", frozenset(CSF_CELLS), _pleocytosis
)
PREMATURE_INFANT: AnySign = Sign(
    f"Born before {PRETERM_WEEKS} weeks, and under a year old", frozenset(), _premature_infant, _GESTATION
)


def shock(says: str, *, orders_count: bool = True, diagnosed_until: float | None = None) -> list[Guard[Occasion]]:
    """Return the guards for a failing circulation. `says` is how an assessment words a diagnosis of it."""
    return [
        Guard(says, SHOCK_DIAGNOSIS, since=days(7), until=diagnosed_until),
        Guard("hypotension for age", HYPOTENSION, since=days(1)),
        Guard(f"lactate over {HIGH_LACTATE:g} mmol/L", RAISED_LACTATE, since=days(1)),
        Guard("a vasoactive drug", vasoactive_drug(orders_count=orders_count), since=days(1)),
    ]


def critical_flag(*, of_csf_too: bool = True) -> Guard[Occasion]:
    """Return the guard for a measurement that the laboratory flagged as critical."""
    others = "a vital sign" if of_csf_too else "a vital sign or a test of CSF"
    description = f"A measurement that the laboratory flagged as critical, other than {others}"
    sign = result(description, CRITICAL_RESULT, lambda fact: of_csf_too or fact.material != "csf")
    return Guard("a critical result", sign, since=days(2))


TUBERCULOSIS: list[Guard[Occasion]] = [
    Guard("tuberculosis", chronic_diagnosis("A diagnosis of tuberculosis", "tuberculosis"), since=days(365)),
    Guard("tuberculosis", positive_test("A positive test for tuberculosis", "tuberculosis-test"), since=days(90)),
]

IMMUNOSUPPRESSION: list[Guard[Occasion]] = [
    Guard(
        "immunosuppression",
        chronic_diagnosis(
            "A transplant, cancer, immune deficiency, absent spleen or chronic disease of the blood",
            *("immunosuppression", "transplant", "chronic-transplant", "chronic-malignancy", "chronic-blood-or-immune"),
        ),
        since=FOREVER,
    ),
    Guard(
        "immunosuppression",
        Sign("An immunosuppressant or chemotherapy", frozenset({"immunosuppressant"}), _immunosuppressants),
        since=days(90),
    ),
    Guard(
        "immunosuppression",
        Sign(
            f"A systemic corticosteroid on {_LONG_COURSE_DAYS} days or more, or an active one with no start",
            frozenset({"corticosteroid"}),
            _long_steroids,
        ),
        since=days(42),
        until=0.0,
    ),
]
