"""Where `low-risk` must not be said, whatever the probability. These rules have had no clinical review."""

from collections.abc import Callable, Iterator
from functools import partial

from services.sbi.admissions import Admission
from services.sbi.columns import MEASURES
from shared.chart.blood import NEUTROPHIL_CONCEPTS, neutrophil_counts
from shared.chart.chart import REFERENCES, Chart
from shared.chart.facts import UNREADABLE, Fact, Kind
from shared.chart.laboratory import BACTERIOLOGY, MICROBIOLOGY_CONCEPTS, Test, is_positive, microbiology
from shared.chart.medicines import MEDICINE_CONCEPTS, antibiotics, is_during
from shared.chart.shock import HIGH_LACTATE, high_lactates, hypotensive, vasoactive_uses
from shared.chart.time import DAY

NEUTROPENIA = 0.5  # ×10⁹/L
RECENT = 7 * DAY
"""An organism or a neutrophil count from this long before arrival still matters."""

Guard = tuple[str, Fact | None]

_MEDICINES = (*MEDICINE_CONCEPTS, "vasoactive", REFERENCES)
_DATING = ("specimen", "encounter", "birth")
_NEEDED = frozenset({*(measure.concept for measure in MEASURES), *BACTERIOLOGY, *NEUTROPHIL_CONCEPTS, *_MEDICINES})
GUARD_CONCEPTS = (*_MEDICINES, *MICROBIOLOGY_CONCEPTS, "neutropenia", UNREADABLE)


def near(chart: Chart, admission: Admission, concept: str, before: float = DAY) -> list[Fact]:
    """From this long before arrival until a day after. What nothing dates may be, and so is."""
    since, until = admission.arrival - before, admission.expires
    found = []
    for fact in chart.around(concept, since - DAY, until):
        time = fact.time if fact.time is not None else fact.noted or chart.when(fact)
        if (
            time is None
            or (since <= time + fact.slack and time <= until)
            or (fact.time is None and fact.encounter in admission.encounters)
        ):
            found.append(fact)
    return found


def _recent_tests(chart: Chart, admission: Admission) -> Iterator[Test]:
    for test in microbiology(chart):
        # A result that is dated only by its issue may be of a specimen that was taken days before.
        until = admission.expires + (RECENT if test.collected == test.fact.noted else 0.0)
        if test.collected is None or admission.arrival - RECENT <= test.collected <= until:
            yield test


def low_pressures(chart: Chart, admission: Admission) -> list[Fact]:
    return hypotensive(near(chart, admission, "systolic-pressure"), chart.age_in_months(admission.arrival) or 0.0)


def raised_lactates(chart: Chart, admission: Admission) -> list[Fact]:
    return high_lactates(near(chart, admission, "lactate"))


def _neutropenia(chart: Chart, admission: Admission) -> list[Fact]:
    recent = partial(near, chart, admission, before=RECENT)
    counts = [f for f in (*neutrophil_counts(recent), *recent("wbc")) if f.low is not None and f.low < NEUTROPENIA]
    return counts + [fact for fact in recent("neutropenia") if fact.answer == "present"]


def _organisms(chart: Chart, admission: Admission) -> list[Fact]:
    return [test.fact for test in _recent_tests(chart, admission) if test.shows_organisms]


_SIGNS: dict[str, tuple[tuple[str, ...], Callable[[Chart, Admission], list[Fact]]]] = {
    "a culture, Gram stain or PCR may show bacteria": (MICROBIOLOGY_CONCEPTS, _organisms),
    "the child is hypotensive for their age": (("systolic-pressure", *_DATING), low_pressures),
    f"lactate is over {HIGH_LACTATE:g} mmol/L": (("lactate", *_DATING), raised_lactates),
    "the child is neutropenic": ((*NEUTROPHIL_CONCEPTS, "neutropenia", *_DATING), _neutropenia),
}


def signs(chart: Chart, admission: Admission, *, doses_complete: bool) -> list[Guard]:
    """They count until the verdict expires, whenever they are reported."""
    found: list[Guard] = []
    for words, (concepts, find) in _SIGNS.items():
        until = admission.expires + (RECENT if find is _organisms else 0.0)
        if facts := chart.remember((admission, words), concepts, partial(find, chart, admission), until):
            found.append((words, facts[0]))
    uses = partial(vasoactive_uses, chart, admission.opens, admission.expires, doses_complete=doses_complete)
    if facts := chart.remember((admission, "vasoactive", doses_complete), (*_MEDICINES, *_DATING), uses):
        found.append((f"a vasoactive drug was {'given' if facts[0].kind is Kind.DOSE else 'ordered'}", facts[0]))
    if admission.is_readmission:
        found.append(("the child has been in the PICU before in this hospital stay", None))
    return found


def _unusable(chart: Chart, admission: Admission) -> Iterator[Fact]:
    for concept in ("systolic-pressure", "lactate", *NEUTROPHIL_CONCEPTS):
        yield from (fact for fact in near(chart, admission, concept) if fact.problem)
    yield from near(chart, admission, UNREADABLE)
    yield from (test.fact for test in _recent_tests(chart, admission) if test.fact.problem)


def doubts(chart: Chart, admission: Admission, basis: list[Fact]) -> Iterator[str]:
    """What would have to be known before the record can be trusted to hide no sign."""
    if not admission.is_timed:
        yield "the time of arrival in the PICU"
    for fact in _unusable(chart, admission):
        yield f"{fact.source} ({(fact.problem or '').rstrip('.')})"
    for use in antibiotics(chart):
        given = use.fact.kind is not Kind.STATEMENT and is_during(chart, use.fact, admission.opens, admission.expires)
        if given and not use.names:
            yield f"which medicine {use.fact.source} is of"
    tests = [test.fact for test in _recent_tests(chart, admission)]
    for report in (fact for fact in tests if fact.concept in BACTERIOLOGY and fact.answer is None):
        yield from (f"{part}, which {report.source} lists" for part in report.parts if not chart.has(part))
    for fact in basis:
        if any(rival.concept == fact.concept and rival.low != fact.low for rival in chart.rivals(fact.source)):
            yield f"which version of {fact.source} is the latest"
    for fact in tests:
        if any(map(is_positive, chart.rivals(fact.source))):
            yield f"which version of {fact.source} is the latest"
    void = chart.disowned()
    for fact in basis:
        if fact.source in void or fact.specimen in void:
            yield f"whether {fact.source} stands, as its report or specimen was retracted"
    for fact in chart.postdated():
        if fact.concept in _NEEDED and fact.kind is not Kind.PRESCRIPTION and (fact.time or 0.0) <= admission.expires:
            yield f"the true time of {fact.source}, which is stamped in the future"
