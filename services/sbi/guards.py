"""Where `low-risk` must not be said, whatever the probability. These rules have had no clinical review."""

from collections.abc import Callable, Iterator
from functools import partial

from services.sbi.admissions import Admission
from services.sbi.columns import MEASURES
from shared.chart.chart import REFERENCES, Chart
from shared.chart.facts import UNREADABLE, Fact, Kind, Status
from shared.chart.time import DAY, first_given
from shared.clinical.blood import NEUTROPHIL_CONCEPTS, neutrophil_counts
from shared.clinical.doubts import doubts_about
from shared.clinical.laboratory import BACTERIOLOGY, MICROBIOLOGY_CONCEPTS, Test, microbiology
from shared.clinical.medicines import MEDICINE_CONCEPTS, antibiotics, is_during
from shared.clinical.shock import HIGH_LACTATE, is_high_lactate, is_hypotensive, vasoactive_uses
from shared.clinical.stays import encounter_of

NEUTROPENIA = 0.5  # ×10⁹/L
PLEOCYTOSIS = 10  # per µL
RECENT = 7 * DAY
"""An organism or a neutrophil count from this long before arrival still matters."""

Guard = tuple[str, Fact | None]

_MEDICINES = (*MEDICINE_CONCEPTS, "vasoactive", REFERENCES)
_DATING = ("specimen", "encounter", "birth")
_NEEDED = frozenset({*(measure.concept for measure in MEASURES), *BACTERIOLOGY, *NEUTROPHIL_CONCEPTS, *_MEDICINES})
GUARD_CONCEPTS = (
    *_MEDICINES,
    *MICROBIOLOGY_CONCEPTS,
    "neutropenia",
    "csf-wbc",
    "septic-shock",
    "unmapped-abnormal",
    UNREADABLE,
)


def _is_near(chart: Chart, admission: Admission, fact: Fact, before: float) -> bool:
    """From this long before arrival until a day after. What nothing dates may be, and so is."""
    since, time = admission.arrival - before, fact.time
    if time is not None:
        return since <= time + min(fact.slack, DAY) and time <= admission.expires
    time = first_given(*(each.time for each in chart.resolve(fact.specimen)), fact.noted, chart.when(fact))
    return (
        time is None
        or (since <= time + fact.slack and time <= admission.expires)
        or fact.encounter in admission.encounters
    )


def near(chart: Chart, admission: Admission, concept: str, before: float = DAY) -> list[Fact]:
    facts = chart.around(concept, admission.arrival - before - DAY, admission.expires)
    return [fact for fact in facts if _is_near(chart, admission, fact, before)]


def _near_and(
    chart: Chart, admission: Admission, concept: str, test: Callable[[Fact], object], name: str, before: float = DAY
) -> list[Fact]:
    """For what a monitor may send every minute."""
    return chart.sift(
        (admission, concept, name), concept, _DATING, lambda f: test(f) and _is_near(chart, admission, f, before)
    )


def was_on_admission(chart: Chart, admission: Admission, diagnosis: Fact) -> bool:
    """One that is coded later, with no onset, is taken to have been there."""
    if diagnosis.answer != "present" or diagnosis.status is Status.PRELIMINARY or diagnosis.kind is Kind.INDICATION:
        return False
    encounter = encounter_of(chart, diagnosis)
    if encounter is None or encounter.source not in admission.encounters:
        return admission.is_near(diagnosis.time, diagnosis.slack)
    return diagnosis.time in (None, diagnosis.noted) or (diagnosis.time or 0.0) <= admission.expires


def _recent_tests(chart: Chart, admission: Admission) -> Iterator[Test]:
    for test in microbiology(chart):
        # A result that is dated only by its issue may be of a specimen that was taken days before.
        until = admission.expires + (RECENT if test.collected == test.fact.noted else 0.0)
        if test.collected is None or admission.arrival - RECENT <= test.collected <= until:
            yield test


def low_pressures(chart: Chart, admission: Admission) -> list[Fact]:
    is_low = partial(is_hypotensive, chart.age_in_months(admission.arrival) or 0.0)
    return _near_and(chart, admission, "systolic-pressure", is_low, "low")


def raised_lactates(chart: Chart, admission: Admission) -> list[Fact]:
    return _near_and(chart, admission, "lactate", is_high_lactate, "high")


def _is_neutropenic(count: Fact) -> bool:
    return count.low is not None and count.low < NEUTROPENIA


def _neutropenia(chart: Chart, admission: Admission) -> list[Fact]:
    recent = partial(near, chart, admission, before=RECENT)
    counts = [
        *filter(_is_neutropenic, neutrophil_counts(recent)),
        *_near_and(chart, admission, "wbc", _is_neutropenic, "low", RECENT),
    ]
    if not chart.facts("neutropenia"):
        return counts
    lasting = (f for f in chart.facts("neutropenia") if f.status is Status.ACTIVE and (f.time or 0) < admission.expires)
    stated = (*recent("neutropenia"), *lasting, *_diagnosed(chart, admission, "neutropenia"))
    return counts + [fact for fact in stated if fact.answer == "present"]


def _diagnosed(chart: Chart, admission: Admission, concept: str) -> list[Fact]:
    """For this stay, however late it was coded, unless its onset is said to be later."""
    return [fact for fact in chart.facts(concept) if was_on_admission(chart, admission, fact)]


def _pleocytosis(chart: Chart, admission: Admission) -> list[Fact]:
    return [fact for fact in near(chart, admission, "csf-wbc") if fact.high is not None and fact.high >= PLEOCYTOSIS]


def _organisms(chart: Chart, admission: Admission) -> list[Fact]:
    skin = {fact.source for fact in chart.facts("commensal")}
    found = (test for test in _recent_tests(chart, admission) if test.shows_organisms)
    usual = (None, "urine")  # where normal flora is normal
    return [t.fact for t in found if not (t.fact.answer == "mixed" and t.fact.source in skin and t.material in usual)]


_SIGNS: dict[str, tuple[tuple[str, ...], Callable[[Chart, Admission], list[Fact]]]] = {
    "a culture, Gram stain or PCR may show bacteria": (MICROBIOLOGY_CONCEPTS, _organisms),
    "the child is hypotensive for their age": (("systolic-pressure", *_DATING), low_pressures),
    f"lactate is over {HIGH_LACTATE:g} mmol/L": (("lactate", *_DATING), raised_lactates),
    "the child is neutropenic": ((*NEUTROPHIL_CONCEPTS, "neutropenia", *_DATING), _neutropenia),
    "the cerebrospinal fluid has white cells": (("csf-wbc", *_DATING), _pleocytosis),
    "severe sepsis is diagnosed": (("septic-shock", *_DATING), partial(_diagnosed, concept="septic-shock")),
}
_SIGN_CONCEPTS = frozenset({*_MEDICINES, *(concept for concepts, _ in _SIGNS.values() for concept in concepts)})


def signs(chart: Chart, admission: Admission, *, doses_complete: bool) -> list[Guard]:
    """They count until the verdict expires, whenever they are reported."""
    find = partial(_signs, chart, admission, doses_complete)
    found = list(chart.remember((admission, doses_complete), _SIGN_CONCEPTS, find, admission.expires + RECENT))
    if (died := chart.died()) is not None and died <= admission.expires:
        found.append(("the child has died", None))
    if admission.is_readmission:
        found.append(("the child has been in the PICU before in this hospital stay", None))
    return found


def _signs(chart: Chart, admission: Admission, doses_complete: bool) -> list[Guard]:
    found: list[Guard] = []
    for words, (concepts, find) in _SIGNS.items():
        until = admission.expires + (RECENT if find is _organisms else 0.0)
        if facts := chart.remember((admission, words), concepts, partial(find, chart, admission), until):
            found.append((words, facts[0]))
    uses = partial(vasoactive_uses, chart, admission.opens, admission.expires, doses_complete=doses_complete)
    if facts := chart.remember((admission, "vasoactive", doses_complete), (*_MEDICINES, *_DATING), uses):
        found.append((f"a vasoactive drug was {'given' if facts[0].kind is Kind.DOSE else 'ordered'}", facts[0]))
    return found


def _unusable(chart: Chart, admission: Admission) -> Iterator[Fact]:
    for concept in ("systolic-pressure", "lactate", *NEUTROPHIL_CONCEPTS):
        yield from _near_and(chart, admission, concept, lambda fact: fact.problem, "unusable")
    yield from near(chart, admission, UNREADABLE)
    yield from (test.fact for test in _recent_tests(chart, admission) if test.fact.problem)


def doubts(chart: Chart, admission: Admission, basis: list[Fact]) -> Iterator[str]:
    """What would have to be known before the record can be trusted to hide no sign."""
    if not admission.is_timed:
        yield "the time of arrival in the PICU"
    for fact in near(chart, admission, "unmapped-abnormal"):
        yield from [f"what {fact.source} is, which has a critical flag or an unreadable pressure"] * bool(fact.answer)
    for use in antibiotics(chart):
        given = use.fact.kind is not Kind.STATEMENT and is_during(chart, use.fact, admission.opens, admission.expires)
        if given and not use.names:
            yield f"which medicine {use.fact.source} is of"
    tests = [test.fact for test in _recent_tests(chart, admission)]
    yield from doubts_about(chart, _unusable(chart, admission), basis, tests, _NEEDED, admission.expires)
