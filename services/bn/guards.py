"""Where the network's verdict must not be given. These rules are Febris's own, and have had no clinical review.

The network leans so hard on pyuria that a neonate with nitrites and E. coli from a catheter, but no white cells,
comes out at under 1%.
"""

from collections.abc import Iterator

from services.bn.cases import Case, is_raised
from services.bn.evidence import HIGHEST, Inputs, neutrophil_counts
from services.bn.urine import CULTURE, NO_GROWTH, URINALYSIS, culture_of
from shared.chart.facts import Fact, Status

NEUTROPENIA = 1.5  # ×10⁹/L
YOUNG_INFANT_MONTHS = 3

Guard = tuple[str, list[Fact]]

_SIGNS = {
    "urine-nitrite": "the urine has nitrite",
    "urine-esterase": "the urine has leucocyte esterase",
    "urine-wbc": "the urine has, or may have, 5 or more white cells per field",
    "urine-wbc-per-volume": "the urine has, or may have, 10 or more white cells per µL",
    "urine-wbc-graded": "the urine has white cells",
}


def _neutropenia(case: Case) -> list[Fact]:
    episode = case.episode
    counts = (*neutrophil_counts(episode), *episode.facts("wbc"))
    stated = (fact for fact in episode.chart.facts("neutropenia") if fact.answer == "present")
    ongoing = [f for f in stated if episode.holds(f) or (f.status is Status.ACTIVE and (f.time or 0.0) <= episode.end)]
    return [fact for fact in counts if fact.low is not None and fact.low < NEUTROPENIA] + ongoing


def against_unlikely(case: Case, inputs: Inputs) -> Iterator[Guard]:
    episode, chart, facts = case.episode, case.episode.chart, [test.fact for test in case.tests]
    if grown := [f for f in facts if f.concept in CULTURE and f.answer not in (None, NO_GROWTH, "not-done")]:
        yield "the urine culture has growth", grown
    for concept, words in _SIGNS.items():
        if raised := [fact for fact in facts if fact.concept == concept and is_raised(fact)]:
            yield words, raised
    if low := _neutropenia(case):
        yield "the child is neutropenic, so the urine may hold no white cells", low[:1]
    if not case.culture.final:
        if not chart.has_turned(months=YOUNG_INFANT_MONTHS, at=episode.arrival):
            yield "the infant is under 3 months and the culture is not final", []
        if case.sample and case.treatment.possibly_from <= case.sample.collected:
            earlier = [course for course in case.treatment.courses if course.earliest_start <= case.sample.collected]
            what = (
                "antibiotics" if any(course.names for course in earlier) else "a medicine that Febris cannot identify"
            )
            yield f"the urine may have been taken after {what} and the culture is not final", [earlier[0].fact]
    if inputs.unusable:
        yield "a result could not be read", inputs.unusable
    elif any(culture_of(chart, sample.cultured).unreadable for sample in case.samples):
        yield "a culture is reported but its result has not arrived or cannot be read", []
    needed = (*URINALYSIS, *CULTURE, *HIGHEST)
    if any(fact.concept in needed and (fact.time or 0.0) <= episode.end for fact in chart.postdated()):
        yield "a result has arrived with a time in the future", []


def against_likely(case: Case) -> Iterator[Guard]:
    sterile = case.culture.final and not case.culture.growth
    if sterile and case.sample and not case.treatment.on_record_before(case.sample.collected):
        yield "the final culture has no growth, and no earlier antibiotics are on record", []
